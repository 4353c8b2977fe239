"""Gather all that a report shows, so that making its page takes no simulation."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from stepgap import advice, running
from stepgap.analysis.figures import shows
from stepgap.analysis.findings import Finding
from stepgap.analysis.savings import Reruns
from stepgap.benchmark import concluding, losses, reading, views
from stepgap.benchmark.conclusions import Conclusion
from stepgap.benchmark.losses import Loss
from stepgap.benchmark.study import Study, StudyCell, StudyGroup
from stepgap.text import plural

MAX_DETAILED, MAX_EXPLAINED = 4, 8
MAX_ADVISED_SIZE, MAX_ADVISED_TASKS = 1000, 250_000


@dataclass(frozen=True)
class Detail:
    """One workflow's part of a report. It is about `cell`, the one that loses most."""

    group: StudyGroup
    cell: StudyCell
    findings: dict[StudyCell, list[Finding]]
    graph: views.GraphView
    median: views.RunView
    p95: views.RunView | None  # None if the runs are all alike, or too few to have one
    lanes: views.RunView | None  # None if the cell is overloaded
    advice: advice.Found | None  # None if the search would take too long


@dataclass(frozen=True)
class Contents:
    """A study, with everything that had to be simulated to report on it."""

    study: Study
    losses: list[Loss]  # worst first
    conclusions: list[Conclusion]  # the first is the headline
    details: list[Detail]


def gather(study: Study, doing: Callable[[str], None] = lambda _: None) -> Contents:
    """Do all of a report's simulating. `doing` hears of each slow part as it begins."""
    doing(f"Costing {plural(len(study.cells), 'cell')}")
    every = losses.measured(study.groups, reruns := Reruns())
    ranked, details = losses.ranked(every), []
    for group, cell in _detailed(study, ranked):
        doing(f"Explaining and advising on {group.title}")
        details.append(_detail(group, cell, reruns))
    return Contents(study, ranked, concluding.conclude(study, every), details)


def _detailed(study: Study, ranked: list[Loss]) -> Iterator[tuple[StudyGroup, StudyCell]]:
    """The workflows that lose most, but first one for each kind of wait."""
    if not ranked:
        yield study.groups[0], study.cells[0]
    worst: dict[str, Loss] = {}
    for loss in ranked:
        first = worst.setdefault(loss.group.scenario, loss)
        # A queue that only grows has little to show, so take that engine at a rate it can bear.
        if first.overloaded and first.cell.label == loss.cell.label:
            worst[loss.group.scenario] = loss
    kinds = {
        loss.longest_wait: loss for loss in reversed(worst.values()) if loss.matters or loss.limited
    }
    chosen = sorted(worst.values(), key=lambda loss: kinds.get(loss.longest_wait) is not loss)
    yield from ((loss.group, loss.cell) for loss in chosen[:MAX_DETAILED])


def _detail(group: StudyGroup, cell: StudyCell, reruns: Reruns) -> Detail:
    spread = group.random and any(shows(one.figures, "p95") for one in group.cells)
    return Detail(
        group,
        cell,
        findings={one: one.findings(reruns) for one in reading.distinct(group)[:MAX_EXPLAINED]},
        graph=views.graph(group, cell.label),
        median=views.across(group, "median"),
        p95=views.across(group, "p95") if spread else None,
        lanes=None if cell.figures["overloaded"] else views.alone(group, "median", cell.label),
        advice=_advice(cell),
    )


def _advice(cell: StudyCell) -> advice.Found | None:
    scenario, engine = cell.scenario(), cell.engine
    runs = running.usual_runs(scenario, bool(engine.settings.rate))
    if shows(cell.figures, "p95") and not engine.real:
        runs = min(runs, cell.figures["runs"])
    if scenario.size > MAX_ADVISED_SIZE or runs * scenario.size > MAX_ADVISED_TASKS:
        return None
    return advice.search(scenario, engine, cell.seed, runs)
