"""Each model beside its real engine, on graphs that calibration never saw."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from stepgap import running
from stepgap.analysis.results import Result
from stepgap.benchmark import workloads
from stepgap.benchmark.timing import Case
from stepgap.configuring import engines_for, parse
from stepgap.importers import builtin, load
from stepgap.scenario.dealer import Dealer
from stepgap.scenario.graph import Scenario
from stepgap.scenario.settings import Settings
from stepgap.simulated.overheads import Overheads
from stepgap.statistics import percentile

BUILT_IN, RANDOM, INSTANT, LOAD = KINDS = ("built-in", "random", "zero-time", "load")
USE = 0.7
LOAD_RUNS = 200
_LIMIT = 4  # slots, or calls at once
_MOST_REPEATS, _REPEAT_SECONDS = 9, 1.0


@dataclass(frozen=True)
class Trial:
    """One scenario to run on a real engine and on its model."""

    workload: str
    engine: str
    seed: int
    settings: dict[str, Any]
    measure: Callable[[], tuple[float, float]]  # the model's seconds, and the real engine's
    instant: bool = False  # whether its nodes take no time

    def case(self) -> dict[str, Any]:
        """Measure it, and give its row of the cases."""
        model, real = self.measure()
        settings = ",".join(f"{key}={value}" for key, value in self.settings.items())
        about = {"engine": self.engine, "workload": self.workload, "seed": self.seed}
        return about | {
            "instant": self.instant,
            "settings": settings,
            "model": model,
            "real": real,
            "error": model / real - 1,
        }


def trials(
    spec: str, kinds: list[str], graphs: int, seed: int, overheads: Overheads
) -> Iterator[Trial]:
    def single(workload: str, scenario: Scenario, seed: int, **settings: Any) -> Trial:
        given = Settings.read(settings).given()
        measure = partial(_single, scenario, spec, given, seed, overheads)
        return Trial(workload, spec, seed, settings, measure)

    if BUILT_IN in kinds:
        for name, path in builtin.files().items():
            yield single(name, load(path), seed)
    seeds = range(seed, seed + graphs)
    for own in seeds if RANDOM in kinds else ():
        scenario = Scenario(workloads.whole(own, low=50, high=200, fatal=False))
        settings = _settings(spec, own) | _variant(spec, own)
        yield single("random, nodes of 50 to 200 ms", scenario, own, **settings)
    for own in seeds if INSTANT in kinds else ():
        scenario = Scenario(workloads.whole(own, low=0, high=0, size=12, pauses=False))
        trial = single("random, nodes of no time", scenario, own, **_variant(spec, own))
        yield replace(trial, instant=True)
    for limit in ("slots", "resources.llm") if LOAD in kinds else ():
        scenario = Scenario(workloads.service(seed, None if limit == "slots" else "llm"))
        settings = _at_use(scenario, spec, limit, seed, overheads)
        measure = partial(_loaded, scenario, spec, Settings.read(settings).given(), seed, overheads)
        what = "slots" if limit == "slots" else "a resource"
        yield Trial(f"P95 at {USE:.0%} use of {what}", spec, seed, settings, measure)


def _settings(spec: str, seed: int) -> dict[str, Any]:
    graphon = parse(spec)[0] == "graphon"
    return (workloads.graphon_settings if graphon else workloads.langgraph_settings)(seed, 100)


def _variant(spec: str, seed: int) -> dict[str, Any]:
    """LangGraph's cases take turns at being async, sync and on SQLite."""
    variants: list[dict[str, Any]] = [{}, {"mode": "sync"}, {"checkpointer": "sqlite"}]
    return {} if parse(spec)[0] == "graphon" else variants[seed % 3]


def _single(
    scenario: Scenario, spec: str, settings: dict[str, Any], seed: int, overheads: Overheads
) -> tuple[float, float]:
    case = Case(scenario, spec, settings, seed, overheads)
    # An odd number of repeats, so that there is a middle one. A long run needs none.
    seconds = case.run()
    for _ in range(min(_MOST_REPEATS // 2, int(_REPEAT_SECONDS / (seconds or 1))) * 2):
        case.run()
    return case.simulated(), case.real


def _at_use(
    scenario: Scenario, spec: str, limit: str, seed: int, overheads: Overheads
) -> dict[str, Any]:
    """The settings that keep `limit` so busy."""
    given = Settings.read({limit: _LIMIT, "rate": 0.001}).given()
    (engine,) = engines_for([spec], scenario, given, overheads)
    result = Result.simulated(engine.model(), Dealer(scenario, seed), LOAD_RUNS)
    return {limit: _LIMIT, "rate": round(USE * _LIMIT / float(result.values(limit).mean()), 3)}


def _loaded(
    scenario: Scenario, spec: str, settings: dict[str, Any], seed: int, overheads: Overheads
) -> tuple[float, float]:
    (engine,) = engines_for([spec], scenario, settings, overheads)
    dealer = Dealer(scenario, seed, engine.settings.scale)
    results = running.run([running.Job(one, dealer, LOAD_RUNS) for one in (engine.model(), engine)])
    model, real = (percentile(result.values("latency"), [95])[0] for result in results)
    return model, real
