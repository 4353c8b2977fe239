"""The fit: the settings with which a model reproduces some observed runs, and what it leaves over.

The model starts from what the scenario says of its engine. If it is off, the engine's own guesses
are tried on a sample of the runs, and the best is kept for as long as one clearly helps. A guess is
judged by when tasks start as well as by when runs end, so that one long stall cannot pass for many
slow writes.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from stepgap.analysis import steady
from stepgap.analysis.statistics import percentile
from stepgap.columns import SECOND, Floats
from stepgap.engines import recorded
from stepgap.engines.configuring import Spec, model_of, stated_for_model
from stepgap.engines.engine import Engine
from stepgap.engines.guesses import Clues, Guess
from stepgap.engines.overheads import Overheads
from stepgap.engines.registry import read_settings, settings_of
from stepgap.engines.settings import written
from stepgap.kernel.trace import Trace
from stepgap.scenario.graph import Scenario
from stepgap.text import typed_time
from stepgap.workload.observed import Fit, Observed
from stepgap.workload.observed_runs import ObservedRun, ObservedTask
from stepgap.workload.replay import Replay, Rows

_SAMPLE_TASKS, _FEWEST_SAMPLED = 3000, 20
_LEAST_GAIN = 0.02  # of the mean latency; a tracer's own work can add that much
_LEAST_STEADY_GAIN = 0.01  # lower, since that delay is measured and not guessed
_LEAST_SHARE = 1 / 3  # of the error; any delay at all helps a little with runs that took far longer
_AS_GOOD = 0.95  # of the best gain: a plainer guess that gets this much is taken instead
_DECISIVE = 1 / 3  # of the error that is left if runs simply end late
_MOST_GUESSES = 3


def fitted(
    scenario: Scenario,
    overheads: Overheads | None,
    most_runs: int | None = None,
    seed: int = 0,
    specs: Sequence[Spec] = (),
    given: Mapping[str, Any] | None = None,
) -> Scenario:
    """With its fit, if it has observed runs whose times were seen.

    If they are more than `most_runs`, it has only a sample of them, which `seed` picks. What
    the user sets for the model, in `specs` or in the shared settings `given`, may be how the runs
    were made.
    """
    if isinstance(scenario, Observed) and most_runs and most_runs < len(scenario.runs):
        scenario = scenario.sample(most_runs, seed)
    if not isinstance(scenario, Observed) or not scenario.timed:
        return scenario
    model = model_of(scenario, overheads, fitted=False).changed("unexplained")
    if scenario.fit and scenario.fit.calibration == model.calibration:
        return scenario
    scenario = scenario.changed()  # the copy that gets the fit, and keeps what is laid out for it
    found = _search(scenario, model, stated_for_model(specs, scenario, given or {}))
    model = model.changed(**read_settings(found))
    replay, runs = Replay(scenario), scenario.runs
    batches = recorded.modelled(replay, model)
    latency, first, seen_first = np.hstack([(t.latency, t.first_output, own) for t, own in batches])
    seen = np.array([run.latency if run.succeeded else np.nan for run in runs])
    left = np.fmax(seen - latency, 0)
    left_first = np.minimum(np.fmax(seen_first - first, 0), left)
    errors = _errors(latency, seen)
    replay.take(
        Fit(model.name, found, model.calibration, *errors, left.tolist(), left_first.tolist())
    )
    return scenario


def _errors(modelled: Floats, seen: Floats) -> tuple[float | None, float | None]:
    """At the P50 and the P95 of the runs that succeeded on both sides."""
    if not (both := np.isfinite(modelled + seen)).any():
        return None, None
    pairs = zip(*(percentile(side[both], [50, 95]) for side in (modelled, seen)), strict=True)
    p50, p95 = (round((own - true) / max(true, 1), 6) for own, true in pairs)
    return p50, p95


def _search(observed: Observed, model: Engine, stated: Mapping[str, Any]) -> dict[str, Any]:
    """The settings to add to `model`. It tries none that the scenario gives."""
    picks = [number for number, run in enumerate(observed.runs) if run.succeeded]
    if not picks:
        return {}
    count = min(len(picks), max(_FEWEST_SAMPLED, _SAMPLE_TASKS // observed.size))
    sample = _Sample(observed, [picks[n * len(picks) // count] for n in range(count)])
    least, known = _LEAST_GAIN * sample.mean_latency, settings_of(observed)
    found: dict[str, Any] = {}
    now, clues = sample.misfit(model), None
    if stated:
        # A guess that the user makes too need only help. Left out of the fit, its cost would
        # count twice in the user's replay: once as itself, and once as unexplained.
        clues = _clues(observed.runs)
        offered = [guess for guess in model.guesses(clues) if _is_stated(guess, stated)]
        if install := {key: stated[key] for key in model.install_keys if key in stated}:
            own = model.changed(**install).settings  # which spells a version in its own terms
            offered.insert(0, Guess({key: getattr(own, key) for key in install}))
        shared = (guess for guess in offered if _is_open(guess, known))
        # Any delay helps with runs that stalled, so the tasks' starts must bear it out.
        choices = [one for one in _tried(sample, model, shared, now) if one[1].starts < now.starts]
        settings, now = min([({}, now), *choices], key=lambda choice: choice[1].error)
        found = {key: value for key, value in settings.items() if key not in known}
        model = model.changed(**read_settings(settings))
    if now.error > (gain := _LEAST_STEADY_GAIN * sample.mean_latency):
        # First, since a tracer is a plainer reason for slightly slower steps than any other.
        clues = clues or _clues(observed.runs)
        guesses = (guess for guess in model.guesses(clues) if _is_open(guess, known))
        for settings, misfit in _steady(sample, model, guesses):
            if now.error - misfit.error > gain:
                found, now = found | settings, misfit
                model = model.changed(**read_settings(settings))
    for _ in range(_MOST_GUESSES):
        if now.error < least:
            break
        clues = clues or _clues(observed.runs)
        fixed = known | read_settings(found)
        guesses = (g for g in model.guesses(clues) if _is_open(g, fixed) and not g.steady)
        tried = [*_tried(sample, model, guesses, now)]
        best = max((now.error - own.error for _, own in tried), default=0)
        if best < max(least, _LEAST_SHARE * now.error):
            break
        settings, now = next(one for one in tried if now.error - one[1].error >= _AS_GOOD * best)
        found |= {key: value for key, value in settings.items() if key not in fixed}
        model = model.changed(**read_settings(settings))
    return found


def _is_stated(guess: Guess, stated: Mapping[str, Any]) -> bool:
    """Whether all of it is among the `stated` settings."""
    own = read_settings(guess.settings)
    return not guess.solve and all(key in stated and stated[key] == own[key] for key in own)


def _is_open(guess: Guess, fixed: dict[str, Any]) -> bool:
    """Whether it changes none of the `fixed` settings."""
    own = read_settings(guess.settings)
    return guess.solve not in fixed and all(fixed.get(key, own[key]) == own[key] for key in own)


@dataclass(frozen=True)
class _Misfit:
    """How far a model is from the sample. Times are in ticks."""

    short: Floats  # by how much each run ends too soon
    starts: float  # the mean distance between a task's start and the observed one

    @property
    def error(self) -> float:
        return float(np.abs(self.short).mean()) + self.starts

    @property
    def error_if_late(self) -> float:
        """If every run were taken to end late by the same time, for no known reason."""
        return _Misfit(self.short - np.median(self.short), self.starts).error


class _Sample:
    """Some runs that succeeded, to hold models against."""

    def __init__(self, observed: Observed, picks: list[int]):
        rows = Rows(observed, picks)
        self._draws = rows.draws(range(len(picks)), 1.0)
        self._seen, _ = recorded.seen(rows, self._draws)
        self.mean_latency = float(self._seen.latency.mean())

    def steady_delay(self, model: Engine, key: str) -> float:
        """The seconds for `key` by which the usual step is slower than the model's."""
        probed = _with_time(model, key, steady.PROBE / SECOND)
        traces = (one.simulate(self._draws) for one in (model, probed))
        return round(float(f"{steady.steady_delay(self._seen, *traces) / SECOND:.2g}"), 6)

    def misfit(self, model: Engine) -> _Misfit:
        trace = model.simulate(self._draws)
        own, seen = _first_starts(trace), _first_starts(self._seen)
        both = np.isfinite(own + seen)
        # Tasks that are queued together may take their turns in another order.
        run = self._draws.run[both]
        own, seen = (side[both][np.lexsort((side[both], run))] for side in (own, seen))
        ends = [one.finish[: len(self._draws.runs)] for one in (self._seen, trace)]
        return _Misfit(ends[0] - ends[1], float(np.abs(own - seen).sum() / max(len(own), 1)))


