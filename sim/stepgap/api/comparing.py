"""One scenario on several engines."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from stepgap import folders, running
from stepgap.analysis import evidence, fairness
from stepgap.analysis.notes import Note, UnusedResource, UnusedSetting, VirtualClock
from stepgap.api import arguments
from stepgap.api.comparison import Comparison
from stepgap.calibration import Choice
from stepgap.calibration import load as load_calibration
from stepgap.configuring import configure, resources_of, unused
from stepgap.importers import Paths, Source, load
from stepgap.scenario.settings import Settings

if TYPE_CHECKING:
    from stepgap.api.recording import Recording

DEFAULT_ENGINES = ("ready", "pregel", "langgraph")


def compare(
    scenario: Source | Comparison,
    engines: Sequence[str] | None = None,
    *,
    runs: int | None = None,
    real_runs: int | None = None,
    seed: int = 0,
    settings: Mapping[str, object] | None = None,
    timings: Paths | str | os.PathLike[str] = (),
    calibration: Choice = None,
    out: str | os.PathLike[str] | None = None,
    progress: running.Progress | None = None,
) -> Comparison:
    """Run one scenario on several engines, on the same draws.

    Args:
        scenario: A built-in name, a path, a dict shaped like a scenario file, what `load` gave,
            or a recording.
        engines: Names, each with any settings of its own: `["ready", "pregel:workers=2"]`.
            The default is `ready`, `pregel` and `langgraph`.
        runs: Runs for each engine. The default is 1 if nothing is random, and else up to 2,000.
        real_runs: Runs for each real engine. The default is `runs` where both `runs` and
            `engines` are given, and else as many as fit in about 15 seconds.
        seed: Picks the draws.
        settings: Settings for every engine that has them, such as `{"workers": 4}`.
        timings: Logs whose measured times, odds and counts replace the scenario's.
        calibration: A calibration file or "built-in". The default is what `calibrate` saved.
        out: A folder to write the tables and charts into.
        progress: Called between runs with the planned jobs and the runs that each has done.

    Raises:
        InputError: Something given is wrong. The message says where, why, and a likely fix.
    """
    arguments.check(seed, settings, runs=runs, real_runs=real_runs)
    loaded = load(scenario.scenario if isinstance(scenario, Comparison) else scenario, timings)
    specs = arguments.engine_specs(engines, DEFAULT_ENGINES)
    shared = dict(settings or {})
    overheads = load_calibration(calibration)
    real_runs = real_runs or (runs if engines else None)

    def plan() -> list[running.Job]:
        configured = configure(specs, loaded, shared, overheads)
        return running.plan(loaded, configured, int(seed or 0), runs, real_runs)

    jobs, notes = plan(), list[Note]()
    clock_chosen = engines or "clock" in shared or "clock" in loaded.settings.given()
    if not clock_chosen and running.too_long(last := jobs[-1]):
        notes.append(VirtualClock(last.engine.name, last.seconds / last.runs))
        specs[-1] += ":clock=virtual"
        jobs = plan()
    notes += map(UnusedSetting, unused(loaded.settings.given(), [job.engine for job in jobs]))
    notes += map(UnusedResource, sorted(loaded.settings.resources.keys() - resources_of(loaded)))
    if out is not None:
        folders.COMPARISON.check(Path(out))  # before the runs, which may be long

    results = running.run(jobs, progress)
    comparison = Comparison(
        loaded,
        int(seed or 0),
        Settings.read(shared).given(),
        results,
        specs,
        evidence.notes(loaded, results) + notes + fairness.notes(loaded, results),
    )
    if out is not None:
        comparison.save(out)
    return comparison


def record(name: str = "recording") -> "Recording":
    """Time the LangGraph calls in a `with` block, with no change to the graph.

    with stepgap.record() as run:
        graph.invoke(state)
    print(run)
    run.save("flow.yaml")
    """
    from stepgap.api.recording import Recording

    return Recording(name)
