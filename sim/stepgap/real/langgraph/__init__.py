"""Real LangGraph: a StateGraph of sleeping nodes, with groups, maps and loops as subgraphs."""

import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from stepgap.real.langgraph.graphs import Graphs
from stepgap.real.langgraph.run import LangGraphRun
from stepgap.real.run import Runner
from stepgap.scenario.draws import Draws
from stepgap.scenario.settings import Settings
from stepgap.trace import Trace


class LangGraphRunner(Runner):
    def __init__(self, settings: Settings):
        super().__init__(settings)
        self._graphs = Graphs(settings)

    def run(self, draws: Draws, settings: Settings) -> Trace:
        with ExitStack() as stack:
            stack.enter_context(_no_legacy_tracing())
            # LangGraph drops the coroutines of tasks that it cancels while they wait for a slot.
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", "coroutine .* was never awaited")
            database = None
            if settings.checkpointer == "sqlite":
                database = Path(
                    stack.enter_context(TemporaryDirectory(prefix="stepgap-")), "runs.db"
                )
            return LangGraphRun(draws, settings, self._graphs.of(draws), database).trace()


@contextmanager
def _no_legacy_tracing() -> Iterator[None]:
    """LangChain raises if these ask for tracing while tracing is off."""
    names = ("LANGCHAIN_TRACING", "LANGCHAIN_HANDLER")
    hidden = {name: os.environ.pop(name) for name in names if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(hidden)
