"""Where one run stands, for simulated and real engines alike.

A pause or a crash ends a *leg* of the run, and the engine then starts again from what it saved.
"""

from math import inf

from stepgap.columns import ticks
from stepgap.scenario.attempts import Attempt
from stepgap.trace import NAN, Log, Span


class Legs:
    __slots__ = ("_answered", "_crash", "_log", "_run", "_saved", "paused", "retried", "start")

    def __init__(self, log: Log, run: int, crash: float | None):
        self._log, self._run = log, run
        self._crash = inf if crash is None else ticks(crash)
        log.queued[run] = log.start[run] = self.start = 0.0  # of the current leg
        self.retried: dict[int, int] = {}  # the drawn attempt that a task is due to make next
        self.paused: dict[int, float] = {}  # in this leg, with how long each waits for its person
        self._answered: set[int] = set()
        self._saved: dict[int, int] = {}  # `retried` at the last pause

    @property
    def deadline(self) -> float:
        """When this leg crashes. A run that was stopped for a pause had no process to die."""
        return (
            self._crash if self._crash > self.start or self._run not in self._log.went_on else inf
        )

    def admitted(self, time: float) -> None:
        """Under load, the run has got a slot: to start, or to go on after a pause."""
        log, run = self._log, self._run
        if run in log.went_on:
            log.spans["slot"].append(Span(run, self.start, time))
            log.went_on[run] = time
        else:
            log.picked[run] = log.start[run] = time
            self._crash += time
        self.start = time

    def attempt(self, task: int) -> Attempt:
        """The next one, for a task that is in the draws' `attempts`."""
        return self._log.draws.attempts[task][self._number(task)]

    def _number(self, task: int) -> int:
        return self.retried.get(task, task in self._answered)  # a person is asked only once

    def retry(self, task: int) -> None:
        self.retried[task] = self._number(task) + 1

    def crashed(self, time: float) -> None:
        self._log.crashed(self._run, time)
        if self._log.first_output[self._run] > time:
            self._log.first_output[self._run] = NAN  # the consumer had not got to it
        self.start, self._crash, self.retried, self.paused = time, inf, dict(self._saved), {}
        self._log.went_on[self._run] = time

    def resume(self, stopped: float) -> None:
        self.start = self._log.went_on[self._run] = stopped + max(self.paused.values())
        self._log.resumed(self._run, stopped, self.start)
        self._answered.update(self.paused)
        self._saved, self.paused = dict(self.retried), {}
