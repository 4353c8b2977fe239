"""The one place that relies on what LangGraph does not promise to keep.

tests/test_internals.py checks each of these, and names the one that a new release has changed.
"""

import inspect
import re
import sys
from collections.abc import Container, Iterable, Mapping
from copy import copy
from dataclasses import dataclass
from functools import partial
from types import FrameType
from typing import Any
from uuid import uuid4

from langchain_core.messages import convert_to_messages
from langchain_core.runnables import Runnable
from langchain_core.runnables.config import run_in_executor
from langgraph.channels.named_barrier_value import NamedBarrierValue, NamedBarrierValueAfterFinish
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import add_messages
from langgraph.managed.base import ManagedValue
from langgraph.pregel import Pregel
from langgraph.pregel.protocol import StreamProtocol
from langgraph.types import Send

_EDGE = "branch:to:"  # and a node's name: the channel that any edge into it but a list edge writes
OWN, EXIT = "__own_writes__", "__exit__"  # a group's key for its nodes' writes; a way out of it
_READ, _STREAM = "__pregel_read", "__pregel_stream"  # in a task's config
CHANGED = "this LangGraph has changed private names that the patch needs; run the graph without it"
_MOST_WRAPPERS = 16  # frames between LangGraph and a callback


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


def mend_connection(connection: Any) -> None:
    """Let the async SQLite checkpointer of LangGraph 0.6.0 and 1.0.0 use an open connection.

    It asks whether the connection's thread is alive, which aiosqlite 0.22 no longer tells.
    """
    if not hasattr(connection, "is_alive"):
        connection.is_alive = lambda: True


def read_when_queued(stamp: Any) -> type:
    """A state annotation that holds `stamp(step)`, called as LangGraph prepares a step's tasks."""

    class Stamp(ManagedValue[Any]):
        """A managed value: LangGraph computes it for each task, and never saves it."""

        @staticmethod
        def get(scratchpad: Any) -> Any:
            return stamp(scratchpad.step)

    return Stamp


@dataclass(frozen=True)
class GraphCall:
    """How a graph was built and called. It holds none of the user's values."""

    sync: bool  # whether `invoke` or `stream` runs it, and not their async forms
    cap: int | None
    misplaced_cap: int | None  # one under `configurable`, where LangGraph does not look
    durability: str
    nodes: frozenset[str]
    cached: frozenset[str]  # the nodes that have a cache policy
    joins: tuple[tuple[tuple[str, ...], str], ...]  # each list edge's sources and target
    edges: frozenset[tuple[str, str]] | None  # its other edges; None if it has any router
    stops: frozenset[str]  # the nodes that the call itself names as breakpoints


