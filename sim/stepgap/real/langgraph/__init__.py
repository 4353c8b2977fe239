"""Real LangGraph: a StateGraph of sleeping nodes, with groups, maps and loops as subgraphs."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from stepgap.real.langgraph.graphs import Graphs
from stepgap.real.langgraph.run import LangGraphRun
from stepgap.real.run import Run
from stepgap.real.runner import Runner
from stepgap.scenario.draws import Draws
from stepgap.scenario.settings import Settings


class LangGraphRunner(Runner):
    def __init__(self, settings: Settings):
        super().__init__(settings)
        self._graphs = Graphs(settings)

    def build(self, draws: Draws, settings: Settings, folder: Path) -> Run:
        database = folder / f"{uuid4()}.db" if settings.checkpointer == "sqlite" else None
        return LangGraphRun(draws, settings, self._graphs.of(draws), database)

    @contextmanager
    def quiet(self) -> Iterator[None]:
        with _no_legacy_tracing(), warnings.catch_warnings():
            # LangGraph drops the coroutines of tasks that it cancels while they wait for a slot.
            warnings.filterwarnings("ignore", "coroutine .* was never awaited")
            yield


@contextmanager
def _no_legacy_tracing() -> Iterator[None]:
    """LangChain raises if these ask for tracing while tracing is off."""
    names = ("LANGCHAIN_TRACING", "LANGCHAIN_HANDLER")
    hidden = {name: os.environ.pop(name) for name in names if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(hidden)
