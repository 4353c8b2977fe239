"""From what a user gives to a scenario that is ready to run."""

from collections.abc import Mapping, Sequence

from stepgap import sources
from stepgap.analysis.fit import fitted
from stepgap.api.comparison import Comparison
from stepgap.engines.configuring import Spec
from stepgap.engines.overheads import Overheads
from stepgap.engines.registry import read_settings
from stepgap.scenario.graph import Scenario
from stepgap.sources.recording.watched import Watched


def prepared(
    source: sources.Source | Comparison,
    timings: sources.Timings,
    overheads: Overheads,
    runs: int | None,
    seed: int,
    specs: Sequence[Spec],
    settings: Mapping[str, object],
) -> Scenario:
    """Load it, and fit any observed runs. Of those, it keeps no more than `runs`."""
    if isinstance(source, Comparison) and not isinstance(source, Watched):
        source = source.scenario
    loaded, given = sources.load(source, timings), read_settings(settings, "--set")
    return fitted(loaded, overheads, runs and int(runs), seed, specs, given)