class Caller:
    """The LangGraph code that has just reported a start to a callback.

    A callback is not told which graph it is in, or where a node routed to. That code's variables
    hold both, undeclared Send and goto targets included. If they have changed or are out of reach,
    the members raise LookupError, AttributeError or TypeError.
    """

    def __init__(self, frame: FrameType | None):
        self._frame = frame

    @staticmethod
    def of_callback() -> "Caller":
        """Call this from the callback. Tracers' wrappers on the way to it are passed over."""
        frame: FrameType | None = sys._getframe(2)
        for _ in range(_MOST_WRAPPERS):
            if not frame or (module := _module(frame)).startswith("langgraph."):
                return Caller(frame)
            if module.startswith("langchain_core.") and ".callbacks" not in module:
                break
            frame = frame.f_back
        return Caller(None)

    @property
    def _variables(self) -> Mapping[str, Any]:
        return self._frame.f_locals if self._frame else {}

    @property
    def graph(self) -> Any:
        """The compiled graph that is starting. None if it is anything else that starts."""
        if not self._frame or self._frame.f_code.co_name not in ("stream", "astream"):
            return None
        graph = self._variables.get("self")
        return graph if isinstance(graph, Pregel) else None

    def graph_call(self) -> GraphCall:
        """For a graph: how it was built and called."""
        assert self._frame
        variables, graph = self._variables, self.graph
        config = variables["config"]
        configurable = config.get("configurable", {})
        misplaced = configurable.get("max_concurrency")
        builder = getattr(graph, "builder", None)  # the functional API has none
        routes = not builder or any(builder.branches.values())
        routes = routes or any(spec.ends for spec in self.nodes.values())
        stops = [variables[key] or () for key in ("interrupt_before", "interrupt_after")]
        return GraphCall(
            self._frame.f_code.co_name == "stream",
            config.get("max_concurrency"),
            misplaced if isinstance(misplaced, int) else None,
            variables["durability"] or configurable.get("__pregel_durability", "async"),
            frozenset(graph.nodes),
            frozenset(name for name, node in graph.nodes.items() if node.cache_policy),
            tuple(sorted(builder.waiting_edges)) if builder else (),
            frozenset(builder.edges) if builder and not routes else None,
            frozenset(name for name in graph.nodes for own in stops if own == "*" or name in own),
        )

    @property
    def nodes(self) -> Mapping[str, Any]:
        """For a graph: what its builder holds of each node, for `node_kind`."""
        return getattr(getattr(self.graph, "builder", None), "nodes", {})

    @property
    def checkpointer(self) -> Any:
        """For a graph: its own checkpointer or the one handed down to it, if any."""
        configurable = self._variables["config"].get("configurable", {})
        saver = configurable.get("__pregel_checkpointer", self.graph.checkpointer)
        return saver if isinstance(saver, BaseCheckpointSaver) else None

    @property
    def saves_as(self) -> list[tuple[str, str]]:
        """For a graph: what `saved_as` may give for its checkpoints."""
        thread, namespace = saved_as(self._variables["config"])
        # With checkpointer=True, a subgraph's namespace has no task ids.
        return [(thread, namespace), (thread, re.sub(":[^|]*", "", namespace))]

    @property
    def at_breakpoint(self) -> bool:
        """For a graph that is returning: whether it has only stopped at a breakpoint."""
        return self._variables["loop"].status in ("interrupt_before", "interrupt_after")

    @property
    def writes(self) -> Iterable[tuple[str, Any]]:
        """For a task: the channels and values that it writes, which fill in as it runs."""
        task = self._variables["config"]["configurable"][_READ].args[-1]
        writes: Iterable[tuple[str, Any]] = task.writes
        return writes


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def targets(writes: Iterable[tuple[str, Any]]) -> tuple[list[str], list[str]]:
    """From a task's writes, the nodes that it led to other than by a list edge, and its Sends'."""
    written = list(writes)
    routes = [to.removeprefix(_EDGE) for to, _ in written if to.startswith(_EDGE)]
    return [*dict.fromkeys(routes)], [sent.node for _, sent in written if isinstance(sent, Send)]


def node_kind(spec: Any) -> tuple[bool, bool, bool]:
    """Whether a builder's node is deferred, is a subgraph itself, and is a plain function."""
    wrapper = getattr(spec.runnable, "afunc", None)
    plain = isinstance(wrapper, partial) and wrapper.func is run_in_executor
    return spec.defer, isinstance(spec.runnable, Pregel), plain


def saved_as(config: Any) -> tuple[str, str]:
    """The thread and the namespace in a config, less the number of a node's later subgraphs."""
    configurable = config.get("configurable", {})
    namespace = re.sub(r"\|\d+$", "", configurable.get("checkpoint_ns", ""))
    return str(configurable.get("thread_id")), namespace


def running_namespace(thread: int) -> str:
    """The namespace of the node whose code another thread is in. Blank if it is in none."""
    frame = sys._current_frames().get(thread)
    while frame:
        # The plain functions that hold a node's config only prepare its task.
        awaited = frame.f_code.co_flags & inspect.CO_COROUTINE
        if awaited and _module(frame).startswith(("langgraph.", "langchain_core.")):
            config = frame.f_locals.get("config")
            metadata = config.get("metadata") if isinstance(config, dict) else None
            if metadata and (namespace := metadata.get("langgraph_checkpoint_ns")):
                return str(namespace)
        frame = frame.f_back
    return ""


def default_threads(loop: Any) -> int | None:
    """The size of the pool that runs an event loop's plain functions, if it has one yet."""
    return getattr(getattr(loop, "_default_executor", None), "_max_workers", None)


def send_index(path: Any) -> int | None:
    """From a task's `langgraph_path`, its place among its step's Sends. None if it was not sent."""
    return path[1] if path[0] == "__pregel_push" and isinstance(path[1], int) else None


def has_keys(builder: Any) -> bool:
    """Whether its state is made of named keys, and is not one bare value."""
    return "__root__" not in builder.channels


def updated(writes: Iterable[tuple[str, Any]], keys: Container[str]) -> tuple[set[str], bool]:
    """From a task's writes, the state's keys among them, and whether any bypasses its reducer."""
    own = [(key, value) for key, value in writes if key in keys]
    return {key for key, _ in own}, any(overwrites(value) for _, value in own)


