"""One run on Graphon: its ready queue, its layer, and the caller that reads its events."""

import threading
import time
from contextlib import closing, suppress
from typing import Any

from graphon import engine_events as events
from graphon.engine import Engine
from graphon.engine.layer import Layer
from graphon.engine.ready_queue import InMemoryReadyQueue
from graphon.graph import Graph
from graphon.nodes.base.node import Node
from graphon.runtime import InitParams, RuntimeState, VariablePool

from stepgap.columns import ticks
from stepgap.errors import InputError
from stepgap.real.clocks import Stopped
from stepgap.real.graphon.nodes import Factory
from stepgap.real.limits import Ticket
from stepgap.real.run import Run
from stepgap.scenario.attempts import Outcome
from stepgap.scenario.draws import Draws
from stepgap.scenario.settings import Settings
from stepgap.trace import NAN, Span

MAX_THREADS = 2000

_COMPLETED = (events.NodeRunSucceededEvent, events.NodeRunExceptionEvent)
_ENDED = (*_COMPLETED, events.NodeRunFailedEvent, events.NodeRunRetryEvent)
_EDGES = (events.GraphEdgeTakenEvent, events.GraphEdgeSkippedEvent)
_TERMINAL: dict[type, Outcome] = {
    events.GraphRunSucceededEvent: Outcome.OK,
    events.GraphRunPartialSucceededEvent: Outcome.OK,
    events.GraphRunPausedEvent: Outcome.PAUSED,
    events.GraphRunFailedEvent: Outcome.FATAL,
}


class GraphonRun(Run):
    def __init__(self, draws: Draws, settings: Settings, config: dict[str, Any]):
        super().__init__(draws, settings)
        self.config = config
        self.snapshot: str | None = None
        self.ticket = threading.local()  # how the worker's current task came through the queue
        self.by_execution: dict[str, int] = {}
        self.by_frame: dict[tuple[str, str], int] = {}
        self.workers = settings.workers or int(draws.live.sum())
        if self.workers > MAX_THREADS:
            cause = f"real Graphon starts every worker as a thread, and this needs {self.workers:,}"
            raise InputError(cause, f"set workers to {MAX_THREADS:,} or fewer")

    # The caller.

    def leg(self) -> None:
        self.threads: set[threading.Thread] = set()
        engine = self._engine()
        try:
            with closing(engine.run()) as stream:
                self.begin()
                outcome = self._read(stream)
        finally:
            # Graphon gives up on a thread after 2 s, but a failure leaves its siblings running.
            for thread in [*self.threads]:
                if thread.name.startswith("Engine"):
                    thread.join()
            self.threads.clear()  # they hold the engine, and under load the runs are all kept
            self._close_items()
        if outcome == Outcome.PAUSED and not self.clock.stopped:
            self.snapshot = engine.runtime_state.dumps()

    def _engine(self) -> Engine:
        if self.snapshot:
            state = RuntimeState.from_snapshot(
                self.snapshot, ready_queue_factory=lambda: _Queue(self)
            )
        else:
            state = RuntimeState(
                variable_pool=VariablePool(),
                start_at=time.time(),
                ready_queue=_Queue(self),
                workflow_id="run",
            )
        params = InitParams(
            workflow_id="run", graph_config=self.config, run_context={"run": self}, call_depth=0
        )
        graph = Graph.init(
            graph_config=self.config, node_factory=Factory(self, params, state), root_node_id="in:0"
        )
        engine = Engine(graph, state, workers=self.workers)
        engine.add_layer(_Layer(self))
        return engine

    def _read(self, stream: Any) -> Outcome | None:
        for event in stream:
            self.clock.sleep_until(0)  # raises if the clock has stopped
            if (outcome := _TERMINAL.get(type(event))) is not None:
                self.end(outcome)
                if outcome == Outcome.FATAL and Outcome.FATAL not in self.log.outcome[1:]:
                    cause = f"real Graphon could not run this graph: {event.error}"
                    raise InputError(
                        cause, "it cannot skip a chain of over 300 nodes; use graphon-sim"
                    )
                return outcome
            if isinstance(
                event, (*_COMPLETED, events.NodeRunStreamChunkEvent)
            ) and event.node_id.startswith("task"):
                self.clock.sleep_until((since := self.take_event()) + self.delivery)
                self.read_event(self.by_execution[event.id], since)
        return None

    # Stamps, called from the nodes.

    def row(self, index: int, variables: Any) -> int:
        node = self.draws.scenario.nodes[index]
        if not (parent := node.parent):
            return 0
        place = node.place
        if node.kind == "item":
            place = variables.get([f"{parent.kind}:{parent.index}", "index"]).value
        return int(self.first[self.row(parent.index, variables)] + place)

    def picked_up(self, node: Node[Any], task: int, resource: Ticket | None = None) -> float:
        if resource:
            self.clock.sleep_until(resource)
            self.ticket.picked = self.clock.now()
        if self.nodes[task].kind != "group":  # whose completion is that of its exit node
            self._watch(node, task)
        return self.started(task, self.ticket.queued, self.ticket.picked)

    def _watch(self, node: Node[Any], task: int) -> None:
        self.by_execution[node.execution_id] = task
        if frame := getattr(self.ticket.task, "frame_id", None):
            self.by_frame[frame, node.id] = task

    def did_chore(self, group: int) -> None:
        self.log.spans["queue"].append(Span(group, self.ticket.queued, self.ticket.picked))

    def opened_item(self, item: int) -> None:
        """An item starts when its frame is made, which is when its start node is queued."""
        self.did_chore(item)
        group, opened = self.parent[item], self.ticket.queued
        if not self.clock.stopped and (self.log.start[item] is NAN or self.log.again(item)):
            self.log.queued[item] = (
                self.log.start[group] if self.nodes[group].kind == "map" else opened
            )
            self.log.start[item] = opened

    def closed(self, node: Node[Any], group: int, outcome: Outcome = Outcome.OK) -> None:
        self.did_chore(group)
        self._watch(node, group)
        self.finished(group, outcome)

    def _close_items(self) -> None:
        """Graphon does not show when an item ends or gets its slot. The finishes inside do."""
        log, draws = self.log, self.draws
        for group in reversed(range(len(draws))):
            node = self.nodes[group]
            if node.kind == "item" and log.start[group] is not NAN:
                inside = [task for task in draws.children(group) if draws.live[task]]
                if all(
                    log.finish[t] >= log.start[group] and log.outcome[t] <= Outcome.TOLERATED
                    for t in inside
                ):
                    log.finish[group] = max(log.finish[task] for task in inside)
            elif node.spec.parallel:
                items = draws.children(group)
                finishes = sorted(log.finish[item] for item in items if log.finish[item] is not NAN)
                for item, freed in zip(items[node.spec.parallel :], finishes, strict=False):
                    log.picked[item] = freed


