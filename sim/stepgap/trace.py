"""The trace: what an engine did with a batch of draws, in the same columns for every engine."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stepgap.columns import Floats, Ints
from stepgap.scenario.attempts import Outcome
from stepgap.scenario.draws import Draws

NAN = float("nan")  # this one object marks a blank stamp, so `is NAN` tests for one


class Span(NamedTuple):
    """A stretch in which the engine was busy with `cause` on behalf of a group or a whole run."""

    owner: int
    start: float
    end: float


class Restart(NamedTuple):
    run: int
    time: float  # when the run went on
    cause: str  # pause or crash


class Events(NamedTuple):
    """The events of one leg of a run: when each was made, and when the consumer took each."""

    run: int
    made: list[float]
    taken: list[float]


@dataclass
class Trace:
    """Times are ticks since the run was submitted. What an engine does not expose is NaN."""

    draws: Draws
    # One entry an attempt, sorted by task and then by time. The first ones are the runs.
    task: Ints
    queued: Floats  # the scheduler released it
    picked: Floats  # a worker was free for it
    start: Floats
    finish: Floats
    handled: Floats  # the dispatcher got to its completion
    step: Floats  # its superstep or batch, counted within its group
    rest: Floats  # the retry interval that the engine then slept
    outcome: Ints
    # One entry a run.
    first_output: Floats
    cpu: Floats
    memory: Floats  # bytes
    build: Floats  # setting a real engine up, which is no part of the run
    # By cause. "write" is a write that holds up a whole run, and "slot" a resumed run's wait.
    spans: dict[str, list[Span]]
    restarts: list[Restart]
    events: list[Events] | None  # None if nobody reads them

    @property
    def latency(self) -> Floats:
        """Each run's, or NaN where it failed."""
        runs = len(self.draws.runs)
        return np.where(self.outcome[:runs] == Outcome.OK, self.finish[:runs], np.nan)

    def only(self, draws: Draws) -> "Trace":
        """One run of the batch, given that run's own draws."""
        run = draws.runs.start - self.draws.runs.start
        own = self.draws.run == run
        row, attempts = np.cumsum(own) - 1, own[self.task]
        stamps = ("queued", "picked", "start", "finish", "handled", "step", "rest", "outcome")
        per_run = ("first_output", "cpu", "memory", "build")
        return Trace(
            draws,
            row[self.task[attempts]],
            **{name: getattr(self, name)[attempts] for name in stamps},
            **{name: getattr(self, name)[run : run + 1] for name in per_run},
            spans={
                cause: [s._replace(owner=int(row[s.owner])) for s in spans if own[s.owner]]
                for cause, spans in self.spans.items()
            },
            restarts=[restart._replace(run=0) for restart in self.restarts if restart.run == run],
            events=self.events and [leg._replace(run=0) for leg in self.events if leg.run == run],
        )


def _column(stamps: list[float]) -> Floats:
    """Some are blank throughout, which is far quicker to see than to convert."""
    blank = stamps[-1] is NAN and stamps == [NAN] * len(stamps)
    return np.full(len(stamps), np.nan) if blank else np.fromiter(stamps, float, len(stamps))


