"""What the real engines themselves take, in microseconds. The method is in docs/method.md."""

from dataclasses import dataclass

COLD = 1000.0  # after this long asleep, code runs from cold caches and pays `wake`


@dataclass(frozen=True)
class LangGraphCosts:
    graph: float = 0  # to enter a graph or a subgraph
    step: float = 0
    task: float = 0  # in a step that has several
    chunk: float = 0
    wake: float = 0
    checkpoint: float = 0
    task_write: float = 0


@dataclass(frozen=True)
class GraphonCosts:
    run: float = 0
    task: float = 0  # on the dispatcher, for each completion
    chunk: float = 0
    wake: float = 0
    frame: float = 0  # to build the graph of one item
    oversleep: float = 1  # a timed wait always ends a little late
    worker: float = 0  # how much later a worker polls for each task that it has run


LANGGRAPH = {
    None: LangGraphCosts(graph=240, step=170, task=100, chunk=5, wake=550),
    "memory": LangGraphCosts(graph=480, step=220, task=110, chunk=5, wake=550),
    "sqlite": LangGraphCosts(
        graph=700, step=220, task=110, chunk=5, wake=550, checkpoint=600, task_write=550
    ),
}
GRAPHON = GraphonCosts(run=1000, task=200, chunk=25, wake=600, frame=200, oversleep=150, worker=500)
