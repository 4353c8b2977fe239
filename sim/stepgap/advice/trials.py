"""Run changed workflows on the same draws: many roughly, to screen them, and a few in full."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil, inf, isnan
from typing import Any, Literal

import numpy as np

from stepgap.advice.actions import Action, Price
from stepgap.advice.edits import Edit
from stepgap.advice.rewirings import Obstacle, Rewiring
from stepgap.advice.safety import Safety
from stepgap.analysis import running
from stepgap.analysis.results import Result, repeats_exactly, sampling_of
from stepgap.analysis.savings import Reruns, saving
from stepgap.analysis.statistics import Estimate, Sampling, p95_saved, percentile
from stepgap.columns import Floats
from stepgap.engines import registry
from stepgap.engines.engine import Engine
from stepgap.engines.registry import settings_of
from stepgap.engines.settings import merge
from stepgap.engines.traits import ReleaseRule, Traits
from stepgap.scenario.graph import Scenario
from stepgap.sources.recording import passes
from stepgap.workload.observed import Observed
from stepgap.workload.replay import workload_of
from stepgap.workload.unrolled import Unrolled
from stepgap.workload.workload import Workload

LEAST_GAIN = 0.005  # of the P95; less is not advice
ENOUGH = 0.98  # of a gain: a smaller change that gets this much will do
SCREEN_TASKS = 8_000  # in one screening trial
FEWEST_SCREEN_RUNS = 16
TAIL = 0.2  # the share of runs that count as slow


@dataclass(frozen=True)
class Setup:
    """A workflow on an engine. If that is real, its model is what gets simulated."""

    scenario: Scenario
    engine: Engine

    def changed(self, **settings: object) -> "Setup":
        """A copy in which the engine has these settings."""
        return replace(self, engine=self.engine.changed(**settings))

    def on(self, scenario: Scenario) -> "Setup":
        """A copy with the same engine and another scenario."""
        return replace(self, scenario=scenario)

    def perfect(self, release: ReleaseRule = "ready") -> "Setup":
        """On an ideal engine, with no cap, writes, overhead, consumer or crash."""
        return replace(self, engine=registry.perfect(self.engine, release))

    @property
    def traits(self) -> Traits:
        """How the engine schedules this workflow."""
        return self.engine.model().traits(self.scenario)

    @property
    def sampling(self) -> Sampling:
        """How its runs vary, which decides how intervals are worked out."""
        return sampling_of(self.engine.model(), self.scenario)

    def workload(self, seed: int) -> Workload:
        """The runs that this seed draws from the scenario."""
        return workload_of(self.scenario, seed, self.engine.settings.scale)

    def latencies(self, seed: int, runs: int) -> Floats:
        """Simulate this many runs, and give each one's seconds: NaN if it failed."""
        return self.engine.model().latencies(self.workload(seed), runs)

    @property
    def replays(self) -> bool:
        """Whether its runs are observed ones, and the same whatever the seed."""
        return repeats_exactly(self.scenario, [self.engine])

    def as_file(self) -> dict[str, Any] | None:
        """The scenario with the settings in force, so that the engine's bare name runs this.

        None for a log or for several observed runs, which no scenario file holds.
        """
        scenario = self.scenario
        if isinstance(scenario, Unrolled) and len(scenario.runs) == 1:
            scenario = passes.scenario_of(scenario)
        elif isinstance(scenario, Observed):
            return None
        settings = merge(settings_of(scenario), self.engine.settings.given())
        return scenario.data | {"name": scenario.name, "settings": settings}


@dataclass(frozen=True)
class Change:
    """Something to try: what the user would do, and the `setup` that it leads to."""

    kind: Literal["join", "together", "group", "setting", "node"]
    action: Action
    setup: Setup
    price: tuple[Price, ...] = ()
    details: dict[str, Any] = field(default_factory=dict)  # for the JSON
    edits: tuple[Edit, ...] = ()  # what it does to the scenario, to try it along with others
    safety: Safety = field(default_factory=Safety)  # the search that proposes it says
    rewirings: tuple[Rewiring, ...] = ()  # what its patch does to the user's LangGraph graph
    obstacle: Obstacle | None = None  # or why it has none


