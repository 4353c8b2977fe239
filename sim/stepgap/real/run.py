"""What running on any real engine involves: legs, sleeping nodes, a consumer, and stamps.

The clock skips the wait for a person and the clean-up after a crash, since no engine runs then.
Under load other runs go on meanwhile, so the person is really waited for.
"""

import time
import tracemalloc
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from math import inf

from stepgap.columns import SECOND, ticks
from stepgap.legs import Legs
from stepgap.real.clocks import Stopped, VirtualClock, WallClock
from stepgap.real.limits import Arrival, Shared, Ticket
from stepgap.scenario.attempts import Attempt, Outcome
from stepgap.scenario.draws import Draws
from stepgap.scenario.settings import Settings
from stepgap.trace import NAN, Events, Log, Span, Trace


class Run(ABC):
    """One run. Row 0 of its draws is the run itself."""

    arrival: Arrival | None

    def __init__(self, draws: Draws, settings: Settings):
        self.draws, self.settings, self.log = draws, settings, Log(draws)
        self.nodes, self.first = draws.nodes, draws.first.tolist()
        self.parent, self.time = draws.parent.tolist(), draws.time.tolist()
        self.persist, self.delivery = ticks(settings.persist or 0), ticks(settings.delivery)
        self.legs = Legs(self.log, 0, settings.crash)
        self.log.cpu[0] = 0.0
        self.clock = WallClock()
        self.shared, self.arrival = Shared(settings), None
        self.began, self.abandoned = inf, False
        self._slot = ExitStack()

    @abstractmethod
    def leg(self) -> None:
        """Set the engine up, call `begin`, run it, and call `end` as it returns."""

    def trace(self) -> Trace:
        with self._slot:
            while self.log.finish[0] is NAN:
                self._run_leg()
        return self.log.trace()

    def _run_leg(self) -> None:
        self.clock = VirtualClock() if self.settings.clock == "virtual" else WallClock()
        if self.abandoned:
            raise Stopped
        self._events = Events(0, [], [])  # threads can append to lists safely
        self.clock.run(self.leg)
        if self._events.made:
            self._events.made.sort()
            self.log.events.append(self._events)
        if self.clock.crashed_at is not None and self.log.finish[0] is NAN:
            self.legs.crashed(self.clock.crashed_at)
        elif self.log.finish[0] is NAN and not self.abandoned:
            self.legs.resume(self.ended)

    def abandon(self) -> None:
        """From another thread, stop the run for good."""
        self.abandoned = True
        self.clock.stop()

    def begin(self) -> None:
        crashed = self.log.restarts and self.log.restarts[-1].cause == "crash"
        if self.arrival and not crashed:  # or it still has its slot
            self.clock.sleep(self.legs.start - self.arrival.since())
            self.clock.sleep_until(self._slot.enter_context(self.shared.slots.ticket()))
            self.legs.admitted(max(self.arrival.since(), self.legs.start))
        self.began = min(self.began, time.perf_counter())
        tracemalloc.reset_peak()
        self._heap, self._cpu = tracemalloc.get_traced_memory()[0], time.process_time()
        self.clock.begin(self.legs.start, self.legs.deadline)

    def end(self, outcome: Outcome) -> None:
        self.ended = self.clock.now()
        self.log.cpu[0] += round((time.process_time() - self._cpu) * SECOND)
        if tracemalloc.is_tracing():
            self.log.memory[0] = max(
                tracemalloc.get_traced_memory()[1] - self._heap, self.log.memory[0]
            )
        self.clock.end()
        if not self.clock.stopped:
            self._slot.close()
            if outcome != Outcome.PAUSED:
                self.log.finish[0], self.log.outcome[0] = self.ended, outcome

    @contextmanager
    def resource(self, task: int) -> Iterator[Ticket | None]:
        """Hold the resource that `task` uses. Gives the ticket to wait for, if it must wait."""
        if limit := self.shared.resources.get(self.nodes[task].spec.uses):
            with limit.ticket() as ticket:
                yield None if ticket.done() else ticket
        else:
            yield None

    def attempt(self, task: int) -> Attempt:
        return self.legs.attempt(task) if task in self.draws.attempts else Attempt(self.time[task])

    def started(self, task: int, queued: float, picked: float = NAN, step: float = NAN) -> float:
        log, now = self.log, self.clock.now()
        if not self.clock.stopped:
            if log.start[task] is NAN or log.again(task):
                log.queued[task], log.picked[task], log.step[task] = queued, picked, step
            log.opened(task, now)
        return now

    def finished(self, task: int, outcome: Outcome = Outcome.OK) -> None:
        if not self.clock.stopped:
            self.log.finish[task], self.log.outcome[task] = self.clock.now(), outcome

    def attempted(self, task: int, attempt: Attempt, rest: float) -> None:
        """`rest` is the interval that the engine will sleep, if it retries."""
        self.finished(task, attempt.outcome)
        if attempt.outcome == Outcome.RETRY:
            self.legs.retry(task)
            self.log.rest[task] = rest
        elif attempt.outcome == Outcome.PAUSED:
            self.legs.paused[task] = attempt.wait
        else:
            self.legs.retried.pop(task, None)

    def span(self, cause: str, owner: int, since: float) -> None:
        self.log.spans[cause].append(Span(owner, since, self.clock.now()))

    def made_event(self) -> None:
        self._events.made.append(self.clock.now())

    def take_event(self) -> float:
        self._events.taken.append(now := self.clock.now())
        return now

    def read_event(self, task: int, since: float) -> None:
        if self.clock.stopped:
            return
        if self.delivery:
            self.span("delivery", 0, since)
        self.log.read(0, task, self.clock.now())
