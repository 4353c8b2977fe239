"""Decide how many runs each engine gets, and run them."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import zip_longest
from math import inf
from typing import Protocol

import numpy as np

from stepgap.analysis.results import Result
from stepgap.columns import SECOND
from stepgap.configuring import needs_threads
from stepgap.engines import Engine
from stepgap.errors import InputError
from stepgap.scenario.dealer import Dealer
from stepgap.scenario.graph import Scenario
from stepgap.text import plural

STEADY_RUNS = 2000  # puts 100 runs beyond the P95
FEWEST_RUNS = 100
DEFAULT_TASKS = 500_000  # a large graph gets fewer runs
SETTLING_TASKS = 1_500_000
MAX_TASKS = 100_000_000
MAX_RUNS = 10_000_000
REAL_SECONDS = 15.0  # what a real engine gets when nobody chose its run count
LONG_SECONDS = 60.0
MAX_UNDER_WAY = 500
_LONGEST = 100 * 365 * 86400.0  # beyond this, a float cannot count whole microseconds
_REAL_TASK_SECONDS = 0.0004  # a guess at a real engine's own time, for estimates only


@dataclass(frozen=True)
class Job:
    engine: Engine
    dealer: Dealer
    runs: int
    seconds: float = 0.0  # roughly how long its real runs will take


# Called before the first run and after each batch, with the jobs and the runs that each has done.
Progress = Callable[[Sequence[Job], Sequence[int]], None]


def plan(
    scenario: Scenario,
    engines: Sequence[Engine],
    seed: int,
    runs: int | None,
    real_runs: int | None,
) -> list[Job]:
    """Without `real_runs`, a real engine does as many of `runs` as fit in REAL_SECONDS."""
    if runs is None:
        runs = default_runs(scenario, engines, seed)
    check_size(scenario, engines, max(runs, real_runs or 0))
    dealer = cache(lambda scale: Dealer(scenario, seed, scale))
    jobs = [Job(engine, dealer(engine.settings.scale), runs) for engine in engines]
    return [real_job(job, real_runs) if job.engine.real else job for job in jobs]


def check_size(scenario: Scenario, engines: Sequence[Engine], runs: int) -> None:
    if runs > (most := min(MAX_RUNS, MAX_TASKS // scenario.size)):
        cause = f"{plural(runs, 'run')} of this scenario would not fit in memory"
        raise InputError(cause, f"ask for at most {plural(most, 'run')}")
    if any((rate := engine.settings.rate) and runs / rate > _LONGEST for engine in engines):
        cause = f"at this rate, {plural(runs, 'run')} would take over a century to arrive"
        raise InputError(cause, "raise the rate, which is in runs a second")


def usual_runs(scenario: Scenario, loaded: bool) -> int:
    steady = STEADY_RUNS * (10 if loaded else 1)
    enough = max(FEWEST_RUNS, min(steady, DEFAULT_TASKS // scenario.size))
    return min(enough, MAX_TASKS // scenario.size) if scenario.random or loaded else 1


def default_runs(scenario: Scenario, engines: Sequence[Engine], seed: int) -> int:
    """Under load, enough for the busiest stable queue to settle, as far as that is affordable."""
    loaded = [engine.model().changed(overhead=False) for engine in engines if engine.settings.rate]
    runs = usual_runs(scenario, bool(loaded))
    check_size(scenario, engines, runs)
    pilot = max(1, min(STEADY_RUNS, runs // 10))
    jobs = [Job(engine, Dealer(scenario, seed, engine.settings.scale), pilot) for engine in loaded]
    needed = max((result.load.runs_to_settle for result in run(jobs) if result.load), default=0)
    # Twice, since the pilot's use is rough and a little more of it needs many more runs.
    return max(runs, min(int(float(f"{2 * needed:.1g}")), SETTLING_TASKS // scenario.size))


def real_job(job: Job, real_runs: int | None, budget: float = REAL_SECONDS) -> Job:
    """Its estimates leave out calibrated overheads, so that a calibration changes no count."""
    engine, dealer, rate = job.engine, job.dealer, job.engine.settings.rate
    runs = real_runs or job.runs
    if rate:
        return _loaded_job(replace(job, runs=runs), rate, None if real_runs else budget)
    draws = next(dealer.batches(min(runs, 20)))
    each = float(draws.live.sum() + 5 * len(draws.runs)) * _REAL_TASK_SECONDS
    if engine.slow:  # but it does not sit out the wait for a person
        trace = engine.model().changed(overhead=False).build(draws).simulate()
        people = sum(span.end - span.start for span in trace.spans["pause"])
        each += float(trace.finish[: len(draws.runs)].sum() - people) / SECOND
    each /= len(draws.runs)
    count = real_runs or max(1, min(runs, int(budget / each)))
    return replace(job, runs=count, seconds=count * each)


def _loaded_job(job: Job, rate: float, budget: float | None) -> Job:
    """Each run that is under way has threads of its own, so there can be only so many."""
    runs = job.runs if budget is None else max(1, min(job.runs, int(budget * rate)))
    arrivals = job.dealer.arrivals(runs, rate)
    traces = job.engine.model().changed(overhead=False).traces(job.dealer, runs)
    ends = arrivals + np.concatenate([t.finish[: len(t.draws.runs)] for t in traces])
    under_way = np.arange(runs) - np.searchsorted(np.sort(ends), arrivals)
    seconds = (np.maximum.accumulate(ends) - arrivals[0]) / SECOND
    fits = np.maximum.accumulate(under_way) < MAX_UNDER_WAY
    if budget is None and not fits.all():
        cause = f"real {job.engine.name} would have over {MAX_UNDER_WAY} runs under way or waiting"
        raise InputError(cause, f"ask for at most {fits.sum():,} real runs, or lower the rate")
    count = max(
        1, int((fits & (seconds <= seconds[0] + (inf if budget is None else budget))).sum())
    )
    return replace(job, runs=count, seconds=float(seconds[count - 1]))


def too_long(job: Job) -> bool:
    """Whether a real engine whose clock the user did not choose should leave the wall clock."""
    movable = job.engine.slow and not needs_threads(job.engine.settings)
    return movable and job.seconds / job.runs > LONG_SECONDS


def run(jobs: Sequence[Job], progress: Progress | None = None) -> list[Result]:
    results = [Result(job.engine, job.dealer) for job in jobs]

    def report() -> None:
        if progress:
            progress(jobs, [result.runs for result in results])

    report()
    # Simulated engines go in step, so that each batch is dealt once.
    simulated = [number for number, job in enumerate(jobs) if not job.engine.real]
    streams = [jobs[n].engine.traces(jobs[n].dealer, jobs[n].runs) for n in simulated]
    for traces in zip_longest(*streams):  # a larger scenario has more batches
        for number, trace in zip(simulated, traces, strict=True):
            if trace:
                results[number].add(trace)
        report()

    runners = {number: job.engine.runner() for number, job in enumerate(jobs) if job.engine.real}
    for number, runs in turns(jobs):
        for trace in runners[number].traces(jobs[number].dealer, runs):
            results[number].add(trace)
        report()
    return results


class _Counted(Protocol):
    @property
    def engine(self) -> Engine: ...
    @property
    def runs(self) -> int: ...


def turns(jobs: Sequence[_Counted]) -> Iterator[tuple[int, range]]:
    """Which real job does which runs next. The order is random, so that drift favours none.

    Under load a job's runs overlap, so it does them all in one turn.
    """
    real, order = [n for n, job in enumerate(jobs) if job.engine.real], random.Random(0)
    for run in range(max((jobs[number].runs for number in real), default=0)):
        for number in order.sample(real, len(real)):
            job = jobs[number]
            if run < (1 if job.engine.settings.rate else job.runs):
                yield number, range(job.runs) if job.engine.settings.rate else range(run, run + 1)
