"""Runs workloads on real LangGraph, with groups, maps and loops as subgraphs."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from stepgap.engines.harness.run import RealRun
from stepgap.engines.harness.runner import Runner
from stepgap.engines.langgraph.real.graphs import Graphs
from stepgap.engines.langgraph.real.run import LangGraphRun
from stepgap.engines.langgraph.settings import LangGraphSettings
from stepgap.workload.draws import Draws


class LangGraphRunner(Runner[LangGraphSettings]):
    """Compiles a StateGraph of sleeping nodes for each shape of run, and invokes it."""

    def __init__(self, settings: LangGraphSettings):
        super().__init__(settings, warm=settings.clock == "virtual")
        self._graphs = Graphs(settings)

    def build(self, draws: Draws, settings: LangGraphSettings, folder: Path) -> RealRun:
        """Compile the run's graphs, unless an earlier run had the same ones."""
        database = folder / f"{uuid4()}.db" if settings.checkpointer == "sqlite" else None
        return LangGraphRun(draws, settings, self._graphs.of(draws), database)

    @contextmanager
    def quiet(self) -> Iterator[None]:
        """Keep LangChain from tracing, and LangGraph from warning of what a failure drops."""
        with no_legacy_tracing(), warnings.catch_warnings():
            # LangGraph drops the coroutines of tasks that it cancels while they wait for a slot.
            warnings.filterwarnings("ignore", "coroutine .* was never awaited")
            yield


@contextmanager
def no_legacy_tracing() -> Iterator[None]:
    """LangChain raises if these ask for tracing while tracing is off."""
    names = ("LANGCHAIN_TRACING", "LANGCHAIN_HANDLER")
    hidden = {name: os.environ.pop(name) for name in names if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(hidden)
