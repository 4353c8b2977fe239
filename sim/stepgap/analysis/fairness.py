"""Find what differs between compared engines, other than their schedulers."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from stepgap.analysis.inequalities import (
    Aspect,
    Cap,
    Demand,
    Inequality,
    Miscount,
    Party,
    StoredText,
    Term,
    Unequal,
    Writes,
    WrongWork,
)
from stepgap.analysis.notes import Note, SharedRuns
from stepgap.analysis.results import Result
from stepgap.engines import Engine
from stepgap.scenario.graph import Scenario
from stepgap.statistics import Sampling, enough_runs, percentile


@dataclass(frozen=True)
class Conduct:
    """What an engine did, as far as fairness goes. Folders keep it, since they keep no trace."""

    widest: float  # the most tasks that ran at once
    queued: bool  # whether any task waited to start
    miscounts: tuple[Miscount | StoredText, ...]


@dataclass(frozen=True)
class Side:
    """One engine of a comparison, with what it ran and how that went."""

    engine: Engine
    scenario: Scenario
    conduct: Conduct


def conduct(result: Result) -> Conduct:
    """Sum up a result for the checks."""
    return Conduct(
        float(result.values("most_at_once").max()),
        bool(result.values("queue_wait").any()),
        tuple(miscounts(result.engine, result.dealer.scenario, result.nodes, result.runs)),
    )


def miscounts(
    engine: Engine, scenario: Scenario, nodes: Mapping[str, Counter[int]], runs: int
) -> Iterator[Miscount]:
    """From how often each node, by its index, ran "twice" and "never"."""
    for ran in ("twice", "never"):
        if counts := nodes[ran]:
            titles = tuple(scenario.nodes[index].title for index, _ in counts.most_common())
            yield Miscount(ran, titles, counts.total(), runs, engine.settings.join)


def notes(scenario: Scenario, results: Sequence[Result]) -> list[Note]:
    """All that keeps these results from being compared as they stand."""
    sides = [Side(result.engine, scenario, conduct(result)) for result in results]
    return [*differences(sides), *_shared_runs(results)]


def differences(sides: Sequence[Side]) -> list[Inequality]:
    """Each way in which these engines were on unequal terms."""
    scenario = sides[0].scenario
    widest = max(side.conduct.widest for side in sides)
    checks: dict[Aspect, Callable[[Side], Term]] = {
        "cap": lambda side: _cap(side, widest),
        "persistence": lambda side: _writes(side.engine, scenario),
        "scale": lambda side: side.engine.settings.scale,
        "dispatch": lambda side: side.engine.settings.dispatch or None,
        "delivery": lambda side: side.engine.settings.delivery or None,
        "crash": lambda side: side.engine.settings.crash or None,
        "load": lambda side: _demand(side.engine),
    }
    retries = (node.spec.retry for node in scenario.nodes)
    if any(retry and (retry.jitter or retry.backoff != 1) for retry in retries):
        checks["retry"] = _retry_intervals
    found: list[Inequality] = []
    for aspect, check in checks.items():
        found += _unequal(aspect, sides, check)
    names = [[child.name for child in node.children] for node in scenario.nodes]
    if any(own != sorted(own) for own in names):
        queueing = [side for side in sides if _cap(side, widest) and side.conduct.queued]
        found += _unequal("order", queueing, _order)
    for side in sides:
        found += [WrongWork(side.engine.label, one) for one in side.conduct.miscounts]
    return found


def _unequal(aspect: Aspect, sides: Sequence[Side], check: Callable[[Side], Term]) -> list[Unequal]:
    labels = defaultdict(list)
    for side in sides:
        labels[check(side)].append(side.engine.label)
    parties = tuple(Party(value, tuple(own)) for value, own in labels.items())
    return [Unequal(aspect, parties)] if len(parties) > 1 else []


def _cap(side: Side, widest: float) -> Cap | None:
    """A cap that no engine's runs go past is as good as none."""
    settings = side.engine.settings
    if (most := settings.cap()) is None:
        return None
    if settings.version != "0.8":
        return Cap(most, least=min(settings.min_workers, most))
    if most > widest:
        return None
    nested = any(node.children for node in side.scenario.root.children)
    return Cap(most, per_group=nested and side.engine.family == "langgraph")


def _writes(engine: Engine, scenario: Scenario) -> Writes | None:
    settings = engine.settings
    if not engine.stepped:
        return None if settings.persist is None else Writes("node", settings.persist)
    if not (saver := settings.saver(scenario.pauses)):
        return None
    return Writes(settings.durability, settings.persist or 0.0, sqlite=saver == "sqlite")


def _demand(engine: Engine) -> Demand | None:
    settings = engine.settings
    if not (settings.rate or settings.resources):
        return None
    slots = settings.slots if settings.rate else None
    return Demand(settings.rate, slots, tuple(settings.resources.items()))


def _retry_intervals(side: Side) -> Term:
    return "fixed" if side.engine.family == "graphon" else "written"


def _order(side: Side) -> Term:
    return "name" if side.engine.family == "langgraph" else "file"


def _shared_runs(results: Sequence[Result]) -> list[SharedRuns]:
    """Figures from different numbers of random runs are not paired, so give some that are."""
    shared = min(result.runs for result in results)
    if not any(r.random for r in results) or any(r.overloaded for r in results):
        return []
    if all(result.runs == shared for result in results):
        return []
    latencies = np.array([result.values("latency")[:shared] for result in results])
    latencies = latencies[:, np.isfinite(latencies).all(axis=0)]
    if not (shared := latencies.shape[1]):
        return [SharedRuns(0, (), ())]
    series = [(r.engine.label, own) for r, own in zip(results, latencies, strict=True)]
    means = tuple((label, float(own.mean())) for label, own in series)
    p95s = tuple((label, percentile(own, [95])[0]) for label, own in series)
    tail = enough_runs("p95", shared, Sampling.least_sure(r.sampling for r in results))
    return [SharedRuns(shared, means, p95s if tail else ())]
