"""What each workflow loses: to its engine, and to limits that no engine would lift."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf, isnan

from stepgap import running
from stepgap.analysis.causes import CAUSES
from stepgap.analysis.inequalities import WrongWork
from stepgap.analysis.results import Result
from stepgap.analysis.savings import Reruns, Saved, saving
from stepgap.benchmark import reading
from stepgap.benchmark.study import StudyCell, StudyGroup
from stepgap.scenario.settings import Resources
from stepgap.statistics import NEGLIGIBLE, enough_runs


@dataclass(frozen=True)
class Loss:
    """What one cell loses, over all of its runs."""

    group: StudyGroup
    cell: StudyCell
    statistic: str  # the mean, where runs are too few for a P95
    latency: float  # infinite if it is overloaded, and a perfect engine is not
    seconds: float  # that a perfect engine would save, on the same draws
    limits: float  # and lifting the limits of maps, slots and resources after that

    @property
    def overloaded(self) -> bool:
        """Whether its queue only grows, where a perfect engine would keep up."""
        return self.latency == inf

    @property
    def matters(self) -> bool:
        """Whether a better engine is worth having."""
        return self.overloaded or Saved(self.latency, self.seconds).matters

    @property
    def limited(self) -> bool:
        """Whether the workflow's own limits are worth lifting."""
        return self.limits > NEGLIGIBLE * self.latency

    @property
    def rough(self) -> bool:
        """Whether it rests on a few random runs, or on a queue that has not settled."""
        return not self.overloaded and self.cell.shortfall() is not None

    def rank(self) -> tuple[bool, bool, float]:
        """By the time lost, but after those that matter and those that rest on enough runs."""
        lost = self.seconds * self.matters + self.limits * self.limited
        return not (self.matters or self.limited), self.rough, -(lost or self.seconds)

    @property
    def longest_wait(self) -> str:
        """The cause that takes most of the mean critical path."""
        if self.overloaded:
            return "queue"
        return max(CAUSES[1:], key=lambda cause: self.cell.figures[f"path_{cause}"])


def measured(groups: Sequence[StudyGroup], reruns: Reruns) -> list[Loss]:
    """The loss of each cell that has a latency to judge, and did the scenario's work."""
    return [loss for group in groups for loss in _losses(group, reruns)]


def ranked(losses: Sequence[Loss]) -> list[Loss]:
    """For each scenario and engine, its worst stable group and one that is not; worst first."""
    worst: dict[tuple[str, str, bool], Loss] = {}
    for loss in losses:
        name = (loss.group.scenario, loss.cell.label, loss.overloaded)
        worst[name] = min(worst.get(name, loss), loss, key=Loss.rank)
    return sorted(worst.values(), key=Loss.rank)


def _losses(group: StudyGroup, reruns: Reruns) -> Iterator[Loss]:
    wrong = {one.engine for one in group.unfair if isinstance(one, WrongWork)}
    for cell in reading.distinct(group):
        if cell.grouped or cell.label in wrong:
            continue
        if cell.figures["overloaded"]:
            perfect = cell.engine.perfect()
            if not Result.simulated(perfect, cell.dealer(), running.FEWEST_RUNS).overloaded:
                yield Loss(group, cell, "p95", inf, inf, 0.0)
        elif not isnan(cell.figures["mean"]):
            yield from _stable(group, cell, reruns)


def _stable(group: StudyGroup, cell: StudyCell, reruns: Reruns) -> Iterator[Loss]:
    own, dealer = cell.column("latency"), cell.dealer()
    reruns.keep(cell.engine, dealer, own)
    if not (lost := reruns.perfect(cell.engine, dealer, own)).runs:
        return
    enough = enough_runs("p95", lost.runs, cell.engine.sampling(dealer.scenario))
    perfect, limits = cell.engine.perfect(), 0.0
    capped = any(node.spec.parallel for node in dealer.scenario.nodes)
    if capped or perfect.settings.slots or perfect.settings.resources:
        free = perfect.changed("parallel", slots=None, resources=Resources())
        lifted = saving(*(reruns.latencies(one, dealer, len(own)) for one in (perfect, free)))
        limits = (lifted.p95 if enough else lifted.mean).seconds
    statistic, saved = ("p95", lost.p95) if enough else ("mean", lost.mean)
    yield Loss(group, cell, statistic, saved.latency, max(saved.seconds, 0), max(limits, 0))
