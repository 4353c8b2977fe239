"""The engines by name, and which settings reach each."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from math import inf

import numpy as np

from stepgap.columns import SECOND, Floats
from stepgap.errors import InputError, suggest
from stepgap.scenario.dealer import Dealer
from stepgap.scenario.draws import Draws
from stepgap.scenario.settings import Settings
from stepgap.simulated.graphon import Graphon
from stepgap.simulated.langgraph import LangGraph
from stepgap.simulated.model import Model
from stepgap.simulated.old_graphon import OldestGraphon, OldGraphon
from stepgap.simulated.release import Levels, Supersteps, WhenReady
from stepgap.simulated.stepped import Stepped
from stepgap.text import printable, quote
from stepgap.trace import Trace

Runner = Callable[[Draws], Trace]


@dataclass(frozen=True)
class Kind:
    kind: str  # ideal, model or real
    rule: str
    keys: set[str]
    policy: type[WhenReady]
    rules: type[Model]


_ALL = {"workers", "scale", "persist", "crash", "delivery"}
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


@dataclass(frozen=True)
class Engine:
    """An engine with its settings."""

    name: str
    label: str  # as the user typed it, with any settings of its own
    settings: Settings
    without: frozenset[str] = frozenset()  # rules left out, to find what they cost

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
        return KINDS[self.name].keys - fixed_pool

    def own_settings(self) -> dict[str, object]:
        return {key: value for key, value in self.settings if key in self.keys}

    def changed(self, *without: str, **settings: object) -> "Engine":
        updated = self.settings.model_copy(update=settings)
        return replace(self, settings=updated, without=self.without | {*without})

    def model(self) -> "Engine":
        """The simulated engine that stands in for this one."""
        if not self.real:
            return self
        return replace(self.changed(overhead=self.slow, clock="wall"), name=f"{self.name}-sim")

    def runner(self) -> Runner:
        """A function that runs draws: a batch if simulated, one run at a time if real."""
        if self.name == "langgraph":
            from stepgap.real.langgraph import LangGraphRunner

            return LangGraphRunner(self.settings)
        if self.name == "graphon":
            from stepgap.real.graphon import GraphonRunner

            return GraphonRunner(self.settings)
        kind = KINDS[self.name]
        rules = _OLD_GRAPHON.get(self.settings.version, kind.rules)
        policy = WhenReady if "barrier" in self.without else kind.policy
        return lambda draws: rules(draws, self.settings, policy, self.without).simulate()

    def traces(self, dealer: Dealer, runs: int) -> Iterator[Trace]:
        """Simulate the first `runs` runs, a batch at a time."""
        return map(self.runner(), dealer.batches(runs))

    def latencies(self, dealer: Dealer, runs: int) -> Floats:
        """Each simulated run's, in seconds; NaN where it failed."""
        return np.concatenate([trace.latency for trace in self.traces(dealer, runs)]) / SECOND


def configure(
    specs: Sequence[str], defaults: Settings, shared: Mapping[str, object]
) -> list[Engine]:
    """Engines from `NAME` or `NAME:KEY=VALUE,KEY=VALUE`. Later wins: defaults, shared, own."""
    given = _read(shared, "--set")
    engines, uses = [], Counter[str]()
    for spec in specs:
        name, _, pairs = (part.strip() for part in spec.partition(":"))
        source = f"-e {spec}"
        if name not in KINDS:
            fix = "give -e once for each engine" if "," in name else suggest(name, KINDS)
            raise InputError(f"unknown engine {quote(name)}", fix)
        own = _read(split_pairs([pairs], source), source)
        merged = defaults.given() | given | own
        base = Settings()
        if name.startswith("graphon"):
            base = Settings.model_construct(set(), workers=GRAPHON_WORKERS)
        settings = base.model_copy(
            update={key: merged[key] for key in KINDS[name].keys & {*merged}}
        )
        uses[label := printable(spec.strip())] += 1
        engine = Engine(name, label if uses[label] == 1 else f"{label} #{uses[label]}", settings)
        _check_used(own, [engine], source)
        _check_runnable(engine)
        engines.append(engine)
    _check_used(given, engines, "--set")
    return engines


def split_pairs(texts: Sequence[str], source: str) -> dict[str, object]:
    pairs: dict[str, object] = {}
    for pair in (pair for text in texts for pair in text.split(",") if pair.strip()):
        key, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"{source}: {quote(pair)} is not KEY=VALUE", "write it like workers=4")
        pairs[key.strip()] = value.strip()
    return pairs


def unused(settings: Mapping[str, object], engines: Sequence[Engine]) -> list[str]:
    return [key for key in settings if not any(key in engine.keys for engine in engines)]


def _read(settings: Mapping[str, object], source: str) -> dict[str, object]:
    try:
        return Settings.read(dict(settings)).given()
    except InputError as error:
        error.source = source
        raise


def _check_used(settings: Mapping[str, object], engines: Sequence[Engine], source: str) -> None:
    for key in unused(settings, engines):
        owners = ", ".join(name for name, kind in KINDS.items() if key in kind.keys)
        names = " or ".join(dict.fromkeys(engine.name for engine in engines))
        if key == "min_workers":
            owners += " with version=0.6 or 0.7"
        cause = f"{source}: {quote(key)} is not a setting of {names}"
        raise InputError(cause, f"remove it, or use an engine that has it: {owners}")


def _check_runnable(engine: Engine) -> None:
    settings = engine.settings
    if settings.clock == "virtual" and (
        settings.mode == "sync" or settings.checkpointer == "sqlite"
    ):
        what = "mode=sync" if settings.mode == "sync" else "checkpointer=sqlite"
        cause = f"{what} cannot run on clock=virtual: threads do not follow an event loop's clock"
        raise InputError(
            cause, "use clock=wall with a small scale such as scale=0.1, or langgraph-sim"
        )
    if "min_workers" in engine.keys & settings.given().keys() and settings.min_workers > (
        settings.workers or inf
    ):
        cause = f"min_workers is {settings.min_workers}, but workers is {settings.workers}"
        raise InputError(cause, "raise workers, which is the pool's largest size")
    if engine.name == "graphon" and not find_spec("graphon"):
        install = 'in a clone of stepgap, run: pip install ".[graphon]"'
        if not (3, 12) <= sys.version_info < (3, 14):
            cause = "real Graphon needs Python 3.12 or 3.13, and this is {}.{}".format(
                *sys.version_info
            )
            raise InputError(cause, f"use -e graphon-sim; or, with such a Python and {install}")
        raise InputError("real Graphon is not installed", f"use -e graphon-sim; or, {install}")
