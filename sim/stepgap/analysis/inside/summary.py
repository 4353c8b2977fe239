"""Both findings together, for any scenario that has observed runs."""

from dataclasses import dataclass

from stepgap.analysis.inside.calls import CallTotals, calls_by_name
from stepgap.analysis.inside.slow import why_slow
from stepgap.analysis.inside.verdicts import SlowRuns
from stepgap.runtime import collector_off
from stepgap.scenario.graph import Scenario
from stepgap.workload.observed import Observed


@dataclass(frozen=True)
class Inside:
    """What observed runs show by themselves, whichever engines replay them."""

    calls: tuple[CallTotals, ...] = ()
    slow_runs: SlowRuns | None = None  # None without runs whose latency was seen


def look_inside(scenario: Scenario) -> Inside:
    """The calls and the slow runs of a scenario's observed runs. Empty if it has none."""
    if not isinstance(scenario, Observed) or not scenario.timed:
        return Inside()
    with collector_off():
        # One run is neither slow nor typical, and needs no word on that.
        slow_runs = why_slow(scenario.runs) if len(scenario.runs) > 1 else None
        return Inside(calls_by_name(scenario.runs), slow_runs)
