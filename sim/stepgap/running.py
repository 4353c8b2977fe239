"""Decide how many runs each engine gets, and run them."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from stepgap.analysis.results import Result
from stepgap.columns import SECOND
from stepgap.engines import Engine
from stepgap.errors import InputError
from stepgap.scenario.attempts import Outcome
from stepgap.scenario.dealer import Dealer
from stepgap.scenario.graph import Scenario
from stepgap.text import duration, plural

STEADY_RUNS = 2000  # puts 100 runs beyond the P95
FEWEST_RUNS = 100
DEFAULT_TASKS = 500_000  # a large graph gets fewer runs
MAX_TASKS = 100_000_000
MAX_RUNS = 10_000_000
REAL_SECONDS = 15.0  # what a real engine gets when nobody chose its run count
LONG_SECONDS = 60.0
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
    size = scenario.size
    if runs is None:
        runs = max(FEWEST_RUNS, min(STEADY_RUNS, DEFAULT_TASKS // size)) if scenario.random else 1
    if (asked := max(runs, real_runs or 0)) > (most := min(MAX_RUNS, MAX_TASKS // size)):
        cause = f"{plural(asked, 'run')} of this scenario would not fit in memory"
        raise InputError(cause, f"ask for at most {plural(most, 'run')}")
    dealer = cache(lambda scale: Dealer(scenario, seed, scale))
    jobs = []
    for engine in engines:
        own = dealer(engine.settings.scale)
        if engine.real:
            each = _real_seconds(engine, own, real_runs or runs)
            count = real_runs or max(1, min(runs, int(REAL_SECONDS / each)))
            jobs.append(Job(engine, own, count, count * each))
        else:
            jobs.append(Job(engine, own, runs))
    return jobs


def _real_seconds(engine: Engine, dealer: Dealer, runs: int) -> float:
    draws = next(dealer.batches(min(runs, 20)))
    own = draws.live.sum() / len(draws.runs) * _REAL_TASK_SECONDS
    if not engine.slow:
        return float(own)
    trace = engine.model().runner()(draws)
    # A real run does not sit out the wait for a person.
    people = sum(
        a.wait for own in draws.attempts.values() for a in own if a.outcome == Outcome.PAUSED
    )
    work = (trace.finish - trace.start)[~draws.group[trace.task]].max(initial=0)
    return float(
        own + max((trace.finish[: len(draws.runs)].sum() - people) / len(draws.runs), work) / SECOND
    )


def too_long(job: Job) -> str:
    """Why a real engine that the user did not ask for should leave the wall clock, if it should."""
    each, settings = job.seconds / job.runs, job.engine.settings
    threads = settings.mode == "sync" or settings.checkpointer == "sqlite"
    if not job.engine.slow or threads or each <= LONG_SECONDS:
        return ""
    return (
        f"One run takes about {duration(each)}, so {job.engine.name} ran on its virtual clock, "
        "which leaves out its overhead. To wait for real time, use --set clock=wall."
    )


def run(jobs: Sequence[Job], progress: Progress | None = None) -> list[Result]:
    results = [Result(job.engine, job.dealer) for job in jobs]

    def report() -> None:
        if progress:
            progress(jobs, [result.runs for result in results])

    report()
    pairs = [(job, result, job.engine.runner()) for job, result in zip(jobs, results, strict=True)]
    simulated = [pair for pair in pairs if not pair[0].engine.real]
    for dealer, runs in dict.fromkeys((job.dealer, job.runs) for job, _, _ in simulated):
        for draws in dealer.batches(runs):
            for job, result, runner in simulated:
                if job.dealer is dealer:
                    result.add(runner(draws))
            report()

    # Real engines take turns in random order, so that a drift in the machine favours none.
    real, turns = [pair for pair in pairs if pair[0].engine.real], random.Random(0)
    for number in range(max((job.runs for job, _, _ in real), default=0)):
        for job, result, runner in turns.sample(real, len(real)):
            if number < job.runs:
                result.add(runner(job.dealer.deal(range(number, number + 1))))
                report()
    return results
