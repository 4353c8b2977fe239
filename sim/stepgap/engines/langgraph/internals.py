"""The one place that relies on what LangGraph does not promise to keep.

tests/test_internals.py checks each of these, and names the one that a new release has changed.
"""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from langgraph.channels.named_barrier_value import NamedBarrierValue, NamedBarrierValueAfterFinish
from langgraph.managed.base import ManagedValue
from langgraph.pregel import Pregel

ERROR = "__error__"  # the channel to which a failed task's exception is written
ERROR_HANDLER = "__error_handler__"  # and the failed node's name


class _CopyingListEdge(NamedBarrierValue[str]):
    """A list edge whose checkpoint is a copy of its state, and not the live set."""

    __slots__ = ()

    def checkpoint(self) -> set[str]:
        return set(self.seen)


class _CopyingDeferredListEdge(NamedBarrierValueAfterFinish[str]):
    """The same for a list edge into a deferred node."""

    __slots__ = ()

    def checkpoint(self) -> tuple[set[str], bool]:
        return set(self.seen), self.finished


def mend_list_edges(graph: Any) -> None:
    """Keep a compiled graph from losing a join across a resume.

    LangGraph hands a checkpoint a list edge's live set, which can change before it is written. A
    resumed run then never fires the join. That is a bug, not a way of scheduling.
    """
    for channel in graph.channels.values():
        if type(channel) is NamedBarrierValue:
            channel.__class__ = _CopyingListEdge
        elif type(channel) is NamedBarrierValueAfterFinish:
            channel.__class__ = _CopyingDeferredListEdge


def read_when_queued(stamp: Any) -> type:
    """A state annotation that holds `stamp(step)`, called as LangGraph prepares a step's tasks."""

    class Stamp(ManagedValue[Any]):
        """A managed value: LangGraph computes it for each task, and never saves it."""

        @staticmethod
        def get(scratchpad: Any) -> Any:
            return stamp(scratchpad.step)

    return Stamp


@dataclass(frozen=True)
class Caller:
    """The LangGraph code that has just reported a start to a callback.

    A callback is not told which graph it is in, or where a node routed to. That code's variables
    hold both, undeclared Send and goto targets included. If they have changed, the properties raise
    LookupError or AttributeError.
    """

    function: str
    variables: dict[str, Any]

    @staticmethod
    def of_callback() -> "Caller":
        """Call this straight from the callback. With no LangGraph behind it, it is empty."""
        frame = sys._getframe(2)
        while frame.f_back and _module(frame).startswith("langchain_core.callbacks"):
            frame = frame.f_back
        ours = _module(frame).startswith("langgraph.")
        return Caller(frame.f_code.co_name, dict(frame.f_locals) if ours else {})

    @property
    def graph(self) -> Any:
        """The compiled graph that is starting. None if it is anything else that starts."""
        graph = self.variables.get("self")
        return graph if isinstance(graph, Pregel) else None

    @property
    def sync(self) -> bool:
        """For a graph: whether `invoke` or `stream` runs it, and not their async forms."""
        return self.function == "stream"

    @property
    def max_concurrency(self) -> int | None:
        """For a graph: the cap in its config."""
        cap: int | None = self.variables["config"].get("max_concurrency")
        return cap

    @property
    def writes(self) -> Iterable[tuple[str, Any]]:
        """For a task: the channels and values that it writes, which fill in as it runs."""
        task = self.variables["config"]["configurable"]["__pregel_read"].args[-1]
        writes: Iterable[tuple[str, Any]] = task.writes
        return writes


def _module(frame: Any) -> str:
    return str(frame.f_globals.get("__name__", ""))


def send_index(path: Any) -> int | None:
    """From a task's `langgraph_path`, its place among its step's Sends. None if it was not sent."""
    return path[1] if path[0] == "__pregel_push" and isinstance(path[1], int) else None


def joined_nodes(channel: str) -> set[str] | None:
    """The sources of a list edge, from its channel `join:A+B:E`. None for any other channel."""
    return {*channel.split(":")[1].split("+")} if channel.startswith("join:") else None
