"""The plain shapes that calibration times. Validation uses none of them."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

Nodes = dict[str, Any]

SLEEP = 0.025  # long enough for caches to go cold
NAP = 0.0002
SLOW = 0.005  # a slow consumer or layer


class Probe(NamedTuple):
    """A shape to time, with the settings that bring some cost out."""

    nodes: Nodes
    settings: Mapping[str, object]


@dataclass(frozen=True, eq=False)
class Variant:
    """One way to run a real engine, with overheads of its own."""

    name: str
    settings: Mapping[str, object]
    unused: tuple[str, ...] = ()  # the costs that it does not have
    instant: Sequence[Probe] = ()  # beside those that every variant is timed on
    sleeping: Sequence[Probe] = ()
    validated: bool = True  # whether validation's cases take turns on it


def some_of(chances: Mapping[str, tuple[float, object]], rng: random.Random) -> dict[str, Any]:
    """Some of these settings, each with the chance that stands before its value."""
    return {key: value for key, (chance, value) in chances.items() if rng.random() < chance}


def chain(length: int, time: float) -> Nodes:
    """Nodes in a row."""
    return stencil(length, 1, time)


def stencil(steps: int, width: int, time: float) -> Nodes:
    """Task Bench's pattern: each task waits for its own column, and for the two beside it."""
    return {
        f"n{step}_{place}": {
            "time": time,
            "after": [
                f"n{step - 1}_{other}" for other in range(width) if step and abs(other - place) <= 1
            ],
        }
        for step in range(steps)
        for place in range(width)
    }


def fan(width: int, time: float) -> Nodes:
    """Nodes side by side, and one that joins them."""
    wide = stencil(1, width, time)
    return wide | {"join": {"time": time, "after": [*wide]}}


def groups(steps: int, width: int, inner: Nodes) -> Nodes:
    """A stencil of groups, each holding `inner`."""
    outer = stencil(steps, width, 0)
    return {name: {"after": node["after"], "nodes": inner} for name, node in outer.items()}


def repeated(how: str, count: int, inner: Nodes) -> Nodes:
    """A `map` or a `loop` over `inner`."""
    return {"all": {how: count, "nodes": inner}}


def stream(chunks: int) -> Nodes:
    """One node that streams in no time."""
    return {"talk": {"stream": {"chunks": chunks}}}


def instant() -> dict[str, Nodes]:
    """The shapes whose nodes take next to no time, so that a run is all overhead."""
    return {
        "one node": chain(1, 0),
        "chain of 4": chain(4, 0),
        "chain of 16": chain(16, 0),
        "fan of 4": fan(4, 0),
        "fan of 16": fan(16, 0),
        "stencil": stencil(4, 3, 0),
        "one group": groups(1, 1, chain(1, 0)),
        "groups in a row": groups(4, 1, chain(2, 0)),
        "groups side by side": groups(1, 4, chain(2, 0)),
        "empty map": repeated("map", 0, chain(1, 0)),
        "map": repeated("map", 12, chain(1, 0)),
        "map of pairs": repeated("map", 4, chain(2, 0)),
        "loop": repeated("loop", 8, chain(1, 0)),
        "loop of fans": repeated("loop", 3, fan(2, 0)),
        "napping chain": chain(12, NAP),
        "short stream": stream(1),
        "long stream": stream(200),
    }


def sleeping() -> dict[str, Nodes]:
    """The shapes whose nodes sleep, which shows what it costs to wake."""
    return {
        "one sleeping node": chain(1, SLEEP),
        "sleeping chain": chain(4, SLEEP),
        "sleeping fan": fan(4, SLEEP),
        "sleeping groups": groups(2, 1, chain(1, SLEEP)),
        "sleeping map": repeated("map", 3, chain(2, SLEEP)),
        "sleeping loop": repeated("loop", 3, chain(1, SLEEP)),
    }
