"""`advise` in the Python API."""

import os
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral

from stepgap import running
from stepgap.advice import search
from stepgap.engines import configure, unused
from stepgap.errors import InputError
from stepgap.importers import Paths, Source, load
from stepgap.reporting.advice import Advice
from stepgap.reporting.comparison import Comparison
from stepgap.scenario.graph import Scenario
from stepgap.text import quote

__all__ = ["Advice", "advise"]


def advise(
    scenario: Source | Comparison,
    engine: str | None = None,
    *,
    runs: int | None = None,
    seed: int = 0,
    settings: Mapping[str, object] | None = None,
    timings: Paths | str | os.PathLike[str] = (),
    verify: bool = False,
    progress: running.Progress | None = None,
) -> Advice:
    """Try changes on the same draws, and rank them by the P95 that they save.

    Args:
        scenario: Anything that `compare` takes.
        engine: A name, with any settings of its own. A real engine is searched on its model.
            The default is `graphon-sim` for a Dify export, and else `langgraph-sim`.
        runs: Runs for each change. The default is that of `compare`.
        seed: Picks the draws. The best change is confirmed on the next seed.
        settings: Settings for the engine, such as `{"workers": 4}`.
        timings: Logs whose measured times, odds and counts replace the scenario's.
        verify: Also run the best change on the real engine.
        progress: Called between those real runs, as in `compare`.

    Raises:
        InputError: Something given is wrong. The message says where, why, and a likely fix.
    """
    if runs is not None and (not isinstance(runs, Integral) or runs < 1):
        raise InputError(f"runs cannot be {quote(runs)}", "give a whole number of 1 or more")
    if not isinstance(seed, Integral):
        raise InputError(f"seed cannot be {quote(seed)}", "give a whole number")
    if not isinstance(settings or {}, Mapping):
        raise InputError(f"settings cannot be {quote(settings)}", 'give a dict: {"workers": 4}')
    if not isinstance(engine, str | None):
        raise InputError("advice is for one engine", 'name it as text, like "pregel:workers=4"')
    loaded = load(scenario.scenario if isinstance(scenario, Comparison) else scenario, timings)
    (chosen,) = configure([engine or _likeliest(loaded)], loaded.settings, settings or {})
    found = search(loaded, chosen, int(seed), runs and int(runs), verify=verify, progress=progress)
    notes = [
        f"{chosen.name} does not have the scenario's setting {quote(key)}."
        for key in unused(loaded.settings.given(), [chosen])
    ]
    if not engine:
        notes.append(f"No engine was named, so this is for {chosen.name}. -e names another.")
    return Advice(loaded, chosen, int(seed), replace(found, notes=notes + found.notes))


def _likeliest(scenario: Scenario) -> str:
    """Only an import from Dify gives every node an id."""
    from_dify = all(node.spec.id for node in scenario.root.children)
    return "graphon-sim" if from_dify else "langgraph-sim"
