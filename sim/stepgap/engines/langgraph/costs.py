"""What LangGraph itself takes. `stepgap calibrate` measures these, and the model spends them."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Costs:
    """The overheads of one variant of LangGraph, in microseconds."""

    graph: float = 0  # to enter a graph or a subgraph
    step: float = 0
    task: float = 0  # in a step that has several
    chunk: float = 0
    nap: float = 0  # after a node that slept at all
    wake: float = 0  # and more after a long sleep
    late: float = 0  # added to each write or read that a setting makes slow
    checkpoint: float = 0
    task_write: float = 0

    def slower_by(self, per_step: float) -> "Costs":
        """With this much more for each step. Entering a graph counts as one."""
        return replace(self, graph=self.graph + per_step, step=self.step + per_step)


def variant(mode: str, checkpointer: str | None) -> str:
    """The name under which a calibration keeps the costs of this mode and checkpointer."""
    return f"{mode}, {checkpointer or 'no checkpointer'}"


# Those of one machine, for whoever has not calibrated. docs/method.md says which.
BUILT_IN = {
    variant("async", None): Costs(350, 175, 125, 7, 120, 530, 130),
    variant("async", "memory"): Costs(490, 235, 145, 7, 120, 630, 130),
    variant("async", "sqlite"): Costs(1800, 105, 105, 16, 120, 680, 160, 370, 635),
    variant("sync", None): Costs(310, 150, 255, 5, 70, 755, 140),
    variant("sync", "memory"): Costs(1080, 325, 250, 4, 70, 960, 115),
    variant("sync", "sqlite"): Costs(1635, 85, 200, 12, 70, 1080, 70, 235, 510),
}
