"""A recorded LangGraph run as a scenario and its trace. Cycles are unrolled as they ran."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import groupby, islice, pairwise
from math import isnan, nan
from statistics import fmean
from typing import Any

from stepgap.columns import SECOND
from stepgap.engines.langgraph import internals
from stepgap.engines.langgraph.settings import LangGraphSettings
from stepgap.kernel.stamps import Stamps
from stepgap.kernel.trace import Trace
from stepgap.scenario.graph import Scenario
from stepgap.sources import names
from stepgap.text import typed_time
from stepgap.workload.attempts import Outcome
from stepgap.workload.drawn import DrawnWorkload

CAVEAT = (
    "A replay follows the edges that this run took. Nodes that share state without an edge may "
    "rely on the barrier, and could read stale state under a scheduler that has none."
)
_OWN_CODE = 2000.0  # around a subgraph, less than this is the engine's time and not the node's
SOURCE = "langgraph"  # of the scenario, and the engine that the run was made on


@dataclass
class Try:
    start: float
    finish: float = nan
    failed: bool = False
    calls: list["Call"] = field(default_factory=list)


@dataclass(eq=False)
class Task:
    name: str
    step: int
    sent: int | None  # its place among the step's Sends
    triggers: tuple[str, ...]  # the channels that can start its node
    deferred: bool = False
    bare: bool = False  # it is a subgraph itself, with no code around it
    tries: list[Try] = field(default_factory=list)
    channels: set[str] = field(default_factory=set)  # that it wrote
    sends: int = 0


@dataclass
class Call:
    """One invocation of a graph or a subgraph."""

    start: float
    sync: bool
    cap: int | None
    routed: bool = False  # it has a router on START
    finish: float = nan
    failed: bool = False
    tasks: list[Task] = field(default_factory=list)


@dataclass(eq=False)
class _Part:
    """A node of the scenario, with what was observed of it."""

    title: str
    tries: list[Try]
    after: list["_Part"] = field(default_factory=list)
    inside: list["_Part"] = field(default_factory=list)
    step: float = nan
    picked: float = nan
    tolerated: bool = False


def convert(calls: list[Call], name: str) -> tuple[DrawnWorkload, Trace]:
    whole = Try(calls[0].start, max(call.finish for call in calls), calls[-1].failed, calls)
    parts = _inside(whole, fatal=True)
    settings: dict[str, Any] = {"workers": calls[0].cap} if calls[0].cap else {}
    if calls[0].sync and not settings and any(not isnan(part.picked) for part in parts):
        settings["mode"] = "sync"  # it ran out of threads
    data = {"name": name, "source": SOURCE, "notes": [CAVEAT], "nodes": _specs(parts)}
    workload = DrawnWorkload(Scenario(data | ({"settings": settings} if settings else {})))
    stamps = Stamps(workload.draws(range(1)))
    _stamp(stamps, 0, _Part("", [whole], inside=parts), whole.start)
    stamps.queued[0] = 0
    return workload, stamps.trace()


def _inside(attempt: Try, fatal: bool, bare: bool = False) -> list[_Part]:
    """The graphs that some code called, and that code's own time between them.

    `fatal` says whether a failure of this attempt went on to fail the whole run.
    """
    parts: list[_Part] = []

    def own_code(until: float) -> list[_Part]:
        done = [part for part in parts if part.tries[0].finish <= until]
        since = max((part.tries[0].finish for part in done), default=attempt.start)
        followed = {source for part in done for source in part.after}
        done = [part for part in done if part not in followed]
        if bare or until - since < _OWN_CODE:
            return done
        parts.append(_Part("own code", [Try(since, until)], done))
        return parts[-1:]

    for call in attempt.calls:
        if not (inner := _graph(call, fatal and attempt.failed and call is attempt.calls[-1])):
            continue
        beside = any(part.tries[0].finish > call.start for part in parts)
        known, after = len(parts), own_code(call.start)
        part = _Part(
            "graph", [Try(call.start, call.finish, call.failed)], after, inner, tolerated=True
        )
        if beside and len(parts) > known:  # in one group, or the lead-in would meet a barrier
            lead = parts.pop()
            part = _Part("call", [Try(lead.tries[0].start, call.finish)], lead.after, [lead, part])
            lead.after = []
        parts.append(part)
    if parts:
        own_code(attempt.finish)
    return parts[0].inside if len(parts) == 1 else parts


def _graph(call: Call, fatal: bool) -> list[_Part]:
    # The order in which LangGraph applies a step's writes, and so numbers its Sends.
    tasks = sorted(
        call.tasks,
        key=lambda t: (
            t.step,
            t.name.startswith(internals.ERROR_HANDLER),
            t.sent is not None,
            t.sent or 0,
            t.name,
        ),
    )
    cap = LangGraphSettings(workers=call.cap, mode="sync" if call.sync else "async").cap()
    parts: dict[Task, _Part] = {}
    written: dict[str, list[Task]] = defaultdict(list)  # by channel, and not yet acted on
    senders: list[Task] = []
    for _, group in groupby(tasks, lambda task: task.step):
        step = list(group)
        known = len(parts)

        def unfollowed(known: int = known) -> list[Task]:
            earlier = list(islice(parts, known))
            followed = {source for task in earlier for source in parts[task].after}
            return [task for task in earlier if parts[task] not in followed]

        for task in step:
            if task.name.startswith(internals.ERROR_HANDLER):
                sources = [
                    t
                    for t in step
                    if internals.ERROR_HANDLER + t.name == task.name and t.tries[-1].failed
                ]
            elif task.sent is not None:
                sources = senders[task.sent : task.sent + 1]
            else:
                sources = _triggered_by(task, written)
            # A deferred node waits for all else. So must one whose input was served from a cache,
            # since nothing shows which edges that took.
            if task.deferred or not sources:
                sources += unfollowed()
            took = task.tries[-1].finish - task.tries[0].start
            if task.name != "__start__" or (call.routed and took >= _OWN_CODE):
                after = [parts[source] for source in dict.fromkeys(sources) if source in parts]
                inside = (
                    _inside(task.tries[0], fatal and call.failed, task.bare)
                    if len(task.tries) == 1
                    else []
                )
                parts[task] = _Part(
                    task.name,
                    task.tries,
                    after,
                    inside,
                    task.step,
                    tolerated=not (fatal and call.failed),
                )
        senders = [task for task in step for _ in range(task.sends)]
        for task in step:
            for channel in task.channels:
                written[channel].append(task)
        # Past the cap, the n-th start took the slot of the (n - cap)-th finish.
        own = sorted(
            (parts[task] for task in step if task in parts), key=lambda part: part.tries[0].start
        )
        for part, freed in zip(
            own[cap or len(own) :], sorted(p.tries[-1].finish for p in own), strict=False
        ):
            part.picked = freed
    return list(parts.values())


def _triggered_by(task: Task, written: dict[str, list[Task]]) -> list[Task]:
    """A list edge's channel fires only once each of its sources has written it."""

    def fires(channel: str) -> bool:
        writers = {piece for writer in written[channel] for piece in writer.name.split("+")}
        return (internals.joined_nodes(channel) or set()) <= writers

    channels = [channel for channel in task.triggers if written[channel]]
    # After a resume, some of the writers are in an earlier call.
    return [
        writer
        for channel in [*filter(fires, channels)] or channels
        for writer in written.pop(channel)
    ]


