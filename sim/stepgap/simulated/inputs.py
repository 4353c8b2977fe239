"""Which tasks a completion decides."""

from collections import defaultdict

import numpy as np

from stepgap.scenario.draws import Draws


class Inputs:
    """A task is decided when each of its inputs has completed or been skipped."""

    def __init__(self, draws: Draws):
        nodes = draws.scenario.nodes
        successors = draws.lookup(
            [[s.place - node.place for s in node.successors] for node in nodes]
        )
        chained = draws.source[
            draws.lookup([node.kind == "item" for node in nodes], bool)[draws.source]
        ]
        self.successors: list[list[int]] = successors.tolist()
        for item in chained.tolist():
            self.successors[item] = [1]
        self.live, self.first, self.count = (
            c.tolist() for c in (draws.live, draws.first, draws.count)
        )
        self.total: list[int] = np.bincount(draws.target, minlength=len(draws)).tolist()
        self.waiting = [0] * len(draws)
        self.settled: list[int] = []  # the last completion, and the tasks that it skipped

    def roots(self, group: int) -> list[int]:
        """Start `group` afresh, and give the tasks in it that have no input."""
        first = self.first[group]
        end = first + self.count[group]
        self.waiting[first:end] = totals = self.total[first:end]
        return [task for task, inputs in enumerate(totals, first) if not inputs]

    def decide(self, task: int) -> list[int]:
        waiting = self.waiting
        decided: list[int] = []
        self.settled = settled = [task]
        for source in settled:  # grows as skips spread
            for offset in self.successors[source]:
                target = source + offset
                waiting[target] -= 1
                if not waiting[target]:
                    (decided if self.live[target] else settled).append(target)
        if len(settled) > 1:
            decided.sort()
        return decided


class Triggers(Inputs):
    """LangGraph edges as people often write them, where nothing spreads a skip.

    Any taken edge triggers its target. With `lists`, a node's unconditional inputs instead form
    one list edge, which triggers it once all of them have run.
    """

    def __init__(self, draws: Draws, lists: bool):
        super().__init__(draws)
        self.nodes, self.handle, self.lists = draws.nodes, draws.handle.tolist(), lists
        self.seen: dict[int, set[int]] = defaultdict(set)

    def roots(self, group: int) -> list[int]:
        for task in range(self.first[group], self.first[group] + self.count[group]):
            self.seen.pop(task, None)
        return super().roots(group)

    def decide(self, task: int) -> list[int]:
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
