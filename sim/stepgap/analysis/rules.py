"""The rules of an engine that can be left out, so as to find what each one costs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from stepgap.analysis.results import Result
from stepgap.engines import Engine
from stepgap.scenario.settings import Resources
from stepgap.text import quote

_HELD = ("queue", "barrier")  # behind a barrier, a wait for a turn can hide in the step's straggler


@dataclass(frozen=True)
class Rule:
    """One rule, and two simulated engines that differ in nothing else.

    It brings its own noun phrases, so a new rule needs no change to `reporting`.
    """

    name: str  # such as "barrier" or "workers"
    subject: str  # as in "SUBJECT costs this run 1.0 s"
    kept: Engine
    dropped: Engine
    parameter: str | None = None  # which one, such as a resource's name
    cause: str | None = None  # of the waits that it makes, if a trace tells them from others
    waited: str | None = None  # as in "C waited 2.0 s WAITED"
    signs: tuple[str, ...] = ()  # if given, it costs nothing unless one is on a critical path


def rules(result: Result) -> Iterator[Rule]:
    """Those that were in force for this result. A real engine's are priced on its model."""
    model = result.engine.model()
    settings, specs = model.settings, [node.spec for node in result.dealer.scenario.nodes]
    if model.stepped:
        yield _barrier(model)
    if settings.cap() and _queued(result):
        yield _workers(model)
    if any(spec.parallel for spec in specs):
        subject, free = "the limit on parallel items", model.changed("parallel")
        yield Rule("parallel", subject, model, free, None, "queue", "for its turn", _HELD)
    if settings.rate and settings.slots:
        free = model.changed(slots=None)
        yield Rule("slots", "the limit on slots", model, free, signs=("queue",))
    for name in (name for name, limit in settings.resources.items() if limit):
        free = model.changed(resources=Resources(settings.resources | {name: None}))
        yield Rule("resource", f"the limit on {quote(name)}", model, free, name, signs=_HELD)
    if settings.dispatch:
        subject, free = "the dispatcher", model.changed(dispatch=0.0)
        yield Rule("dispatch", subject, model, free, None, "dispatcher", "for the dispatcher")
    if model.family == "graphon" and any(spec.retry for spec in specs):
        subject, free = "sleeping retries on the dispatcher", model.changed("stall")
        yield Rule("stall", subject, model, free, None, "dispatcher", "for the dispatcher")
    if settings.version != "0.8":
        subject = f"the pool of {settings.version}, against that of 0.8,"
        yield Rule("pool", subject, model, model.changed(version="0.8"), settings.version)
    if settings.persist or settings.checkpointer == "sqlite":
        free = model.changed(persist=0.0, checkpointer=None)
        yield Rule("persist", "persistence", model, free, None, "persist", "for a write")
    if settings.delivery:
        free = model.changed(delivery=0.0)
        yield Rule("delivery", "the consumer", model, free, None, "delivery", "for the consumer")
    if settings.crash is not None:
        free = model.changed(crash=None, persist=settings.persist or 0.0)
        yield Rule("crash", "the crash", model, free)


def besides_scheduling(engine: Engine) -> tuple[str, ...]:
    """Noun phrases for what else a perfect engine goes without, and so shares the blame."""
    settings = engine.settings
    present = {
        "writes": settings.persist or settings.checkpointer == "sqlite",
        "the consumer": settings.delivery,
        "the crash": settings.crash is not None,
    }
    return tuple(phrase for phrase, holds in present.items() if holds)


def _barrier(model: Engine) -> Rule:
    # Checkpoints, hand-written joins and overheads come with steps, so both sides go without.
    plain = model
    if model.family == "langgraph" or model.settings.saver(False):
        plain = model.changed(
            persist=None, crash=None, durability="exit", join="resolved", overhead=False
        )
    free = plain.changed("barrier") if model.family == "langgraph" else replace(plain, name="ready")
    signs = (*_HELD, "pause")
    return Rule("barrier", "the barrier", plain, free, None, "barrier", "at the barrier", signs)


def _workers(model: Engine) -> Rule:
    # An old Graphon's pool is a rule of its own, and is slow to simulate with no cap.
    capped = model.changed(version="0.8")
    free = capped.changed(workers=10**9 if model.settings.mode == "sync" else None)
    # A trace does not tell a wait for a worker from one for a resource.
    cause = None if model.settings.resources else "queue"
    return Rule("workers", "the worker limit", capped, free, None, cause, "for a worker")


def _queued(result: Result) -> bool:
    """Whether any run may have been held up by a task that waited for a worker."""
    if np.nansum(result.values("queue")):
        return True
    return bool(result.values("barrier").any() and np.nansum(result.values("queue_wait")))
