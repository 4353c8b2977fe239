"""When each engine of a matrix wins, as sentences."""

from collections.abc import Iterable, Iterator, Sequence

from stepgap.analysis import notes
from stepgap.analysis.inequalities import Inequality, Unequal
from stepgap.benchmark.contests import Case, Contest, Win, workflows
from stepgap.benchmark.study import Study
from stepgap.reporting import names
from stepgap.reporting.sentences import fairness, trust
from stepgap.reporting.sentences.briefs import capital, cause
from stepgap.reporting.sentences.trust import Names
from stepgap.text import duration, listed, plural

_MOST_CAUSES = 3
# A matrix says these once for all its scenarios, or leaves them to the details.
_SUMMED_UP = (notes.Assumed, notes.ScenarioNote, notes.OwnScheduler)


def headline(contest: Contest, name: Sequence[str]) -> str:
    """What makes each of the two the faster, and by how much at most."""
    said = []
    for winner in dict.fromkeys(win.winner for win in contest.wins):
        own = [win for win in contest.wins if win.winner == winner]
        causes = [cause(win.cause) for win in own if win.cause][:_MOST_CAUSES]
        widest = max((case for win in own for case in win.cases), key=lambda case: case.ratio)
        several = len(own) > 1 or len(own[0].cases) > 1
        size = f"{'up to ' if several else ''}{_less(widest)} less time"
        size += "" if widest.fair else ", on unequal terms"
        if causes:
            what = " or ".join(filter(None, [", ".join(causes[:-1]), causes[-1]]))
            where = f"where {name[1 - winner]} is held back by {what}"
        else:
            where = f"than {name[1 - winner]} on {listed(workflows(own[0].cases), 3)}"
        said.append(f"{name[winner]} is faster {where} ({size}).")
    shared = workflows(contest.cases)
    both = f"the {len(shared):,} workflows that both ran" if shared[1:] else listed(shared)
    tied = any(case.tied for case in contest.cases)
    if not said:
        if contest.cases and all(case.tied for case in contest.cases):
            return f"{name[0]} and {name[1]} take as long as each other on {both}."
        return f"These runs do not show either of {name[0]} and {name[1]} to be faster."
    if len(said) == 1:
        said.append(f"{name[1 - contest.wins[0].winner]} has no win on {both}.")
    else:
        said.insert(0, "Neither wins everywhere.")
    if (
        len(said) > 2
        and tied
        and all(case.tied or case.winner is not None for case in contest.cases)
    ):
        said.append("Elsewhere they are level.")
    return " ".join(said)


def _less(case: Case) -> str:
    return f"{1 - 1 / case.ratio:.0%}"


def _place(case: Case) -> str:
    return names.place(case.combination.scenario, case.combination.varied)


def where(win: Win, examples: int) -> str:
    """The widest case of each of the first few workflows, with both times."""
    widest = {case.combination.scenario: case for case in reversed(win.cases)}
    cases = [widest[name] for name in workflows(win.cases)]
    shown: list[str] = []
    for case in cases[:examples]:
        low, high = map(duration, case.times)
        text = f"{_place(case)} takes {low} against {high}"
        shown.append(text if case.fair else f"{text} (on unequal terms)")
    if more := len(cases[examples:]):
        shown.append(f"and {plural(more, 'more workflow')}")
    return f"Here, {'; '.join(shown)}."


def points(contest: Contest, name: Sequence[str]) -> Iterator[tuple[str, str]]:
    """With a title each: what closes a gap, where they are level, and what is left undecided."""
    yield from _first_output(contest, name)
    for loser in (0, 1):
        cases = [case for win in contest.wins if win.winner != loser for case in win.regrouped]
        if cases:
            yield (
                "What helps",
                f"With its chains of nodes grouped as subgraphs, {name[loser]} draws level on "
                f"{_some(cases, contest)}.",
            )
    if tied := [case for case in contest.cases if case.tied]:
        yield (
            "Level",
            f"On {_some(tied, contest)} they are within 2%, so speed is no reason to choose.",
        )
    open_: dict[str, list[Case]] = {}
    for case in contest.cases:
        if case.winner is None and not case.tied:
            open_.setdefault(case.row["verdict"], []).append(case)
    for verdict, own in open_.items():
        yield "No verdict", f"On {_some(own, contest)}: {verdict}."
    yield (
        "Your own workflow",
        "To see which of these it has, run stepgap compare on its traces.",
    )


