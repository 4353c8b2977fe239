"""What running on any real engine involves: legs, sleeping nodes, a consumer, and stamps.

The clock skips the wait for a person and the clean-up after a crash, since no engine runs then.
"""

import gc
import time
import tracemalloc
from abc import ABC, abstractmethod

from stepgap.columns import SECOND, ticks
from stepgap.legs import Legs
from stepgap.real.clocks import VirtualClock, WallClock
from stepgap.scenario.attempts import Attempt, Outcome
from stepgap.scenario.draws import Draws
from stepgap.scenario.settings import Settings
from stepgap.trace import NAN, Log, Span, Trace


class Run(ABC):
    """One run. Row 0 of its draws is the run itself."""

    def __init__(self, draws: Draws, settings: Settings):
        self.draws, self.settings, self.log = draws, settings, Log(draws)
        self.nodes, self.first = draws.nodes, draws.first.tolist()
        self.parent, self.time = draws.parent.tolist(), draws.time.tolist()
        self.persist, self.delivery = ticks(settings.persist or 0), ticks(settings.delivery)
        self.legs = Legs(self.log, 0, settings.crash)
        self.log.cpu[0] = 0.0

    @abstractmethod
    def leg(self) -> None:
        """Set the engine up, call `begin`, run it, and call `end` as it returns."""

    def trace(self) -> Trace:
        clock = VirtualClock if self.settings.clock == "virtual" else WallClock
        while True:
            self.clock = clock(self.legs.start, self.legs.deadline)
            self._made: list[None] = []  # lists, because threads can append to them safely
            self._taken: list[None] = []
            self.clock.run(self.leg)
            if self.log.finish[0] is not NAN:
                return self.log.trace()
            if self.clock.crashed_at is None:
                self.legs.resume(self.ended)
            else:
                self.legs.crashed(self.clock.crashed_at)

    def begin(self) -> None:
        tracemalloc.reset_peak()
        self._heap, self._cpu = tracemalloc.get_traced_memory()[0], time.process_time()
        self.clock.begin()

    def end(self, outcome: Outcome) -> None:
        self.ended = self.clock.now()
        self.log.cpu[0] += round((time.process_time() - self._cpu) * SECOND)
        if tracemalloc.is_tracing():
            self.log.memory[0] = max(
                tracemalloc.get_traced_memory()[1] - self._heap, self.log.memory[0]
            )
        self.clock.end()
        if outcome != Outcome.PAUSED and not self.clock.stopped:
            self.log.finish[0], self.log.outcome[0] = self.ended, outcome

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
        self._made.append(None)
        self.log.buffer_peak[0] = max(len(self._made) - len(self._taken), self.log.buffer_peak[0])

    def take_event(self) -> float:
        self._taken.append(None)
        return self.clock.now()

    def read_event(self, task: int, since: float) -> None:
        if self.clock.stopped:
            return
        if self.delivery:
            self.span("delivery", 0, since)
        self.log.read(0, task, self.clock.now())


class Runner(ABC):
    """Runs one draw at a time. Before the first on the wall clock, it warms the engine up."""

    def __init__(self, settings: Settings):
        self.settings = settings
        self._warm = settings.clock == "virtual"

    @abstractmethod
    def run(self, draws: Draws, settings: Settings) -> Trace: ...

    def __call__(self, draws: Draws) -> Trace:
        memory = NAN if self._warm else self._warm_up(draws)
        trace = self.run(draws, self.settings)
        trace.memory[0] = memory
        return trace

    def _warm_up(self, draws: Draws) -> float:
        """Returns the peak heap, from an untimed pass: tracing it slows an engine."""
        self._warm = True
        saves = self.settings.persist is not None or self.settings.crash is not None
        free = {"persist": 0.0 if saves else None, "crash": None, "dispatch": 0.0, "delivery": 0.0}
        instant, settings = draws.instant(), self.settings.model_copy(update=free)
        self.run(instant, settings)
        if tracemalloc.is_tracing():
            return NAN  # someone else's
        tracemalloc.start()
        try:
            return float(self.run(instant, settings).memory[0])
        finally:
            tracemalloc.stop()
            gc.collect()  # or a timed run would pay for this garbage
