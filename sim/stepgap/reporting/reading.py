"""Reading results: which cells to set side by side, and what to say of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from stepgap import running
from stepgap.analysis.causes import CAUSES, along_path
from stepgap.analysis.gaps import Gaps
from stepgap.analysis.results import Result
from stepgap.benchmark.study import StudyCell, StudyGroup
from stepgap.columns import Floats, Record
from stepgap.engines import GRAPHON_WORKERS
from stepgap.reporting import wording
from stepgap.scenario.settings import Settings, typed
from stepgap.statistics import Sampling
from stepgap.text import printable

MAX_TASKS = 12_000  # to simulate again for one figure


def same_rules(one: StudyCell, other: StudyCell) -> bool:
    """Whether they are a real engine and its model."""
    a, b = one.engine, other.engine
    if a.real == b.real or a.family != b.family or one.grouped != other.grouped:
        return False
    return a.model().own_settings() == b.model().own_settings()


def distinct(group: StudyGroup) -> list[StudyCell]:
    """Of a real engine and its model, one: the model if it made more of the random draws."""

    def gives_way(cell: StudyCell, twin: StudyCell) -> bool:
        real, model = (cell, twin) if cell.engine.real else (twin, cell)
        return (cell is real) == (group.random and real.figures["runs"] < model.figures["runs"])

    cells = group.cells
    return [c for c in cells if not any(same_rules(c, o) and gives_way(c, o) for o in cells)]


def most_queued(cells: Sequence[StudyCell]) -> StudyCell:
    waits = ("queue_wait_mean", "path_queue", "dispatcher_lag_mean", "path_delivery")
    return max(cells, key=lambda cell: np.nansum([cell.figures[key] for key in waits]))


def on_shared_runs(cells: Sequence[StudyCell]) -> dict[str, Record]:
    """Each one's mean critical path. That of a few runs beside that of all would show luck."""
    shared, rows = min(cell.figures["runs"] for cell in cells), {}
    for cell in cells:
        rows[cell.label] = row = dict(cell.figures)
        if shared < row["runs"] and not row["overloaded"]:
            runs = cell.runs()[:shared].query("not failed")
            row |= {f"path_{part}": runs[part].mean() for part in ("work", *CAUSES[1:])}
    return rows


def assumed(group: StudyGroup) -> bool:
    return any(node.spec.assumed for node in group.cells[0].scenario().nodes)


def settings(group: StudyGroup) -> list[str]:
    """A sentence on those in force that neither the group's title nor a label shows."""
    plain = dict(Settings())
    pairs = (
        printable(f"{key}={typed(value)}")
        for cell in group.cells
        for key, value in cell.engine.own_settings().items()
        if value != plain[key] and key not in group.varied and f"{key}=" not in cell.label
        if not (key == "workers" and cell.engine.family == "graphon" and value == GRAPHON_WORKERS)
    )
    return [f"Settings: {text}."] if (text := ", ".join(dict.fromkeys(pairs))) else []


def _affordable(cell: StudyCell) -> int:
    scenario = cell.scenario()
    if cell.engine.model().sampling(scenario) is Sampling.EXACT:
        return 1
    most = min(running.STEADY_RUNS, max(running.FEWEST_RUNS // 5, MAX_TASKS // scenario.size))
    return most if cell.engine.real else min(most, cell.figures["runs"])


def resimulated(cell: StudyCell) -> Result:
    """All of its runs, on its model if it is real. Where they are all alike, one will do."""
    model = cell.engine.model()
    exact = model.sampling(cell.scenario()) is Sampling.EXACT
    return Result.simulated(model, cell.dealer(), 1 if exact else cell.figures["runs"])


def holding(cell: StudyCell) -> tuple[Floats, int]:
    """Each node's share of the work that runs waited for, and from how many runs that is."""
    seconds, runs = np.zeros(len(cell.scenario().nodes)), _affordable(cell)
    for trace in cell.engine.model().traces(cell.dealer(), runs):
        gaps = Gaps(trace)
        node, work = trace.draws.node[trace.task], (trace.finish - trace.start) * ~gaps.group
        # A wait for a turn is a wait for the work of those that held the turns.
        turns = (
            along_path(gaps)[:, CAUSES.index("queue")].sum()
            - trace.start[: len(trace.draws.runs)].sum()
        )
        seconds += np.bincount(
            node, work * (gaps.waited_for + max(turns, 0) / (work.sum() or 1)), len(seconds)
        )
    return seconds / (seconds.sum() or 1), runs


@dataclass(frozen=True)
class Pairing:
    group: StudyGroup
    cells: tuple[StudyCell, StudyCell]  # an engine, and its baseline
    row: Record  # of the differences

    @property
    def pair(self) -> str:
        return " vs ".join(cell.label for cell in self.cells)


def pairings(group: StudyGroup, baseline: str | None = None) -> Iterator[Pairing]:
    for place, cell in enumerate(group.cells):
        earlier = group.cells[:place]
        rivals = [c for c in earlier if c.label == baseline] if baseline else _rivals(cell, earlier)
        if rivals and (row := wording.decisive(group.differences, cell.label, rivals[0].label)):
            yield Pairing(group, (cell, rivals[0]), row)


def _rivals(cell: StudyCell, earlier: list[StudyCell]) -> list[StudyCell]:
    """Best first: another engine that is as real as it is; the first cell; the same engine."""
    alike = [other for other in earlier if other.engine.real == cell.engine.real]
    others = [other for other in alike if other.engine.family != cell.engine.family]
    return [*others, *(first for first in earlier[:1] if not same_rules(cell, first)), *alike]


def model_errors(group: StudyGroup) -> Iterator[Record]:
    cells = {cell.label: cell for cell in group.cells}
    for row in group.differences:
        one, other = cells[row["engine"]], cells[row["baseline"]]
        if row["statistic"] == "mean" and same_rules(one, other) and row["ratio"] > 0:
            real, model = (row["value"], row["baseline_value"])[:: 1 if one.engine.real else -1]
            yield {
                "engine": one.engine.family,
                "group": group.title,
                "real": real,
                "error": model / real - 1,
            }


def by_rate(
    groups: Sequence[StudyGroup], engines: Sequence[str] | None = None
) -> dict[str, dict[float, Record]]:
    series: dict[str, dict[float, Record]] = {}
    for group in groups:
        others = [f"{key}={value}" for key, value in group.varied.items() if key != "rate"]
        for cell in group.pick(engines):
            label = cell.label + f" ({', '.join(others)})" * bool(others)
            if rate := cell.engine.settings.rate:
                series.setdefault(label, {})[rate] = cell.figures
    return series
