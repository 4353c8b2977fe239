"""Charts of what `compare`, `bench` or `results` returned. Each function gives a matplotlib figure.

For a matrix, pick one combination with its `scenario` and varied settings: `workers=4`.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from stepgap.api.comparison import Comparison
from stepgap.benchmark import views
from stepgap.benchmark.study import Study, WhichRun
from stepgap.errors import InputError, suggest
from stepgap.files import folders
from stepgap.files.folders import Folder
from stepgap.reporting import figures
from stepgap.reporting.benchmark import Benchmark
from stepgap.reporting.charts import canvas, latency
from stepgap.text import quote

__all__ = [
    *("causes", "differences", "ecdf", "graph", "lanes", "load", "model_against_real"),
    *("replays", "save", "slow_runs", "timeline", "winners"),
]

Results = Comparison | Benchmark
Engines = Sequence[str] | None


def _study(results: Results) -> Study:
    if not isinstance(results, Comparison | Benchmark):
        fix = "give what stepgap.compare(), stepgap.bench() or stepgap.results() returned"
        raise InputError(f"a chart cannot be made from a {type(results).__name__}", fix)
    return results.study


def _measure(name: str) -> latency.Measure:
    known = {str(one.column): one for one in (latency.LATENCY, latency.FIRST_OUTPUT)}
    if str(name) not in known:
        raise InputError(f"there is no measure {quote(name)}", suggest(str(name), known))
    return known[name]


def timeline(
    results: Results,
    scenario: str | None = None,
    *,
    run: WhichRun = "median",
    engines: Engines = None,
    **varied: Any,
) -> Figure:
    """One run on each engine, with every wait by cause. `run` is a number, "median" or "p95"."""
    study = _study(results)
    return figures.timelines(study, views.across(study.one(scenario, varied), run, engines))


def lanes(
    results: Results,
    scenario: str | None = None,
    *,
    run: WhichRun = "median",
    engine: str | None = None,
    **varied: Any,
) -> Figure:
    """A row a worker, above the queue and the event buffer, on the engine that queues most."""
    study = _study(results)
    return figures.workers(study, views.alone(study.one(scenario, varied), run, engine))


def causes(
    results: Results,
    scenario: str | None = None,
    *,
    engines: Engines = None,
    measure: str = "latency",
    statistic: str = "p50",
    **varied: Any,
) -> Figure:
    """Costs that add up, from a perfect scheduler's time to each engine's.

    `measure` may be "first_output", and `statistic` "p95".
    """
    study, known = _study(results), ("p50", "p95")
    if statistic not in known:
        raise InputError(
            f"costs have no statistic {quote(statistic)}", suggest(str(statistic), known)
        )
    combination, what = study.one(scenario, varied), _measure(measure)
    return figures.causes(study, combination, views.prices(combination, engines), what, statistic)


def slow_runs(
    results: Results,
    scenario: str | None = None,
    *,
    engine: str | None = None,
    measure: str = "latency",
    **varied: Any,
) -> Figure:
    """What the slowest runs wait for, against typical ones. The default engine is the first."""
    study = _study(results)
    combination, what = study.one(scenario, varied), _measure(measure)
    prices = views.prices(combination, [engine or combination.cells[0].label])
    return figures.slow_runs(study, combination, prices, what)


def replays(results: Results, scenario: str | None = None) -> Figure:
    """Each observed run against its replay on the fitted model."""
    return figures.replays(study := _study(results), views.replayed(study.select(scenario, {})[0]))


def ecdf(
    results: Results,
    scenario: str | None = None,
    *,
    engines: Engines = None,
    measure: str = "latency",
    **varied: Any,
) -> Figure:
    """The share of runs that are done by each time. `measure` may be "first_output"."""
    study = _study(results)
    return figures.ecdf(study, study.one(scenario, varied), engines, _measure(measure))


def graph(
    results: Results, scenario: str | None = None, *, engine: str | None = None, **varied: Any
) -> Figure:
    """The workflow, shaded by each node's share of the work that a run waits for."""
    study = _study(results)
    return figures.workflow(study, views.graph(study.select(scenario, varied)[0], engine))


def differences(
    results: Results,
    scenario: str | None = None,
    *,
    engine: str | None = None,
    baseline: str | None = None,
    **varied: Any,
) -> Figure:
    """Paired changes in the P95, with their intervals, for every combination that matches."""
    return figures.paired(
        study := _study(results), study.select(scenario, varied), engine, baseline
    )


def winners(
    results: Results,
    scenario: str | None = None,
    *,
    engine: str | None = None,
    baseline: str | None = None,
    **varied: Any,
) -> Figure:
    """A heat map of where each engine wins. For one pair, the last varied setting runs across."""
    return figures.winners(
        study := _study(results), study.select(scenario, varied), engine, baseline
    )


def load(
    results: Results, scenario: str | None = None, *, engines: Engines = None, **varied: Any
) -> Figure:
    """P95, admission wait and throughput against the arrival rate, or the number of users."""
    return figures.against_load(study := _study(results), study.select(scenario, varied), engines)


def model_against_real(results: Results, scenario: str | None = None, **varied: Any) -> Figure:
    """The error of each model that ran beside its real engine."""
    return figures.model_against_real(study := _study(results), study.select(scenario, varied))


def save(figure: Figure, path: Folder) -> None:
    """Write `path`.svg and `path`.png. A different file of either name moves to `previous/N`."""
    stem = Path(path)
    name = stem.stem if stem.suffix.lower() in (".svg", ".png") else stem.name
    with folders.publishing(stem.parent) as aside:
        canvas.save(figure, aside / name)