def _time(ticks: float) -> str:
    return typed_time(ticks / SECOND)


def _specs(parts: list[_Part]) -> dict[str, Any]:
    titles = [names.tidy(part.title) or "node" for part in parts]
    name_of = dict(zip(parts, names.unique(titles), strict=True))
    specs = {}
    for part, title in zip(parts, titles, strict=True):
        spec: dict[str, Any] = {"id": title} if name_of[part] != title else {}
        if part.after:
            spec["after"] = [name_of[source] for source in part.after]
        specs[name_of[part]] = spec | (
            {"nodes": _specs(part.inside)} if part.inside else _work(part)
        )
    return specs


def _work(part: _Part) -> dict[str, Any]:
    """A scenario has one time and one wait for a node, so attempts get their mean."""
    tries = part.tries
    spec: dict[str, Any] = {"time": _time(fmean(one.finish - one.start for one in tries))}
    if failures := len(tries) - 1 + tries[-1].failed:
        spec["fail"] = {"first": failures}
    if waits := [max(later.start - one.finish, 0) for one, later in pairwise(tries)]:
        spec["retry"] = {"attempts": len(tries), "wait": _time(fmean(waits))}
    if tries[-1].failed and part.tolerated:
        spec["on_error"] = "continue"
    return spec


def _stamp(stamps: Stamps, row: int, part: _Part, origin: float) -> None:
    for one, later in zip(part.tries, [*part.tries[1:], None], strict=True):
        stamps.again(row)
        stamps.start[row], stamps.finish[row] = (
            one.start - origin,
            max(one.finish, one.start) - origin,
        )
        stamps.step[row] = part.step
        if one is part.tries[0]:
            stamps.picked[row] = part.picked - origin
        else:
            stamps.queued[row] = stamps.start[row]  # a retry keeps its slot
        if later:
            stamps.outcome[row], stamps.rest[row] = Outcome.RETRY, max(later.start - one.finish, 0)
        elif one.failed:
            stamps.outcome[row] = Outcome.TOLERATED if part.tolerated else Outcome.FATAL
    for child, inner in zip(stamps.draws.children(row), part.inside, strict=True):
        _stamp(stamps, child, inner, origin)
