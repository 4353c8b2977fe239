"""A matrix's first page, for the terminal, notebooks and reports alike."""

from collections.abc import Iterator, Sequence

from stepgap.benchmark import concluding, machine, reading, terms
from stepgap.benchmark.conclusions import ModelError
from stepgap.benchmark.contests import Contest, Win
from stepgap.benchmark.study import Combination, Study, StudyCell
from stepgap.benchmark.what_ifs import effects
from stepgap.reporting import blocks, names, what_ifs
from stepgap.reporting.layout import Columns, Points
from stepgap.reporting.sentences import conclusions, trust
from stepgap.reporting.sentences import contests as sentences
from stepgap.reporting.sentences.briefs import capital, cause, meaning
from stepgap.text import listed, plural

_MOST_LOADED, _MOST_EFFECTS, _MOST_DOUBTS = 3, 3, 12


class FirstPage:
    """When each engine wins and why, where it breaks under load, and how sure that is."""

    def __init__(self, study: Study, contests: Sequence[Contest]):
        self.study, self.contests = study, contests
        self.name = names.engine_names(cell.engine for cell in study.cells)
        standing = {engine.label for contest in contests for engine in contest.engines}
        self._contender = names.engine_names(c.engine for c in study.cells if c.label in standing)
        changed = effects(study.combinations)
        self._assumed = what_ifs.assumptions(changed)
        self.lead = [what_ifs.in_brief(one, self.name, True) for one in changed[:_MOST_EFFECTS]]
        if more := len(changed[_MOST_EFFECTS:]):
            self.lead.append(f"The details have {plural(more, 'more what-if')}.")
        self.lead += [sentences.headline(one, self._names(one)) for one in contests[:1]]
        load = [*self._load()]
        self.points = [*self._main_points()]
        if self.lead:
            self.points[:0] = [("Under load", text) for text in load]
        else:
            self.lead = load
        self.others = [sentences.headline(one, self._names(one)) for one in contests[1:]]
        self.lead = self.lead or [sentences.alone(study, self.name)]
        self.doubts = [*self._doubts()]

    def _names(self, contest: Contest) -> list[str]:
        return [self._contender[engine.label] for engine in contest.engines]

    def _load(self) -> Iterator[str]:
        for scenario, own in [*reading.loaded(self.study).items()][:_MOST_LOADED]:
            series = reading.by_load(own, names=self.name)
            found = concluding.under_load(scenario, reading.load_key(own), series)
            yield conclusions.sentence(found)

    def _main_points(self) -> Iterator[tuple[str, str]]:
        for contest in self.contests[:1]:
            yield from sentences.points(contest, self._names(contest))

    def wins(self, examples: int) -> list[tuple[str, list[tuple[str, str, str]]]]:
        """For each winner of the main pair: a title, and each reason's name, meaning and cases."""
        found: dict[str, list[tuple[str, str, str]]] = {}
        for contest in self.contests[:1]:
            name = self._names(contest)
            for win in contest.wins:
                row = _reason(win, name[1 - win.winner], examples)
                found.setdefault(f"Where {name[win.winner]} is faster", []).append(row)
        return [*found.items()]

    def parts(self) -> Iterator[blocks.Block]:
        """Its blocks for a page."""
        first, *rest = self.lead
        about: list[str] = []
        yield from (blocks.Paragraph(first, strong=True), *map(blocks.Paragraph, rest))
        for contest in self.contests[:1]:
            name = self._names(contest)
            about = [*names.introductions(contest.engines), *sentences.source(contest, name)]
            if about:
                yield blocks.Paragraph(" ".join(about))
        columns: list[list[blocks.Block]] = [
            [
                blocks.Heading(title),
                Points([(why, f"{what} {where}") for why, what, where in own], "."),
            ]
            for title, own in self.wins(3)
        ]
        trusted: list[blocks.Block] = [blocks.Heading("How far to trust it")]
        trusted.append(blocks.Bullets([text for text in self.doubts if text not in about]))
        decide: list[blocks.Block] = [blocks.Heading("Before you choose"), Points(self.points)]
        yield from (Columns(columns), Columns([decide if self.points else [], trusted]))
        if self.others:
            yield from (blocks.Heading("The other engines"), blocks.Bullets(self.others))

    def _compared(self) -> Iterator[tuple[Combination, Sequence[StudyCell]]]:
        """The cells that this page holds against each other."""
        cases = [case for contest in self.contests for case in contest.cases]
        yield from ((case.combination, case.cells) for case in cases)
        judged = {case.combination for case in cases}
        yield from ((one, one.cells) for one in self.study.combinations if one not in judged)

    def _doubts(self) -> Iterator[str]:
        study = self.study
        yield sentences.basis(study)
        for contest in self.contests[:1]:
            yield from sentences.source(contest, self._names(contest))
        yield from map(conclusions.sentence, concluding.unexplained(study))
        for found in concluding.doubts(study):
            yield (
                conclusions.sentence(found)
                if not isinstance(found, ModelError)
                else (
                    f"The models are typically within {max(found.median, 0.001):.1%} of the real "
                    f"engines that ran beside them, and at worst {found.worst:.1%} off."
                )
            )
        if any(one.load and one.load["busy"] > machine.BUSY for one in study.combinations):
            yield "The machine was busy enough to disturb the real engines' times."
        unsettled = [
            one.title
            for one in study.combinations
            for row in (cell.figures for cell in one.cells)
            if not row["overloaded"] and row["runs"] < row["runs_to_settle"]
        ]
        if unsettled:
            where = listed([*dict.fromkeys(unsettled)], 1)
            yield f"Some queues had not settled, so their times may read far too low: {where}."
        yield from self._assumed
        said: dict[str, dict[str, None]] = {}
        for scenario, notes in study.notes.items():
            for text in trust.doubts(sentences.weighty(notes), [], self.name):
                said.setdefault(text, {})[scenario] = None
        for one, cells in self._compared():
            unfair = terms.unfair(one.unfair, [cell.engine for cell in cells])
            for aspect in sentences.aspects(unfair, self.name):
                said.setdefault(aspect, {})[one.scenario] = None
        yield from trust.doubts(study.general_notes, [], self.name)
        for text, own in [*said.items()][:_MOST_DOUBTS]:
            yield f"{listed([*own], 3)}: {text}"
        if more := len([*said][_MOST_DOUBTS:]):
            yield f"The details have {plural(more, 'more note')}."


def _reason(win: Win, loser: str, examples: int) -> tuple[str, str, str]:
    why = f"{cause(win.cause)} {names.on(loser)}" if win.cause else "No one cause"
    return (
        capital(why),
        meaning(win.cause) if win.cause else "",
        sentences.where(win, examples),
    )
