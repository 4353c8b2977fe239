"""Gather what a chart of one run, or of the graph, shows. Asking a cell for it may simulate."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stepgap.analysis.costs import Costs
from stepgap.analysis.savings import Reruns
from stepgap.analysis.timeline import Timeline
from stepgap.benchmark import reading
from stepgap.benchmark.study import Combination, NodeShares, StudyCell, WhichRun
from stepgap.columns import SECOND, Floats
from stepgap.engines.configuring import model_of
from stepgap.engines.engine import Engine
from stepgap.workload.observed import Observed
from stepgap.workload.replay import Replay

MAX_PANELS, MAX_PRICED = 4, 8


@dataclass(frozen=True)
class RunView:
    """One run of a combination, on some of its engines."""

    combination: Combination
    which: WhichRun  # as it was asked for
    number: int
    among: list[StudyCell]  # the cells that it was picked from
    slowest: StudyCell  # the one of them whose median or P95 run it is
    timelines: dict[StudyCell, Timeline]  # empty if the run was not kept
    left_out: list[StudyCell]


@dataclass(frozen=True)
class GraphView:
    """A workflow's graph, with what one engine's runs waited for."""

    cell: StudyCell
    nodes: NodeShares
    random: bool  # whether one run can differ from another


@dataclass(frozen=True)
class ReplayView:
    """The latency of each observed run, and of its replay before anything unexplained is added."""

    scenario: Observed
    model: Engine
    observed: Floats  # NaN where a run failed
    replayed: Floats


def across(
    combination: Combination, which: WhichRun, engines: Sequence[str] | None = None
) -> RunView:
    """A run on the `engines`, or else on a few stable ones, the first and the slowest included."""
    cells = combination.pick(engines) if engines else reading.distinct(combination)
    stable = [cell for cell in cells if engines or not cell.figures["overloaded"]] or cells
    run, slowest = combination.run(which, stable)
    wanted = [c for c in dict.fromkeys([stable[0], slowest, *stable]) if run < c.figures["runs"]]
    shown = [cell for cell in stable if engines or cell in wanted[:MAX_PANELS]]
    found = {cell: one for cell in shown if (one := cell.timeline(run))}
    left_out = [cell for cell in cells if cell not in found]
    return RunView(combination, which, run, stable, slowest, found, left_out)


def how_to_get(cells: Sequence[StudyCell]) -> str:
    """What to do about a run that these cells cannot show."""
    if any(not cell.engine.can_run for cell in cells):
        return "give your schedulers again, as in stepgap.results(folder, schedulers=[mine])"
    return "pick an earlier run, or run them again"


def alone(combination: Combination, which: WhichRun, engine: str | None = None) -> RunView:
    """A run on one engine, by default the one that queues most."""
    return across(
        combination, which, [engine or reading.most_queued(reading.distinct(combination)).label]
    )


def prices(
    combination: Combination, engines: Sequence[str] | None = None, reruns: Reruns | None = None
) -> dict[StudyCell, list[Costs]]:
    """The costs on the `engines`, or else on the first few that differ."""
    cells = combination.pick(engines) if engines else reading.distinct(combination)[:MAX_PRICED]
    reruns = reruns or Reruns()
    return {cell: cell.costs(reruns) for cell in cells}


def replayed(combination: Combination) -> ReplayView | None:
    """None unless its scenario has observed runs that a model was fitted to."""
    scenario = (cell := combination.cells[0]).given()
    if not isinstance(scenario, Observed) or not scenario.fit:
        return None
    model = model_of(scenario, cell.engine.overheads).changed("unexplained")
    seen = np.array([run.latency if run.succeeded else np.nan for run in scenario.runs]) / SECOND
    return ReplayView(scenario, model, seen, model.latencies(Replay(scenario), len(seen)))


def graph(combination: Combination, engine: str | None = None) -> GraphView:
    """The graph on one engine, by default the first."""
    cell = combination.pick([engine] if engine else None)[0]
    return GraphView(cell, cell.node_shares(), combination.random)
