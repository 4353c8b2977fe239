"""The changes of setting that each kind of engine allows, apart from raising its limits."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from stepgap.engines import Engine
from stepgap.scenario.graph import Scenario

_DURABILITY = {
    "async": "A step starts before the last one is saved, so a crash can repeat finished nodes.",
    "exit": "Nothing is saved until the run ends or pauses, so a crash repeats all of it.",
}


@dataclass(frozen=True)
class Switch:
    """A change that is worth trying.

    It brings its own words, so a new one needs no change to `reporting`.
    """

    name: str  # such as "durability"
    settings: Mapping[str, object]  # to run with
    instruction: str
    price: str  # what it gives up
    parameter: str | None = None  # which of several, such as the new durability


def switches(engine: Engine, scenario: Scenario) -> Iterator[Switch]:
    """Those that would change anything for this engine, as it is set."""
    yield from _storage(engine, scenario)
    yield from _dispatcher(engine)


def _storage(engine: Engine, scenario: Scenario) -> Iterator[Switch]:
    settings = engine.settings
    if not engine.stepped or not (saver := settings.saver(scenario.pauses)):
        return
    # A durability can be all that asks for a checkpointer, which must not go with it.
    kept = {"checkpointer": saver} if "checkpointer" in engine.keys else {}
    looser = {"sync": ["async", "exit"], "async": ["exit"], "exit": []}[settings.durability]
    for mode in looser:
        yield Switch(
            "durability",
            {"durability": mode, **kept},
            f"Change durability from {settings.durability} to {mode}.",
            _DURABILITY[mode],
            mode,
        )
    if saver == "sqlite" and settings.crash is None:
        yield Switch(
            "checkpointer",
            {"checkpointer": "memory"},
            "Keep checkpoints in memory, not SQLite.",
            "Checkpoints die with the process, so no run can resume after a restart.",
        )


def _dispatcher(engine: Engine) -> Iterator[Switch]:
    settings = engine.settings
    if settings.persist and not engine.stepped:
        yield Switch(
            "persist",
            {"persist": 0.0},
            "Move writes off the dispatcher, to a background queue.",
            "Records lag behind the run, and a crash loses those still queued.",
        )
    if settings.dispatch:
        yield Switch(
            "dispatch",
            {"dispatch": 0.0},
            "Move the work done for each event off the dispatcher.",
            "Whatever listens to events hears of them later, and cannot hold a run back.",
        )
    if settings.version != "0.8":
        yield Switch(
            "version",
            {"version": "0.8"},
            f"Upgrade Graphon from {settings.version} to 0.8.",
            "The pool is fixed at its full size, and the items of maps and loops share it.",
        )
