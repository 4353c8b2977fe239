"""Why the slow runs are slow, as sentences."""

from typing import assert_never

from stepgap.analysis.inside import verdicts
from stepgap.text import duration, listed, plural, shorten

_NAME_WIDTH = 48


def sentences(found: verdicts.SlowRuns) -> list[str]:
    """How the slow runs compare with the median ones, and then a sentence for each cause."""
    if isinstance(found, verdicts.TooFew):
        return [
            f"Too few runs to say why the slow ones are slow: {found.runs:,} succeeded, "
            f"and it takes {found.needed:,}."
        ]
    lead = (
        f"The slowest {found.slow_runs:,} of {plural(found.runs, 'successful run')} take "
        f"{duration(found.slow)} on average, against {duration(found.usual)} for the median ones."
    )
    if isinstance(found, verdicts.Alike):
        return [f"{lead} That is too close to need a cause."]
    said = [f"{_cause(one)} {_effect(one.effect, found.slow_runs)}" for one in found.causes]
    if not said:
        lead += " No one cause stands out."
    for one in found.leads:
        effect = _effect(one.effect, found.slow_runs)
        said.append(f"{_cause(one)} {effect} That may be chance.")
    if found.traces:
        said.append(f"The slowest traces: {listed([*found.traces])}.")
    return [lead, *said]


def in_brief(scenario: str, found: verdicts.SlowRuns | None) -> str | None:
    """The main cause, for the top of a report. None if no cause was found."""
    if not isinstance(found, verdicts.Contrast) or not found.causes:
        return None
    return (
        f"On {scenario}, the slowest runs take {duration(found.slow)} and the median ones "
        f"{duration(found.usual)}. {main_cause(found)}"
    )


def main_cause(found: verdicts.Contrast) -> str:
    """The first of its causes, and how much that explains."""
    return f"{_cause(found.causes[0])} {_effect(found.causes[0].effect, found.slow_runs)}"


def _cause(cause: verdicts.Cause) -> str:
    match cause:
        case verdicts.Slower():
            times = f"{duration(cause.slow)}, against {duration(cause.usual)}"
            if cause.subject.what in ("model", "tool"):
                return f"Slower calls: a call of {_subject(cause.subject)} takes {times}."
            return f"Slower code: a pass through {_subject(cause.subject)} takes {times}."
        case verdicts.More():
            if cause.subject.what in ("model", "tool"):
                return f"More calls: {_subject(cause.subject)} is called {_times(cause)}."
            return f"More work: {_subject(cause.subject)} runs {_times(cause)}."
        case verdicts.Rounds():
            graph = "the run" if cause.graph is None else _name(cause.graph)
            return f"More rounds: {graph} goes through {_name(cause.node)} {_times(cause)}."
        case verdicts.Retries():
            fails = f"{_subject(cause.subject)} fails {_times(cause)}"
            if cause.waiting < 0.005:
                return f"Failures: {fails}."
            return (
                f"Retries: {fails}, and {cause.waiting:.0%} of the time lost is waiting to retry."
            )
        case verdicts.Route():
            text = (
                f"Another route: through {listed([*cause.nodes], 4)}, where median runs seldom go"
            )
            if cause.mostly:
                text += f". Most of it is the {cause.mostly.what} {_name(cause.mostly.name)}"
            return f"{text}."
        case verdicts.Waits():
            times = f"{duration(cause.slow)}, against {duration(cause.usual)}"
            if cause.cause == "person":
                return f"Longer pauses: a run waits for a person for {times}."
            where = f", with most of the rise before {_name(cause.before)}" if cause.before else ""
            return f"Longer waits: the gaps between nodes come to {times}{where}."
    assert_never(cause)


def _effect(effect: verdicts.Effect, slow_runs: int) -> str:
    runs = "all" if effect.runs == slow_runs else f"{effect.runs:,} of the"
    return (
        f"Seen in {runs} {slow_runs:,} slow runs, where it adds {duration(effect.seconds)}: "
        f"{effect.share:.0%} of their extra time."
    )


def _subject(subject: verdicts.Subject) -> str:
    if subject.what == "middleware":
        return "middleware"
    where = f" (in {listed([*subject.nodes], 3)})" if subject.nodes else ""
    return f"the {subject.what} {_name(subject.name)}{where}"


def _times(cause: verdicts.More | verdicts.Rounds | verdicts.Retries) -> str:
    slow, usual = (f"{count:,.1f}".removesuffix(".0") for count in (cause.slow, cause.usual))
    return f"{'once' if slow == '1' else f'{slow} times'}, against {usual}"


def _name(name: str) -> str:
    return shorten(name, _NAME_WIDTH)
