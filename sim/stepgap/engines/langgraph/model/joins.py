"""Joins as people often write them in LangGraph, where nothing spreads a skip."""

from collections import defaultdict
from collections.abc import Sequence

from stepgap.kernel.inputs import Inputs
from stepgap.kernel.release import Supersteps
from stepgap.scenario.graph import Node
from stepgap.workload.draws import Draws


class Triggers(Inputs):
    """Any taken edge triggers its target, so a join can run twice.

    With `lists`, a node's unconditional inputs instead form one list edge. That triggers it once
    all of them have run, so a join never runs if one is skipped.
    """

    def __init__(self, draws: Draws, lists: bool):
        super().__init__(draws)
        self.nodes, self.handle, self.lists = draws.nodes, draws.handle.tolist(), lists
        self.seen: dict[int, set[int]] = defaultdict(set)

    def follow(self, draws: Draws, rows: Sequence[int]) -> None:
        """Take note of the edges that a detour takes."""
        super().follow(draws, rows)
        for row in rows:
            self.handle[row] = int(draws.handle[row])

    def roots(self, group: int) -> list[int]:
        """Start `group` afresh, with no list edge half triggered."""
        for task in range(self.first[group], self.first[group] + self.count[group]):
            self.seen.pop(task, None)
        return super().roots(group)

    def decide(self, task: int) -> list[int]:
        """The tasks that this completion triggers, whether or not they have run before."""
        node = self.nodes[task]
        if node.kind == "item":
            return super().decide(task)
        triggered = []
        for successor in node.successors:
            target, handles = task + successor.place - node.place, successor.inputs[node]
            if handles is None and self.lists:
                self.seen[target].add(task)
                if len(self.seen[target]) == sum(on is None for on in successor.inputs.values()):
                    del self.seen[target]
                    triggered.append(target)
            elif handles is None or node.spec.handles[self.handle[task]] in handles:
                triggered.append(target)
        return triggered


class DeferringSteps(Supersteps):
    """Supersteps in which deferred tasks sit out every step that has an ordinary task.

    All that are waiting then run in one step, each once, however often it was triggered.
    """

    __slots__ = ("nodes",)

    def __init__(self, nodes: list[Node]):
        super().__init__()
        self.nodes = nodes

    def release(self, group: int, decided: list[int], busy: int) -> Sequence[int]:
        """The step's ordinary tasks, or if it has none, the deferred ones."""
        tasks = super().release(group, decided, busy)
        if ordinary := [task for task in tasks if not self.nodes[task].spec.defer]:
            self.held[group] = [task for task in tasks if self.nodes[task].spec.defer]
        return ordinary or tasks
