"""Changes to how the engine is set up, each with what it gives up."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from stepgap.advice import edits
from stepgap.advice.trials import Change, Setup, Trials, good_enough
from stepgap.analysis.load import SLOTS, limits
from stepgap.scenario.graph import Node
from stepgap.scenario.settings import Settings, merge
from stepgap.text import listed, printable

MOST_AT_ONCE = 2000  # as many threads as a real engine is given
MOST_MAPS = 5

_MORE_AT_ONCE = "More calls at once: check your providers' rate limits, and memory."
_DURABILITY = {
    "async": "A step starts before the last one is saved, so a crash can repeat finished nodes.",
    "exit": "Nothing is saved until the run ends or pauses, so a crash repeats all of it.",
}


def changes(trials: Trials) -> Iterator[Change]:
    found = [
        *_workers(trials),
        *_maps(trials),
        *_limits(trials),
        *_storage(trials.base),
        *_dispatcher(trials.base),
    ]
    return (change for change in found if trials.promising(trials.score(change.setup)))


def _set(base: Setup, sentence: str, price: str, **settings: object) -> Change:
    return Change("setting", sentence, base.changed(**settings), price, {"settings": settings})


def _fewest(trials: Trials, make: Callable[[int], Setup], now: int, most: int) -> int:
    """The least count from `now` up that gets the gain of `most`."""
    if now >= most:
        return now
    start, best = trials.score(make(now)), trials.score(make(most))
    if not trials.promising(best, start):
        return now
    goal = good_enough(start, best)
    low, high = now, most  # too few, and enough
    # Random times blur a large count, so its last few are not worth their trials.
    while high - low > (1 if trials.exact else max(1, high // 16)):
        middle = min(2 * low, (low + high) // 2)
        low, high = (low, middle) if trials.score(make(middle)) <= goal else (middle, high)
    return high


def _fewest_workers(trials: Trials, setup: Setup) -> int | None:
    """None if more would not help."""
    if not (cap := setup.engine.settings.cap()):
        return None
    count = _fewest(trials, lambda count: setup.changed(workers=count), cap, MOST_AT_ONCE)
    return count if count > cap else None


def _workers(trials: Trials) -> Iterator[Change]:
    base, settings = trials.base, trials.base.engine.settings
    if count := _fewest_workers(trials, base):
        key = "workers (max_concurrency)" if base.engine.family == "langgraph" else "workers"
        sentence = f"Raise {key} from {settings.cap():,} to {count:,}."
        yield _set(base, sentence, _MORE_AT_ONCE, workers=count)
    if "min_workers" in base.engine.keys:
        now, most = settings.min_workers, settings.workers or MOST_AT_ONCE
        count = _fewest(trials, lambda count: base.changed(min_workers=count), now, most)
        sentence = f"Raise min_workers from {now:,} to {count:,}."
        yield _set(base, sentence, "Each run starts more threads.", min_workers=count)


def _maps(trials: Trials) -> Iterator[Change]:
    capped = [node for node in trials.base.scenario.nodes if node.spec.parallel]
    for node in sorted(capped, key=lambda node: -node.size)[:MOST_MAPS]:
        yield from _parallel(trials, node)


def _parallel(trials: Trials, node: Node) -> Iterator[Change]:
    """A map and the pool can have the same limit, and then only raising both helps."""
    base, now = trials.base, node.spec.parallel or 0
    items = edits.data_of(base.scenario, node)["map"]["items"]

    def make(count: int) -> Setup:
        return base.on(
            edits.with_keys(base.scenario, node, map={"items": items, "parallel": count})
        )

    count = _fewest(trials, lambda n: make(n).changed(workers=MOST_AT_ONCE), now, MOST_AT_ONCE)
    if count == now:
        return
    settings, pool = {}, ""
    if workers := _fewest_workers(trials, make(count)):
        count = _fewest(trials, lambda n: make(n).changed(workers=workers), now, count)
        settings = {"workers": workers}
        pool = f", and workers from {base.engine.settings.cap():,} to {workers:,}"
    if count == now:  # the workers alone were the limit
        return
    sentence = f"Raise parallel on {listed([node.title])} from {now:,} to {count:,}{pool}."
    price = _MORE_AT_ONCE + " Items must no longer rely on running in order." * (now == 1)
    details = {"node": node.path, "parallel": count, "settings": settings}
    yield Change("setting", sentence, make(count).changed(**settings), price, details)


def _limits(trials: Trials) -> Iterator[Change]:
    """The slots and resources that runs share."""
    base, settings = trials.base, trials.base.engine.settings

    def given(key: str, count: int) -> dict[str, Any]:
        return merge({"resources": settings.resources}, Settings.read({key: count}).given())

    for key, now in limits(settings).items():
        make = partial(lambda key, count: base.changed(**given(key, count)), key)
        if (count := _fewest(trials, make, now, MOST_AT_ONCE)) > now:
            sentence = f"Raise {listed([printable(key)])} from {now:,} to {count:,}."
            price = "More workflow workers to pay for." if key == SLOTS else _MORE_AT_ONCE
            yield Change("setting", sentence, make(count), price, {"settings": {key: count}})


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
