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


class _Timer(Event):
    """A SimPy timeout with a callback, without the parts that a process would need."""

    _ok = True

    def __init__(self, callback: Callable[[Any], None], value: Any):
        self.callbacks = [callback]
        self.call = value


class Clock:
    def __init__(self, now: float):
        self.env = Environment(now)
        self.now = now

    def after(self, delay: float, action: Callable[[Any], None], on: Any) -> None:
        self.env.schedule(_Timer(self._ring, (self.now + delay, action, on)), NORMAL, delay)

    def run(self, deadline: float) -> bool:
        """Run until stopped or until nothing is left. True if the deadline came first."""
        if deadline == inf:
            self.env.run()
            return False
        with suppress(StopSimulation):
            while self.env.peek() <= deadline:
                self.env.step()
            return self.env.peek() < inf
        return False

    def _ring(self, timer: _Timer) -> None:
        self.now, action, on = timer.call
        action(on)

    def stop(self) -> None:
        """Drop whatever is still to come."""
        raise StopSimulation(None)


class Pool:
    """So many workers or slots, handed out first come, first served."""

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
        self.jobs.insert(0 if next else len(self.jobs), job)
        if not self.busy:
            self.busy = True
            self.wake()

    def wake(self) -> None:
        self.work(iter(()))

    def work(self, job: Job | None) -> None:
        while job is not None:
            for delay in job:
                if delay:
                    self.clock.after(delay, self.work, job)
                    return
            job = self.next_job()

    def next_job(self) -> Job | None:
        self.busy = bool(self.jobs)
        return self.jobs.popleft() if self.jobs else None


class Consumer:
    """Whoever reads the run's events: one for each chunk, and one for each node that completes."""

    def __init__(self, cost: float):
        self.cost = cost
        self.free = 0.0  # when it will have read all that it was sent
        self.made = 0  # events that are still with the dispatcher
        self.unread: deque[float] = deque()  # when it will get to each one that it was sent
        self.peak = 0

    def expect(self, now: float) -> None:
        while self.unread and self.unread[0] <= now:
            self.unread.popleft()
        self.made += 1
        self.peak = max(self.peak, self.made + len(self.unread))

    def send(self, now: float) -> float:
        """Returns when it will have read this one."""
        self.made -= 1
        self.unread.append(start := max(now, self.free))
        self.free = start + self.cost
        return self.free