class Log:
    """Where an engine writes its stamps. The lists hold each task's latest attempt."""

    def __init__(self, draws: Draws):
        self.draws = draws
        size, runs = len(draws), len(draws.runs)
        self.queued, self.picked, self.start, self.finish = ([NAN] * size for _ in range(4))
        self.handled, self.step, self.rest = ([NAN] * size for _ in range(3))
        self.outcome: list[int] = [0] * size
        self.first_output, self.cpu, self.memory, self.build = ([NAN] * runs for _ in range(4))
        kinds = ("write", "persist", "delivery", "queue", "pause", "slot")
        self.spans: dict[str, list[Span]] = {kind: [] for kind in kinds}
        self.restarts: list[Restart] = []
        self.events: list[Events] = []
        self.went_on: dict[int, float] = {}  # when each run last did, after a pause or a crash
        self._crashes: dict[int, tuple[float, list[int]]] = {}  # with how many spans came before
        self._earlier: list[tuple[float, ...]] = []

    def _stamps(self) -> tuple[list[float], ...]:
        return self.queued, self.picked, self.start, self.finish, self.handled, self.rest, self.step

    def again(self, task: int) -> bool:
        """Make room for a new attempt. False for a group that is only going on after a restart."""
        if self.start[task] is not NAN:
            if self.finish[task] is NAN:
                restart = self.went_on[self.draws.run[task]]
                node = self.draws.nodes[task]
                inputs = (task + source.place - node.place for source in node.inputs)
                anew = self.start[self.draws.parent[task]] > self.start[task]
                if not anew and not any(self.finish[source] > restart for source in inputs):
                    return False
                self.finish[task], self.outcome[task] = restart, Outcome.LOST
            self._earlier.append((task, self.outcome[task], *(s[task] for s in self._stamps())))
        for stamps in self._stamps()[:-1]:
            stamps[task] = NAN
        self.outcome[task] = 0
        return True

    def opened(self, group: int, now: float) -> None:
        """Stamp a group's start. One that is going on after a restart was waiting for a slot."""
        if self.start[group] is NAN:
            self.start[group] = now
        elif self.start[group] < now and (run := self.draws.run[group]) != group:
            self.spans["queue"].append(Span(group, self.went_on.get(run, now), now))

    def read(self, run: int, task: int, time: float) -> None:
        """The consumer has read an event of `task`. A failed answer shows the user nothing."""
        if self.first_output[run] is not NAN:
            return
        if self.draws.nodes[task].spec.answer and self.outcome[task] != Outcome.TOLERATED:
            self.first_output[run] = time

    def cut(self, group: int, time: float, outcome: Outcome) -> None:
        """End all that is under way inside `group`. After a crash, groups stay open to go on."""
        for task in self.draws.children(group):
            if self.start[task] is NAN or (
                self.finish[task] <= time and not self.handled[task] > time
            ):
                continue
            self.handled[task] = NAN
            if self.draws.first[task] >= 0:
                self.cut(task, time, outcome)
            if self.start[task] >= time and not self.finish[task] <= time:
                self.start[task] = self.finish[task] = NAN  # it had done nothing yet
            elif self.draws.first[task] >= 0 and outcome == Outcome.LOST:
                self.finish[task] = self.finish[task] if self.finish[task] <= time else NAN
            elif not self.finish[task] <= time:
                self.finish[task], self.outcome[task] = time, outcome

    def resumed(self, run: int, stopped: float, time: float) -> None:
        self.spans["pause"].append(Span(run, stopped, time))
        self.restarts.append(Restart(run, time, "pause"))

    def crashed(self, run: int, time: float) -> None:
        self.cut(run, time, Outcome.LOST)
        self.restarts.append(Restart(run, time, "crash"))
        self._crashes[run] = time, [len(spans) for spans in self.spans.values()]

    def _lived(self, kind: int, spans: list[Span]) -> Iterator[Span]:
        """A span is noted as it begins, so a crash may have cut it short."""
        for number, span in enumerate(spans):
            crash = self._crashes.get(self.draws.run[span.owner])
            if not crash or number >= crash[1][kind]:
                yield span
            elif span.start < crash[0]:
                yield span._replace(end=min(span.end, crash[0]))

    def trace(self) -> Trace:
        stamps = np.array([_column(own) for own in self._stamps()])
        task = np.flatnonzero(~np.isnan(stamps[2]))
        stamps = stamps[:, task]
        outcome = np.frombuffer(bytes(self.outcome), np.uint8)[task].astype(np.int64)
        if self._earlier:
            earlier = np.array(self._earlier, dtype=float).T
            task = np.concatenate([earlier[0].astype(np.int64), task])
            order = np.argsort(task, kind="stable")
            outcome = np.concatenate([earlier[1].astype(np.int64), outcome])[order]
            task, stamps = task[order], np.concatenate([earlier[2:], stamps], axis=1)[:, order]
        queued, picked, start, finish, handled, rest, step = stamps
        # A group that a failure left open ends with its run.
        unfinished = np.flatnonzero(np.isnan(finish))
        finish[unfinished] = np.maximum(finish[self.draws.run[task[unfinished]]], start[unfinished])
        outcome[unfinished] = Outcome.CANCELLED
        # The groups around a failure were not cut short by it: they failed.
        failing = self.draws.parent[task[outcome == Outcome.FATAL]]
        while len(failing := failing[failing >= 0]):
            outcome[np.isin(task, failing) & (outcome == Outcome.CANCELLED)] = Outcome.FATAL
            failing = self.draws.parent[failing]
        per_run = np.array([self.first_output, self.cpu, self.memory, self.build], dtype=float)
        spans = self.spans
        if self._crashes:
            spans = {key: [*self._lived(kind, spans[key])] for kind, key in enumerate(spans)}
        return Trace(
            self.draws,
            *(task, queued, picked, start, finish, handled, step, rest, outcome),
            *(per_run[0], per_run[1], per_run[2], per_run[3]),
            spans,
            sorted(self.restarts),
            self.events or None,
        )
