"""The one simulator.

A task is *waiting* until each of its inputs has completed or been skipped. It is then *decided*,
and the release policy says when it is *queued*. It *starts* when a worker is free, and gives the
worker back when it *finishes*. Its completion then goes to the run's single dispatcher, and once
that has *handled* it the task is *complete*. A group takes no worker: it starts when queued, and
completes with its last task.

Each task is one SimPy timeout with a callback, which is several times faster than a process for
each worker. State lives in plain lists, indexed by the rows of the draws.
"""

from collections import deque
from typing import Any

import numpy as np
from simpy import Environment, Timeout

from stepgap.columns import ticks
from stepgap.scenario.draws import Draws
from stepgap.scenario.settings import Settings
from stepgap.simulated.release import WhenReady
from stepgap.trace import Trace


def simulate(draws: Draws, policy: type[WhenReady], settings: Settings) -> Trace:
    model = _Model(draws, policy(draws), settings)
    for run in range(len(draws.runs)):
        model.run(run)
    return model.trace()


class _Model:
    def __init__(self, draws: Draws, policy: WhenReady, settings: Settings):
        nodes, size = draws.scenario.nodes, len(draws)
        self.draws, self.policy = draws, policy
        self.workers = settings.workers or size
        self.dispatch = ticks(settings.dispatch)

        self.time = draws.time.tolist()
        self.live = draws.live.tolist()
        self.parent = draws.parent.tolist()
        self.first = draws.first.tolist()
        self.successors = draws.lookup(
            [[other.place - node.place for other in node.successors] for node in nodes]
        ).tolist()
        self.roots = draws.lookup(
            [[child.place for child in node.children if not child.inputs] for node in nodes]
        )
        self.waiting = np.bincount(draws.target, minlength=size).tolist()  # undecided inputs
        self.busy = [0] * size  # a group's tasks that are queued and not yet complete
        self.queued, self.start, self.handled = ([np.nan] * size for _ in range(3))

    def run(self, run: int) -> None:
        self.env = Environment()
        self.now = 0.0
        self.free = self.workers
        self.queue: deque[int] = deque()
        self.dispatcher_free = 0.0
        self.enqueue(run)
        self.env.run()

    def enqueue(self, task: int) -> None:
        self.queued[task] = self.now
        if (first := self.first[task]) >= 0:
            self.start[task] = self.now
            self.advance(task, [first + place for place in self.roots[task]])
        elif self.free:
            self.free -= 1
            self.begin(task)
        else:
            self.queue.append(task)

    def begin(self, task: int) -> None:
        self.start[task] = self.now
        Timeout(self.env, self.time[task], task).callbacks.append(self.on_finish)

    def on_finish(self, event: Any) -> None:
        self.now = now = self.env.now
        if self.queue:
            self.begin(self.queue.popleft())
        else:
            self.free += 1
        if self.dispatch:
            self.dispatcher_free = max(self.dispatcher_free, now) + self.dispatch
            handling = Timeout(self.env, self.dispatcher_free - now, event.value)
            handling.callbacks.append(self.on_handled)
        else:
            self.complete(event.value)

    def on_handled(self, event: Any) -> None:
        self.now = self.env.now
        self.complete(event.value)

    def complete(self, task: int) -> None:
        self.handled[task] = self.now
        if (group := self.parent[task]) < 0:
            return
        waiting, settled = self.waiting, [task]
        decided: list[int] = []
        for source in settled:  # grows as skips spread
            for offset in self.successors[source]:
                target = source + offset
                waiting[target] -= 1
                if not waiting[target]:
                    (decided if self.live[target] else settled).append(target)
        if len(settled) > 1:
            decided.sort()
        self.busy[group] -= 1
        self.advance(group, decided)

    def advance(self, group: int, decided: list[int]) -> None:
        busy = self.busy[group]
        if tasks := self.policy.release(group, decided, busy):
            self.busy[group] = busy + len(tasks)
            for task in tasks:
                self.enqueue(task)
        elif not busy:
            self.complete(group)

    def trace(self) -> Trace:
        draws = self.draws
        queued, start, handled = np.array([self.queued, self.start, self.handled], dtype=float)
        finish = np.where(draws.group, handled, start + draws.time)
        return Trace(draws, queued, start, start, finish, handled, self.policy.steps())
