"""Watches someone's own LangGraph run, through a callback handler.

It keeps names, steps, times and the names of the channels written. It keeps no value.
"""

import time
from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tracers.context import register_configure_hook
from langgraph.constants import START
from langgraph.errors import GraphBubbleUp
from langgraph.pregel import Pregel
from langgraph.types import Send

from stepgap.engines.langgraph import internals
from stepgap.engines.langgraph.internals import Caller
from stepgap.sources.recorded import Call, Task, Try

WATCHING: ContextVar["Observer | None"] = ContextVar("stepgap_observer", default=None)
register_configure_hook(WATCHING, inheritable=True)


def _now() -> float:
    return time.perf_counter_ns() // 1000


@dataclass
class _Open:
    call: Call
    specs: dict[str, Any]  # what the graph's builder holds for each node
    tasks: dict[str, Task] = field(default_factory=dict)


class Observer(BaseCallbackHandler):
    run_inline = True  # on the node's own thread or task, so that stamps are true
    ignore_llm = ignore_chat_model = ignore_retriever = ignore_agent = ignore_retry = True

    def __init__(self) -> None:
        self.calls: list[Call] = []  # those that the user's code made
        self._graphs: dict[UUID, _Open] = {}
        self._running: dict[UUID, Try | Call] = {}
        self._latest: dict[str, Try] = {}  # by the task's namespace
        self._writes: list[tuple[Task, Iterable[tuple[str, Any]]]] = []
        self._closed = self.broken = False

    def on_chain_start(
        self,
        serialized: Any,
        inputs: Any,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        metadata: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if self._closed:
            return
        try:
            self._start(_now(), Caller.of_callback(), run_id, parent_run_id, metadata or {})
        except (LookupError, AttributeError):  # LangGraph's insides have changed
            self.broken = self._closed = True

    def _start(
        self,
        now: float,
        caller: Caller,
        run_id: UUID,
        parent_run_id: UUID | None,
        metadata: dict[str, Any],
    ) -> None:
        namespace = metadata.get("langgraph_checkpoint_ns", "")
        if compiled := caller.graph:
            call = self._running[run_id] = Call(now, caller.sync, caller.max_concurrency)
            builder = getattr(compiled, "builder", None)
            call.routed = bool(builder and builder.branches.get(START))
            self._graphs[run_id] = _Open(call, builder.nodes if builder else {})
            (self._latest[namespace].calls if namespace in self._latest else self.calls).append(
                call
            )
        elif (
            parent_run_id
            and (graph := self._graphs.get(parent_run_id))
            and "langgraph_node" in metadata
        ):
            if not (task := graph.tasks.get(namespace)):
                name = metadata["langgraph_node"]
                sent = internals.send_index(metadata["langgraph_path"])
                triggers = tuple(metadata["langgraph_triggers"])
                task = Task(name, metadata["langgraph_step"], sent, triggers)
                if spec := graph.specs.get(name):
                    task.deferred, task.bare = spec.defer, isinstance(spec.runnable, Pregel)
                graph.tasks[namespace] = task
                graph.call.tasks.append(task)
                self._writes.append((task, caller.writes))
            task.tries.append(attempt := Try(now))
            self._running[run_id] = self._latest[namespace] = attempt

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        if running := self._running.pop(run_id, None):
            running.finish = _now()

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        if running := self._running.pop(run_id, None):
            running.finish = _now()
            # An interrupt, a Command to the parent and a cancellation are not failures.
            running.failed = isinstance(error, Exception) and not isinstance(error, GraphBubbleUp)

    def close(self) -> list[Call]:
        self._closed, now = True, _now()
        for running in list(self._running.values()):  # a stream that was left half read
            running.finish = now
        for task, writes in self._writes:
            for channel, value in list(writes):
                if isinstance(value, Send):
                    task.sends += 1
                elif (
                    channel == internals.ERROR
                ):  # a time-out reaches the node only as a cancellation
                    task.tries[-1].failed = isinstance(value, Exception)
                else:
                    task.channels.add(channel)
        self._writes.clear()
        return self.calls
