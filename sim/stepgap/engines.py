"""The engines by name, with their rules and the settings that each has."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from stepgap.columns import SECOND, Floats
from stepgap.scenario.dealer import Dealer
from stepgap.scenario.draws import Draws
from stepgap.scenario.graph import Scenario
from stepgap.scenario.settings import Settings
from stepgap.simulated.graphon import Graphon
from stepgap.simulated.langgraph import LangGraph
from stepgap.simulated.model import Model, Setup
from stepgap.simulated.old_graphon import OldestGraphon, OldGraphon
from stepgap.simulated.overheads import BUILT_IN, Overheads
from stepgap.simulated.release import Levels, Supersteps, WhenReady
from stepgap.simulated.stepped import Stepped
from stepgap.simulated.traffic import Traffic
from stepgap.statistics import Sampling
from stepgap.trace import Trace

if TYPE_CHECKING:
    from stepgap.real.runner import Runner


@dataclass(frozen=True)
class Kind:
    kind: str  # ideal, model or real
    rule: str
    keys: set[str]
    policy: type[WhenReady]
    rules: type[Model]


LOAD = ("rate", "slots", "resources")
_ALL = {"workers", "scale", "persist", "crash", "delivery", *LOAD}
_IDEAL_STEPS = {*_ALL, "dispatch", "durability"}
_LANGGRAPH = {*_ALL, "durability", "checkpointer", "mode", "join"}
_GRAPHON = {*_ALL, "dispatch"}

KINDS = {
    "ready": Kind(
        "ideal", "A node is queued the moment its inputs are decided", _GRAPHON, WhenReady, Model
    ),
    "pregel": Kind(
        "ideal",
        "Supersteps: a step ends when all its tasks have",
        _IDEAL_STEPS,
        Supersteps,
        Stepped,
    ),
    "batch": Kind(
        "ideal",
        "Kahn levels, fixed before the run, one after another",
        _IDEAL_STEPS,
        Levels,
        Stepped,
    ),
    "langgraph-sim": Kind(
        "model",
        "pregel, with LangGraph's rules and overheads",
        {*_LANGGRAPH, "overhead"},
        Supersteps,
        LangGraph,
    ),
    "graphon-sim": Kind(
        "model",
        "ready, with the rules and overheads of Graphon 0.6, 0.7 or 0.8",
        {*_GRAPHON, "overhead", "version", "min_workers"},
        WhenReady,
        Graphon,
    ),
    "langgraph": Kind(
        "real",
        "The installed LangGraph, on sleeping nodes",
        {*_LANGGRAPH, "clock"},
        Supersteps,
        LangGraph,
    ),
    "graphon": Kind(
        "real", "The installed Graphon 0.8, on sleeping nodes", _GRAPHON, WhenReady, Graphon
    ),
}
_OLD_GRAPHON: dict[str, type[Model]] = {"0.6": OldestGraphon, "0.7": OldGraphon}
GRAPHON_WORKERS = 10
RECORDED = "recorded"  # the label of a user's own run


@dataclass(frozen=True)
class Engine:
    """An engine with its settings."""

    name: str
    label: str  # as the user typed it, with any settings of its own
    settings: Settings
    without: frozenset[str] = frozenset()  # rules left out, to find what they cost
    overheads: Overheads = BUILT_IN

    @property
    def real(self) -> bool:
        return KINDS[self.name].kind == "real"

    @property
    def family(self) -> str:
        """The same for a real engine and its model."""
        return self.name.removesuffix("-sim")

    @property
    def stepped(self) -> bool:
        return KINDS[self.name].policy is not WhenReady

    @property
    def slow(self) -> bool:
        """Whether a run takes as long as the workflow does."""
        return self.real and self.settings.clock == "wall"

    @property
    def keys(self) -> set[str]:
        fixed_pool = {"min_workers"} if self.settings.version == "0.8" else set()
        return KINDS[self.name].keys - fixed_pool - (set() if self.settings.rate else {"slots"})

    @property
    def calibration(self) -> str | None:
        """The name of the overheads that its figures rest on, if they rest on any."""
        uses = KINDS[self.name].kind == "model" and self.settings.overhead
        return self.overheads.names[self.family] if uses else None

    def sampling(self, scenario: Scenario) -> Sampling:
        if self.settings.rate:
            return Sampling.QUEUED
        if scenario.random:
            return Sampling.INDEPENDENT
        return Sampling.NOISY if self.slow else Sampling.EXACT

    def own_settings(self) -> dict[str, object]:
        return {key: value for key, value in self.settings if key in self.keys}

    def changed(self, *without: str, **settings: object) -> "Engine":
        updated = self.settings.model_copy(update=settings)
        return replace(self, settings=updated, without=self.without | {*without})

    def perfect(self) -> "Engine":
        """The best that a scheduler could do for the same work, load and shared limits."""
        shared = {key: getattr(self.settings, key) for key in ("scale", *LOAD)}
        return Engine("ready", "", Settings().model_copy(update=shared))

    def model(self) -> "Engine":
        """The simulated engine that stands in for this one."""
        if not self.real:
            return self
        return replace(self.changed(overhead=self.slow, clock="wall"), name=f"{self.name}-sim")

    def runner(self) -> "Runner":
        """For a real engine."""
        if self.name == "graphon":
            from stepgap.real.graphon import GraphonRunner

            return GraphonRunner(self.settings)
        from stepgap.real.langgraph import LangGraphRunner

        return LangGraphRunner(self.settings)

    def build(self, draws: Draws) -> Model:
        """For a simulated engine."""
        kind = KINDS[self.name]
        rules = _OLD_GRAPHON.get(self.settings.version, kind.rules)
        policy = WhenReady if "barrier" in self.without else kind.policy
        return rules(draws, Setup(self.settings, policy, self.without, self.overheads))

    def traces(self, dealer: Dealer, runs: int) -> Iterator[Trace]:
        """Simulate the first `runs` runs, a batch at a time."""
        if self.settings.rate:
            return Traffic(self.build, self.settings, dealer, runs).traces()
        return (self.build(draws).simulate() for draws in dealer.batches(runs))

    def trace(self, dealer: Dealer, runs: int, run: int) -> Trace:
        """Simulate one of those runs. Under load, that takes the runs around it too."""
        draws = dealer.deal(range(run, run + 1))
        if self.settings.rate:
            return next(t for t in self.traces(dealer, runs) if run in t.draws.runs).only(draws)
        return self.build(draws).simulate()

    def latencies(self, dealer: Dealer, runs: int) -> Floats:
        """Each simulated run's, in seconds; NaN where it failed."""
        return np.concatenate([trace.latency for trace in self.traces(dealer, runs)]) / SECOND
