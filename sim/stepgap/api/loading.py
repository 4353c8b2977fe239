"""From what a user gives to a scenario that is ready to run."""

import os

from stepgap import sources
from stepgap.analysis.fit import fitted
from stepgap.api.comparison import Comparison
from stepgap.engines.overheads import Overheads
from stepgap.scenario.graph import Scenario


def prepared(
    source: sources.Source | Comparison,
    timings: sources.Paths | str | os.PathLike[str],
    overheads: Overheads,
    runs: int | None,
    seed: int,
) -> Scenario:
    """Load it, and fit any observed runs. Of those, it keeps no more than `runs`."""
    loaded = sources.load(source.scenario if isinstance(source, Comparison) else source, timings)
    return fitted(loaded, overheads, runs and int(runs), seed)
