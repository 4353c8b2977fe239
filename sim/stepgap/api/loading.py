"""From what a user gives to a scenario that is ready to run."""

from stepgap import sources
from stepgap.analysis.fit import fitted
from stepgap.api.comparison import Comparison
from stepgap.engines.overheads import Overheads
from stepgap.scenario.graph import Scenario
from stepgap.sources.recording.watched import Watched


def prepared(
    source: sources.Source | Comparison,
    timings: sources.Timings,
    overheads: Overheads,
    runs: int | None,
    seed: int,
) -> Scenario:
    """Load it, and fit any observed runs. Of those, it keeps no more than `runs`."""
    if isinstance(source, Comparison) and not isinstance(source, Watched):
        source = source.scenario
    return fitted(sources.load(source, timings), overheads, runs and int(runs), seed)
