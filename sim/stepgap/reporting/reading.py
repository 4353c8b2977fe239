"""Reading results: which cells to set side by side, and what each loses to scheduling."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import isnan

import numpy as np

from stepgap import running
from stepgap.analysis.causes import CAUSES
from stepgap.analysis.fairness import WORK_DIFFERS
from stepgap.analysis.gaps import Gaps
from stepgap.analysis.results import Result
from stepgap.benchmark.study import Record, StudyCell, StudyGroup
from stepgap.columns import Floats
from stepgap.engines import GRAPHON_WORKERS
from stepgap.reporting import wording
from stepgap.scenario.settings import Settings, typed
from stepgap.statistics import NEGLIGIBLE, Sampling, fewest_runs, paired
from stepgap.text import printable

MAX_TASKS = 12_000  # to simulate again for one figure


def same_rules(one: StudyCell, other: StudyCell) -> bool:
    """Whether they are a real engine and its model."""
    a, b = one.engine, other.engine
    if a.real == b.real or a.family != b.family or one.grouped != other.grouped:
        return False
    return a.model().own_settings() == b.model().own_settings()


def distinct(group: StudyGroup, run: int | None = None) -> list[StudyCell]:
    """Of a real engine and its model, one: the real one if it made this run, or all the draws."""
    needed = max(cell.figures["runs"] for cell in group.cells) if run is None else run + 1
    cells = [c for c in group.cells if run is None or c.figures["runs"] > run]

    def stands(cell: StudyCell) -> bool:
        real = next(
            (c for c in (cell, *cells) if c.engine.real and (c is cell or same_rules(cell, c))),
            None,
        )
        model = real and any(same_rules(real, other) for other in cells)
        return not (real and model) or cell.engine.real == (
            real.figures["runs"] >= needed or not group.random
        )

    return [cell for cell in cells if stands(cell)]


def most_queued(group: StudyGroup, run: int) -> StudyCell:
    def queueing(cell: StudyCell) -> float:
        return float(
            np.nansum(
                [
                    cell.figures[key]
                    for key in (
                        "queue_wait_mean",
                        "path_queue",
                        "dispatcher_lag_mean",
                        "path_delivery",
                    )
                ]
            )
        )

    return max(distinct(group, run), key=queueing)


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
    """The first of its runs, on its model if it is real."""
    return running.run([running.Job(cell.engine.model(), cell.dealer(), _affordable(cell))])[0]


def holding(cell: StudyCell) -> tuple[Floats, int]:
    """Each node's share of the work that runs waited for, and from how many runs that is."""
    seconds, runs = np.zeros(len(cell.scenario().nodes)), _affordable(cell)
    for trace in cell.engine.model().traces(cell.dealer(), runs):
        gaps = Gaps(trace)
        work = (trace.finish - trace.start) * (gaps.waited_for & ~gaps.group)
        seconds += np.bincount(trace.draws.node[trace.task], work, len(seconds))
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
    """Each cell against the first that is real if it is, or else the first; never its own model."""
    for place, cell in enumerate(group.cells):
        earlier = [c for c in group.cells[:place] if baseline in (None, c.label)]
        if not baseline:
            alike = [c for c in earlier if c.engine.real == cell.engine.real]
            first = earlier[:1] if earlier and not same_rules(cell, earlier[0]) else []
            earlier = [
                c for c in alike if c.engine.family != cell.engine.family or not first
            ] or first
        if earlier and (row := wording.decisive(group.differences, cell.label, earlier[0].label)):
            yield Pairing(group, (cell, earlier[0]), row)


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
            if rate := cell.engine.settings.rate:
                series.setdefault(", ".join([cell.label, *others]), {})[rate] = cell.figures
    return series


@dataclass(frozen=True)
class Loss:
    """What a perfect scheduler would save a cell, on the same draws."""

    group: StudyGroup
    cell: StudyCell
    statistic: str  # the mean, where runs are too few for a P95
    latency: float
    seconds: float

    @property
    def share(self) -> float:
        return self.seconds / self.latency if self.latency else 0.0

    @property
    def matters(self) -> bool:
        return self.share > NEGLIGIBLE

    def rank(self) -> tuple[bool, bool, float]:
        """By the time lost, but after those that matter and those that rest on enough runs."""
        return not self.matters, self.statistic == "mean" and self.group.random, -self.seconds

    @property
    def longest_wait(self) -> str:
        return max(CAUSES[1:], key=lambda cause: self.cell.figures[f"path_{cause}"])


def losses(groups: Sequence[StudyGroup]) -> list[Loss]:
    """For each scenario and engine, its worst group; the worst of those first."""
    worst: dict[tuple[str, str], Loss] = {}
    perfect: dict[object, Floats] = {}
    for group in groups:
        for cell in distinct(group):
            miscounted = any(n.startswith(f"{WORK_DIFFERS} on {cell.label}:") for n in group.unfair)
            if cell.grouped or miscounted or isnan(cell.figures["mean"]):
                continue
            ideal, scenario = cell.engine.perfect(), cell.scenario()
            exact = ideal.sampling(scenario) is Sampling.EXACT
            if (
                key := (group.scenario, ideal, runs := 1 if exact else cell.figures["runs"])
            ) not in perfect:
                most = max(running.FEWEST_RUNS, running.DEFAULT_TASKS // scenario.size)
                perfect[key] = ideal.latencies(cell.dealer(), min(runs, most))
            own = cell.column("latency")
            found = paired(
                own, np.resize(perfect[key], len(own)) if exact else perfect[key], Sampling.EXACT
            )
            enough = found["p95"].runs >= fewest_runs("p95") or not isnan(cell.figures["p95_low"])
            one = found[statistic := "p95" if enough else "mean"]
            loss = Loss(group, cell, statistic, one.value, max(one.difference.value, 0))
            name = (group.scenario, cell.label)
            if one.runs:
                worst[name] = min(loss, worst.get(name, loss), key=Loss.rank)
    return sorted(worst.values(), key=Loss.rank)
