"""The pools of Graphon 0.6 and 0.7, which grow and shrink at each turn of the dispatcher.

Only one thread runs Python at a time, and the dispatcher gives way only when it blocks. So the
tasks that it queues lie untaken until then, and a turn in between sees all of them waiting.
"""

from abc import ABC, abstractmethod
from bisect import bisect, insort
from collections.abc import Callable
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count
from math import inf, isnan
from typing import Any

from stepgap.engines.graphon.costs import Costs
from stepgap.engines.graphon.model.instance import GIVE_WAY, POLL, Blocked
from stepgap.kernel.dispatcher import Handler
from stepgap.kernel.pools import Pool
from stepgap.kernel.run import Run
from stepgap.kernel.timers import Action

_RESTING = 200_000.0  # since its last pickup, after which a worker counts as idle
JOIN = 2_000_000.0  # the longest that the dispatcher waits for a retired worker


@dataclass(frozen=True)
class Scaling:
    """How a pool is set."""

    least: int
    most: float
    backlog: int  # it grows while more tasks than this are waiting
    retire: float  # a worker may be retired this many ticks after its last pickup


@dataclass(eq=False, slots=True)
class _Worker:
    """One thread of a pool."""

    picked: float  # when it last took a task
    since: float  # when it last found the queue empty
    task: Any = None


class _Sleepers:
    """Idle workers whose waits time out every `poll`. Those looks are not simulated."""

    def __init__(self, poll: float):
        self._poll, self._order = poll, count()
        # A heap by when each falls asleep, and then a list by where in the period each wakes.
        self._dozing: list[tuple[float, int, _Worker]] = []
        self._asleep: list[tuple[float, float, _Worker]] = []

    def add(self, worker: _Worker) -> None:
        heappush(self._dozing, (worker.since, next(self._order), worker))

    def take(self, now: float) -> _Worker | None:
        """Remove and return the one whose wait will time out first."""
        dozing, asleep = self._dozing, self._asleep
        while dozing and dozing[0][0] < now:
            since, order, worker = heappop(dozing)
            insort(asleep, (since % self._poll, order, worker))
        if asleep:
            return asleep.pop(bisect(asleep, (now % self._poll, inf)) % len(asleep))[2]
        return heappop(dozing)[2] if dozing else None


