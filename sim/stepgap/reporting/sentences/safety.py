"""Sentences on running things together, and on whether a change is safe."""

from collections.abc import Iterator, Sequence
from typing import Any, assert_never

from stepgap.advice.actions import Together
from stepgap.advice.safety import Safety, verdicts
from stepgap.analysis.values import as_data
from stepgap.text import listed, printable

_MOST_QUESTIONS = 4
_MOST_NAMES = 4


def together(action: Together) -> str:
    """What to run at once, as an instruction."""
    nodes = listed([*action.nodes])
    if action.what == "items":
        return f"Run the items of {nodes} together, {action.at_once:,} at a time."
    if action.what == "calls":
        return f"In {nodes}, make the calls to {_names(action.calls)} together."
    waits = [f"{_names([one.node])} still waits for {_names(one.after)}" for one in action.waits]
    if waits[_MOST_NAMES:]:
        waits[_MOST_NAMES:] = [f"{len(waits) - _MOST_NAMES:,} more still wait"]
    waiting = {one.node for one in action.waits}
    first = listed([node for node in action.nodes if node not in waiting])
    return "; ".join([f"Run {first} together", *waits]) + "."


def as_keys(safety: Safety) -> dict[str, Any]:
    """What an entry's JSON says of its safety."""
    return {
        "safety": safety.level,
        "check": [*map(question, safety.questions)],
        "typed_check": as_data(safety.questions),
        "reordered": as_data(safety.reordered),
    }


def remarks(entries: Sequence[Safety]) -> Iterator[tuple[str, str]]:
    """A title and a text for what is to be checked of each entry, numbered from 1."""
    for number, safety in enumerate(entries, 1):
        if asked := [*map(question, safety.questions)]:
            if hidden := asked[_MOST_QUESTIONS:]:
                asked[_MOST_QUESTIONS:] = [f"--json has {len(hidden):,} more, under 'check'."]
            yield f"Check before {number}", " ".join(asked)
        if safety.reordered:
            yield f"Order after {number}", " ".join(map(_reordered, safety.reordered))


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
                f"Does {_names([asked.node])} change anything outside the run that must stay in "
                f"order with {_names(asked.others, 'or')}?"
            )
        case verdicts.Race():
            return (
                f"Does it matter whether {_names([asked.node])} runs before or after "
                f"{_names([asked.writer])} writes {_names([asked.key])}? No edge orders them."
            )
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
                f"At the breakpoint of {_names([asked.node])}, does the caller read or edit the "
                "state, or rely on which nodes have run?"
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
        case verdicts.Meant():
            meant = "run once for each input" if asked.twice else "be skipped when an input is"
            return f"Is {_names([asked.node])} meant to {meant}?"
        case verdicts.Repeats():
            return f"Does {_names([asked.node])} do harm if it is cut short and runs again?"
    assert_never(asked)


def _reordered(found: verdicts.Reordered) -> str:
    return f"{_names(found.nodes)} may add to {_names([found.key])} in another order."


def _names(names: Sequence[str], word: str = "and") -> str:
    """As `listed`, with a choice of the word before the last."""
    shown = [listed([printable(name)]) for name in names[:_MOST_NAMES]]
    if hidden := names[_MOST_NAMES:]:
        shown.append(f"{len(hidden):,} more")
    return f" {word} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
