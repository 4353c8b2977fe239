"""A run as Chrome trace JSON, for Perfetto. Each engine is a process, and each worker a thread."""

from collections.abc import Iterator
from typing import Any

from stepgap.analysis.timeline import Bar, Timeline, waits_until
from stepgap.columns import SECOND, ticks

Event = dict[str, Any]


def trace(timelines: dict[str, Timeline], about: dict[str, Any]) -> dict[str, Any]:
    """The content of a trace file for these timelines, with `about` as its metadata."""
    events = [
        event | {"pid": process}
        for process, (label, run) in enumerate(timelines.items(), 1)
        for event in _events(label, run, process)
    ]
    return {"traceEvents": events, "displayTimeUnit": "ms", "otherData": about}


def _events(label: str, run: Timeline, process: int) -> Iterator[Event]:
    # A viewer cannot bind a flow to a slice of no length, so each lasts a microsecond at least.
    lanes = [lane + 1 for lane in run.lanes(least=1 / SECOND)]
    yield _named("process", 0, f"{label}: {run.result}")
    yield from (_named("thread", lane, f"worker {lane}") for lane in sorted({*lanes}))
    for lane, bar in zip(lanes, run.bars, strict=True):
        about = {"node": bar.node, "attempt": bar.attempt, "status": bar.status}
        about |= {"the run waited for it": bar.waited_for, "on the critical path": bar.critical}
        about |= _holder(run, bar, bar.held_at)
        yield {
            "ph": "X",
            "cat": "waited for" if bar.waited_for else "work",
            "name": bar.label,
            "tid": lane,
            "ts": _at(bar.start),
            "dur": max(_at(bar.finish) - _at(bar.start), 1),
            "args": about | {f"waited: {cause} (s)": own for cause, own in bar.gap.items()},
        }
    flows = [("edge", "edge", *edge) for edge in run.edges]
    flows += [
        ("hold", f"held: {bar.held_at}", bar.held_by, place)
        for place, bar in enumerate(run.bars)
        if bar.held_by is not None
    ]
    for number, (kind, name, source, target) in enumerate(flows):
        flow = {"cat": kind, "name": name, "id": f"{process:x}{number:08x}"}
        yield flow | {"ph": "s", "tid": lanes[source], "ts": _at(run.bars[source].start)}
        yield flow | {"ph": "f", "bp": "e", "tid": lanes[target], "ts": _at(run.bars[target].start)}
    waits = [
        ({"before": bar.label} | _holder(run, bar, wait[0]), *wait)
        for bar in run.bars
        for wait in bar.waits()
    ]
    last: Event = {"before": "the end of the run"}
    waits += [(last, *wait) for wait in waits_until(run.latency, run.tail)]
    for number, (about, cause, since, until) in enumerate(waits):
        wait = {"cat": "wait", "name": f"wait: {cause}", "tid": 0, "id2": {"local": hex(number)}}
        yield wait | {"ph": "b", "ts": _at(since), "args": about}
        yield wait | {"ph": "e", "ts": _at(until)}
    for name, steps in (("queued", run.queue()), ("events unread", run.buffer or [])):
        for time, count in steps:
            yield {"ph": "C", "name": name, "tid": 0, "ts": _at(time), "args": {"count": count}}


def _holder(run: Timeline, bar: Bar, cause: str | None) -> Event:
    """Who caused this wait of a bar, if that is known."""
    holder = run.holder(bar)
    return {"held by": holder.label} if holder and cause == bar.held_at else {}


def _named(what: str, thread: int, name: str) -> Event:
    return {"ph": "M", "name": f"{what}_name", "tid": thread, "args": {"name": name}}


def _at(seconds: float) -> int:
    return int(ticks(seconds))
