"""Why each task started when it did.

Every task has two *moments*: its start and its finish. Each moment waited on one earlier moment:

    a start           on the finish of its last-decided input, or else on its group's start
    a group's finish  on the last finish inside it
    any other finish  on its own start, and that time is work

Following those links back from the end of a run gives the critical path. The time across a link
is cut into causes at stamps that lie along it, so the causes add up to it exactly. Only the trace
is read: nothing here knows which engine made it.
"""

from functools import cached_property

import numpy as np

from stepgap.columns import Bools, Floats, Ints
from stepgap.trace import Trace

# In the order in which a task meets them, which is how timelines draw them.
CAUSES = ("join", "barrier", "dispatcher", "queue", "overhead")
JOIN, BARRIER, DISPATCHER, QUEUE, OVERHEAD = range(len(CAUSES))


class Gaps:
    """Moment `t` is the start of task `t`, and moment `size + t` its finish."""

    def __init__(self, trace: Trace):
        self.trace, draws = trace, trace.draws
        self.size = size = len(draws)
        self.ran = np.isfinite(trace.start)
        self.worked = self.ran & ~draws.group
        self.time = np.concatenate([trace.start, trace.finish])
        self.level = draws.lookup([node.level for node in draws.scenario.nodes], int)

        decider = self._deciders()
        self.inner = inner = np.flatnonzero(self.ran & (draws.parent >= 0))
        last = self._latest(draws.parent[inner], inner, size)
        self.back: Ints = np.concatenate(
            [
                np.where(decider >= 0, size + decider, draws.parent),
                np.where(last >= 0, size + last, np.arange(size)),
            ]
        )

    def _latest(self, sets: Ints, tasks: Ints, count: int) -> Ints:
        """For each of `count` sets, which of its tasks finished last; -1 if it has none."""
        finish = self.trace.finish[tasks]
        latest = np.full(count, -np.inf)
        np.maximum.at(latest, sets, finish)
        tied = np.flatnonzero(finish == latest[sets])
        # In a tie the deeper task wins, which keeps tasks that take no time on the path.
        best = np.full(count, -1)
        np.maximum.at(best, sets[tied], self.level[tasks[tied]] * self.size + tasks[tied])
        return np.where(best >= 0, best % self.size, -1)

    def _deciders(self) -> Ints:
        """The task whose finish decided each task's last input."""
        draws = self.trace.draws
        stands_for = np.where(self.ran, np.arange(self.size), -1)
        # A skipped task was decided when its own last input was, so settle those level by level.
        edges = np.flatnonzero(~self.ran[draws.target])
        edges = edges[np.argsort(self.level[draws.target[edges]], kind="stable")]
        cuts = np.flatnonzero(np.diff(self.level[draws.target[edges]])) + 1
        for level in np.split(edges, cuts):
            skipped, sets = np.unique(draws.target[level], return_inverse=True)
            stands_for[skipped] = self._latest(sets, stands_for[draws.source[level]], len(skipped))
        return self._latest(draws.target, stands_for[draws.source], self.size)

    @cached_property
    def straggler(self) -> Ints:
        """For each task, the last one to finish in the step before its own; -1 if none."""
        straggler = np.full(self.size, -1)
        tasks = self.inner[np.isfinite(self.trace.step[self.inner])]
        groups, steps = self.trace.draws.parent[tasks], self.trace.step[tasks].astype(np.int64)
        # Give each step of each group a slot, with a blank one in front of the group's first.
        slots = np.zeros(self.size, dtype=np.int64)
        np.maximum.at(slots, groups, steps + 2)
        slot = (np.cumsum(slots) - slots)[groups] + steps + 1
        straggler[tasks] = self._latest(slot, tasks, int(slots.sum()))[slot - 1]
        return straggler

    def causes(self, moments: Ints) -> Floats:
        """The wait in front of each moment, with a column for each cause. Work is no wait."""
        trace, size = self.trace, self.size
        task, back = moments % size, self.back[moments]
        starting = moments < size
        end = self.time[moments]
        since = np.where(back >= 0, self.time[back], trace.queued[task])
        since = np.where(starting | trace.draws.group[task], since, end)

        parts = np.zeros((len(moments), len(CAUSES)))

        def until(cause: int, stamp: Floats) -> None:
            """Charge `cause` with what is left of the wait up to `stamp`, where there is one."""
            nonlocal since
            stamp = np.minimum(np.fmax(stamp, since), end)
            parts[:, cause] += stamp - since
            since = stamp

        straggler = np.where(starting, self.straggler[task], -1)
        until(BARRIER, np.where(straggler >= 0, trace.finish[straggler], np.nan))
        released = np.where(starting, trace.queued[task], self._last_handled[task])
        dispatched = (back >= size) & np.isfinite(trace.handled[back % size])
        until(DISPATCHER, np.where(dispatched, released, np.nan))
        until(OVERHEAD, released)
        until(QUEUE, np.where(starting, trace.picked[task], np.nan))
        until(OVERHEAD, end)
        return parts

    @cached_property
    def _last_handled(self) -> Floats:
        """When the dispatcher was done with everything inside each group."""
        handled = np.full(self.size, np.nan)
        np.fmax.at(handled, self.trace.draws.parent[self.inner], self.trace.handled[self.inner])
        return handled

    @cached_property
    def critical(self) -> Bools:
        """Which moments lie on their run's critical path."""
        critical = np.zeros(2 * self.size, dtype=bool)
        moments = self.size + np.arange(len(self.trace.draws.runs))
        while len(moments):
            critical[moments] = True
            moments = self.back[moments]
            moments = moments[moments >= 0]
        return critical

    def path(self) -> tuple[Ints, Floats]:
        """The tasks that work on a critical path, and each run's waits along it by cause."""
        draws = self.trace.draws
        moments = np.flatnonzero(self.critical)
        run, runs = draws.run[moments % self.size], len(draws.runs)
        waits = [np.bincount(run, column, runs) for column in self.causes(moments).T]
        return np.flatnonzero(self.critical[: self.size] & self.worked), np.stack(waits, axis=1)

    def since_work(self, moments: Ints) -> Floats:
        """As `causes`, but back through the borders of groups to the last work that finished."""
        parts = np.zeros((len(moments), len(CAUSES)))
        rows = np.arange(len(moments))
        while len(moments):
            parts[rows] += self.causes(moments)
            back = self.back[moments]
            on = (back >= 0) & self.trace.draws.group[back % self.size]
            rows, moments = rows[on], back[on]
        return parts

    def edges(self) -> tuple[Ints, Ints]:
        """The two ends of every taken edge."""
        draws = self.trace.draws
        return draws.source[draws.taken], draws.target[draws.taken]

    def edge_causes(self, source: Ints, target: Ints) -> Floats:
        parts = self.causes(target)
        parts[:, JOIN] = self.time[self.back[target]] - self.trace.finish[source]
        return parts
