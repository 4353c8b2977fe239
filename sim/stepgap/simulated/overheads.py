"""What the real engines themselves take, in microseconds. `stepgap calibrate` measures these."""

from dataclasses import dataclass
from typing import Any

from stepgap.scenario.settings import THREADS, Settings

COLD = 1000.0  # after this long asleep, code runs from cold caches and pays `wake`
THREADED = "threads"  # the one variant of Graphon


@dataclass(frozen=True)
class LangGraphCosts:
    graph: float = 0  # to enter a graph or a subgraph
    step: float = 0
    task: float = 0  # in a step that has several
    chunk: float = 0
    wake: float = 0
    late: float = 0  # added to each write, layer call or read that a setting makes slow
    checkpoint: float = 0
    task_write: float = 0


@dataclass(frozen=True)
class GraphonCosts:
    run: float = 0
    task: float = 0  # on the dispatcher, for each completion
    chunk: float = 0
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
    data: Any = None  # the calibration that they came from
    threads: int = THREADS  # in Python's default pool

    def of_langgraph(self, settings: Settings, saver: str | None) -> LangGraphCosts:
        costs: LangGraphCosts = self.costs["langgraph"][variant(settings.mode, saver)]
        return costs if settings.overhead else LangGraphCosts()

    def of_graphon(self, settings: Settings) -> GraphonCosts:
        costs: GraphonCosts = self.costs["graphon"][THREADED]
        return costs if settings.overhead else GraphonCosts()


def variant(mode: str, saver: str | None) -> str:
    return f"{mode}, {saver or 'no checkpointer'}"


_LANGGRAPH = {
    None: LangGraphCosts(graph=240, step=170, task=100, chunk=5, wake=550),
    "memory": LangGraphCosts(graph=480, step=220, task=110, chunk=5, wake=550),
    "sqlite": LangGraphCosts(
        graph=700, step=220, task=110, chunk=5, wake=550, checkpoint=600, task_write=550
    ),
}
BUILT_IN = Overheads(
    {"langgraph": "built-in", "graphon": "built-in"},
    {
        "langgraph": {variant(m, s): c for m in ("async", "sync") for s, c in _LANGGRAPH.items()},
        "graphon": {
            THREADED: GraphonCosts(
                run=1000, task=200, chunk=25, wake=600, frame=200, oversleep=150, worker=500
            )
        },
    },
)
