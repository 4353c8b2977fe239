"""What a change saves, found by running the very same runs again with it.

A saving is always taken over every run of the table that it stands beside. A sample of them could
miss a rare branch, or end before a queue has built up, and so contradict that table.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from stepgap.analysis import faults
from stepgap.analysis.gaps import Gaps
from stepgap.analysis.holders import Holders
from stepgap.analysis.results import Result, sampling_of
from stepgap.analysis.statistics import NEGLIGIBLE, Sampling, describe, fewest_runs
from stepgap.columns import SECOND, Floats
from stepgap.engines import registry
from stepgap.engines.engine import Engine
from stepgap.kernel.trace import Trace
from stepgap.workload.observed import Observed
from stepgap.workload.shapes import Shapes
from stepgap.workload.workload import Workload

_MOST_KEPT = 256  # series; a matrix has thousands of cells
_MOST_OPENINGS = 3  # batches, of some megabytes each


@dataclass(frozen=True)
class Saved:
    """One statistic of the latency, and the seconds that a change takes off it."""

    latency: float
    seconds: float  # negative if the change makes runs slower

    @property
    def matters(self) -> bool:
        """Whether it is a large enough part of the latency to act on."""
        return self.seconds > NEGLIGIBLE * self.latency


@dataclass(frozen=True)
class Saving:
    """What a change saves, on the `runs` that succeed both with it and without it."""

    runs: int
    mean: Saved
    p95: Saved

    @property
    def matters(self) -> bool:
        """Whether it does at the mean or at the P95."""
        return self.mean.matters or self.p95.matters


def saving(before: Floats, after: Floats) -> Saving:
    """From the latency of each run without a change and with it. A failed run's is NaN."""
    both = np.isfinite(before) & np.isfinite(after)
    if not both.any():
        return Saving(0, Saved(0.0, 0.0), Saved(0.0, 0.0))
    old, new = describe(before[both]), describe(after[both])
    mean, p95 = (Saved(old[key], round(old[key] - new[key], 6)) for key in ("mean", "p95"))
    return Saving(int(both.sum()), mean, p95)


@dataclass(frozen=True)
class Shortfall:
    """Why some runs cannot show that the scheduler costs nothing."""

    runs: int
    needed: int | None  # None if what they lack is a queue that has settled, or is a `doubt`
    # Of observed runs: edges were inferred, no model reproduces them, or an event loop was blocked.
    # Of a product's model: it leaves out writes that would change the runs.
    doubt: Literal["edges", "fit", "blocked", "writes"] | None = None


def shortfall(shapes: Shapes, runs: int, random: bool, settled: bool) -> Shortfall | None:
    """None if so many successful runs are enough to clear the scheduler.

    A few random runs can miss the branch on which it costs, and a queue must have built up.
    """
    if isinstance(shapes, Observed):
        runs = min(runs, len(shapes.runs))  # one that is replayed twice tells no more
        if faults.times_in_doubt(shapes):
            return Shortfall(runs, None, "blocked")
        if shapes.fit and not shapes.fit.reproduced:
            return Shortfall(runs, None, "fit")
        if not shapes.edges_known:
            return Shortfall(runs, None, "edges")
    if not settled:
        return Shortfall(runs, None)
    needed = fewest_runs("p95")
    return Shortfall(runs, needed) if random and runs < needed else None