class ElasticPool(Pool, ABC):
    """A pool that the dispatcher grows while tasks wait, and shrinks when workers are idle."""

    def __init__(self, run: Run, costs: Costs, scaling: Scaling, nodes: int):
        """It starts at its least size, and one or two more for a graph of many `nodes`."""
        super().__init__(0)
        self.clock, self.stamps, self.scaling = run.clock, run.stamps, scaling
        self.poll, self.lag = POLL + costs.oversleep, costs.worker
        self.workers: dict[_Worker, None] = {}  # in the order that they were added
        self.idle: dict[_Worker, None] = {}
        self.sleepers = _Sleepers(self.poll)
        self.held: dict[Any, _Worker] = {}
        self.retires = self.clock.now + scaling.retire  # no worker does before this
        self.halted = False
        self.dispatching = False  # whether the dispatcher is running, and so no worker is
        self.on_join: Callable[[], None] | None = None  # tells the dispatcher of a thread's end
        least = min(scaling.least, len(run.batch.draws))  # more could never all be busy
        for _ in range(int(min(least + (nodes >= 10) + (nodes >= 50), scaling.most))):
            self.look(self._add())

    def _add(self) -> _Worker:
        self.workers[worker := _Worker(self.clock.now, self.clock.now)] = None
        return worker

    def request(self, action: Action, on: Any) -> None:
        """Queue a task. A worker calls `action(on)` when it next looks at the queue."""
        self.queue.append((action, on))
        if not self.dispatching:
            self._serve()

    def dispatcher_runs(self) -> None:
        """The dispatcher is at work again."""
        self.dispatching = True

    def dispatcher_blocks(self) -> None:
        """The dispatcher has stopped to wait, so workers can take what it has queued."""
        self.dispatching = False
        if self.queue:
            self._serve()

    @abstractmethod
    def _serve(self) -> None:
        """Have idle workers take the queued tasks, as soon as they would."""

    def look(self, worker: _Worker, lag: float = 0) -> None:
        """A worker takes the first task in the queue, or goes idle if there is none."""
        worker.task, worker.since = None, self.clock.now + lag
        if self.queue and not self.halted:
            self.idle.pop(worker, None)
            action, worker.task = self.queue.popleft()
            worker.picked, self.held[worker.task] = self.clock.now, worker
            action(worker.task)
        else:
            self.idle[worker] = None
            self._rest(worker)

    def _rest(self, worker: _Worker) -> None:
        self.sleepers.add(worker)

    def _next_sleeper(self) -> _Worker | None:
        while (worker := self.sleepers.take(self.clock.now)) and worker not in self.idle:
            pass  # it was retired in the meantime
        return worker

    def release(self, on: Any = None) -> None:
        """Free the worker that took `on`."""
        if (worker := self.held.pop(on)) in self.workers:
            self.look(worker, self.lag)
        else:
            self._ended(worker)

    def _ended(self, worker: _Worker) -> None:
        """A worker that was retired while busy has finished its task."""

    def halt(self) -> None:
        """Let no worker take another task. Those that it was about to hand out still go."""
        self._serve()
        self.halted = True

    def next_look(self, worker: _Worker) -> float:
        """How long until an idle worker's wait times out."""
        waited = self.clock.now - worker.since
        return self.poll - (waited % self.poll if waited > 0 else waited)

    def due(self) -> float:
        """No turn before this can change the pool as it stands. Below 0 if it is to grow."""
        size, scaling = len(self.workers), self.scaling
        if self.halted:
            return inf
        if size < scaling.most and self._backlog() > scaling.backlog:
            return -inf
        return self.retires if size > scaling.least else inf

    def turn(self, grows: bool) -> Handler:
        """Add a worker if it `grows`, and retire one if any is spare. Either blocks."""
        spare = self.clock.now >= self.retires and self._spare(len(self.queue))
        if grows:
            worker = self._add()
            self._serve()
            self.look(worker)
            yield GIVE_WAY
        if spare:
            yield from self._retire(spare)

    def _spare(self, depth: int) -> _Worker | None:
        """The worker to retire."""
        now, workers, idle = self.clock.now, self.workers, self._retirable()
        if len(workers) <= max(self.scaling.least, depth // 2, 1):
            return None
        wait = max(self.scaling.retire, _RESTING)
        spare = next((w for w in workers if now - w.picked >= wait and w in idle), None)
        if not spare:
            self.retires = min([worker.picked for worker in idle], default=inf) + wait
        if not (spare and depth):
            return spare
        resting = sum(now - worker.picked > _RESTING for worker in idle)
        active = self._active(resting)
        return spare if depth <= active or resting > active else None

    def _remove(self, worker: _Worker) -> None:
        del self.workers[worker]
        self.idle.pop(worker, None)

    @abstractmethod
    def _backlog(self) -> int:
        """How many tasks count as waiting."""

    @abstractmethod
    def _retirable(self) -> dict[_Worker, None]:
        """The workers that count as idle when one is to be retired."""

    @abstractmethod
    def _active(self, resting: int) -> int:
        """How many count as working, given how many have taken no task for a moment."""

    @abstractmethod
    def _retire(self, worker: _Worker) -> Handler:
        """Stop a worker, and wait for its thread to end."""


class BlockingPool(ElasticPool):
    """The pool of 0.6. Idle workers block on the queue, so they take a task as soon as they can.

    It counts every queued task as waiting, and may retire a worker that is busy.
    """

    _joined: _Worker | None = None

    def _serve(self) -> None:
        while self.queue and not self.halted and (worker := self._next_sleeper()):
            self.look(worker)

    def _backlog(self) -> int:
        return len(self.queue)

    def _retirable(self) -> dict[_Worker, None]:
        return self.workers  # each is judged by its last pickup alone, even while it works

    def _active(self, resting: int) -> int:
        return len(self.workers) - resting

    def _retire(self, worker: _Worker) -> Handler:
        self._serve()  # one that is blocked on the queue takes a last task before it sees the stop
        self._remove(worker)
        task = worker.task
        if task is None:
            yield Blocked(self.next_look(worker))
        elif isinstance(task, int) and not isnan(finish := self.stamps.finish[task]):
            yield Blocked(min(JOIN, max(finish - self.clock.now, 0)))
        else:  # a container, or a task that waits for a resource: its end is not known yet
            self._joined = worker
            yield Blocked(JOIN)
            self._joined = None

    def _ended(self, worker: _Worker) -> None:
        if worker is self._joined and self.on_join:
            self.on_join()


class PollingPool(ElasticPool):
    """The pool of 0.7. Idle workers sleep 100 ms between looks at the queue.

    It counts only the tasks that outnumber the idle workers as waiting, and retires only idle ones.
    """

    _summoned = 0  # the sleepers that will wake to a queued task

    def _rest(self, worker: _Worker) -> None:
        self.retires = min(self.retires, worker.picked + self.scaling.retire)
        self._fall_asleep(worker)

    def _fall_asleep(self, worker: _Worker) -> None:
        self.sleepers.add(worker)
        if self.queue and not self.dispatching:
            self._serve()

    def _serve(self) -> None:
        while self._summoned < len(self.queue) and not self.halted:
            if not (worker := self._next_sleeper()):
                return
            self._summoned += 1
            self.clock.after(self.next_look(worker), self._wake, worker)

    def _wake(self, worker: _Worker) -> None:
        self._summoned -= 1
        if worker in self.idle:
            self.look(worker)
        else:  # it was retired in the meantime
            self._serve()

    def _backlog(self) -> int:
        return len(self.queue) - len(self.idle)

    def _retirable(self) -> dict[_Worker, None]:
        return self.idle

    def _active(self, resting: int) -> int:
        return len(self.held)

    def _retire(self, worker: _Worker) -> Handler:
        if worker.task is None:
            self._remove(worker)
        yield GIVE_WAY


class GeventPollingPool(PollingPool):
    """The pool of 0.7 under gevent, where a look at an empty queue lets other threads run first.

    So a worker stays *awake* until the dispatcher has to wait for something, and is usually there
    to take the successor of the task that it has just finished.
    """

    def __init__(self, run: Run, costs: Costs, scaling: Scaling, nodes: int):
        self._awake: dict[_Worker, None] = {}
        self._blocked = run.clock.now  # when the dispatcher last stopped
        super().__init__(run, costs, scaling, nodes)

    def _fall_asleep(self, worker: _Worker) -> None:
        self._awake[worker] = None

    def _doze(self) -> None:
        """Put to sleep those that have seen time pass with the dispatcher blocked."""
        now = self.clock.now
        if not self.dispatching and now > self._blocked:
            for worker in [worker for worker in self._awake if worker.since - self.lag < now]:
                del self._awake[worker]
                worker.since = max(worker.since, self._blocked)
                self.sleepers.add(worker)

    def dispatcher_runs(self) -> None:
        """The dispatcher is at work again, which is too late for those that fell asleep."""
        if self._awake:
            self._doze()
        self.dispatching = True

    def dispatcher_blocks(self) -> None:
        """The dispatcher has stopped to wait, so those still awake take what it has queued."""
        self._blocked = self.clock.now
        super().dispatcher_blocks()

    def _serve(self) -> None:
        self._doze()
        while self._awake and self.queue and not self.halted:
            del self._awake[worker := next(iter(self._awake))]
            self.look(worker)
        super()._serve()

    def _remove(self, worker: _Worker) -> None:
        super()._remove(worker)
        self._awake.pop(worker, None)
