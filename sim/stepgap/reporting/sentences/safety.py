"""Sentences on running things together, and on whether a change is safe."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, assert_never

from stepgap.advice.actions import Together
from stepgap.advice.safety import Safety, verdicts
from stepgap.advice.trials import Change
from stepgap.analysis.values import as_data
from stepgap.text import duration, listed, plural, printable

_MOST_QUESTIONS = 4
_MOST_NAMES = 4
_MOST_PLACES = 3
_AS_A_DATABASE = "as a write to a database does to a later read"


def together(action: Together) -> str:
    """What to run at once, as an instruction."""
    nodes = listed([*action.nodes])
    if action.what == "items":
        return f"Run the items of {nodes} together, {action.at_once:,} at a time."
    if action.what == "calls":
        return f"In {nodes}, make the calls to {_names(action.calls)} together."
    shown = [*map(_at_once, action.places[:_MOST_PLACES])]
    if hidden := action.places[_MOST_PLACES:]:
        shown.append(f"Do the same in {plural(len(hidden), 'more place')}.")
    return " ".join(shown)


def _at_once(action: Together) -> str:
    if not action.waits:
        return f"Run {listed([*action.nodes])} together."
    alike = defaultdict(list)
    for one in action.waits:
        alike[one.after].append(one.node)
    starts = [
        f"{_names(nodes)} {f'right after {_names(after)}' if after else 'first'}"
        for after, nodes in alike.items()
    ]
    if hidden := [*alike.values()][_MOST_PLACES:]:
        starts[_MOST_PLACES:] = [f"{sum(map(len, hidden)):,} more as --json says"]
    moved = {one.node for one in action.waits}
    beside = _names([node for node in action.nodes if node not in moved])
    return f"Start {'; '.join(starts)}, to run together{f' with {beside}' if beside else ''}."


def in_the_way(found: verdicts.InTheWay, instruction: str, figure: str) -> str:
    """Which keys keep a change from being advised, and what they cost."""
    keys = _names([one.key for one in found.conflicts])
    cost = f"{duration(found.saved)} ({found.saved / found.p95:.0%})"
    why = "; ".join(map(conflict, found.conflicts[:_MOST_PLACES]))
    return (
        f"Sharing {keys} costs {cost} of {figure}: {why}. "
        f"If that were not so, the advice would be: {instruction}"
    )


def conflict(found: verdicts.Conflict) -> str:
    """Who shares which key, as a clause."""
    node, writer, key = (_names([name]) for name in (found.node, found.writer, found.key))
    if found.node == found.writer:
        return f"in every item, {node} {'reads and ' if found.use == 'reads' else ''}writes {key}"
    if found.use == "reads":
        return f"{node} reads {key}, which {writer} writes"
    return f"{writer} and {node} both write {key}"


def as_keys(safety: Safety) -> dict[str, Any]:
    """What an entry's JSON says of its safety."""
    return {
        "safety": safety.level,
        "check": [*map(question, safety.questions)],
        "typed_check": as_data(safety.questions),
        "reordered": as_data(safety.reordered),
    }


def remarks(changes: Sequence[Change]) -> Iterator[tuple[str, str]]:
    """A title and a text for what is to be checked of each entry, numbered from 1."""
    shown = [
        str(number)
        for number, change in enumerate(changes, 1)
        if change.kind in ("together", "group") and change.safety.level == "shown"
    ]
    if shown:
        yield "Shown to be safe", f"with {listed(shown, 12)}, no node would see different data."
    for number, safety in enumerate((change.safety for change in changes), 1):
        if asked := _in_short(safety.questions):
            if asked[_MOST_QUESTIONS:]:
                asked[_MOST_QUESTIONS:] = ["--json has the rest, under 'check'."]
            yield f"Check before {number}", " ".join(asked)
        if safety.reordered:
            yield f"Order after {number}", " ".join(map(_reordered, safety.reordered))


def _in_short(questions: Sequence[verdicts.Question]) -> list[str]:
    """A row of tools raises the same question of each, so it is asked of them all at once."""
    alike = [one for one in questions if isinstance(one, verdicts.SideEffects)]
    if len(alike) < 2:
        return [*map(question, questions)]
    nodes = [one.node for one in alike]
    others = [*dict.fromkeys(name for one in alike for name in one.others if name not in nodes)]
    beyond = f", or to {_names(others, 'or')}" if others else ""
    return [
        *(question(one) for one in questions if one not in alike),
        f"Do side effects tie {_names(nodes)} to one another{beyond}, {_AS_A_DATABASE}?",
    ]


