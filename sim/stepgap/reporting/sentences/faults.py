"""The mistakes that recorded runs showed as sentences, each with its fix."""

from typing import assert_never

from stepgap.analysis import faults
from stepgap.text import duration, listed, plural, printable, shorten

_CAP = {
    "misplaced": (
        "{at_once:,} tasks ran at once, since LangGraph does not look under 'configurable'. "
        "Put it at the top level of the config."
    ),
    "subgraphs": (
        "{at_once:,} tasks ran at once, since each subgraph gets the whole of it. "
        "To limit them all, share a semaphore among the nodes."
    ),
    "threads": (
        "under ainvoke, plain functions share the event loop's {at_once:,} threads. "
        "Make them async, or give the loop more with set_default_executor."
    ),
}


def sentence(finding: faults.FaultFinding) -> str:
    """Any such finding, as it is shown."""
    share = finding.share
    where = f" in {share.seen:,} of {plural(share.runs, 'run')}" if share.runs > 1 else ""
    match finding:
        case faults.LoopBlocked():
            return _blocked(finding, where)
        case faults.JoinRanTwice():
            node, inputs = _names(finding.node), [shorten(name, 48) for name in finding.inputs]
            return (
                f"{node} ran twice{where}: {_names(*inputs)} finish in different steps, and each "
                f"starts it. If they always run, join them with add_edge({inputs!r}, "
                f"{shorten(finding.node, 48)!r}); if not, give {node} defer=True."
            )
        case faults.JoinNeverRan():
            node = _names(finding.node)
            return (
                f"{node} never ran{where}: its list edge waits for {_names(*finding.missing)}, "
                f"which did not run. Give {node} a separate edge from each input, and defer=True."
            )
        case faults.CapIgnored():
            why = _CAP[finding.why].format(at_once=finding.at_once)
            return f"max_concurrency={finding.cap} was not the limit{where}: {why}"
        case faults.Blinded():
            return (
                f"The recording could not look inside LangGraph{where}, so it saw only what a "
                "trace shows: edges are inferred, and settings, writes and waits for threads may "
                "be missing. A library that wraps callbacks, or a newer LangGraph, can cause this."
            )
    assert_never(finding)


def _names(*names: str) -> str:
    return listed([*map(printable, names)])


def _blocked(finding: faults.LoopBlocked, where: str) -> str:
    who = "Code outside the graph's nodes" if finding.node is None else _names(finding.node)
    text = f"{who} blocked the event loop for {duration(finding.seconds)}{where}"
    if finding.held_up:
        text += f", which may be part of the time shown for {_names(*finding.held_up)}"
    return f"{text}. Await that call, or move it to a thread with asyncio.to_thread."
