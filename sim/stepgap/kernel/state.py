"""Where one run stands, for simulated and real engines alike.

A run is made of *segments*. A pause or a crash ends one, and the engine starts the next from what
it had saved. Most runs have just one.
"""

from math import inf

from stepgap.columns import ticks
from stepgap.kernel.stamps import Stamps
from stepgap.kernel.trace import Period
from stepgap.workload.attempts import Attempt, Outcome, failure


class RunState:
    """Which segment a run is in, and which attempt each of its tasks is due to make."""

    __slots__ = (
        "_answered", "_crash", "_run", "_saved", "_stamps", "cut", "paused", "retried", "start",
    )  # fmt: skip

    def __init__(self, stamps: Stamps, run: int, crash: float):
        """`crash` is how long into the run its process dies: infinity for never."""
        self._stamps, self._run, self._crash = stamps, run, crash
        stamps.queued[run] = stamps.start[run] = self.start = 0.0  # of the current segment
        self.retried: dict[int, int] = {}  # the drawn attempt that a task is due to make next
        self.paused: dict[int, float] = {}  # in this segment, with how long each person takes
        self._answered: dict[int, int] = {}  # the attempt that follows each task's last pause
        self._saved: dict[int, int] | None = None  # `retried` at the last pause
        self.cut: dict[int, Attempt] = {}  # attempts that a provider's limit has made to fail

    @property
    def deadline(self) -> float:
        """When this segment crashes. A run that was stopped for a pause had no process to die."""
        missed = self._crash <= self.start and self._run in self._stamps.restarted
        return inf if missed else self._crash

    def admitted(self, time: float) -> None:
        """Under load, the run has got a slot: to start, or to go on after a pause."""
        stamps, run = self._stamps, self._run
        if run in stamps.restarted:
            stamps.periods["slot"].append(Period(run, self.start, time))
            stamps.restarted[run] = time
        else:
            stamps.picked[run] = stamps.start[run] = time
            self._crash += time
        self.start = time

    def attempt(self, task: int) -> Attempt:
        """The attempt that `task` is making, or is about to make."""
        if task in self.cut:
            return self.cut[task]
        draws = self._stamps.draws
        if not (drawn := draws.attempts.get(task)):
            return Attempt(float(draws.time[task]))
        return drawn[self.drawn(task)]

    def number(self, task: int) -> int:
        """Which attempt `task` is due to make, counted from 0."""
        return self.retried.get(task) or self._answered.get(task, 0)  # nobody is asked twice

    def drawn(self, task: int) -> int:
        """Which of its drawn attempts that is.

        An attempt that is cut short takes the place of a drawn one. But the last drawn attempt
        then comes again, and so does one that was to pause.
        """
        if not (drawn := self._stamps.draws.attempts.get(task)):
            return 0
        last = min(self.number(task), len(drawn) - 1)
        for earlier in range(self._answered.get(task, 0), last):
            if drawn[earlier].outcome == Outcome.PAUSED:
                return earlier
        return last

    def cut_short(self, task: int, time: float, uniform: float, timed_out: bool) -> None:
        """Make the attempt of `task` fail after working for `time`, whatever was drawn.

        `uniform` is a random number for the jitter of the engine's retry.
        """
        draws = self._stamps.draws
        spec, retries = draws.nodes[task].spec, self.number(task) - self._answered.get(task, 0)
        outcome, wait = failure(spec, retries, draws.scale)
        if spec.retry and outcome == Outcome.RETRY:
            wait += round(uniform * ticks(spec.retry.jitter * draws.scale))
        self.cut[task] = Attempt(time, outcome, wait, timed_out)

    def attempted(self, task: int) -> Attempt:
        """Note that the attempt of `task` has ended, and return it."""
        attempt = self.attempt(task)
        self.cut.pop(task, None)
        if attempt.outcome == Outcome.RETRY:
            self.retried[task] = self.number(task) + 1
        elif attempt.outcome == Outcome.PAUSED:
            self.paused[task] = attempt.wait
        else:
            self.retried.pop(task, None)
        return attempt

    def crashed(self, time: float) -> None:
        """The process has died. The next segment starts at once, and cannot crash."""
        self._stamps.crashed(self._run, time)
        self.start, self._crash = time, inf
        self.retried, self.paused, self.cut = dict(self._saved or {}), {}, {}

    def resume(self, stopped: float) -> None:
        """The run has paused. The next segment starts once every person has answered."""
        self.start = stopped + max(self.paused.values())
        self._stamps.resumed(self._run, stopped, self.start)
        for task in self.paused:
            self._answered[task] = self.drawn(task) + 1
            self.retried.pop(task, None)
        self._saved, self.paused = dict(self.retried), {}