def _first_starts(trace: Trace) -> Floats:
    """For each row that does work; infinity for any other."""
    starts = np.full(len(trace.draws), np.inf)
    np.minimum.at(starts, trace.task, trace.start)
    return np.where(trace.draws.group, np.inf, starts)


def _steady(
    sample: _Sample, model: Engine, guesses: Iterable[Guess]
) -> Iterator[tuple[dict[str, Any], _Misfit]]:
    """Each delay of every step that the runs show, and the model's misfit with it."""
    for guess in guesses:
        if guess.steady and guess.solve and (seconds := sample.steady_delay(model, guess.solve)):
            misfit = sample.misfit(_with_time(model, guess.solve, seconds))
            yield {guess.solve: f"{seconds * 1000:g}ms"}, misfit


def _tried(
    sample: _Sample, model: Engine, guesses: Iterable[Guess], now: _Misfit
) -> Iterator[tuple[dict[str, Any], _Misfit]]:
    for guess in guesses:
        settings: dict[str, Any] = written(guess.settings)
        changed = model.changed(**read_settings(settings))
        if not guess.solve:
            yield settings, sample.misfit(changed)
        elif seconds := _solve(sample, changed, guess.solve, float(now.short.mean())):
            misfit = sample.misfit(_with_time(changed, guess.solve, seconds))
            # Some value of a time will always make up the latency, so that alone shows nothing.
            if misfit.error < _DECISIVE * now.error_if_late:
                yield settings | {guess.solve: typed_time(seconds)}, misfit


