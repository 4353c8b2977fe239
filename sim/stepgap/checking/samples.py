"""The runs of one side of a check, in the same form whatever they came from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Literal

import numpy as np

from stepgap.checking.work import Count, Run, counts, of_draws, of_tasks
from stepgap.columns import SECOND, Bools, Floats
from stepgap.workload.observed_runs import ObservedRun
from stepgap.workload.unrolled import Unrolled
from stepgap.workload.workload import Workload

_COUNTED_TASKS, _FEWEST_COUNTED = 60_000, 100  # of a simulation, which may have millions


@dataclass(frozen=True, eq=False)
class Sample:
    """Runs in the order in which they began. Times are in seconds, less any wait for a person."""

    name: str
    latency: Floats  # NaN where a run failed
    first_output: Floats  # NaN where none was seen
    read_work: Callable[[], Sequence[Run | None]]  # of its first runs or all; see work_of
    traced: bool = False  # whether its work comes from traces, which show every call
    engine: str | None = None  # that ran it for stepgap; None for observed runs
    settings: Mapping[str, str] = field(default_factory=dict)  # that engine's, as typed
    seed: int | None = None  # of its draws, if they were drawn
    exact: bool = False  # one run stands for all
    queued: bool = False  # its runs were under load
    overloaded: bool = False
    settled: bool = True  # False if its queue had too few runs to reach its steady length
    guessed: bool = False  # its times rest on stepgap's assumptions
    paused: bool = False  # waits for a person were taken out
    # What would have seen a first token: "traces" if that depends on the tracer.
    watcher: Literal["traces", "recording", "engine"] = "traces"
    remarks: Sequence[str] = ()  # on what was left out when it was read
    release: str | None = None  # of the stepgap that simulated it
    keys: Sequence[tuple[int, int]] = ()  # that tell each observed run from any other

    def only(self, kept: Sequence[bool]) -> "Sample":
        """The same with some of its runs, which are observed ones."""
        return replace(
            self,
            latency=self.latency[kept],
            first_output=self.first_output[kept],
            read_work=lambda: [*compress(self.read_work(), kept)],
            keys=[*compress(self.keys, kept)],
        )

    @cached_property
    def succeeded(self) -> Bools:
        """For each run, whether it ended without failing."""
        return np.isfinite(self.latency)

    @property
    def runs(self) -> int:
        """How many it has, failed or not."""
        return len(self.latency)

    @property
    def failed(self) -> int:
        """How many of its runs failed or were cancelled."""
        return int((~self.succeeded).sum())

    @cached_property
    def work(self) -> list[Run]:
        """What the successful runs did. One that failed early would make the rest look lighter."""
        return [run for run in compress(self.read_work(), self.succeeded) if run is not None]

    @cached_property
    def counts(self) -> dict[Count, Floats]:
        """Each count, for each run of `work`."""
        return counts(self.work)


def times_of(runs: Sequence[ObservedRun]) -> tuple[Floats, Floats]:
    """The latency and first output of observed runs, as a Sample holds them."""

    def seconds(run: ObservedRun, moment: int | None) -> float:
        if moment is None or not run.succeeded:
            return np.nan
        waited = sum(min(end, moment) - start for start, end in run.pauses if start < moment)
        return (moment - waited) / SECOND

    return (
        np.array([seconds(run, run.latency) for run in runs]),
        np.array([seconds(run, run.first_output) for run in runs]),
    )


def work_of(workload: Workload, runs: int, *, whole: bool) -> list[Run | None]:
    """What the first `runs` runs did: all of them if `whole`, or else enough to count on.

    A traced run that failed has None.
    """
    shapes = workload.shapes
    if isinstance(shapes, Unrolled):  # past its observed runs, a workload draws them at random
        return [of_tasks(run.tasks) if run.succeeded else None for run in shapes.runs[:runs]]
    if not whole:
        runs = min(runs, max(_FEWEST_COUNTED, _COUNTED_TASKS // shapes.size))
    return [run for draws in workload.batches(runs) for run in of_draws(draws)]
