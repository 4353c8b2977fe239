"""From what the user typed to engines with their settings, checked against the scenario."""

import re
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from math import inf
from typing import Any

from stepgap.engines import GRAPHON_WORKERS, KINDS, Engine
from stepgap.errors import InputError, suggest
from stepgap.scenario.graph import Scenario
from stepgap.scenario.settings import Settings, merge
from stepgap.simulated.overheads import BUILT_IN, Overheads
from stepgap.text import printable, quote

_COMMAS = re.compile(r",(?![^{]*})")  # but for those inside braces


def configure(
    specs: Sequence[str],
    scenario: Scenario,
    shared: Mapping[str, object],
    overheads: Overheads = BUILT_IN,
) -> list[Engine]:
    """Engines from `NAME` or `NAME:KEY=VALUE,KEY=VALUE`. Later wins: scenario, shared, own."""
    given = read(shared, "--set")
    engines = engines_for(specs, scenario, given, overheads)
    check_used(given, engines, [scenario], "--set")
    for spec, engine in zip(specs, engines, strict=True):
        check_used(parse(spec)[1], [engine], [scenario], f"-e {spec}")
    return engines


def engines_for(
    specs: Sequence[str], scenario: Scenario, given: Mapping[str, Any], overheads: Overheads
) -> list[Engine]:
    """As `configure`, but a setting that none of them has is let be."""
    engines, uses = [], Counter[str]()
    for spec in specs:
        name, own = parse(spec)
        merged = merge(scenario.settings.given(), given, own)
        base = Settings()
        if name.startswith("graphon"):
            base = Settings.model_construct(set(), workers=GRAPHON_WORKERS)
        settings = base.model_copy(update={k: merged[k] for k in KINDS[name].keys & {*merged}})
        uses[label := printable(spec.strip())] += 1
        label += f" #{uses[label]}" * (uses[label] > 1)
        engines.append(engine := Engine(name, label, settings, overheads=overheads))
        _check_runnable(engine)
        _check_resources(engine, scenario)
    return engines


def parse(spec: str) -> tuple[str, dict[str, Any]]:
    """An engine's name, and its own settings."""
    name, _, pairs = (part.strip() for part in spec.partition(":"))
    if name not in KINDS:
        fix = "give -e once for each engine" if "," in name else suggest(name, KINDS)
        raise InputError(f"unknown engine {quote(name)}", fix)
    return name, read(split_pairs([pairs], f"-e {spec}"), f"-e {spec}")


def split_pairs(texts: Sequence[str], source: str) -> dict[str, object]:
    pairs: dict[str, object] = {}
    for pair in (pair for text in texts for pair in _COMMAS.split(text) if pair.strip()):
        key, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"{source}: {quote(pair)} is not KEY=VALUE", "write it like workers=4")
        pairs[key.strip()] = value.strip()
    return pairs


def unused(settings: Mapping[str, object], engines: Sequence[Engine]) -> list[str]:
    return [key for key in settings if not any(key in engine.keys for engine in engines)]


def read(settings: Mapping[str, object], source: str) -> dict[str, Any]:
    try:
        return Settings.read(dict(settings)).given()
    except InputError as error:
        error.source = source
        raise


def check_used(
    settings: Mapping[str, Any],
    engines: Sequence[Engine],
    scenarios: Sequence[Scenario],
    source: str,
) -> None:
    """A setting that would change nothing is a mistake."""
    if "resources" in settings:
        used = {name for scenario in scenarios for name in resources_of(scenario)}
        for name in settings["resources"].keys() - used:
            fix = suggest(name, sorted(used)) if used else f"give a node 'uses: {name}'"
            raise InputError(f"{source}: no node uses the resource {quote(name)}", fix)
    for key in unused(settings, engines):
        if key == "slots":
            cause = f"{source}: 'slots' does nothing while runs go one at a time"
            raise InputError(cause, "set a rate too, such as rate=2 for two runs a second")
        owners = ", ".join(name for name, kind in KINDS.items() if key in kind.keys)
        names = " or ".join(dict.fromkeys(engine.name for engine in engines))
        if key == "min_workers":
            owners += " with version=0.6 or 0.7"
        cause = f"{source}: {quote(key)} is not a setting of {names}"
        raise InputError(cause, f"remove it, or use an engine that has it: {owners}")


def resources_of(scenario: Scenario) -> set[str]:
    return {node.spec.uses for node in scenario.nodes if node.spec.uses}


def _check_resources(engine: Engine, scenario: Scenario) -> None:
    known = engine.settings.resources
    for name in sorted(resources_of(scenario) - known.keys()):
        fix = f"set one, as in 'settings: {{resources: {{{name}: 8}}}}'"
        fix += f", or {suggest(name, known)}" if known else ""
        raise InputError(f"a node of {scenario.name} uses {quote(name)}, which has no limit", fix)


def needs_threads(settings: Settings) -> str:
    """The setting that rules the virtual clock out, if there is one."""
    causes = {
        "mode=sync": settings.mode == "sync",
        "checkpointer=sqlite": settings.checkpointer == "sqlite",
        "a rate": settings.rate is not None,
    }
    return next((what for what, holds in causes.items() if holds), "")


def _check_runnable(engine: Engine) -> None:
    settings = engine.settings
    if settings.clock == "virtual" and (what := needs_threads(settings)):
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
