"""Collects the stamps of one real run into a trace."""

from collections import defaultdict

import numpy as np

from stepgap.real.clocks import WallClock
from stepgap.scenario.draws import Draws
from stepgap.trace import Trace


class Recorder:
    def __init__(self, draws: Draws, clock: WallClock):
        self.draws, self.clock = draws, clock
        self.queued, self.picked, self.start, self.finish, self.handled, self.step = (
            [np.nan] * len(draws) for _ in range(6)
        )

    def submitted(self) -> None:
        self.clock.reset()
        self.queued[0] = self.start[0] = 0

    def started(self, task: int, queued: float, step: float = np.nan) -> None:
        self.start[task] = self.clock.now()
        self.queued[task], self.step[task] = queued, step

    def finished(self, task: int) -> None:
        self.finish[task] = self.clock.now()

    def match_slots(self, cap: int) -> None:
        """Where each group has `cap` slots, its n-th start took the slot of its (n-cap)-th finish.

        That tells a wait for a slot from the time that the engine takes to launch a task.
        """
        groups = defaultdict(list)
        for task in np.flatnonzero(np.isfinite(self.start)).tolist():
            groups[self.draws.parent[task]].append(task)
        for tasks in groups.values():
            finishes = sorted(self.finish[task] for task in tasks)
            tasks.sort(key=self.start.__getitem__)
            for task, freed in zip(tasks[cap:], finishes, strict=False):
                self.picked[task] = max(freed, self.queued[task])

    def trace(self) -> Trace:
        columns = [self.queued, self.picked, self.start, self.finish, self.handled, self.step]
        return Trace(self.draws, *np.array(columns, dtype=float))
