"""A pause or a failure ends its graph, which then ends as a task of the graph around it."""

from collections.abc import Callable
from math import isnan, nan
from typing import Protocol

from stepgap.kernel.checkpoints import Checkpoints
from stepgap.kernel.run import Run
from stepgap.workload.attempts import Outcome


class Host(Protocol):
    """What unwinding needs of the executor."""

    run: Run
    checkpoints: Checkpoints
    entered: set[int]  # the groups that have been entered and have not stopped

    def vacate(self, task: int) -> None:
        """Give back the slot of `task`, if it has one."""

    def drop_waiting(self, group: int) -> None:
        """Forget the tasks of `group` that are waiting for a slot."""

    def when_read(self, group: int, then: Callable[[], None]) -> None:
        """Call `then` once the consumer no longer holds `group` up."""


class Unwinding:
    """Brings graphs to a stop, from the inside out."""

    def __init__(self, host: Host, cancels: bool):
        """`cancels` says whether a failure cancels running siblings. Threads cannot be."""
        self._host, self._run, self._cancels = host, host.run, cancels
        self._busy, self._frames = host.run.batch.busy, host.checkpoints.frames
        self.stopping: dict[int, Outcome] = {}  # the graphs that will not reach another step

    def _failing(self, group: int) -> bool:
        return self.stopping.get(group, Outcome.OK) > Outcome.PAUSED

    def cancels_tasks_of(self, group: int) -> bool:
        """Whether a task of `group` that is about to start is cancelled instead."""
        return self._cancels and self._failing(group)

    def leave(self, task: int, outcome: Outcome) -> None:
        """`task` ends without completing, so its graph cannot go on."""
        group = self._run.batch.parent[task]
        first_failure = outcome == Outcome.FATAL and not self._failing(group)
        self._host.vacate(task)  # its slot is taken before anyone hears of a failure
        self.stopping[group] = max(outcome, self.stopping.get(group, outcome))
        if first_failure:
            self._host.drop_waiting(group)
        self._busy[group] -= 1
        if first_failure and self._cancels and self._busy[group]:
            self._host.when_read(group, lambda: self._cancel_inside(group))
        else:
            self.stop_when_idle(group)

    def _cancel_inside(self, group: int) -> None:
        run, stamps, now = self._run, self._run.stamps, self._run.clock.now
        for task in run.batch.draws.children(group):
            if run.batch.first[task] >= 0:
                if task in self._host.entered and isnan(stamps.finish[task]):
                    self._cancel_graph(task)
            elif stamps.finish[task] >= now and isnan(stamps.handled[task]):
                stamps.finish[task], stamps.outcome[task] = now, Outcome.CANCELLED
                if stamps.start[task] == now:
                    stamps.start[task] = nan  # it had done nothing yet
                self._cancelled(task)
            elif run.state.retried.pop(task, None) or (run.claims and task in run.claims):
                self._cancelled(task)

    def _cancelled(self, task: int) -> None:
        if self._run.claims:
            self._run.claims.release(task)
        self.leave(task, Outcome.CANCELLED)

    def _cancel_graph(self, group: int) -> None:
        if (frame := self._frames.get(group)) and frame.then:
            frame.then, self.stopping[group] = None, Outcome.CANCELLED
            self.stopped(group)
        elif not self._failing(group):
            self.stopping[group], had_tasks = Outcome.CANCELLED, self._busy[group]
            self._host.drop_waiting(group)
            if self._busy[group]:
                self._cancel_inside(group)
            elif had_tasks:
                self.stop_when_idle(group)

    def stop_when_idle(self, group: int) -> None:
        """Stop a graph that is stopping, if none of its tasks is left."""
        if self._busy[group]:
            return
        if not (frame := self._frames.get(group)) or self.stopping[group] == Outcome.CANCELLED:
            self.stopped(group)  # a cancelled graph gives up on its writes
            return
        checkpoints = self._host.checkpoints

        def flush() -> None:
            # With durability=exit every graph on the way out saves, unless nothing has changed.
            if frame.changed:
                checkpoints.save(frame)
            checkpoints.when_saved(frame, lambda: self.stopped(group))

        self._host.when_read(group, flush)

    def stopped(self, group: int) -> None:
        """A graph has stopped. The one around it hears of that as of a task's pause or failure."""
        run, outcome = self._run, self.stopping[group]
        self._host.entered.discard(group)
        if outcome != Outcome.PAUSED:
            if group == run.row:
                run.end(outcome)
                return
            run.stamps.finish[group], run.stamps.outcome[group] = run.clock.now, outcome
        if group != run.row:
            self.leave(group, outcome)
