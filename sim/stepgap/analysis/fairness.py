"""What differs between compared engines, other than their schedulers."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from stepgap.analysis.results import Result
from stepgap.engines import LOAD, Engine
from stepgap.scenario.graph import Scenario
from stepgap.scenario.settings import typed
from stepgap.statistics import Sampling, enough_runs, percentile
from stepgap.text import duration, listed, plural, printable

WORK_DIFFERS = "The work differs"
ORDER_DIFFERS = "Waiting tasks start in different orders"


@dataclass(frozen=True)
class Conduct:
    """What an engine did, as far as fairness goes."""

    widest: float  # the most tasks that ran at once
    queued: bool
    miscounts: list[str]  # nodes that ran twice, or never


@dataclass(frozen=True)
class Side:
    engine: Engine
    scenario: Scenario
    conduct: Conduct


def conduct(result: Result) -> Conduct:
    widest = float(result.values("most_at_once").max())
    return Conduct(widest, bool(result.values("queue_wait").any()), [*_miscounts(result)])


def notes(scenario: Scenario, results: Sequence[Result]) -> list[str]:
    sides = [Side(result.engine, scenario, conduct(result)) for result in results]
    return [*differences(sides), *filter(None, [_shared_runs(results)])]


def differences(sides: Sequence[Side]) -> list[str]:
    engines, scenario = [side.engine for side in sides], sides[0].scenario
    nodes = scenario.nodes
    nested = {s.engine for s in sides if any(node.children for node in s.scenario.root.children)}
    # A cap that no engine's runs go past is no difference.
    widest = max(side.conduct.widest for side in sides)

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
        if engine.family == "langgraph" and engine in nested:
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
        queueing = [side.engine for side in sides if reached(side.engine) and side.conduct.queued]
        order = {True: "name order", False: "file order"}
        found.append(
            _difference(ORDER_DIFFERS, queueing, lambda engine: order[engine.family == "langgraph"])
        )
    for side in sides:
        found += [_miscounted(side.engine.label) + note for note in side.conduct.miscounts]
    return [note for note in found if note]


def _miscounted(label: str) -> str:
    return f"{WORK_DIFFERS} on {label}: "


def miscounts_in(notes: Iterable[str], label: str) -> list[str]:
    """An engine's miscounts again. A stored comparison has them only as notes."""
    lead = _miscounted(label)
    return [note.removeprefix(lead) for note in notes if note.startswith(lead)]


def is_difference(note: str) -> bool:
    """Whether a stored note is one that `differences` made."""
    return bool(re.match(rf"{WORK_DIFFERS}|[A-Z][a-z ]+ (differs?|in different orders): ", note))


def _load(engine: Engine) -> str:
    given = ((key, getattr(engine.settings, key)) for key in LOAD if key in engine.keys)
    return ", ".join(printable(f"{key}={typed(value)}") for key, value in given if value) or "none"


def _difference(title: str, engines: list[Engine], describe: Callable[[Engine], str]) -> str:
    sides = defaultdict(list)
    for engine in engines:
        sides[describe(engine)].append(engine.label)
    text = "; ".join(f"{value} ({', '.join(labels)})" for value, labels in sides.items())
    return f"{title}: {text}." if len(sides) > 1 else ""


def _miscounts(result: Result) -> Iterator[str]:
    scenario = result.dealer.scenario
    for kind, did in (("twice", "ran twice or more"), ("never", "never ran")):
        if counts := result.nodes[kind]:
            names = listed([scenario.nodes[index].title for index, _ in counts.most_common()])
            often = f" ({plural(counts.total(), 'time')} in {plural(result.runs, 'run')})" * (
                result.runs > 1
            )
            why = (
                f"with join={join}, " if (join := result.engine.settings.join) != "resolved" else ""
            )
            yield f"{why}{names} {did}{often}."


def _shared_runs(results: Sequence[Result]) -> str:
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
    tail = enough_runs("p95", shared, Sampling.least_sure(r.sampling for r in results))
    figures = (
        f"{result.engine.label} {own.mean():.3f} s"
        + (f" and {percentile(own, [95])[0]:.3f} s" if tail else "")
        for result, own in zip(results, latencies, strict=True)
    )
    what = "Mean and P95 latency" if tail else "Mean latency"
    runs = plural(shared, "run")
    return f"Run counts differ. {what} on the {runs} they share: {', '.join(figures)}."
