"""The threads of Graphon 0.6 and 0.7: pools that grow and shrink, and a dispatcher that polls.

The dispatcher resizes the pool once a *turn*: after each event, and when a read times out. Most
turns and most looks at an empty queue change nothing, and those are not simulated.
"""

from abc import ABC, abstractmethod
from bisect import bisect, insort
from collections import OrderedDict
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count
from math import inf, isnan
from typing import Any

from stepgap.engines.graphon.costs import Costs
from stepgap.engines.graphon.model.instance import POLL
from stepgap.kernel.dispatcher import NOTHING, Dispatcher, Handler
from stepgap.kernel.pools import Pool
from stepgap.kernel.run import Run
from stepgap.kernel.timers import Action

_IDLE, _RETIRE, _JOIN = 200_000.0, 5_000_000.0, 2_000_000.0


@dataclass(eq=False, slots=True)
class _Worker:
    """One thread of a pool."""

    picked: float  # when it last took a task
    since: float  # when it last found the queue empty
    task: Any = None


class ElasticPool(Pool, ABC):
    """A pool that the dispatcher grows while tasks wait, and shrinks after five idle seconds."""

    backlog: int  # it grows while more tasks than this are waiting

    def __init__(self, run: Run, costs: Costs, least: int, most: int, nodes: int):
        """It starts with `least` workers, and one or two more for a graph of many `nodes`."""
        super().__init__(0)
        self.clock, self.stamps = run.clock, run.stamps
        self.poll, self.lag = POLL + costs.oversleep, costs.worker
        self.least, self.most = least, most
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

    def request(self, action: Action, on: Any) -> None:
        """Queue a task. A worker calls `action(on)` when it next looks at the queue."""
        self.queue.append((action, on))
        self._summon()

    @abstractmethod
    def _summon(self) -> None:
        """Have an idle worker look at the queue, as soon as one would."""

    def look(self, worker: _Worker, lag: float = 0) -> None:
        """A worker takes the first task in the queue, or goes idle if there is none."""
        worker.task, worker.since = None, self.clock.now + lag
        if worker not in self.workers:
            return
        if self.queue and not self.halted:
            action, worker.task = self.queue.popleft()
            worker.picked, self.held[worker.task] = self.clock.now, worker
            action(worker.task)
        else:
            self._rest(worker)

    def _rest(self, worker: _Worker) -> None:
        self.idle[worker] = None

    def release(self, on: Any = None) -> None:
        """Free the worker that took `on`."""
        self.look(self.held.pop(on), self.lag)

    def halt(self) -> None:
        """Let no worker take another task."""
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
        return self._join(spare)

    def _spare(self, depth: int) -> _Worker | None:
        """The worker to retire."""
        now, workers, idle = self.clock.now, self.workers, self._retirable()
        if len(workers) <= max(self.least, depth // 2, 1):
            return None
        spare = next((w for w in workers if now - w.picked >= _RETIRE and w in idle), None)
        if not spare:
            self.retires = min([worker.picked for worker in idle], default=inf) + _RETIRE
        if not (spare and depth):
            return spare
        resting = sum(now - worker.picked > _IDLE for worker in idle)
        active = self._active(resting)
        return spare if depth <= active or resting > active else None

    @abstractmethod
    def _retirable(self) -> dict[_Worker, None]:
        """The workers that count as idle when one is to be retired."""

    @abstractmethod
    def _active(self, resting: int) -> int:
        """How many count as working, given how many have taken no task for a moment."""

    @abstractmethod
    def _join(self, worker: _Worker) -> float:
        """How long the dispatcher waits for a retired worker's thread to end."""


class BlockingPool(ElasticPool):
    """The pool of 0.6. Idle workers block on the queue, so they take a task at once.

    It grows only while more than three tasks wait, and may retire a worker that is busy.
    """

    backlog = 3

    def _summon(self) -> None:
        if self.idle:
            self.look(self.idle.popitem(last=False)[0])

    def _retirable(self) -> dict[_Worker, None]:
        return self.workers  # each is judged by its last pickup alone, even while it works

    def _active(self, resting: int) -> int:
        return len(self.workers) - resting

    def _join(self, worker: _Worker) -> float:
        if worker.task is None:
            return self.next_look(worker)
        finish = self.stamps.finish[worker.task] if isinstance(worker.task, int) else self.clock.now
        return _JOIN if isnan(finish) else min(_JOIN, max(finish - self.clock.now, 0))


class PollingPool(ElasticPool):
    """The pool of 0.7. Idle workers sleep 100 ms between looks at the queue.

    It grows as soon as more tasks wait than workers are idle, and retires only idle ones.
    """

    backlog = 0

    def __init__(self, run: Run, costs: Costs, least: int, most: int, nodes: int):
        # The idle workers that no task has summoned yet: a heap by when each falls asleep, and
        # then a list sorted by where in the polling period each wakes.
        self.dozing: list[tuple[float, float, _Worker]] = []
        self.asleep: list[tuple[float, float, _Worker]] = []
        self.order = count()
        super().__init__(run, costs, least, most, nodes)

    def _rest(self, worker: _Worker) -> None:
        self.idle[worker] = None
        heappush(self.dozing, (worker.since, next(self.order), worker))
        if worker.picked + _RETIRE < self.retires:
            self.retires = worker.picked + _RETIRE

    def _summon(self) -> None:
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

    def _retirable(self) -> dict[_Worker, None]:
        return self.idle

    def _active(self, resting: int) -> int:
        return len(self.held)

    def _join(self, worker: _Worker) -> float:
        return 0


class TurningDispatcher(Dispatcher):
    """A dispatcher that resizes its pool once a turn.

    One that `naps`, as in 0.6, sleeps for 100 ms whenever its read has timed out.
    """

    def __init__(self, run: Run, pool: ElasticPool, naps: bool):
        super().__init__(run.clock)
        self.pool, self.naps = pool, naps
        self.cycle = pool.poll * (2 if naps else 1)
        self.since = self.last_event = self.clock.now  # the first is when its current read began
        self.turned = False
        self.spell = 0  # counts idle spells, so that a timer from an earlier one does nothing
        # A pausing run ends with its last timer, and a resumed one queues tasks behind our back.
        self.skips, self.alarm = not run.batch.restarts, inf

    def _wake(self, handler: Handler) -> None:  # type: ignore[override]
        now, pool = self.clock.now, self.pool
        self.spell += 1
        phase = (now - self.since) % self.cycle
        napping = self.naps and phase > pool.poll and not pool.halted
        if handler is NOTHING and self.skips and not napping and (due := pool.due()) > now:
            self.busy, self.since, self.last_event = False, now, now
            self._watch(due)
        else:
            self.handlers.append(handler)
            self.turned = not napping
            self.clock.after(self.cycle - phase if napping else 0, self._work, NOTHING)

    def _next_handler(self) -> Handler | None:
        now, pool = self.clock.now, self.pool
        if (due := pool.due()) <= now and not self.turned:
            self.turned = True
            return iter([pool.turn(due < 0)])
        if self.handlers:
            self.turned, self.last_event = False, now
            return self.handlers.popleft()
        self.busy, self.since = False, now
        self._watch(due)
        return None

    def _watch(self, due: float) -> None:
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
        """While idle, check afresh when the pool is next due to change."""
        if alarm == self.alarm:
            self.alarm = inf
        if not self.busy:
            self._watch(self.pool.due())

    def _time_out(self, spell: int) -> None:
        if spell == self.spell:
            self.busy, self.turned = True, False
            self._work(NOTHING)
