"""The plain shapes that calibration times. Validation uses none of them."""

from typing import Any

Nodes = dict[str, Any]

SLEEP = 0.025  # long enough for caches to go cold
NAP = 0.0002
SLOW = 0.005  # a slow consumer or layer


def chain(length: int, time: float) -> Nodes:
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
    wide = stencil(1, width, time)
    return wide | {"join": {"time": time, "after": [*wide]}}


def groups(steps: int, width: int, inner: Nodes) -> Nodes:
    outer = stencil(steps, width, 0)
    return {name: {"after": node["after"], "nodes": inner} for name, node in outer.items()}


def repeated(how: str, count: int, inner: Nodes) -> Nodes:
    return {"all": {how: count, "nodes": inner}}


def stream(chunks: int) -> Nodes:
    return {"talk": {"stream": {"chunks": chunks}}}


def instant() -> dict[str, Nodes]:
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
    return {
        "one sleeping node": chain(1, SLEEP),
        "sleeping chain": chain(4, SLEEP),
        "sleeping fan": fan(4, SLEEP),
        "sleeping groups": groups(2, 1, chain(1, SLEEP)),
        "sleeping map": repeated("map", 3, chain(2, SLEEP)),
        "sleeping loop": repeated("loop", 3, chain(1, SLEEP)),
    }
