"""Which differences between engines make a comparison unfair, and which are its very subject."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations, product

from stepgap.analysis.inequalities import Aspect, Inequality, Party, Unequal, WrongWork
from stepgap.engines import registry
from stepgap.engines.engine import Engine

# The settings that decide each aspect. Another `scale` is other work, and so is never fair.
_SETTINGS: dict[Aspect, tuple[str, ...]] = {
    "cap": ("workers", "min_workers", "version", "mode"),
    "persistence": ("persist", "durability", "checkpointer"),
    "dispatch": ("dispatch",),
    "delivery": ("delivery",),
    "crash": ("crash",),
    "load": ("rate", "users", "think", "slots", "resources"),
}
# A queue's order is part of its scheduler, and a verdict counts unexplained time on both sides.
_ALWAYS_FAIR = ("order", "unexplained")


def unfair(found: Iterable[Inequality], engines: Sequence[Engine]) -> list[Inequality]:
    """Those of the inequalities that hold among these engines, and that nobody set out to test.

    A setting is under test where one engine runs with two values of it. A perfect scheduler goes
    without limits by definition, and so is no party to an unfairness.
    """
    by_label = {engine.label: engine for engine in engines}
    kept: list[Inequality] = []
    for one in found:
        if isinstance(one, WrongWork):
            kept += [one] if one.engine in by_label else []
        elif one.aspect not in _ALWAYS_FAIR:
            parties = _parties(one, by_label)
            pairs = (
                pair for a, b in combinations(parties, 2) for pair in product(a.engines, b.engines)
            )
            if not all(_under_test(one.aspect, by_label[a], by_label[b]) for a, b in pairs):
                kept.append(replace(one, parties=parties))
    return kept


def _parties(found: Unequal, engines: dict[str, Engine]) -> tuple[Party, ...]:
    def counts(label: str) -> bool:
        engine = engines.get(label)
        return engine is not None and (found.aspect == "scale" or not registry.is_perfect(engine))

    parties = (Party(one.value, tuple(filter(counts, one.engines))) for one in found.parties)
    return tuple(party for party in parties if party.engines)


def _under_test(aspect: Aspect, one: Engine, other: Engine) -> bool:
    differs = (one.options.get(key) != other.options.get(key) for key in _SETTINGS.get(aspect, ()))
    return one.model().name == other.model().name and any(differs)
