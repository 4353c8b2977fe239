"""What to change."""

import os
from collections.abc import Mapping
from dataclasses import replace

from stepgap import calibration as calibrations
from stepgap import running
from stepgap.advice import search
from stepgap.advice.statements import AdviceNote
from stepgap.analysis.notes import DefaultEngine, UnusedSetting
from stepgap.api import arguments
from stepgap.api.comparison import Comparison
from stepgap.configuring import configure, unused
from stepgap.errors import InputError
from stepgap.importers import Paths, Source, load
from stepgap.reporting.advice import Advice

_ENGINE_OF_SOURCE: dict[str | None, str] = {"dify": "graphon-sim", "langgraph": "langgraph-sim"}
_USUAL_ENGINE = "langgraph-sim"


def advise(
    scenario: Source | Comparison,
    engine: str | None = None,
    *,
    runs: int | None = None,
    seed: int = 0,
    settings: Mapping[str, object] | None = None,
    timings: Paths | str | os.PathLike[str] = (),
    calibration: calibrations.Choice = None,
    verify: bool = False,
    progress: running.Progress | None = None,
) -> Advice:
    """Try changes on the same draws, and rank them by the P95 that they save.

    Args:
        scenario: Anything that `compare` takes.
        engine: A name, with any settings of its own. A real engine is searched on its model.
            The default is `graphon-sim` if the scenario's `source` is Dify, else `langgraph-sim`.
        runs: Runs for each change. The default is that of `compare`, but at most 20,000.
            It is raised if too few succeed for a P95.
        seed: Picks the draws. The best change is confirmed on the next seed.
        settings: Settings for the engine, such as `{"workers": 4}`.
        timings: Logs whose measured times, odds and counts replace the scenario's.
        calibration: A calibration file or "built-in". The default is what `calibrate` saved.
        verify: Also run the best change on the real engine.
        progress: Called between those real runs, as in `compare`.

    Raises:
        InputError: Something given is wrong. The message says where, why, and a likely fix.
    """
    arguments.check(seed, settings, runs=runs)
    if not isinstance(engine, str | None):
        raise InputError("advice is for one engine", 'name it as text, like "pregel:workers=4"')
    loaded = load(scenario.scenario if isinstance(scenario, Comparison) else scenario, timings)
    spec = engine or _ENGINE_OF_SOURCE.get(loaded.source, _USUAL_ENGINE)
    (chosen,) = configure([spec], loaded, settings or {}, calibrations.load(calibration))
    found = search(
        loaded, chosen, int(seed or 0), runs and int(runs), verify=verify, progress=progress
    )
    notes: list[AdviceNote] = [
        UnusedSetting(key, chosen.name) for key in unused(loaded.settings.given(), [chosen])
    ]
    if not engine:
        notes.append(DefaultEngine(chosen.name, loaded.source))
    return Advice(loaded, chosen, int(seed or 0), replace(found, notes=notes + found.notes))
