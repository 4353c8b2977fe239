"""Runs under load: they arrive at random, queue for a slot, and share the resources.

Each run is a shallow copy of its batch's model. So it writes to the batch's lists, but has its own
workers, dispatcher and clock. All the clocks schedule into one Environment.
"""

from collections import deque
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, field
from math import inf
from typing import Any

from simpy import Environment
from simpy.events import NORMAL, EventPriority

from stepgap.runtime import collector_off
from stepgap.scenario.dealer import Dealer
from stepgap.scenario.draws import Draws
from stepgap.scenario.settings import Settings
from stepgap.simulated.model import Model
from stepgap.simulated.parts import Clock, Pool, Timer
from stepgap.simulated.resources import pools
from stepgap.trace import NAN, Trace

_LAST = EventPriority(NORMAL + 1)  # what is due at the instant of a crash still happens


@dataclass(slots=True)
class _Batch:
    model: Model
    unfinished: int
    spare: list[Model] = field(default_factory=list)  # copies whose runs have ended


@dataclass(slots=True)
class _Run:
    model: Model
    batch: _Batch
    submitted: float


class Traffic:
    def __init__(
        self, build: Callable[[Draws], Model], settings: Settings, dealer: Dealer, runs: int
    ):
        assert settings.rate
        self.build, self.draws = build, dealer.batches(runs)
        self.arrivals: list[float] = dealer.arrivals(runs, settings.rate).tolist()
        self.slots, self.resources = Pool(settings.slots or inf), pools(settings)
        self.batches: deque[_Batch] = deque()  # those with a run that has started and not ended
        self.env = Environment()
        self._callbacks: list[Callable[[Any], None]] = [self._ring]

    def traces(self) -> Iterator[Trace]:
        """Each batch, once its last run has ended."""
        self.at(self.arrivals[0], self.arrive, 0)
        left, batches, step = len(self.arrivals), self.batches, self.env.step
        while left:
            with collector_off():
                while not batches or batches[0].unfinished:
                    step()
            model = batches.popleft().model
            left -= len(model.draws.runs)
            yield model.trace()

    def at(
        self, time: float, action: Callable[[Any], None], on: Any, priority: EventPriority = NORMAL
    ) -> None:
        timer = Timer()
        timer.callbacks, timer.action, timer.on = self._callbacks, action, on
        self.env.schedule(timer, priority, time - self.env.now)

    def _ring(self, timer: Timer) -> None:
        timer.action(timer.on)

    def arrive(self, number: int) -> None:
        if number + 1 < len(self.arrivals):
            self.at(self.arrivals[number + 1], self.arrive, number + 1)
        self.slots.request(self.admit, number)

    def admit(self, number: int) -> None:
        """Runs are dealt only now, so a long queue takes no memory."""
        if not self.batches or number not in self.batches[-1].model.draws.runs:
            model = self.build(draws := next(self.draws))
            model.resources = self.resources
            self.batches.append(_Batch(model, len(draws.runs)))
        batch = self.batches[-1]
        model = batch.spare.pop() if batch.spare else copy(batch.model)
        model.admit(number - model.draws.runs.start)
        self.go_on(_Run(model, batch, self.arrivals[number]))

    def go_on(self, run: _Run) -> None:
        run.model.legs.admitted(self.env.now - run.submitted)
        self.start_leg(run)

    def start_leg(self, run: _Run) -> None:
        model = run.model
        model.clock = clock = _LegClock(self, run)
        clock.after(0, Model.start_leg, model)
        if (deadline := model.legs.deadline) < inf:
            self.at(run.submitted + deadline, clock.close, True, _LAST)

    def end_leg(self, run: _Run, busy: bool) -> None:
        model = run.model
        stopped = run.submitted + model.end_leg(busy)
        if model.log.finish[model.row] is not NAN:
            run.batch.unfinished -= 1
            run.batch.spare.append(model)
            self.slots.release()
        elif model.log.restarts[-1].cause == "crash":
            self.at(stopped, self.start_leg, run)
        else:  # a paused run gives its slot back, and queues for another
            self.at(stopped, self.slots.release, None)
            self.at(run.submitted + model.legs.start, self.resume, run)

    def resume(self, run: _Run) -> None:
        self.slots.request(self.go_on, run)


class _LegClock(Clock):
    """One leg's view of the shared Environment. It counts what is to come, to see the leg end."""

    __slots__ = ("_closed", "_pending", "_run", "_stopped", "_traffic")

    def __init__(self, traffic: Traffic, run: _Run):
        self._traffic, self._run, self._env = traffic, run, traffic.env
        self._callbacks, self._schedule = [self._ring], traffic.env.schedule
        self._pending, self._stopped, self._closed = 0, False, False
        self.now = run.model.legs.start

    def reset(self, now: float) -> None:
        pass  # each leg has a new one

    def after(self, delay: float, action: Callable[[Any], None], on: Any) -> None:
        self._pending += 1
        Clock.after(self, delay, action, on)

    def hold(self, count: int) -> None:
        self._pending += count

    def soon(self, action: Callable[[Any], None], on: Any) -> None:
        self.now = self._traffic.env.now - self._run.submitted
        self.after(0, action, on)

    def outlive(self, time: float, action: Callable[[Any], None]) -> None:
        traffic = self._traffic
        traffic.at(max(traffic.env.now, self._run.submitted + time), action, None)

    def stop(self) -> None:
        self._stopped = True

    def _ring(self, timer: Timer) -> None:
        if not self._closed:
            self._pending -= 1
            self.now = timer.time
            timer.action(timer.on)
            if self._stopped or not self._pending:
                self.close(False)

    def close(self, busy: bool) -> None:
        if not self._closed:
            self._closed = True
            self._callbacks = []  # which breaks the cycle that would keep this alive
            self._traffic.end_leg(self._run, busy)