class _Queue:
    """Graphon's own ready queue, with the moments that each task goes in and comes out."""

    def __init__(self, run: GraphonRun):
        self._run, self._queue = run, InMemoryReadyQueue()
        self._queued: dict[int, float] = {}

    def put(self, item: Any) -> None:
        self._queued[id(item)] = self._run.clock.now()
        self._queue.put(item)

    def get(self, timeout: float | None = None) -> Any:
        self._run.threads.add(threading.current_thread())
        item, ticket = self._queue.get(timeout), self._run.ticket
        ticket.picked = self._run.clock.now()
        ticket.task, ticket.queued = item, self._queued.pop(id(item), ticket.picked)
        return item

    def __getattr__(self, name: str) -> Any:
        return getattr(self._queue, name)


class _Layer(Layer):
    """Runs on the dispatcher, as Dify's persistence does."""

    def __init__(self, run: GraphonRun):
        super().__init__()
        self._run, self._dispatch = run, ticks(run.settings.dispatch)

    def on_event(self, event: Any) -> None:
        run, clock = self._run, self._run.clock
        run.threads.add(threading.current_thread())
        with suppress(Stopped):
            clock.sleep_until(clock.now() + self._dispatch)
            task = None
            if isinstance(event, _EDGES):
                task = run.by_frame.get((event.frame_id, event.source_node_id))
            elif isinstance(event, (*_ENDED, events.NodeRunPauseRequestedEvent)):
                task = run.by_execution.get(event.id)
            if task is not None and run.log.handled[task] is NAN:
                rest = run.log.rest[task]
                run.log.handled[task] = clock.now() - (0 if rest is NAN else rest)
            if run.settings.persist is not None and isinstance(
                event, (*_ENDED, events.NodeRunStartedEvent)
            ):
                clock.sleep_until((since := clock.now()) + run.persist)
                run.span("write", 0, since)
