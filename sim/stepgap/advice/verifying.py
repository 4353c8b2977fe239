"""Run a change on the real engine, before and after, beside what the model said of those runs."""

from dataclasses import dataclass, replace

import numpy as np

from stepgap.advice.trials import Setup
from stepgap.analysis import running
from stepgap.analysis.statistics import NEGLIGIBLE, Sampling, enough_runs, paired
from stepgap.engines.configuring import engines_for
from stepgap.engines.engine import Engine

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
    engine = setup.engine
    if engine.real:
        return engine
    given = engine.settings.given()
    return engines_for([engine.real_name()], setup.scenario, given, engine.overheads)[0]


def verify(
    before: Setup, after: Setup, seed: int, runs: int, progress: running.Progress | None = None
) -> Verified | None:
    """None if no run succeeded both ways."""
    plans = _plans(before, after, seed, runs)
    count = plans[0].runs
    real = [result.values("latency") for result in running.run(plans, progress)]
    if not (succeeded := int(np.isfinite(real[0] + real[1]).sum())):
        return None
    statistic = "p95" if enough_runs("p95", succeeded, Sampling.NOISY) else "mean"
    seen = paired(real[0], real[1], before.sampling)[statistic]
    model = paired(before.latencies(seed, count), after.latencies(seed, count), before.sampling)
    saved, predicted = seen.difference.value, model[statistic].difference.value
    margin = max(_TOLERANCE * predicted, NEGLIGIBLE * seen.value)
    holds = (saved > 0 and saved >= predicted - margin) if predicted > 0 else None
    engine = plans[0].engine
    figures = seen.value, seen.baseline, predicted
    return Verified(engine.name, not engine.on_wall_clock, succeeded, statistic, *figures, holds)


def _plans(before: Setup, after: Setup, seed: int, runs: int) -> list[running.Plan]:
    def planned(virtual: bool) -> list[running.Plan]:
        plans = []
        for side, setup in (("before", before), ("after", after)):
            engine = real_engine(setup)
            engine = (virtual and engine.on_virtual_clock()) or engine
            engine = replace(engine, label=f"{engine.name} {side}")
            plans += running.make_plans(setup.scenario, [engine], seed, runs, None)
        return plans

    if running.too_long((plans := planned(virtual=False))[0]):
        plans = planned(virtual=True)
    count = min(plan.runs for plan in plans)
    return [replace(plan, runs=count, seconds=plan.seconds * count / plan.runs) for plan in plans]
