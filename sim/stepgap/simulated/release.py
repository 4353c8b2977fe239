"""When a task may join the queue.

A policy is called each time a task of `group` completes, with the tasks that this has `decided`
and the number still `busy` (queued or running) in the group. It returns the tasks to queue now.

            A (1 s) -> C (1 s)           WhenReady     C starts at 1 s: the run takes 3 s
    Q  <                        > E
            B (3 s) -----------          Supersteps    C waits for B:   the run takes 4 s
"""

from collections import defaultdict
from collections.abc import Sequence

from stepgap.scenario.draws import Draws


class WhenReady:
    """At once."""

    def __init__(self, draws: Draws):
        self.step: dict[int, int] = {}  # the step that each group is in, if there are steps

    def open(self, group: int) -> None:
        """Forget any earlier run of `group`."""

    def release(self, group: int, decided: list[int], busy: int) -> Sequence[int]:
        return decided


class Supersteps(WhenReady):
    """Together, when every task of the current step has finished."""

    def __init__(self, draws: Draws):
        super().__init__(draws)
        self.held: dict[int, list[int]] = {}

    def open(self, group: int) -> None:
        self.step[group], self.held[group] = 0, []

    def release(self, group: int, decided: list[int], busy: int) -> Sequence[int]:
        self.held[group] += decided
        if busy:
            return ()  # the barrier
        self.step[group] += 1
        tasks, self.held[group] = self.held[group], []
        return sorted(set(tasks))


class Levels(WhenReady):
    """As supersteps, but each task's step is its Kahn level, fixed before any choice is made."""

    def __init__(self, draws: Draws):
        super().__init__(draws)
        self.nodes = draws.nodes
        self.levels: dict[int, dict[int, list[int]]] = {}

    def open(self, group: int) -> None:
        self.step[group], self.levels[group] = 0, defaultdict(list)

    def release(self, group: int, decided: list[int], busy: int) -> Sequence[int]:
        levels = self.levels[group]
        for task in decided:
            levels[self.nodes[task].level].append(task)
        if busy:
            return ()
        self.step[group] += 1
        return sorted(levels.pop(min(levels))) if levels else ()
