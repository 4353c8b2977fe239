"""The threads of Graphon 0.6 and 0.7: pools that grow and shrink, and a dispatcher that polls.

The dispatcher resizes the pool once a *turn*: after each event, and when a read times out. Most
turns and most looks at an empty queue change nothing, and those are not simulated.
"""

from bisect import bisect, insort
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count
from math import inf
from typing import Any

from stepgap.simulated.graphon import POLL, Graphon
from stepgap.simulated.parts import NOTHING, Dispatcher, Job, Pool
from stepgap.trace import NAN

_IDLE, _RETIRE, _JOIN = 200_000.0, 5_000_000.0, 2_000_000.0


@dataclass(eq=False, slots=True)
class _Worker:
    picked: float  # when it last took a task
    since: float  # when it last found the queue empty
    task: Any = None


class ElasticPool(Pool):
    """Idle workers block on the queue, as in 0.6."""

    backlog = 3  # it grows while more tasks than this are waiting

    def __init__(self, model: Graphon, nodes: int):
        super().__init__(0)
        self.clock, self.log, self.poll = model.clock, model.log, POLL + model.costs.oversleep
        self.lag = model.costs.worker
        self.most = model.settings.workers or 10**9
        self.least = min(model.settings.min_workers, self.most, len(model.draws))
        self.workers: dict[_Worker, None] = {}  # in the order that they were added
        self.idle = OrderedDict[_Worker, None]()
        self.held: dict[Any, _Worker] = {}
        self.retires = self.clock.now + _RETIRE  # no worker does before this
        self.halted = False
        for _ in range(min(self.least + (nodes >= 10) + (nodes >= 50), self.most)):
            self._add()

    def _add(self) -> None:
        self.workers[worker := _Worker(self.clock.now, self.clock.now)] = None
        self.look(worker)

    def request(self, action: Callable[[Any], None], on: Any) -> None:
        self.queue.append((action, on))
        if self.idle:
            self.look(self.idle.popitem(last=False)[0])

    def look(self, worker: _Worker, lag: float = 0) -> None:
        worker.task, worker.since = None, self.clock.now + lag
        if worker not in self.workers:
            return
        if self.queue and not self.halted:
            action, worker.task = self.queue.popleft()
            worker.picked, self.held[worker.task] = self.clock.now, worker
            action(worker.task)
        else:
            self.rest(worker)

    def rest(self, worker: _Worker) -> None:
        self.idle[worker] = None

    def release(self, on: Any = None) -> None:
        self.look(self.held.pop(on), self.lag)

    def halt(self) -> None:
        self.halted = True

    def next_look(self, worker: _Worker) -> float:
        """How long until an idle worker's wait times out."""
        waited = self.clock.now - worker.since
        return self.poll - (waited % self.poll if waited > 0 else waited)

    def due(self) -> float:
        """No turn before this can change the pool as it stands. Below 0 if it is to grow."""
        size = len(self.workers)
        if self.halted:
            return inf
        if size < self.most and len(self.queue) - len(self.idle) > self.backlog:
            return -inf
        return self.retires if size > self.least else inf

    def turn(self, grows: bool) -> float:
        """Add or remove a worker. Returns how long the dispatcher blocks on joining it."""
        spare = self.clock.now >= self.retires and self._spare(len(self.queue))
        if grows:
            self._add()
        if not spare:
            return 0
        del self.workers[spare]
        self.idle.pop(spare, None)
        return self.join(spare)

    def _spare(self, depth: int) -> _Worker | None:
        """The worker to retire."""
        now, workers, idle = self.clock.now, self.workers, self.look_idle()
        if len(workers) <= max(self.least, depth // 2, 1):
            return None
        spare = next((w for w in workers if now - w.picked >= _RETIRE and w in idle), None)
        if not spare:
            self.retires = min([worker.picked for worker in idle], default=inf) + _RETIRE
        if not (spare and depth):
            return spare
        resting = sum(now - worker.picked > _IDLE for worker in idle)
        active = len(self.held) if self.backlog == 0 else len(workers) - resting
        return spare if depth <= active or resting > active else None

    def look_idle(self) -> dict[_Worker, None]:
        return self.workers  # each is judged by its last pickup alone, even while it works

    def join(self, worker: _Worker) -> float:
        if worker.task is None:
            return self.next_look(worker)
        finish = self.log.finish[worker.task] if isinstance(worker.task, int) else self.clock.now
        return min(_JOIN, max(finish - self.clock.now, 0)) if finish is not NAN else _JOIN


class PollingPool(ElasticPool):
    """Idle workers sleep between looks at the queue, as in 0.7."""

    backlog = 0

    def __init__(self, model: Graphon, nodes: int):
        # The idle workers that no task has summoned yet: a heap by when each falls asleep, and
        # then a list sorted by where in the polling period each wakes.
        self.dozing: list[tuple[float, float, _Worker]] = []
        self.asleep: list[tuple[float, float, _Worker]] = []
        self.order = count()
        super().__init__(model, nodes)

    def rest(self, worker: _Worker) -> None:
        self.idle[worker] = None
        heappush(self.dozing, (worker.since, next(self.order), worker))
        if worker.picked + _RETIRE < self.retires:
            self.retires = worker.picked + _RETIRE

    def request(self, action: Callable[[Any], None], on: Any) -> None:
        self.queue.append((action, on))
        self._summon()

    def _summon(self) -> None:
        """Simulate the next look that any idle worker takes."""
        now, poll, dozing, asleep = self.clock.now, self.poll, self.dozing, self.asleep
        while dozing and dozing[0][0] < now:
            since, order, worker = heappop(dozing)
            insort(asleep, (since % poll, order, worker))
        while asleep or dozing:
            if asleep:
                worker = asleep.pop(bisect(asleep, (now % poll, inf)) % len(asleep))[2]
            else:
                worker = heappop(dozing)[2]
            if worker in self.workers:
                return self.clock.after(self.next_look(worker), self._wake, worker)
        return None

    def _wake(self, worker: _Worker) -> None:
        if worker in self.idle:
            del self.idle[worker]
            self.look(worker)
        elif self.queue:  # it was retired in the meantime
            self._summon()

    def look_idle(self) -> dict[_Worker, None]:
        return self.idle

    def join(self, worker: _Worker) -> float:
        return 0


class TurningDispatcher(Dispatcher):
    def __init__(self, model: Graphon, pool: ElasticPool, naps: bool):
        super().__init__(model.clock)
        self.pool, self.naps = pool, naps
        self.cycle = pool.poll * (2 if naps else 1)
        self.since = self.last_event = self.clock.now  # the first is when its current read began
        self.turned = False
        self.spell = 0  # counts idle spells, so that a timer from an earlier one does nothing
        # A pausing run ends with its last timer, and a resumed one queues tasks behind our back.
        self.skips, self.alarm = not model.restarts, inf

    def wake(self, job: Job) -> None:
        now, pool = self.clock.now, self.pool
        self.spell += 1
        phase = (now - self.since) % self.cycle
        napping = self.naps and phase > pool.poll and not pool.halted
        if job is NOTHING and self.skips and not napping and (due := pool.due()) > now:
            self.busy, self.since, self.last_event = False, now, now
            self.watch(due)
        else:
            self.jobs.append(job)
            self.turned = not napping
            self.clock.after(self.cycle - phase if napping else 0, self.work, NOTHING)

    def next_job(self) -> Job | None:
        now, pool = self.clock.now, self.pool
        if (due := pool.due()) <= now and not self.turned:
            self.turned = True
            return iter([pool.turn(due < 0)])
        if self.jobs:
            self.turned, self.last_event = False, now
            return self.jobs.popleft()
        self.busy, self.since = False, now
        self.watch(due)
        return None

    def watch(self, due: float) -> None:
        """While idle, see to it that the first read to time out after `due` has its turn."""
        if due == inf:
            return
        now, cycle = self.clock.now, self.cycle
        if self.skips and due - cycle > now:
            if due - cycle < self.alarm:
                self.alarm = due - cycle
                self.clock.after(self.alarm - now, self.look_again, self.alarm)
        # Long after the last event, with each worker past its time, no turn can change anything.
        elif now - self.last_event < _RETIRE + (_JOIN + cycle) * len(self.pool.workers):
            self.spell += 1
            self.clock.after(cycle - (now - self.since) % cycle, self._time_out, self.spell)

    def look_again(self, alarm: float | None = None) -> None:
        if alarm == self.alarm:
            self.alarm = inf
        if not self.busy:
            self.watch(self.pool.due())

    def _time_out(self, spell: int) -> None:
        if spell == self.spell:
            self.busy, self.turned = True, False
            self.work(NOTHING)
