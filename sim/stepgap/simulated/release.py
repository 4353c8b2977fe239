"""When a task whose inputs are all decided may join the queue.

A policy is called each time a task of `group` completes, with the tasks that this has `decided`
and the number still `busy` (queued or running) in the group. It returns the tasks to queue now.

            A (1 s) -> C (1 s)           WhenReady     C starts at 1 s: the run takes 3 s
    Q  <                        > E
            B (3 s) -----------          Supersteps    C waits for B:   the run takes 4 s
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from stepgap.columns import Floats
from stepgap.scenario.draws import Draws


class WhenReady:
    """At once."""

    def __init__(self, draws: Draws):
        self.size = len(draws)

    def release(self, group: int, decided: list[int], busy: int) -> Sequence[int]:
        return decided

    def steps(self) -> Floats:
        return np.full(self.size, np.nan)


class Supersteps(WhenReady):
    """Together, when every task of the current step has finished."""

    def __init__(self, draws: Draws):
        self.held: dict[int, list[int]] = defaultdict(list)
        self.step = [np.nan] * len(draws)
        self.clock = [0] * len(draws)  # each group's steps so far

    def release(self, group: int, decided: list[int], busy: int) -> Sequence[int]:
        if decided:
            self.hold(group, decided)
        if busy:
            return ()  # the barrier
        tasks = self.next_step(group)
        self.clock[group] = step = self.clock[group] + 1
        for task in tasks:
            self.step[task] = step
        return tasks

    def hold(self, group: int, tasks: list[int]) -> None:
        self.held[group] += tasks

    def next_step(self, group: int) -> list[int]:
        return sorted(self.held.pop(group, ()))

    def steps(self) -> Floats:
        return np.array(self.step, dtype=float)


class Levels(Supersteps):
    """As supersteps, but each task's step is its Kahn level, fixed before any choice is made."""

    def __init__(self, draws: Draws):
        super().__init__(draws)
        self.level = draws.lookup([node.level for node in draws.scenario.nodes], int).tolist()
        self.levels: dict[int, dict[int, list[int]]] = defaultdict(dict)

    def hold(self, group: int, tasks: list[int]) -> None:
        for task in tasks:
            self.levels[group].setdefault(self.level[task], []).append(task)

    def next_step(self, group: int) -> list[int]:
        levels = self.levels[group]
        return sorted(levels.pop(min(levels))) if levels else []
