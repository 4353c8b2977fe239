"""What each workflow loses: to its engine, and to limits that no engine would lift."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import inf, isnan

import numpy as np

from stepgap import running
from stepgap.analysis.causes import CAUSES
from stepgap.analysis.inequalities import WrongWork
from stepgap.analysis.results import Result
from stepgap.benchmark.study import StudyCell, StudyGroup
from stepgap.columns import Floats
from stepgap.engines import Engine
from stepgap.reporting import reading
from stepgap.scenario.dealer import Dealer
from stepgap.scenario.graph import Scenario
from stepgap.scenario.settings import Resources
from stepgap.statistics import NEGLIGIBLE, Sampling, enough_runs, paired


@dataclass(frozen=True)
class Loss:
    group: StudyGroup
    cell: StudyCell
    statistic: str  # the mean, where runs are too few for a P95
    latency: float  # infinite if it is overloaded, and a perfect engine is not
    seconds: float  # that a perfect engine would save, on the same draws
    limits: float  # and lifting the limits of maps, slots and resources after that

    @property
    def overloaded(self) -> bool:
        return self.latency == inf

    @property
    def share(self) -> float:
        return 1.0 if self.overloaded else self.seconds / (self.latency or 1)

    @property
    def matters(self) -> bool:
        return self.share > NEGLIGIBLE

    @property
    def limited(self) -> bool:
        return self.limits > NEGLIGIBLE * self.latency

    @property
    def rough(self) -> bool:
        """Whether it rests on a few random runs, or on a queue that has not settled."""
        row = self.cell.figures
        return (self.statistic == "mean" and self.group.random) or row["runs"] < row[
            "runs_to_settle"
        ]

    def rank(self) -> tuple[bool, bool, float]:
        """By the time lost, but after those that matter and those that rest on enough runs."""
        lost = self.seconds * self.matters + self.limits * self.limited
        return not (self.matters or self.limited), self.rough, -(lost or self.seconds)

    @property
    def longest_wait(self) -> str:
        if self.overloaded:
            return "queue"
        return max(CAUSES[1:], key=lambda cause: self.cell.figures[f"path_{cause}"])


def ranked(groups: Sequence[StudyGroup]) -> list[Loss]:
    """For each scenario and engine, its worst stable group and one that is not; worst first."""
    worst: dict[tuple[str, str, bool], Loss] = {}
    for group in groups:
        for loss in _losses(group):
            name = (group.scenario, loss.cell.label, loss.overloaded)
            worst[name] = min(worst.get(name, loss), loss, key=Loss.rank)
    _latencies.cache_clear()
    return sorted(worst.values(), key=Loss.rank)


def _losses(group: StudyGroup) -> Iterator[Loss]:
    wrong = {one.engine for one in group.unfair if isinstance(one, WrongWork)}
    for cell in reading.distinct(group):
        row, perfect = cell.figures, cell.engine.perfect()
        if cell.grouped or cell.label in wrong:
            continue
        if row["overloaded"]:
            if not Result.simulated(perfect, cell.dealer(), running.FEWEST_RUNS).overloaded:
                yield Loss(group, cell, "p95", inf, inf, 0.0)
        elif not isnan(row["mean"]):
            own = cell.column("latency")
            best = free = _on(perfect, cell, len(own))
            settings = perfect.settings
            if (
                settings.slots
                or settings.resources
                or any(n.spec.parallel for n in cell.scenario().nodes)
            ):
                free = _on(
                    perfect.changed("parallel", slots=None, resources=Resources()), cell, len(own)
                )
            found = paired(own, best, Sampling.EXACT)
            enough = enough_runs("p95", found["p95"].runs, cell.engine.sampling(cell.scenario()))
            if (one := found[statistic := "p95" if enough else "mean"]).runs:
                limits = paired(best, free, Sampling.EXACT)[statistic].difference.value
                yield Loss(
                    group, cell, statistic, one.value, max(one.difference.value, 0), max(limits, 0)
                )


def _on(engine: Engine, cell: StudyCell, runs: int) -> Floats:
    scenario = cell.scenario()
    if engine.sampling(scenario) is Sampling.EXACT:
        return np.resize(_latencies(engine, scenario, cell.seed, 1), runs)
    return _latencies(engine, scenario, cell.seed, runs)


@lru_cache(maxsize=256)
def _latencies(engine: Engine, scenario: Scenario, seed: int, runs: int) -> Floats:
    return engine.latencies(Dealer(scenario, seed, engine.settings.scale), runs)
