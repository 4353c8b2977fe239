"""The moving parts of one run: its clock, workers, dispatcher and consumer."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from math import inf
from typing import Any

from simpy import Environment, Event
from simpy.core import StopSimulation
from simpy.events import NORMAL

Job = Iterator[float]  # yields each stretch of time that it keeps the dispatcher busy
NOTHING: Job = iter(())


class Timer(Event):
    """A SimPy timeout with a callback, without the parts that a process would need."""

    __slots__ = ("action", "callbacks", "on", "time")
    __init__ = object.__init__
    _ok = True

    time: float
    action: Callable[[Any], None]
    on: Any


class Clock:
    """Time since the run was submitted. Runs share an Environment, which is slow to make."""

    __slots__ = ("_callbacks", "_env", "_schedule", "now")

    def __init__(self) -> None:
        self._callbacks: list[Callable[[Any], None]] = [self._ring]
        self._renew()

    def _renew(self) -> None:
        self._env = Environment()
        self._schedule = self._env.schedule

    def reset(self, now: float) -> None:
        """Drop whatever was still to come."""
        if self._env.peek() < inf:
            ring = self._callbacks.pop()
            self._env.run()
            self._callbacks.append(ring)
        if self._env.now > 2.0**45:  # before it gets inexact
            self._renew()
        self.now = now

    def after(self, delay: float, action: Callable[[Any], None], on: Any) -> None:
        timer = Timer()
        timer.callbacks = self._callbacks
        timer.time, timer.action, timer.on = self.now + delay, action, on
        self._schedule(timer, NORMAL, delay)

    def more_due(self) -> bool:
        """Whether anything else is still to happen at this instant."""
        return self._env.peek() == self._env.now

    def hold(self, count: int) -> None:
        """Count waits that another run may end. Alone, a run ends its own."""

    def soon(self, action: Callable[[Any], None], on: Any) -> None:
        """As `after(0)`, but safe to call from another run's callback."""
        self.after(0, action, on)

    def outlive(self, time: float, action: Callable[[Any], None]) -> None:
        """Do something after the leg has ended. Only another run could tell when."""
        action(None)

    def _ring(self, timer: Timer) -> None:
        self.now, action = timer.time, timer.action
        action(timer.on)

    def run(self, deadline: float) -> bool:
        """Run until stopped or until nothing is left. True if the deadline came first."""
        env = self._env
        if deadline == inf:
            env.run()
            return False
        deadline += env.now - self.now
        with suppress(StopSimulation):
            while env.peek() <= deadline:
                env.step()
            return env.peek() < inf
        return False

    def stop(self) -> None:
        """Call it last in a callback."""
        if self._env.peek() < inf:
            raise StopSimulation(None)


class Pool:
    """So many workers or slots, handed out first come, first served."""

    __slots__ = ("free", "queue")

    def __init__(self, size: float):
        self.free = size
        self.queue: deque[tuple[Callable[[Any], None], Any]] = deque()

    def request(self, action: Callable[[Any], None], on: Any) -> None:
        if self.free > 0:
            self.free -= 1
            action(on)
        else:
            self.queue.append((action, on))

    def release(self, on: Any = None) -> None:
        if self.queue and self.free >= 0:
            action, on = self.queue.popleft()
            action(on)
        else:
            self.free += 1

    def halt(self) -> None:
        """Hand out nothing more."""
        self.free = -inf


class Dispatcher:
    """Does one job at a time, first come, first served."""

    def __init__(self, clock: Clock):
        self.clock = clock
        self.jobs: deque[Job] = deque()
        self.busy = False

    def post(self, job: Job, next: bool = False) -> None:
        """`next` is for a job that is really the rest of the current one."""
        if not self.busy:
            self.busy = True
            self.wake(job)
        elif next:
            self.jobs.appendleft(job)
        else:
            self.jobs.append(job)

    def wake(self, job: Job) -> None:
        self.work(job)

    def work(self, job: Job | None) -> None:
        while job is not None:
            for delay in job:
                if delay:
                    self.clock.after(delay, self.work, job)
                    return
            job = self.next_job()

    def next_job(self) -> Job | None:
        if self.jobs:
            return self.jobs.popleft()
        self.busy = False
        return None


class Consumer:
    """Whoever reads the run's events: one for each chunk, and one for each node that completes."""

    __slots__ = ("cost", "free", "made", "taken")

    def __init__(self, cost: float):
        self.cost = cost
        self.free = 0.0  # when it will have read all that it was sent
        self.made: list[float] = []  # when each event was made
        self.taken: list[float] = []  # and when it will get to each one that it was sent

    def send(self, now: float) -> float:
        """Returns when it will have read this one."""
        self.taken.append(start := self.free if self.free > now else now)
        self.free = start + self.cost
        return self.free
