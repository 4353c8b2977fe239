"""The engines by name, and which settings reach each."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from stepgap.errors import InputError, suggest
from stepgap.scenario.draws import Draws
from stepgap.scenario.settings import Settings
from stepgap.simulated.model import simulate
from stepgap.simulated.release import Levels, Supersteps, WhenReady
from stepgap.text import printable, quote
from stepgap.trace import Trace

Runner = Callable[[Draws], Trace]


@dataclass(frozen=True)
class Kind:
    kind: str  # ideal or real
    rule: str
    keys: frozenset[str]
    policy: type[WhenReady]  # for a real engine, the policy that models it


_IDEAL = frozenset(("workers", "dispatch", "scale"))
_LANGGRAPH = frozenset(("workers", "scale", "mode", "clock"))

KINDS = {
    "ready": Kind("ideal", "A node is queued the moment its inputs are decided", _IDEAL, WhenReady),
    "pregel": Kind("ideal", "Supersteps: a step ends when all its tasks have", _IDEAL, Supersteps),
    "batch": Kind("ideal", "Kahn levels, fixed before the run, one after another", _IDEAL, Levels),
    "langgraph": Kind("real", "The installed LangGraph, on sleeping nodes", _LANGGRAPH, Supersteps),
}


@dataclass(frozen=True)
class Engine:
    """An engine with its settings."""

    name: str
    label: str  # as the user typed it, with any settings of its own
    settings: Settings

    @property
    def real(self) -> bool:
        return KINDS[self.name].kind == "real"

    @property
    def slow(self) -> bool:
        """Whether a run takes as long as the workflow does."""
        return self.real and self.settings.clock == "wall"

    def own_settings(self) -> dict[str, object]:
        return {key: value for key, value in self.settings if key in KINDS[self.name].keys}

    def changed(self, **settings: object) -> "Engine":
        return replace(self, settings=self.settings.model_copy(update=settings))

    def model(self) -> "Engine":
        """The simulated engine that stands in for this one."""
        if not self.real:
            return self
        settings = Settings(workers=self.settings.slots(), scale=self.settings.scale)
        return Engine("pregel", self.label, settings)

    def runner(self) -> Runner:
        """A function that runs draws: a batch if simulated, one run at a time if real."""
        if self.real:
            from stepgap.real.langgraph import LangGraph

            return LangGraph(self.settings)
        return partial(simulate, policy=KINDS[self.name].policy, settings=self.settings)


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
        _check_used(own, [name], source)
        merged = defaults.given() | given | own
        settings = Settings().model_copy(
            update={k: merged[k] for k in KINDS[name].keys & {*merged}}
        )
        _check_together(settings)
        uses[label := printable(spec.strip())] += 1
        engines.append(
            Engine(name, label if uses[label] == 1 else f"{label} #{uses[label]}", settings)
        )
    _check_used(given, [engine.name for engine in engines], "--set")
    return engines


def split_pairs(texts: Sequence[str], source: str) -> dict[str, object]:
    pairs: dict[str, object] = {}
    for pair in (pair for text in texts for pair in text.split(",") if pair.strip()):
        key, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"{source}: {quote(pair)} is not KEY=VALUE", "write it like workers=4")
        pairs[key.strip()] = value.strip()
    return pairs


def unused(settings: Mapping[str, object], names: Sequence[str]) -> list[str]:
    return [key for key in settings if not any(key in KINDS[name].keys for name in names)]


def _read(settings: Mapping[str, object], source: str) -> dict[str, object]:
    try:
        return Settings.read(dict(settings)).given()
    except InputError as error:
        error.source = source
        raise


def _check_used(settings: Mapping[str, object], names: Sequence[str], source: str) -> None:
    for key in unused(settings, names):
        owners = ", ".join(name for name, kind in KINDS.items() if key in kind.keys)
        cause = f"{source}: {quote(key)} is not a setting of {' or '.join(dict.fromkeys(names))}"
        raise InputError(cause, f"remove it, or use an engine that has it: {owners}")


def _check_together(settings: Settings) -> None:
    if settings.mode == "sync" and settings.clock == "virtual":
        cause = "mode=sync cannot run on clock=virtual: threads do not follow an event loop's clock"
        raise InputError(
            cause, "use mode=async, or clock=wall with a small scale such as scale=0.1"
        )