def _first_output(contest: Contest, name: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Only where it goes otherwise than the latency does."""
    for side in (0, 1):
        if cases := [case for case in contest.cases if case.sooner == side != case.winner]:
            row = cases[0].row
            times = sorted((row["first_output_value"], row["first_output_baseline_value"]))
            yield (
                "First output",
                f"{name[side]} shows it sooner on {_some(cases, contest)} "
                f"({'the first: ' if cases[1:] else ''}{' against '.join(map(duration, times))}).",
            )


def source(contest: Contest, name: Sequence[str]) -> Iterator[str]:
    """Whether the figures of two real products are theirs, or their models'."""
    if any(engine.kind not in ("model", "real") for engine in contest.engines):
        return
    real = sum(all(cell.engine.real for cell in case.cells) for case in contest.cases)
    if not real:
        yield f"The figures of {name[0]} and {name[1]} come from simulations of them."
    elif real == len(contest.cases):
        yield f"The figures of {name[0]} and {name[1]} come from the real engines."
    else:
        yield (
            f"The figures of {real:,} of the {len(contest.cases):,} cases come from the real "
            "engines. The rest come from their models, which made more runs."
        )


def _some(cases: Sequence[Case], contest: Contest) -> str:
    """A workflow goes by its name alone if all of its cases are among these."""
    others = set(workflows([case for case in contest.cases if case not in cases]))
    places = (
        _place(case) if case.combination.scenario in others else case.combination.scenario
        for case in cases
    )
    return listed([*dict.fromkeys(places)], 3)


def alone(study: Study, name: Names) -> str:
    """For a matrix with no two engines to compare: its slowest case."""
    timed = [
        (cell.figures["p50"], one, cell)
        for one in study.combinations
        for cell in one.cells
        if cell.figures["p50"] >= 0
    ]
    if not timed:
        return "No run succeeded, so there is no latency to judge."
    timed.sort(key=lambda own: own[0])
    ends = [
        f"{duration(seconds)} for {names.place(one.scenario, one.varied)}"
        for seconds, one, _ in (timed[0], timed[-1])
    ]
    on = names.on(listed([*dict.fromkeys(name[cell.label] for *_, cell in timed)], 3))
    span = f"from {ends[0]} to {ends[1]}" if timed[1:] else ends[0]
    return f"{capital(on)}, a typical run takes {span}."


def basis(study: Study) -> str:
    """What was run, how often, and what that can show."""
    counts: dict[str, list[int]] = {}
    for one in study.combinations:
        for cell in one.cells:
            if one.random or cell.engine.real:
                how = "observed" if cell.engine.recorded else "simulated"
                counts.setdefault("real" if cell.engine.real else how, []).append(
                    cell.figures["runs"]
                )
    spans = [
        f"{min(own):,}{f' to {max(own):,}' if max(own) > min(own) else ''} {how}"
        for how, own in counts.items()
    ]
    runs = f"{listed(spans)} runs a case" if spans else "simulated exactly"
    return (
        f"{plural(len(study.notes), 'workflow')}, {runs}, with the same node times on every "
        "engine. So this measures scheduling, not your code or your models. Verdicts are at the "
        "P95 (a slow run), or at the mean where runs are few."
    )


def weighty(found: Iterable[notes.Note]) -> list[notes.Note]:
    """Those of one scenario's notes that belong on a matrix's first page."""
    return [note for note in found if not isinstance(note, _SUMMED_UP)]


def aspects(found: Iterable[Inequality], name: Names) -> list[str]:
    """What is unequal in each, in short."""
    return [
        f"{fairness.title(one)} between the engines, so they are on unequal terms."
        if isinstance(one, Unequal)
        else trust.unequal([one], name)[0]
        for one in found
    ]
