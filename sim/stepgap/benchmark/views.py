"""Gather what a chart of one run, or of the graph, shows. Asking a cell for it may simulate."""

from collections.abc import Sequence
from dataclasses import dataclass

from stepgap.analysis.timeline import Timeline
from stepgap.benchmark import reading
from stepgap.benchmark.study import Combination, NodeShares, StudyCell, WhichRun

MAX_PANELS = 4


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


def graph(combination: Combination, engine: str | None = None) -> GraphView:
    """The graph on one engine, by default the first."""
    cell = combination.pick([engine] if engine else None)[0]
    return GraphView(cell, cell.node_shares(), combination.random)
