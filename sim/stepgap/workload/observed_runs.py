"""Runs that really happened, described in a way that belongs to no engine and no tracer.

A run is a list of *tasks*: one for each time that a node ran, so cycles are unrolled. A task makes
one or more *attempts*, and an attempt makes *calls* to models and tools. Times are whole
microseconds since the run began. What was not seen is None, never 0.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from stepgap.scenario.access import Access
from stepgap.workload.attempts import Outcome
from stepgap.workload.faults import Fault

UNNAMED = "LangGraph"  # what a graph is called if it was given no name


class CallKind(StrEnum):
    """What a node called. A retriever counts as a tool."""

    MODEL = "model"
    TOOL = "tool"


@dataclass(slots=True)
class Call:
    """One call to a model or a tool. Each retry inside a node is a call of its own."""

    kind: CallKind
    name: str  # the model's or the tool's
    start: int
    finish: int | None  # None if the node gave up on it and no end was recorded
    failed: bool = False
    input_tokens: int | None = None
    output_tokens: int | None = None
    first_token: int | None = None
    nested: bool = False  # made by a tool, so its time is part of that tool's call too


@dataclass(slots=True)
class ObservedAttempt:
    """One try at a task. The wait before a retry is the gap to the next attempt."""

    start: int
    finish: int
    outcome: Outcome = Outcome.OK
    calls: Sequence[Call] = ()  # in start order; those of the tasks `inside` are not repeated here
    queued: int | None = None  # if it was seen to wait for a thread until `start`, since when


class Write(NamedTuple):
    """The time that one checkpoint took to write."""

    start: int
    finish: int


class TaskKind(StrEnum):
    """What a task stands for."""

    NODE = "node"
    MIDDLEWARE = "middleware"  # a node that create_agent adds for a middleware's hook
    OWN_CODE = "own code"  # a node's code around the graphs that it calls; has the node's name
    GRAPH = "graph"  # one such graph, where the node does more than call it; has the graph's name


def is_middleware(name: str) -> bool:
    """Whether this is a node that create_agent adds for a middleware's hook."""
    return name.endswith((".before_agent", ".before_model", ".after_model", ".after_agent"))


@dataclass(slots=True)
class ObservedTask:
    """One pass through one node.

    A task with tasks `inside` does no work itself: its attempts only say when it was open. A node
    that was retried as a whole has none inside, and its attempts hold all the calls made below it.
    """

    name: str  # the node's, the same in every pass
    attempts: list[ObservedAttempt]
    after: tuple[int, ...] = ()  # the siblings that led to it, by position; all come before it
    step: int | None = None  # its superstep, counted from 1 in its graph
    sent: int | None = None  # its place among its step's Sends
    deferred: bool = False  # it waited for all earlier work, which `after` therefore includes
    kind: TaskKind = TaskKind.NODE
    inside: Sequence["ObservedTask"] = ()  # the tasks of a subgraph or sub-agent
    subgraph: str | None = None  # that graph's name, if `inside` is exactly its tasks
    plain: bool = False  # it was seen to run on one of the event loop's threads
    writes: Sequence[Write] = ()  # the checkpoints of the graph `inside`, if they were seen
    access: Access | None = None  # what its node may read and write; None if that is unknown
    # For a run that lies on a scenario's graph.
    item: int | None = None  # its place in the map or loop that it is `inside`
    items: int | None = None  # how many a map or a loop had
    choice: str | None = None  # which of its node's handles it took, if that is known
    first_chunk: int | None = None  # when its last attempt began to stream
    tokens: int | None = None  # that it used of its node's resource, in and out
    timed: bool = True  # if not, it is known only to have run, and its attempt is empty

    @property
    def start(self) -> int:
        """When its first attempt started."""
        return self.attempts[0].start

    @property
    def finish(self) -> int:
        """When its last attempt finished."""
        return self.attempts[-1].finish


class Ended(StrEnum):
    """How a run ended."""

    OK = "ok"
    FAILED = "failed"
    CANCELLED = "cancelled"
    PAUSED = "paused"  # it still waits for a person


class Pause(NamedTuple):
    """The time from a run's stop until someone resumed it."""

    start: int
    finish: int


@dataclass(slots=True)
class ObservedRun:
    """One call of a program, together with the calls that resumed it."""

    started: int  # microseconds since 1970, UTC
    latency: int  # until it ended, pauses included
    ended: Ended
    tasks: list[ObservedTask]
    edges_certain: bool = True  # if not, a task in doubt is `after` all that could have led to it
    pauses: Sequence[Pause] = ()
    first_output: int | None = None  # the first token of its last model call, if that streamed
    trace_ids: Sequence[str] = ()  # to find it again in the tracing tool
    # Only a run that was watched live has these.
    settings: Mapping[str, str | int | float | None] | None = None  # its engine's, as seen
    writes: Sequence[Write] = ()  # the checkpoints of its outermost graph
    faults: Sequence[Fault] = ()
    whole_graph: bool = False  # its graph has no router or cycle, and this run shows all of it
    timed: bool = True  # if not, only durations were logged, and each task starts when it can

    @property
    def succeeded(self) -> bool:
        """Whether its latency counts. That of a run that is still paused is up to its stop."""
        return self.ended in (Ended.OK, Ended.PAUSED)

    def answer(self) -> ObservedTask | None:
        """The task whose stream gave the first output."""
        if (moment := self.first_output) is None:
            return None
        working = None
        for task in self.walk():
            attempts = task.attempts
            if attempts[0].start <= moment <= attempts[-1].finish and not task.inside:
                working = task
                for call in (call for attempt in attempts for call in attempt.calls):
                    if call.first_token == moment and call.kind is CallKind.MODEL:
                        return task
        return working

    def walk(self) -> Iterator[ObservedTask]:
        """Every task at every depth, each before those inside it."""
        waiting = self.tasks[::-1]
        while waiting:
            yield (task := waiting.pop())
            if task.inside:
                waiting += reversed(task.inside)
