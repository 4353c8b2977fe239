"""Release: when a task whose inputs are decided may join the queue.

        A (1 s) -> C (1 s)           WhenReady     C starts at 1 s: the run takes 3 s
Q  <                        > E
        B (3 s) -----------          Supersteps    C waits for B:   the run takes 4 s
"""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Sequence

from stepgap.kernel.inputs import Inputs
from stepgap.scenario.graph import Node


class Release(ABC):
    """A rule for releasing tasks. It applies to each group of one run apart."""

    __slots__ = ("step",)

    def __init__(self) -> None:
        self.step: dict[int, int] = {}  # the step that each group is in, if there are steps

    @abstractmethod
    def open(self, group: int) -> None:
        """Start `group`, and forget any earlier run of it."""

    @abstractmethod
    def release(self, group: int, decided: list[int], busy: int) -> Sequence[int]:
        """Give the tasks to queue now. Called when `group` opens, and when a task of it completes.

        `decided` are the tasks that have just become able to run. `busy` counts those of the
        group that are still queued or running.
        """

    def resume(self, group: int, inputs: Inputs, saved: Counter[int]) -> Sequence[int]:
        """Give the tasks to go on with after a pause or a crash, by replaying the `saved` ones."""
        due, left = list(self.release(group, inputs.roots(group), 0)), []
        busy = len(due)
        for task in due:  # grows as saved tasks release others
            if saved[task]:
                saved[task] -= 1
                due += (more := self.release(group, inputs.decide(task), busy - 1))
                busy += len(more) - 1
            else:
                left.append(task)
        return left


class WhenReady(Release):
    """Releases each task at once."""

    __slots__ = ()

    def open(self, group: int) -> None:
        """It keeps nothing about a group."""

    def release(self, group: int, decided: list[int], busy: int) -> Sequence[int]:
        """All that are decided."""
        return decided


class Supersteps(Release):
    """Releases tasks together, when every task of the current step has finished."""

    __slots__ = ("held",)

    def __init__(self) -> None:
        self.step = {}
        self.held: dict[int, list[int]] = {}

    def open(self, group: int) -> None:
        """Start before the group's first step."""
        self.step[group], self.held[group] = 0, []

    def release(self, group: int, decided: list[int], busy: int) -> Sequence[int]:
        """Nothing while the step is busy, and then all that it decided."""
        self.held[group] += decided
        if busy:
            return ()  # the barrier
        self.step[group] += 1
        tasks, self.held[group] = self.held[group], []
        return sorted(set(tasks))


class Levels(Release):
    """As supersteps, but each task's step is its Kahn level, fixed before any choice is made."""

    __slots__ = ("levels", "nodes")

    def __init__(self, nodes: list[Node]):
        self.step, self.nodes = {}, nodes
        self.levels: dict[int, dict[int, list[int]]] = {}

    def open(self, group: int) -> None:
        """Start before the group's first level."""
        self.step[group], self.levels[group] = 0, defaultdict(list)

    def release(self, group: int, decided: list[int], busy: int) -> Sequence[int]:
        """Nothing while the level is busy, and then the lowest level that has a decided task."""
        levels = self.levels[group]
        for task in decided:
            levels[self.nodes[task].level].append(task)
        if busy:
            return ()
        self.step[group] += 1
        return sorted(levels.pop(min(levels))) if levels else ()
