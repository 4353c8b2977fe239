"""Real LangGraph: a StateGraph of sleeping nodes, with groups as subgraphs."""

import operator
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import lru_cache
from typing import Annotated, Any, TypedDict

import numpy as np
from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, StateGraph
from langgraph.managed.base import ManagedValue
from langsmith import tracing_context

from stepgap.real import joins
from stepgap.real.clocks import VirtualClock, WallClock
from stepgap.real.recorder import Recorder
from stepgap.scenario.draws import Draws
from stepgap.scenario.graph import Node
from stepgap.scenario.settings import Settings
from stepgap.trace import Trace

_RUN: ContextVar["_Run"] = ContextVar("run")


class _Queued(ManagedValue[tuple[float, int]]):
    """LangGraph reads this as it prepares a step's tasks, which shows when they are queued."""

    @staticmethod
    def get(scratchpad: Any) -> tuple[float, int]:
        return _RUN.get().clock.now(), scratchpad.step


class _State(TypedDict, total=False):
    first: int  # the row of this graph's first node in the draws
    done: Annotated[int, operator.add]  # parallel nodes all write it, so it needs a reducer
    queued: Annotated[tuple[float, int], _Queued]


class LangGraph:
    """Runs one draw at a time. Building and warming up happen before the clock starts."""

    def __init__(self, settings: Settings):
        self.settings = settings
        self._build = lru_cache(maxsize=256)(self._compile)
        self._warm = settings.clock == "virtual"

    def __call__(self, draws: Draws) -> Trace:
        graphs = {
            row: self._build(
                draws.scenario.nodes[draws.node[row]],
                tuple(draws.live[draws.children(row)].tolist()),
            )
            for row in np.flatnonzero(draws.group).tolist()
        }
        if not self._warm:
            _Run(replace(draws, time=draws.time * 0), graphs, self.settings).trace()
            self._warm = True
        return _Run(draws, graphs, self.settings).trace()

    def _compile(self, group: Node, live: tuple[bool, ...]) -> Any:
        # LangGraph starts a step's tasks in name order and bans some names, so use their ranks.
        by_name = sorted(group.children, key=lambda node: node.name)
        names = {node: f"n{rank:06}" for rank, node in enumerate(by_name)}
        graph = StateGraph(_State)
        waits = joins.resolved(group, live)
        for node in waits:
            task = _Task(node.place)
            graph.add_node(names[node], task.run if self.settings.mode == "sync" else task.arun)
        for node, sources in waits.items():
            inputs = sorted(names[source] for source in sources) or [START]
            graph.add_edge(inputs if len(inputs) > 1 else inputs[0], names[node])
        return graph.compile()


class _Task:
    def __init__(self, place: int):
        self.place = place

    def run(self, state: _State) -> _State:
        return _RUN.get().run(state["first"] + self.place, state["queued"])

    async def arun(self, state: _State) -> _State:
        return await _RUN.get().arun(state["first"] + self.place, state["queued"])


class _Run:
    """One timed run. Row 0 is the run itself: the outermost group."""

    def __init__(self, draws: Draws, graphs: dict[int, Any], settings: Settings):
        self.graphs, self.settings = graphs, settings
        self.first, self.time = draws.first.tolist(), draws.time.tolist()
        self.clock = VirtualClock() if settings.clock == "virtual" else WallClock()
        self.recorder = Recorder(draws, self.clock)
        self.config: RunnableConfig = {"recursion_limit": len(draws) + 2}
        if settings.workers:
            self.config["max_concurrency"] = settings.workers

    def trace(self) -> Trace:
        with _no_legacy_tracing():
            self.clock.run(self._main)
        if cap := self.settings.slots():
            self.recorder.match_slots(cap)
        return self.recorder.trace()

    def _main(self) -> None:
        _RUN.set(self)
        with tracing_context(enabled=False):
            if self.settings.mode == "sync":
                self.run(0, (0, np.nan))
            else:
                self.clock.drive(lambda: self.arun(0, (0, np.nan)))

    def run(self, task: int, queued: tuple[float, float]) -> _State:
        self._start(task, queued)
        if graph := self.graphs.get(task):
            graph.invoke({"first": self.first[task]}, None if task else self.config)
        else:
            self.clock.sleep(self.time[task])
        return self._finish(task)

    async def arun(self, task: int, queued: tuple[float, float]) -> _State:
        self._start(task, queued)
        if graph := self.graphs.get(task):
            await graph.ainvoke({"first": self.first[task]}, None if task else self.config)
        else:
            await self.clock.asleep(self.time[task])
        return self._finish(task)

    def _start(self, task: int, queued: tuple[float, float]) -> None:
        if task == 0:
            self.recorder.submitted()
        else:
            self.recorder.started(task, *queued)

    def _finish(self, task: int) -> _State:
        self.recorder.finished(task)
        return {"done": 1}


@contextmanager
def _no_legacy_tracing() -> Iterator[None]:
    """LangChain raises if these ask for tracing while tracing is off."""
    names = ("LANGCHAIN_TRACING", "LANGCHAIN_HANDLER")
    hidden = {name: os.environ.pop(name) for name in names if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(hidden)
