"""Changes to how the engine is set up, each with what it gives up."""

from collections.abc import Iterator

from stepgap.advice import limits
from stepgap.advice.trials import Change, Setup, Trials

_DURABILITY = {
    "async": "A step starts before the last one is saved, so a crash can repeat finished nodes.",
    "exit": "Nothing is saved until the run ends or pauses, so a crash repeats all of it.",
}


def changes(trials: Trials) -> Iterator[Change]:
    yield from limits.changes(trials)
    for change in (*_storage(trials.base), *_dispatcher(trials.base)):
        if trials.promising(trials.score(change.setup)):
            yield change


def _set(base: Setup, sentence: str, price: str, **settings: object) -> Change:
    return Change("setting", sentence, base.changed(**settings), price, {"settings": settings})


def _storage(base: Setup) -> Iterator[Change]:
    settings = base.engine.settings
    if not base.engine.stepped or not (saver := settings.saver(base.scenario.pauses)):
        return
    # A durability can be all that asks for a checkpointer, which must not go with it.
    kept = {"checkpointer": saver} if "checkpointer" in base.engine.keys else {}
    looser = {"sync": ["async", "exit"], "async": ["exit"], "exit": []}[settings.durability]
    for mode in looser:
        sentence = f"Change durability from {settings.durability} to {mode}."
        yield _set(base, sentence, _DURABILITY[mode], durability=mode, **kept)
    if saver == "sqlite" and settings.crash is None:
        price = "Checkpoints die with the process, so no run can resume after a restart."
        yield _set(base, "Keep checkpoints in memory, not SQLite.", price, checkpointer="memory")


def _dispatcher(base: Setup) -> Iterator[Change]:
    settings = base.engine.settings
    if settings.persist and not base.engine.stepped:
        sentence = "Move writes off the dispatcher, to a background queue."
        price = "Records lag behind the run, and a crash loses those still queued."
        yield _set(base, sentence, price, persist=0.0)
    if settings.dispatch:
        sentence = "Move the work done for each event off the dispatcher."
        price = "Whatever listens to events hears of them later, and cannot hold a run back."
        yield _set(base, sentence, price, dispatch=0.0)
    if settings.version != "0.8":
        sentence = f"Upgrade Graphon from {settings.version} to 0.8."
        price = "The pool is fixed at its full size, and the items of maps and loops share it."
        yield _set(base, sentence, price, version="0.8")
