"""Measure a real engine's overheads: time plain shapes on it, and fit its model to those times."""

import math
import random
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from stepgap.benchmark import machine, probes
from stepgap.benchmark.timing import Case
from stepgap.columns import SECOND, Floats
from stepgap.scenario.graph import Scenario
from stepgap.simulated.overheads import BUILT_IN, THREADED, variant

ROUNDS = 9
_STEPS, _WIDTH = 6, 4  # of the stencil that efficiency is measured on
_TASK_TIMES = [0.0001 * 2.0**power for power in range(12)]
_POLLING = ("oversleep", "worker")  # costs of releases that cannot be installed beside 0.8


@dataclass(frozen=True)
class Variant:
    engine: str
    name: str
    spec: str
    unused: tuple[str, ...]  # the costs that it does not have


def variants(engine: str) -> list[Variant]:
    if engine == "graphon":
        return [Variant(engine, THREADED, engine, _POLLING)]
    return [
        Variant(
            engine,
            variant(mode, saver),
            f"{engine}:mode={mode},checkpointer={saver or 'none'}",
            () if saver == "sqlite" else ("checkpoint", "task_write"),
        )
        for mode in ("async", "sync")
        for saver in (None, "memory", "sqlite")
    ]


def measure(engine: str, rounds: int, done: Callable[[], None]) -> dict[str, Any]:
    """One engine's part of the calibration file."""
    own: dict[str, Any] = {"costs": {}, "fit_error": {}, "half_efficient": {}}
    load = machine.load()
    for one in variants(engine):
        own["costs"][one.name], own["fit_error"][one.name] = fit(one, timed(one, rounds))
        own["half_efficient"][one.name] = half_efficient(partial(_efficiency, one, rounds))
        done()
    versions = machine.versions(engine)
    return {
        "measured": datetime.now().astimezone().strftime("%Y-%m-%d %H:%M"),
        "version": versions[engine],
        "python": versions["python"],
        "machine": machine.describe() | load,
    } | own


def _case(nodes: probes.Nodes, one: Variant, **settings: object) -> Case:
    return Case(Scenario({"nodes": nodes}), one.spec, settings)


def timed(one: Variant, rounds: int) -> list[Case]:
    """The shapes take turns, so that a slow moment of the machine falls on all of them."""
    instant, sleeping = (
        [_case(nodes, one) for nodes in shapes.values()]
        for shapes in (probes.instant(), probes.sleeping())
    )
    sleeping.append(_case(probes.stream(12), one, delivery=probes.SLOW))
    if one.engine == "graphon":
        sleeping.append(_case(probes.chain(3, probes.SLEEP), one, dispatch=probes.SLOW))
    if "checkpoint" not in one.unused:  # waiting for writes, or making none, tells their cost apart
        for durability in ("sync", "exit"):
            shapes = (probes.chain(8, 0), probes.fan(8, 0), probes.groups(2, 1, probes.chain(1, 0)))
            instant += [_case(nodes, one, durability=durability) for nodes in shapes]
            sleeping.append(_case(probes.chain(3, probes.SLEEP), one, durability=durability))
    order = random.Random(0)
    for _ in range(rounds):
        for case in order.sample(sleeping, len(sleeping)):
            case.run()
        for case in order.sample(instant, len(instant)) * 2:
            case.run()
    return instant + sleeping


def fit(one: Variant, cases: list[Case]) -> tuple[dict[str, int], float]:
    """The costs with which the model comes closest, and its median error in the overhead."""
    start = BUILT_IN.costs[one.engine][one.name]
    names = [name for name in asdict(start) if name not in one.unused]
    real = np.array([case.real for case in cases])
    bare = np.array([case.simulated(case.engine.model().changed(overhead=False)) for case in cases])

    def errors(costs: Floats) -> Floats:
        own = replace(start, **dict(zip(names, costs.tolist(), strict=True)))
        trial = replace(BUILT_IN, costs={one.engine: {one.name: own}})
        model = [case.simulated(replace(case.engine.model(), overheads=trial)) for case in cases]
        relative: Floats = (np.array(model) - real) / np.maximum(real - bare, 100 / SECOND)
        return relative

    first = np.array([max(getattr(start, name), 20) for name in names], dtype=float)
    # A robust loss, so that one shape that the model has no term for does not bend the rest.
    best = least_squares(
        errors,
        first,
        bounds=(0, np.inf),
        diff_step=0.05,
        x_scale=first,
        loss="soft_l1",
        f_scale=0.1,
    )
    costs = {name: round(cost) for name, cost in zip(names, best.x.tolist(), strict=True)}
    return costs, round(float(np.median(np.abs(best.fun))), 3)


def _efficiency(one: Variant, rounds: int, time: float) -> float:
    case = _case(probes.stencil(_STEPS, _WIDTH, time), one)
    for _ in range(rounds):
        case.run()
    return _STEPS * time / case.real


def half_efficient(efficiency: Callable[[float], float]) -> float | None:
    """The task time at which half of a run is work: Task Bench's METG(50%)."""
    below = (_TASK_TIMES[0] / 2, 0.0)
    for time in _TASK_TIMES:
        if (share := efficiency(time)) >= 0.5:
            part = (0.5 - below[1]) / (share - below[1])
            return round(below[0] * math.pow(time / below[0], part), 6)
        below = (time, share)
    return None