def question(asked: verdicts.Question) -> str:
    """One thing to check. The change is safe if the answer to each is no."""
    match asked:
        case verdicts.UnknownData():
            others = _names(asked.others)
            what = f"anything written by {others}"
            if asked.keys:
                what = f"{_names(asked.keys, 'or')}, written by {others}"
            return f"Does {_names([asked.node])} read or write {what}?"
        case verdicts.SideEffects():
            return (
                f"Do side effects tie {_names([asked.node])} to {_names(asked.others, 'or')}, "
                f"{_AS_A_DATABASE}?"
            )
        case verdicts.Race():
            return (
                f"Does it matter whether {_names([asked.node])} runs before or after "
                f"{_names([asked.writer])} writes {_names([asked.key])}? No edge orders them."
            )
        case verdicts.Guard():
            return (
                f"Is {_names([asked.node])} a check that must pass before "
                f"{_names(asked.others, 'or')} may start?"
            )
        case verdicts.AnswerOrder():
            return f"Does it matter whether {_names(asked.nodes, 'or')} speaks first?"
        case verdicts.OrderRead():
            return (
                f"Does the order within {_names([asked.key])} matter to "
                f"{_names(asked.readers, 'or')}?"
            )
        case verdicts.LinkedCalls():
            return (
                f"In {_names([asked.node])}, does a call to {_names(asked.calls, 'or')} need the "
                "result or the effect of an earlier one?"
            )
        case verdicts.LinkedItems():
            return (
                f"In {_names([asked.node])}, does an item rely on what "
                f"{_names(asked.inside, 'or')} did for an earlier item?"
            )
        case verdicts.Overlap():
            return f"Does {_names(asked.nodes, 'or')} rely on running alone?"
        case verdicts.ByHand():
            return "Made by hand, would it run any node more or less often, on any path?"
        case verdicts.OtherWays():
            return (
                f"Can {_names(asked.nodes, 'or')} go on, by a router or a Command, in a way that "
                "no run took, such as to several nodes at once?"
            )
        case verdicts.ManyPaths():
            return (
                "Not every path through the graph could be followed. Does a rare one rely on "
                "which nodes share a step?"
            )
        case verdicts.Breakpoint():
            return (
                f"When the run pauses at {_names([asked.node])}, does the caller read or edit the "
                "state, or rely on which nodes have run?"
            )
        case verdicts.RunsAgain():
            return (
                f"Is it harmful if nodes of the group that finished beside {_names(asked.nodes)} "
                "run again on a resume? On LangGraph before 1.3 they can."
            )
        case verdicts.LastWins():
            return (
                f"Does the value of {_names([asked.key])} depend on which of "
                f"{_names(asked.nodes)} writes last? Its reducer does more than append."
            )
        case verdicts.Interrupts():
            return (
                f"{_names(asked.nodes)} may interrupt at once. Does the caller resume without "
                "naming the interrupt's id?"
            )
        case verdicts.Stepwise():
            return (
                f"Does {_names(asked.nodes, 'or')} use {_names([asked.key])}, whose value depends "
                "on the steps?"
            )
        case verdicts.ReducedTwice():
            return (
                f"Does the reducer of {_names([asked.key])} have side effects, or make something "
                "new each time, such as an id? It runs twice on each update from a group."
            )
        case verdicts.LostJoin():
            return (
                f"Can a run pause while {_names(asked.nodes, 'or')} has only some of its inputs? "
                "With durability async, LangGraph can lose a list edge across a resume."
            )
        case verdicts.Meant():
            meant = "run once for each input" if asked.twice else "be skipped when an input is"
            return f"Is {_names([asked.node])} meant to {meant}?"
        case verdicts.Unjudged():
            return (
                f"Does {_names(asked.nodes, 'or')} share data or side effects with a node that "
                "runs beside it?"
            )
        case verdicts.Repeats():
            return f"Does {_names([asked.node])} do harm if it is cut short and runs again?"
        case verdicts.SlowRequests():
            return (
                f"Is {_names([asked.name])} slow because of what it is asked, as with a long input?"
            )
        case verdicts.NeedsTheWait():
            return f"Does {_names([asked.name])} need the wait to recover, as from a rate limit?"
    assert_never(asked)


def _reordered(found: verdicts.Reordered) -> str:
    return f"{_names(found.nodes)} may add to {_names([found.key])} in another order."


def _names(names: Sequence[str], word: str = "and") -> str:
    """As `listed`, with a choice of the word before the last."""
    shown = [listed([printable(name)]) for name in names[:_MOST_NAMES]]
    if hidden := names[_MOST_NAMES:]:
        shown.append(f"{len(hidden):,} more")
    return f" {word} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
