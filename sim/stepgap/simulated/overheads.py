"""What the real engines themselves take, in microseconds. `stepgap calibrate` measures these."""

from dataclasses import dataclass
from typing import Any

from stepgap.scenario.settings import THREADS, Settings

COLD = 2000.0  # after this long asleep, code runs from cold caches and pays `wake` too
THREADED = "threads"  # the one variant of Graphon
MODELLED = {"langgraph": "1.3", "graphon": "0.8"}  # the release whose costs each model has


@dataclass(frozen=True)
class LangGraphCosts:
    graph: float = 0  # to enter a graph or a subgraph
    step: float = 0
    task: float = 0  # in a step that has several
    chunk: float = 0
    nap: float = 0  # after a node that slept at all
    wake: float = 0
    late: float = 0  # added to each write, layer call or read that a setting makes slow
    checkpoint: float = 0
    task_write: float = 0


@dataclass(frozen=True)
class GraphonCosts:
    run: float = 0
    task: float = 0  # on the dispatcher, for each completion
    chunk: float = 0
    nap: float = 0  # after a node that slept at all
    wake: float = 0
    late: float = 0  # added to each write, layer call or read that a setting makes slow
    frame: float = 0  # to build the graph of one item
    oversleep: float = 1  # a timed wait always ends a little late
    worker: float = 0  # how much later a worker polls for each task that it has run


@dataclass(frozen=True, eq=False)
class Overheads:
    """One machine's, for each real engine."""

    names: dict[str, str]  # when and on what they were measured
    costs: dict[str, dict[str, Any]]  # for each variant of the engine
    threads: int = THREADS  # in Python's default pool

    def of_langgraph(self, settings: Settings, saver: str | None) -> LangGraphCosts:
        costs: LangGraphCosts = self.costs["langgraph"][variant(settings.mode, saver)]
        return costs if settings.overhead else LangGraphCosts()

    def of_graphon(self, settings: Settings) -> GraphonCosts:
        costs: GraphonCosts = self.costs["graphon"][THREADED]
        return costs if settings.overhead else GraphonCosts()


def variant(mode: str, saver: str | None) -> str:
    return f"{mode}, {saver or 'no checkpointer'}"


# Those of one machine, for whoever has not calibrated. docs/method.md says which.
_LANGGRAPH = {
    ("async", None): LangGraphCosts(350, 175, 125, 7, 120, 530, 130),
    ("async", "memory"): LangGraphCosts(490, 235, 145, 7, 120, 630, 130),
    ("async", "sqlite"): LangGraphCosts(1800, 105, 105, 16, 120, 680, 160, 370, 635),
    ("sync", None): LangGraphCosts(310, 150, 255, 5, 70, 755, 140),
    ("sync", "memory"): LangGraphCosts(1080, 325, 250, 4, 70, 960, 115),
    ("sync", "sqlite"): LangGraphCosts(1635, 85, 200, 12, 70, 1080, 70, 235, 510),
}
_GRAPHON = GraphonCosts(1350, 190, 28, 60, 360, 125, frame=465, oversleep=150, worker=500)
BUILT_IN = Overheads(
    {"langgraph": "built-in", "graphon": "built-in"},
    {
        "langgraph": {variant(*key): costs for key, costs in _LANGGRAPH.items()},
        "graphon": {THREADED: _GRAPHON},
    },
)
