"""What differs between compared engines, other than their schedulers."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from stepgap.analysis.results import Result
from stepgap.engines import LOAD, Engine
from stepgap.scenario.graph import Scenario
from stepgap.scenario.settings import typed
from stepgap.statistics import percentile
from stepgap.text import duration, listed, plural, printable

WORK_DIFFERS = "The work differs"


def notes(scenario: Scenario, results: Sequence[Result]) -> list[str]:
    engines, nodes = [result.engine for result in results], scenario.nodes
    # A cap that no engine's runs go past is no difference.
    widest = float(max(result.values("most_at_once").max() for result in results))

    def reached(engine: Engine) -> bool:
        slots = engine.settings.cap()
        return slots is not None and (slots <= widest or engine.settings.version != "0.8")

    def cap(engine: Engine) -> str:
        settings = engine.settings
        if not reached(engine):
            return "none in reach"
        if settings.version != "0.8":
            least = min(settings.min_workers, settings.workers or 1)
            return f"{least} growing to {settings.workers} at once"
        if engine.family == "langgraph" and any(node.children for node in scenario.root.children):
            return f"{settings.cap()} in each group, where a group takes one of its parent's"
        return f"{settings.cap()} at once"

    def persistence(engine: Engine) -> str:
        settings = engine.settings
        cost = f", {duration(settings.persist)} each" if settings.persist else ""
        if not engine.stepped:
            return (
                "none"
                if settings.persist is None
                else f"a write at each node's start and finish{cost}"
            )
        if not (saver := settings.saver(scenario.pauses)):
            return "none"
        when = (
            "at exit" if settings.durability == "exit" else f"at each step ({settings.durability})"
        )
        return f"a checkpoint {when}{' to SQLite' if saver == 'sqlite' else ''}{cost}"

    def time_or_none(seconds: float | None) -> str:
        return duration(seconds) if seconds else "none"

    checks: dict[str, Callable[[Engine], str]] = {
        "Worker caps differ": cap,
        "Persistence differs": persistence,
        WORK_DIFFERS: lambda engine: f"times x {engine.settings.scale:g}",
        "Dispatcher time differs": lambda engine: time_or_none(engine.settings.dispatch),
        "Delivery time differs": lambda engine: time_or_none(engine.settings.delivery),
        "Crashes differ": lambda engine: time_or_none(engine.settings.crash),
        "The load differs": _load,
    }
    if any((retry := node.spec.retry) and (retry.jitter or retry.backoff != 1) for node in nodes):
        fixed = {True: "fixed, as Graphon has no backoff or jitter", False: "as written"}
        checks["Retry intervals differ"] = lambda engine: fixed[engine.family == "graphon"]
    found = [_difference(title, engines, check) for title, check in checks.items()]
    names = [[child.name for child in node.children] for node in nodes]
    if any(own != sorted(own) for own in names):
        queueing = [r.engine for r in results if reached(r.engine) and r.values("queue_wait").any()]
        order = {True: "name order", False: "file order"}
        title = "Waiting tasks start in different orders"
        found.append(
            _difference(title, queueing, lambda engine: order[engine.family == "langgraph"])
        )
    found += [note for result in results for note in _miscounts(scenario, result)]
    return [note for note in (*found, _shared_runs(scenario, results)) if note]


def _load(engine: Engine) -> str:
    given = ((key, getattr(engine.settings, key)) for key in LOAD if key in engine.keys)
    return ", ".join(printable(f"{key}={typed(value)}") for key, value in given if value) or "none"


def _difference(title: str, engines: list[Engine], describe: Callable[[Engine], str]) -> str:
    sides = defaultdict(list)
    for engine in engines:
        sides[describe(engine)].append(engine.label)
    text = "; ".join(f"{value} ({', '.join(labels)})" for value, labels in sides.items())
    return f"{title}: {text}." if len(sides) > 1 else ""


def _miscounts(scenario: Scenario, result: Result) -> Iterator[str]:
    for kind, did in (("twice", "ran twice or more"), ("never", "never ran")):
        if counts := result.nodes[kind]:
            names = listed([scenario.nodes[index].title for index, _ in counts.most_common()])
            often = f" ({plural(counts.total(), 'time')} in {plural(result.runs, 'run')})" * (
                result.runs > 1
            )
            why = (
                f"with join={join}, " if (join := result.engine.settings.join) != "resolved" else ""
            )
            yield f"{WORK_DIFFERS} on {result.engine.label}: {why}{names} {did}{often}."


def _shared_runs(scenario: Scenario, results: Sequence[Result]) -> str:
    """Figures from different numbers of random runs are not paired, so give some that are."""
    shared = min(result.runs for result in results)
    if not any(r.random for r in results) or any(r.overloaded for r in results):
        return ""
    if all(result.runs == shared for result in results):
        return ""
    latencies = np.array([result.values("latency")[:shared] for result in results])
    latencies = latencies[:, np.isfinite(latencies).all(axis=0)]
    if not (shared := latencies.shape[1]):
        return "Run counts differ, and no run that they share succeeded."
    figures = (
        f"{result.engine.label} {own.mean():.3f} s"
        + f" and {percentile(own, [95])[0]:.3f} s" * (shared >= 20)
        for result, own in zip(results, latencies, strict=True)
    )
    what = "Mean and P95 latency" if shared >= 20 else "Mean latency"
    runs = plural(shared, "run")
    return f"Run counts differ. {what} on the {runs} they share: {', '.join(figures)}."
