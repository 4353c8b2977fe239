"""The report: findings first, then charts, fairness, assumptions, and how to run it again."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from html import escape
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from stepgap import __version__, advice, calibration, running
from stepgap.analysis.figures import shows
from stepgap.analysis.findings import findings
from stepgap.analysis.savings import Reruns
from stepgap.benchmark import machine
from stepgap.benchmark.study import Study, StudyCell, StudyGroup
from stepgap.engines import RECORDED
from stepgap.reporting import conclusions, figures, losses, reading, sections, wording
from stepgap.reporting.advice import Advice
from stepgap.reporting.blocks import (
    Block,
    Bullets,
    Code,
    Heading,
    Paragraph,
    Picture,
    Table,
    as_markdown,
)
from stepgap.reporting.charts import canvas
from stepgap.reporting.losses import Loss
from stepgap.reporting.sentences.notes import sentence
from stepgap.text import duration, listed, plural

MAX_DETAILED, MAX_ROWS, MAX_NOTES, MAX_MAPS = 4, 600, 40, 3
MAX_ADVISED_SIZE, MAX_ADVISED_TASKS = 1000, 250_000

_SLEEPING = (
    "Nodes sleep for times that are drawn before any engine starts, and every engine runs the same "
    "draws. So this measures scheduling, and not your code, CPU contention or a provider's load."
)
_RECORDING = (
    "This is a recording of your own run. Costs and advice come "
    "from a model of it, and the command "
    "below replays it with sleeping nodes."
)
_METHOD = [
    "A perfect engine starts each node the moment its inputs are done, with no cap, writes, "
    "consumer, crash or overhead. It keeps the load, slots and "
    "shared resources, and each map's limit.",
    "Percentiles cover the runs that succeeded. A difference under 2% counts as none.",
]


class Page:
    def __init__(self, study: Study, folder: Path, doing: Callable[[str], None]):
        """Its charts are saved under `folder` as they are drawn. `doing` hears of slow parts."""
        self.study, self.folder, self.doing = study, folder, doing
        doing(f"Costing {plural(len(study.cells), 'cell')}")
        self.losses = losses.ranked(study.groups)
        self.headline = conclusions.headline(study, self.losses)
        self.findings = [*conclusions.findings(study, self.losses)]
        self.parts = [*self._parts()]

    def html(self) -> str:
        style = Path(__file__).with_name("page.css").read_text()
        return (
            '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
            f'<meta name="generator" content="stepgap {__version__}">\n'
            '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
            '<meta http-equiv="Content-Security-Policy" '
            "content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:\">\n"
            f'<link rel="icon" href="data:,"><title>{escape(self._title)}</title>\n'
            f"<style>\n{style}</style></head><body><main>\n"
            + "\n".join(part.html() for part in self.parts)
            + "\n</main></body></html>\n"
        )

    def markdown(self) -> str:
        return as_markdown(self.parts)

    @property
    def _title(self) -> str:
        return f"Scheduling report: {self.study.about['name']}"

    def _parts(self) -> Iterator[Block]:
        yield from (Heading(self._title, 1), Heading("Findings"))
        yield from (Paragraph(self.headline, strong=True), Bullets(self.findings))
        if len(self.study.notes) > 1:
            yield from self._ranking()
        if len(self.study.groups) > 1:
            yield from self._overview()
        for number, (group, cell) in enumerate(self._detailed(), 1):
            yield from self._detail(group, cell, number)
        yield from self._results()
        yield from self._fairness()
        yield from self._provenance()

    def _picture(self, name: str, draw: Callable[..., Figure], *arguments: Any) -> Iterator[Block]:
        try:
            figure = draw(self.study, *arguments)
        except figures.Nothing:
            return
        (self.folder / "charts").mkdir(exist_ok=True)
        canvas.save(figure, self.folder / "charts" / name)
        svg = (self.folder / "charts" / f"{name}.svg").read_text("utf-8")
        yield Picture(figure.get_suptitle().replace("\n", " "), svg, f"charts/{name}.png")

    def _ranking(self) -> Iterator[Block]:
        """A row a workflow, for the engine and settings with which it loses most."""
        worst = {loss.group.scenario: loss for loss in reversed(self.losses)}
        ranked = [loss for loss in self.losses if worst[loss.group.scenario] is loss]
        titles = ["workflow", "engine", "P95", "lost to the engine", "to its own limits"]
        titles += ["longest wait", "worth fixing"]
        rows = [*map(_ranked_row, ranked[:MAX_ROWS])]
        yield from (Heading("Which are worth fixing"), Table(titles, rows, left=(0, 1, 5, 6)))
        note = (
            "Each workflow with its worst engine and settings. Lost to the engine: what a perfect "
            "one would save. To its own limits: what that one would then save without the limits "
            "on a map's parallel items, slots and shared resources."
        )
        yield Paragraph(note, small=True)

    def _overview(self) -> Iterator[Block]:
        groups = self.study.groups
        self.doing("Charting the matrix")
        yield Heading("Across the matrix")
        cases = [case for group in groups for case in reading.pairings(group)]
        pairs = {case.pair: case.cells for case in cases}
        swept = groups[0].varied and all(g.varied.keys() == groups[0].varied.keys() for g in groups)
        for number, cells in enumerate([*pairs.values()][:MAX_MAPS] if swept else [()], 1):
            labels = [cell.label for cell in cells]
            yield from self._picture(f"winners-{number}", figures.winners, groups, *labels)
        for pair, _ in Counter(case.pair for case in cases).most_common(1):
            labels = [cell.label for cell in pairs[pair]]
            yield from self._picture("differences", figures.paired, groups, *labels)
        for number, own in enumerate([*conclusions.loaded(self.study).values()][:MAX_DETAILED], 1):
            if len(own) > 1:
                yield from self._picture(f"load-{number}", figures.against_load, own)
        yield from self._picture("model-against-real", figures.model_against_real, groups)

    def _detailed(self) -> list[tuple[StudyGroup, StudyCell]]:
        """The workflows that lose most, but first one for each kind of wait."""
        worst: dict[str, Loss] = {}
        for loss in self.losses:
            first = worst.setdefault(loss.group.scenario, loss)
            # A queue that only grows has little to show, so take that engine at a rate it can bear.
            if first.overloaded and first.cell.label == loss.cell.label:
                worst[loss.group.scenario] = loss
        kinds = {
            loss.longest_wait: loss
            for loss in reversed(worst.values())
            if loss.matters or loss.limited
        }
        ranked = sorted(worst.values(), key=lambda loss: kinds.get(loss.longest_wait) is not loss)
        chosen = [(loss.group, loss.cell) for loss in ranked[:MAX_DETAILED]]
        return chosen or [(self.study.groups[0], self.study.cells[0])]

    def _detail(self, group: StudyGroup, cell: StudyCell, number: int) -> Iterator[Block]:
        def picture(name: str, draw: Callable[..., Figure], *more: Any) -> Iterator[Block]:
            stem = re.sub("[^a-z0-9]+", "-", f"{number} {group.scenario[:30]} {name}".lower())
            return self._picture(stem, draw, group, *more)

        self.doing(f"Charting {group.title}")
        yield from (Heading(group.title), Bullets([*_explained(group), *reading.settings(group)]))
        spread = group.random and any(shows(c.figures, "p95") for c in group.cells)
        yield from picture("graph", figures.workflow, cell.label)
        yield from picture("median", figures.timelines, "median")
        if spread:
            yield from picture("p95", figures.timelines, "p95")
        yield from picture("causes", figures.causes)
        if spread:
            yield from picture("ecdf", figures.ecdf)
        if not cell.figures["overloaded"]:
            yield from picture("lanes", figures.workers, "median", cell.label)
        if len(self.study.groups) == 1:
            yield from picture("differences", lambda study, _: figures.paired(study, [group]))
        self.doing(f"Advising on {group.title}")
        yield Heading(f"What to change on {cell.label}", 3)
        yield from _advised(cell)

    def _results(self) -> Iterator[Block]:
        table = sections.results_table(self.study.groups)
        more = " The rest are in summary.csv." * (len(table.rows) > MAX_ROWS)
        yield Heading("All results")
        yield Table(table.titles, table.rows[:MAX_ROWS], table.left)
        yield Paragraph(wording.LEGEND + more, small=True)

    def _fairness(self) -> Iterator[Block]:
        groups, cells = self.study.groups, self.study.cells
        unfair = list(
            dict.fromkeys(f"{g.scenario}: {sentence(one)}" for g in groups for one in g.unfair)
        )
        even = sum(not group.unfair for group in groups)
        where = (
            ""
            if even == len(groups)
            else f" in {even:,} of {plural(len(groups), 'group')} of cells"
        )
        checks = [f"Work, worker caps and persistence were checked, and are equal{where}."] * bool(
            even and len(cells) > len(groups)
        )
        if real := [cell for cell in cells if cell.engine.slow and cell.label != RECORDED]:
            text = "Real engines were warmed up, and took turns in random order."
            if loads := [group.load["busy"] for group in groups if group.load]:
                outliers = sum(cell.figures["outliers"] for cell in real)
                runs = plural(sum(cell.figures["runs"] for cell in real), "real run")
                text += f" Of {runs}, {outliers:,} were flagged as outliers, and kept."
                text += f" Before them the machine was at most {max(loads):.0%} busy"
                text += ", which is enough to disturb them." if max(loads) > machine.BUSY else "."
            checks.append(text)
        if checks or unfair:
            yield from (Heading("Fairness"), Bullets([*checks, *_some(unfair)]))

    def _provenance(self) -> Iterator[Block]:
        about = self.study.about
        notes: dict[str, list[str]] = {}
        said = {(g.scenario, sentence(one)) for g in self.study.groups for one in g.unfair}
        for name, own in self.study.notes.items():
            for note in map(sentence, own):
                if (name, note) not in said:  # an old folder's notes repeat the Fairness section
                    notes.setdefault(note, []).append(name)
        several = len(self.study.notes) > 1
        assumed = [f"{listed(names, 3)}: " * several + note for note, names in notes.items()]
        recorded = self.study.cells[0].label == RECORDED
        method = [_RECORDING if recorded else _SLEEPING, *_METHOD]
        general = map(sentence, self.study.general_notes)
        yield from (Heading("Assumptions"), Bullets([*general, *_some(assumed), *method]))
        facts = [f"Versions: {wording.versions(about['versions'])}.", f"Seed: {about['seed']}."]
        facts += [
            f"Models: {name}." for name in calibration.named(c.engine for c in self.study.cells)
        ]
        facts += [f"Machine: {wording.machine(about['machine'])}."] if "machine" in about else []
        yield from (
            Heading("To reproduce it"),
            Bullets(facts),
            Code(about["command"], "python" if "stepgap.bench(" in about["command"] else "sh"),
        )


def _ranked_row(loss: Loss) -> list[str]:
    def part(seconds: float) -> str:
        return f"{duration(seconds)} ({seconds / loss.latency:.0%})" if seconds else "-"

    worth = loss.matters or loss.limited
    latency = "~" * loss.rough + duration(loss.latency) + " (mean)" * (loss.statistic == "mean")
    figures = (
        ["overloaded", "it falls behind", "-"]
        if loss.overloaded
        else [latency, part(loss.seconds), part(loss.limits)]
    )
    return [
        loss.group.title,
        loss.cell.label,
        *figures,
        *([loss.longest_wait, "yes"] if worth else ["-", "unknown" if loss.rough else "no"]),
    ]


def _some(notes: list[str]) -> list[str]:
    return notes[:MAX_NOTES] + [f"And {len(notes) - MAX_NOTES:,} more."] * (len(notes) > MAX_NOTES)


def _explained(group: StudyGroup) -> Iterator[str]:
    reruns = Reruns()
    for cell in reading.distinct(group)[: figures.MAX_SERIES]:
        own = group.findings.get(cell.label)
        if own is None:
            result = reading.resimulated(cell)
            reruns.keep(result.engine, result.dealer, result.values("latency"))
            own = findings(result, reruns)
        name = (
            cell.label if group.findings or not cell.engine.real else f"{cell.label}, by its model"
        )
        if own:
            yield f"{name}: {' '.join(own)}"


def _advised(cell: StudyCell) -> Iterator[Block]:
    scenario, engine = cell.scenario(), cell.engine
    runs = running.usual_runs(scenario, bool(engine.settings.rate))
    if shows(cell.figures, "p95") and not engine.real:
        runs = min(runs, cell.figures["runs"])
    if scenario.size > MAX_ADVISED_SIZE or runs * scenario.size > MAX_ADVISED_TASKS:
        yield Paragraph("A search would take longer than this whole report. Run stepgap advise.")
        return
    found = Advice(scenario, engine, cell.seed, advice.search(scenario, engine, cell.seed, runs))
    yield from found.parts(most=4)
