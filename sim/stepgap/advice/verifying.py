"""Run a change on the real engine, before and after, beside what the model said of those runs."""

from dataclasses import dataclass, replace

import numpy as np

from stepgap import running
from stepgap.advice.trials import Setup
from stepgap.configuring import engines_for
from stepgap.engines import Engine
from stepgap.errors import InputError
from stepgap.statistics import NEGLIGIBLE, Sampling, enough_runs, paired

_REAL = {"pregel": "langgraph", "langgraph": "langgraph", "graphon": "graphon"}
_TOLERANCE = 0.25  # of the predicted gain


@dataclass(frozen=True)
class Verified:
    """What a change did on the real engine, beside what its model said."""

    engine: str
    virtual: bool  # whether it ran on its virtual clock
    runs: int  # that succeeded both ways
    statistic: str  # the mean, where runs are too few for a P95
    before: float
    after: float
    predicted: float  # the saving, on the same runs
    holds: bool | None  # None if the model expects no gain on these few runs


def real_engine(setup: Setup) -> Engine:
    """The real engine that this one stands for, with the same settings."""
    engine, settings = setup.engine, setup.engine.settings
    if engine.real:
        return engine
    if engine.family not in _REAL:
        fix = "use -e langgraph-sim or -e graphon-sim, or leave out --verify"
        raise InputError(f"no real engine follows the rules of {engine.name}", fix)
    if settings.version != "0.8":
        cause = f"only Graphon 0.8 can be run for real, not {settings.version}"
        raise InputError(cause, "leave out --verify, or the version")
    (real,) = engines_for(
        [_REAL[engine.family]], setup.scenario, settings.given(), engine.overheads
    )
    if settings.dispatch and "dispatch" not in real.keys:
        raise InputError("real LangGraph has no dispatcher", "leave out --verify, or dispatch")
    return real


def verify(
    before: Setup, after: Setup, seed: int, runs: int, progress: running.Progress | None = None
) -> Verified | None:
    """None if no run succeeded both ways."""
    jobs = _jobs(before, after, seed, runs)
    count = jobs[0].runs
    real = [result.values("latency") for result in running.run(jobs, progress)]
    if not (succeeded := int(np.isfinite(real[0] + real[1]).sum())):
        return None
    statistic = "p95" if enough_runs("p95", succeeded, Sampling.NOISY) else "mean"
    seen = paired(real[0], real[1], before.sampling)[statistic]
    model = paired(before.latencies(seed, count), after.latencies(seed, count), before.sampling)
    saved, predicted = seen.difference.value, model[statistic].difference.value
    margin = max(_TOLERANCE * predicted, NEGLIGIBLE * seen.value)
    holds = (saved > 0 and saved >= predicted - margin) if predicted > 0 else None
    engine = jobs[0].engine
    figures = seen.value, seen.baseline, predicted
    return Verified(engine.name, not engine.slow, succeeded, statistic, *figures, holds)


def _jobs(before: Setup, after: Setup, seed: int, runs: int) -> list[running.Job]:
    def plan(**settings: object) -> list[running.Job]:
        jobs = []
        for side, setup in (("before", before), ("after", after)):
            engine = real_engine(setup).changed(**settings)
            engine = replace(engine, label=f"{engine.name} {side}")
            jobs += running.plan(setup.scenario, [engine], seed, runs, None)
        return jobs

    jobs = plan()
    if "clock" in jobs[0].engine.keys - before.engine.settings.given().keys() and (
        running.too_long(jobs[0])
    ):
        jobs = plan(clock="virtual")
    count = min(job.runs for job in jobs)
    return [replace(job, runs=count, seconds=job.seconds * count / job.runs) for job in jobs]