class Reruns:
    """Simulates runs again on changed engines, and never does the same work twice."""

    def __init__(self, known: Iterable[Result] = ()):
        """The latencies of the `known` results are used wherever their engines are asked for."""
        self._kept: dict[Hashable, Floats] = {}
        self._openings: dict[Hashable, Trace | Holders] = {}
        self._single: dict[Hashable, Holders] = {}
        for result in known:
            self.know(result)

    def know(self, result: Result) -> None:
        """Remember all that a result can stand in for."""
        engine, workload = result.engine, result.workload
        self._keep_opening(engine, workload, result.runs, result.opening.trace)
        self.keep(engine, workload, result.values("latency"))
        if workload.shapes.visible:
            self.keep(engine, workload, result.first_outputs, "first_output")

    def keep(
        self, engine: Engine, workload: Workload, values: Floats, measure: str = "latency"
    ) -> None:
        """Remember what an engine has already run."""
        key = measure, _identity(engine, workload, len(values))
        if len(values) >= len(self._kept.get(key, ())):
            self._kept[key] = values
        if len(self._kept) > _MOST_KEPT:
            del self._kept[next(iter(self._kept))]

    def latencies(self, engine: Engine, workload: Workload, runs: int) -> Floats:
        """Those of the first `runs` runs on a simulated engine."""
        return self._series("latency", engine, workload, runs)

    def first_outputs(self, engine: Engine, workload: Workload, runs: int) -> Floats:
        """Those of the same runs, if their workload shows anything."""
        return self._series("first_output", engine, workload, runs)

    def _series(self, measure: str, engine: Engine, workload: Workload, runs: int) -> Floats:
        """One simulation gives both measures, so both are kept."""
        needed = 1 if sampling_of(engine, workload.shapes) is Sampling.EXACT else runs
        key = measure, _identity(engine, workload, needed)
        if len(self._kept.get(key, ())) < needed:
            both: list[tuple[Floats, Floats]] = []
            for trace in engine.traces(workload, needed):
                if not both:
                    self._keep_opening(engine, workload, needed, trace)
                both.append((trace.latency, trace.first_outputs))
            latency, first = np.hstack(both) / SECOND
            self.keep(engine, workload, latency)
            if workload.shapes.visible:
                self.keep(engine, workload, first, "first_output")
            return np.resize(latency if measure == "latency" else first, runs)
        return np.resize(self._kept[key], runs)

    def opening(self, engine: Engine, workload: Workload, runs: int) -> Holders:
        """The first batch of so many runs on a perfect scheduler, with what each waited for."""
        key = _identity(engine, workload, runs)
        found = self._openings.get(key) or next(engine.traces(workload, runs))
        if isinstance(found, Trace):
            found = Holders(Gaps(found))
            self._keep_opening(engine, workload, runs, found)
        return found

    def alone(self, engine: Engine, workload: Workload, run: int) -> Holders:
        """One run of an engine that is not under load, with what it waited for."""
        if (key := (_identity(engine, workload, 1), run)) not in self._single:
            self._single[key] = Holders(Gaps(engine.trace(workload, run + 1, run)))
        return self._single[key]

    def _keep_opening(
        self, engine: Engine, workload: Workload, runs: int, batch: Trace | Holders
    ) -> None:
        if engine.kind == "ideal" and engine.identity == registry.perfect(engine).identity:
            self._openings[_identity(engine, workload, runs)] = batch
            if len(self._openings) > _MOST_OPENINGS:
                del self._openings[next(iter(self._openings))]

    def perfect(
        self, engine: Engine, workload: Workload, latency: Floats, queued: bool = True
    ) -> Saving:
        """What a perfect scheduler would save of runs that took `latency` on `engine`.

        Unexplained time is not known to be the scheduler's, so it stays on both sides.
        `queued` is False if it is known that none of the runs' tasks waited its turn.
        """
        return self._saving_on(
            self.best(engine, workload, latency, queued), engine, workload, latency
        )

    def best(self, engine: Engine, workload: Workload, latency: Floats, queued: bool) -> Engine:
        """The perfect scheduler for such runs, in whichever order of its queue it is faster."""
        best = registry.perfect(engine)
        # It keeps the resources, so who asks first can matter even with a worker for every task.
        if not (queued and any(best.settings.resources.values())):
            return best
        if self._saving_on(best, engine, workload, latency).matters:
            return best
        ordered = best.changed(order="critical")
        return ordered if self._saving_on(ordered, engine, workload, latency).mean.matters else best

    def _saving_on(
        self, best: Engine, engine: Engine, workload: Workload, latency: Floats
    ) -> Saving:
        stays = workload.unexplained(len(latency)) if engine.carries_unexplained else 0.0
        return saving(latency, self.latencies(best, workload, len(latency)) + stays)


def _identity(engine: Engine, workload: Workload, runs: int) -> Hashable:
    """All that latencies depend on. Only under load does a run depend on how many follow it."""
    return (
        engine.identity,
        (workload.shapes, workload.seed, workload.scale),
        runs if engine.settings.loaded else None,
    )