def _with_time(model: Engine, key: str, seconds: float) -> Engine:
    return model.changed(**{key: seconds})


def _solve(sample: _Sample, model: Engine, key: str, missing: float) -> float:
    """The seconds for `key` that make up the `missing` ticks of a run, by the secant method."""

    def short(ticks: float) -> float:
        return float(sample.misfit(_with_time(model, key, ticks / SECOND)).short.mean())

    if missing <= 0:
        return 0.0
    last, value = missing, missing / 2  # any such time is spent at least once in a run
    was = short(last)
    for _ in range(6):
        if abs(now := short(value)) < missing / 200 or now == was:
            break
        last, value, was = value, value - now * (value - last) / (now - was), now
        value = min(max(value, 0), missing)
    return round(float(f"{value / SECOND:.3g}"), 6)


def _clues(runs: Sequence[ObservedRun]) -> Clues:
    widest = widest_graph = 1
    for run in runs:
        tasks = [*run.walk()]
        widest = max(widest, _most_at_once(task for task in tasks if not task.inside))
        graphs = [run.tasks, *(task.inside for task in tasks if task.inside)]
        widest_graph = max(widest_graph, *map(_most_at_once, graphs))
    return Clues(widest, widest_graph)


def _most_at_once(tasks: Iterable[ObservedTask]) -> int:
    attempts = (attempt for task in tasks for attempt in task.attempts)
    changes = sorted(edge for one in attempts for edge in ((one.start, 1), (one.finish, -1)))
    return max(accumulate(change for _, change in changes), default=0)
