"""Where one run stands, for simulated and real engines alike.

A run is made of *segments*. A pause or a crash ends one, and the engine starts the next from what
it had saved. Most runs have just one.
"""

from math import inf

from stepgap.kernel.stamps import Stamps
from stepgap.kernel.trace import Period
from stepgap.workload.attempts import Attempt, Outcome, failure


class RunState:
    """Which segment a run is in, and which attempt each of its tasks is due to make."""

    __slots__ = (
        "_answered", "_crash", "_refused", "_run", "_saved", "_stamps", "paused", "retried",
        "start",
    )  # fmt: skip

    def __init__(self, stamps: Stamps, run: int, crash: float):
        """`crash` is how long into the run its process dies: infinity for never."""
        self._stamps, self._run, self._crash = stamps, run, crash
        stamps.queued[run] = stamps.start[run] = self.start = 0.0  # of the current segment
        self.retried: dict[int, int] = {}  # the drawn attempt that a task is due to make next
        self.paused: dict[int, float] = {}  # in this segment, with how long each person takes
        self._answered: dict[int, int] = {}  # the attempt that follows each task's last pause
        self._saved: dict[int, int] | None = None  # `retried` at the last pause
        self._refused: dict[int, Attempt] | None = None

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
        if self._refused and task in self._refused:
            return self._refused[task]
        draws = self._stamps.draws
        if not (drawn := draws.attempts.get(task)):
            return Attempt(float(draws.time[task]))
        # Each refusal uses up a number, so the drawn attempt that succeeds can come later.
        return drawn[min(self._number(task), len(drawn) - 1)]

    def _number(self, task: int) -> int:
        return self.retried.get(task) or self._answered.get(task, 0)  # nobody is asked twice

    def refuse(self, task: int) -> None:
        """A resource has refused `task`, so this attempt fails at once, whatever was drawn."""
        draws = self._stamps.draws
        spec = draws.nodes[task].spec
        assert spec.on_error != "branch", "which nodes run is drawn, so it cannot change now"
        retries = self._number(task) - (task in self._answered)
        self._refused = (self._refused or {}) | {
            task: Attempt(0.0, *failure(spec, retries, draws.scale))
        }

    def attempted(self, task: int) -> Attempt:
        """Note that the attempt of `task` has ended, and return it."""
        attempt = self.attempt(task)
        if self._refused:
            self._refused.pop(task, None)
        if attempt.outcome == Outcome.RETRY:
            self.retried[task] = self._number(task) + 1
        elif attempt.outcome == Outcome.PAUSED:
            self.paused[task] = attempt.wait
        else:
            self.retried.pop(task, None)
        return attempt

    def crashed(self, time: float) -> None:
        """The process has died. The next segment starts at once, and cannot crash."""
        self._stamps.crashed(self._run, time)
        self.start, self._crash = time, inf
        self.retried, self.paused, self._refused = dict(self._saved or {}), {}, None

    def resume(self, stopped: float) -> None:
        """The run has paused. The next segment starts once every person has answered."""
        self.start = stopped + max(self.paused.values())
        self._stamps.resumed(self._run, stopped, self.start)
        for task in self.paused:
            self._answered[task] = self._number(task) + 1
            self.retried.pop(task, None)
        self._saved, self.paused = dict(self.retried), {}