def functions_of(runnable: Any) -> list[Any]:
    """The user's functions behind a builder's node or router: its sync and async forms."""
    if type(runnable).__name__ not in ("RunnableCallable", "RunnableLambda"):
        return []
    forms = getattr(runnable, "func", None), getattr(runnable, "afunc", None)
    return [f for f in forms if f and not (isinstance(f, partial) and f.func is run_in_executor)]


# A printed patch includes what follows, as it stands.


def check_private_names(graph: Any) -> None:
    """Fail now. Otherwise a group might lose routes or streamed output without a word."""
    from langgraph._internal._constants import CONFIG_KEY_READ, CONFIG_KEY_STREAM
    from langgraph.pregel._messages import StreamMessagesHandler

    if (
        (CONFIG_KEY_READ, CONFIG_KEY_STREAM) != (_READ, _STREAM)
        or not {"stream", "subgraphs"} <= {*vars(StreamMessagesHandler(print, False))}
        or any(_EDGE + node not in graph.channels for node in graph.builder.nodes)
    ):
        raise RuntimeError(CHANGED)


def overwrites(update: Any) -> bool:
    """Whether an update bypasses its key's reducer."""
    wrapped = type(update) is dict and "__overwrite__" in update
    return wrapped or type(update).__name__ == "Overwrite"


def adds_messages(channel: Any) -> bool:
    """Whether a key's reducer is LangGraph's own for messages, which gives new ones random ids."""
    reducer = getattr(channel, "operator", None) or getattr(channel, "reducer", None)
    return getattr(getattr(reducer, "func", reducer), "__module__", "") == add_messages.__module__


def with_ids(update: Any) -> Any:
    """Give messages their ids now, so that a group and its parent know each by the same one."""
    messages = convert_to_messages(update if isinstance(update, list) else [update])
    for message in messages:
        message.id = message.id or str(uuid4())
    return messages


class KeepWrites(Runnable[Any, Any]):
    """A node's last writer. It notes the node's updates, and holds back its ways out of the group.

    They are kept in the subgraph's own state, so that they outlast an interrupt or a crash.
    """

    def __init__(self, keys: Any, members: list[str]):
        self.keys, self.members = keys, members

    def invoke(self, input: Any, config: Any = None, **_: Any) -> Any:
        """Go through what the task has written so far."""
        writes, own = config["configurable"][_READ].args[-1].writes, []
        for key, value in [writes.popleft() for _ in range(len(writes))]:
            if key in self.keys:
                if adds_messages(self.keys[key]) and not overwrites(value):
                    value = with_ids(value)
                own.append((key, value))
            elif isinstance(value, Send) and value.node not in self.members:
                own.append((EXIT, value))
                continue
            elif key.startswith(_EDGE) and key.removeprefix(_EDGE) not in self.members:
                own.append((EXIT, key.removeprefix(_EDGE)))
                continue
            writes.append((key, value))
        writes.append((OWN, [own]))
        return input

    async def ainvoke(self, input: Any, config: Any = None, **_: Any) -> Any:
        """The same, without a thread."""
        return self.invoke(input, config)


def stream_through(config: Any) -> Any:
    """Let a group's tokens, tool and custom events reach the caller as they did before."""
    own = tuple(config["configurable"]["checkpoint_ns"].split("|"))

    def relay(handler: Any) -> Any:
        if not (handler.__module__.startswith("langgraph.") and hasattr(handler, "subgraphs")):
            return handler

        def stream(chunk: Any) -> None:
            namespace = own[:-1] + chunk[0][len(own) :]
            if handler.subgraphs or namespace in ((), getattr(handler, "parent_ns", ())):
                handler.stream((namespace, *chunk[1:]))

        twin = copy(handler)
        twin.stream, twin.subgraphs = stream, True
        return twin

    config["callbacks"].set_handlers([*map(relay, config["callbacks"].handlers)])
    outer: Any = config["configurable"].get(_STREAM) or StreamProtocol(lambda _: None, set())

    def send(chunk: Any) -> None:
        namespace, mode, data = chunk
        if mode == "values":
            data = without_own(data)
        elif mode == "updates":
            data = {node: without_own(update) for node, update in data.items()}
        outer((namespace, mode, data))

    inner = {_STREAM: StreamProtocol(send, outer.modes)}
    return config | {"configurable": config["configurable"] | inner}


def without_own(data: Any) -> Any:
    """A state or a node's updates, as they would be without a group's own key."""
    if isinstance(data, list):
        return [own for own in map(without_own, data) if own]
    if isinstance(data, dict) and OWN in data:
        return {key: value for key, value in data.items() if key != OWN} or None
    return data