@dataclass(frozen=True)
class Gain:
    """What a change does to the P95. Each P95 covers the runs that succeeded on its own side."""

    seed: int
    before: float
    after: float
    saved: Estimate
    failed_before: int
    failed_after: int
    mean_saved: float

    @property
    def real(self) -> bool:
        """Large enough to matter, and not shown to be chance."""
        saved, low, _ = self.saved
        return saved > LEAST_GAIN * self.before and (isnan(low) or low > 0)


def p95(latencies: Floats) -> float:
    """The 95th percentile of the runs that succeeded; infinite if none did."""
    succeeded = latencies[np.isfinite(latencies)]
    return round(percentile(succeeded, [95])[0], 12) if len(succeeded) else inf


def slow_runs(latencies: Floats) -> np.ndarray:
    """The numbers of the runs in the slow tail, slowest first. Failed runs are left out."""
    succeeded = np.flatnonzero(np.isfinite(latencies))
    return succeeded[np.argsort(-latencies[succeeded])[: ceil(TAIL * len(succeeded))]]


class Trials:
    """Tries changes to `base`."""

    def __init__(self, base: Setup, seed: int, runs: int, settle: int = 0):
        """`settle` is how many runs its queue takes to settle."""
        self.base, self.seed, self.runs, self.settle = base, seed, runs, settle
        self.reruns = Reruns()
        self.exact = base.sampling is Sampling.EXACT
        affordable = max(FEWEST_SCREEN_RUNS, SCREEN_TASKS // base.scenario.size)
        affordable *= 5 if base.sampling is Sampling.QUEUED else 1  # a queue takes time to fill
        self.screen_runs = 1 if self.exact else min(runs, affordable)

    @cached_property
    def latencies(self) -> Floats:
        """Each run's seconds before any change."""
        return self.base.latencies(self.seed, self.runs)

    @cached_property
    def base_score(self) -> float:
        """The screening score before any change, which a change has to beat."""
        return self.score(self.base)

    def score(self, setup: Setup, runs: int | None = None) -> float:
        """The mean of the slow runs, which is steadier than a P95 when runs are few.

        It is taken over the screening runs. A figure that is to be shown needs all `runs`.
        """
        if runs:
            latencies = self.reruns.latencies(setup.engine.model(), setup.workload(self.seed), runs)
        else:
            latencies = setup.latencies(self.seed, self.screen_runs)
        slow = latencies[slow_runs(latencies)]
        return float(slow.mean()) if len(slow) else inf

    def results(self, *setups: Setup) -> list[Result]:
        """Every measure, on the screening runs."""
        plans = [
            running.Plan(s.engine.model(), s.workload(self.seed), self.screen_runs) for s in setups
        ]
        return running.run(plans)

    def promising(self, score: float, base: float | None = None) -> bool:
        """Screening is rough, so half of the least gain passes."""
        return score < (self.base_score if base is None else base) * (1 - LEAST_GAIN / 2)

    def affordable(self, tasks: int, runs: int) -> int:
        """How many trials of `runs` runs fit in `tasks`. Reading a scenario costs a few runs."""
        return tasks // (self.base.scenario.size * runs + 5 * len(self.base.scenario.nodes))

    def gain(self, setup: Setup) -> Gain:
        """Simulate a changed setup in full, and measure the P95 that it saves."""
        own = setup.latencies(self.seed, self.runs)
        before, after = p95(self.latencies), p95(own)
        estimate = p95_saved(self.latencies, own, self.base.sampling, self.settle)
        failed = [int(np.isnan(side).sum()) for side in (self.latencies, own)]
        mean = saving(self.latencies, own).mean.seconds
        return Gain(self.seed, before, after, estimate, failed[0], failed[1], mean)


def good_enough(base: float, best: float) -> float:
    """The worst score that still has nearly all of the best one's gain."""
    return best + (1 - ENOUGH) * max(base - best, 0)
