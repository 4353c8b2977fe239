"""Plain sentences on who waited, and what that cost.

A gap is not a cost. Every cost here comes from running the same draws again without the cause.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from stepgap.analysis import causes, load, measures, shares
from stepgap.analysis.gaps import Gaps
from stepgap.analysis.results import Result
from stepgap.analysis.savings import Reruns, Shortfall, saving, shortfall
from stepgap.columns import SECOND, Floats
from stepgap.engines import Engine
from stepgap.scenario.settings import Resources, Settings
from stepgap.statistics import NEGLIGIBLE, fewest_runs
from stepgap.text import duration, listed, plural, quote, shorten


@dataclass(frozen=True)
class _Trial:
    """One thing to take away."""

    subject: str
    cause: str
    waited: str
    before: Engine
    after: Engine
    signs: tuple[str, ...] = ()  # if it cost anything, one of these causes is on a critical path


_HELD = ("queue", "barrier")  # behind a barrier, a wait for a turn can hide in the step's straggler


def _trials(result: Result) -> Iterator[_Trial]:
    model, specs = result.engine.model(), [node.spec for node in result.dealer.scenario.nodes]
    settings = model.settings
    if model.stepped:
        # Checkpoints, hand-written joins and overheads come with steps, so both sides go without.
        plain = model
        if model.family == "langgraph" or settings.saver(False):
            plain = model.changed(
                persist=None, crash=None, durability="exit", join="resolved", overhead=False
            )
        free = (
            plain.changed("barrier")
            if model.family == "langgraph"
            else replace(plain, name="ready")
        )
        yield _Trial("the barrier", "barrier", "at the barrier", plain, free, (*_HELD, "pause"))
    if settings.cap() and _queued(result):
        # An old Graphon's pool has a trial of its own, and is slow to simulate with no cap.
        capped = model.changed(version="0.8")
        free = capped.changed(workers=10**9 if settings.mode == "sync" else None)
        # A trace does not tell a wait for a worker from one for a resource.
        cause = "" if settings.resources else "queue"
        yield _Trial("the worker limit", cause, "for a worker", capped, free)
    if any(spec.parallel for spec in specs):
        free = model.changed("parallel")
        yield _Trial("the limit on parallel items", "queue", "for its turn", model, free, _HELD)
    if settings.rate and settings.slots:
        yield _Trial("the limit on slots", "", "", model, model.changed(slots=None), ("queue",))
    for name in (name for name, limit in settings.resources.items() if limit):
        free = model.changed(resources=Resources(settings.resources | {name: None}))
        yield _Trial(f"the limit on {quote(name)}", "", "", model, free, _HELD)
    if settings.dispatch:
        yield _Trial(
            "the dispatcher", "dispatcher", "for the dispatcher", model, model.changed(dispatch=0.0)
        )
    if model.family == "graphon" and any(spec.retry for spec in specs):
        subject = "sleeping retries on the dispatcher"
        yield _Trial(subject, "dispatcher", "for the dispatcher", model, model.changed("stall"))
    if settings.version != "0.8":
        subject = f"the pool of {settings.version}, against that of 0.8,"
        yield _Trial(subject, "", "", model, model.changed(version="0.8"))
    if settings.persist or settings.checkpointer == "sqlite":
        free = model.changed(persist=0.0, checkpointer=None)
        yield _Trial("persistence", "persist", "for a write", model, free)
    if settings.delivery:
        yield _Trial(
            "the consumer", "delivery", "for the consumer", model, model.changed(delivery=0.0)
        )
    if settings.crash is not None:
        yield _Trial(
            "the crash", "", "", model, model.changed(crash=None, persist=settings.persist or 0.0)
        )


def _queued(result: Result) -> bool:
    """Whether any run may have been held up by a task that waited for a worker."""
    if np.nansum(result.values("queue")):
        return True
    return bool(result.values("barrier").any() and np.nansum(result.values("queue_wait")))


def findings(result: Result, reruns: Reruns) -> list[str]:
    """Who waited in all of a result's runs, and what that cost."""
    if result.load and result.overloaded:
        return [load.overload(result.load), *_failures(result)]
    observed = result.values("latency")
    if not np.isfinite(observed).any():
        return _failures(result)

    costs = []
    for trial in _trials(result):
        wait = _longest_wait(result.first, trial)
        if trial.signs and not (wait or any(result.values(sign).any() for sign in trial.signs)):
            continue
        before, after = (
            reruns.latencies(engine, result.dealer, result.runs)
            for engine in (trial.before, trial.after)
        )
        cost = saving(before, after)
        if wait or max(abs(cost.mean.seconds), abs(cost.p95.seconds)) > np.nanmean(observed) / 200:
            costs.append((cost.mean.seconds, _sentence(trial, wait, before, after, result)))
    costs.sort(key=lambda cost: -cost[0])
    sentences = [*_repeats(result), *(sentence for _, sentence in costs)]

    perfect = reruns.perfect(result.engine, result.dealer, observed)
    if result.engine.settings.join == "resolved" and not perfect.matters:
        sentences.insert(0, _not_the_scheduler(result, perfect.mean.seconds, perfect.runs))
    elif (own := _overhead(result)) > NEGLIGIBLE * (whole := sum(result.critical_path.values())):
        sentences.append(
            f"The engine's own overhead is {duration(own)} ({own / whole:.0%}) of a run."
        )
    elif not sentences and perfect.mean.seconds > 0:
        sentences.append(
            f"A run takes {duration(perfect.mean.seconds)} more than it would with no waits"
            f"{_unsettled(result)}."
        )
    unsettled = load.unsettled(result.load, result.runs) if result.load else []
    return unsettled + _failures(result) + sentences


def _unsettled(result: Result) -> str:
    return "" if result.settled else ", in a queue that has not settled"


def _overhead(result: Result) -> float:
    """A dispatcher that nothing else slows is overhead too."""
    settings, path = result.engine.settings, result.critical_path
    slowed = (
        settings.dispatch
        or settings.version != "0.8"
        or any(n.spec.retry for n in result.dealer.scenario.nodes)
    )
    return path.get("overhead", 0) + (0 if slowed else path.get("dispatcher", 0))


def _name(gaps: Gaps, attempt: int) -> str:
    return shorten(gaps.names([attempt], label=True)[0], 48)


def _longest_wait(gaps: Gaps, trial: _Trial) -> str:
    """Describe the run's longest wait for a cause, on the critical path if there is one there."""
    if not trial.cause or gaps.trace.outcome[0]:
        return ""
    starts = gaps.inner
    if trial.cause == "queue":  # an item waits for its map's limit, and any other task for a worker
        capped = [
            bool(n.parent and n.parent.spec.parallel) for n in gaps.trace.draws.scenario.nodes
        ]
        limited = gaps.trace.draws.lookup(capped, bool)[gaps.trace.task[starts]]
        starts = starts[limited == ("parallel" in trial.after.without)]
    waits = causes.split(gaps, starts)[:, causes.CAUSES.index(trial.cause)]
    waits *= waits > gaps.trace.finish[0] / 200
    if not waits.any():
        return ""
    on_path = waits * gaps.critical[starts]
    longest = (on_path if on_path.any() else waits).argmax()
    text = (
        f"{_name(gaps, starts[longest])} waited {duration(waits[longest] / SECOND)} {trial.waited}"
    )
    return (
        f"{text} for {_name(gaps, gaps.straggler[starts[longest]])}"
        if trial.cause == "barrier"
        else text
    )


def _sentence(trial: _Trial, wait: str, before: Floats, after: Floats, result: Result) -> str:
    def costs(seconds: float, whom: str) -> str:
        # A freer scheduler can be slower: under a cap it may start the wrong task first.
        verb = "saves" if seconds < 0 else "costs"
        return f"{trial.subject} {verb} {whom} {duration(abs(seconds)) if seconds else 'nothing'}"

    simulated = " (simulated on the same draws)" if result.engine.real else ""
    this_run = costs(saving(before[:1], after[:1]).mean.seconds, "this run")
    if result.runs == 1 or not result.random:
        return (
            f"{wait}; {this_run}{simulated}."
            if wait
            else f"{this_run[0].upper()}{this_run[1:]}{simulated}."
        )
    cost = saving(before, after)
    mean, tail, runs = cost.mean.seconds, cost.p95.seconds, cost.runs
    text = f"Over {plural(runs, 'run')}, {costs(mean, 'the mean run')}"
    if mean:
        text += f" ({abs(mean) / (cost.mean.latency or abs(mean)):.1%})"
    if tail and runs >= fewest_runs("p95"):
        text += f" and {'raises' if tail > 0 else 'lowers'} the P95 by {duration(abs(tail))}"
    text += _unsettled(result)
    return (
        f"In the first run, {wait}; {this_run}. {text}{simulated}."
        if wait
        else f"{text}{simulated}."
    )


def too_few(short: Shortfall, saves: str, where: str = "") -> str:
    """In place of clearing the scheduler."""
    takes = f"{short.needed:,} runs" if short.needed else "a settled queue"
    return (
        f"Too few runs to clear the scheduler: over {plural(short.runs, 'run')}{where} a perfect "
        f"one would {saves}, but it takes {takes} to tell."
    )


def _not_the_scheduler(result: Result, lost: float, runs: int) -> str:
    saves = f"save {duration(lost)}" if lost > 0 else "save nothing"
    if short := shortfall(runs, result.random, result.settled):
        return too_few(short, saves)
    text = f"The scheduler is not your problem: a perfect one would {saves}."
    path, scenario = result.critical_path, result.dealer.scenario
    work, turns, retries = result.node_work / runs, path.get("queue", 0), path.get("retry", 0)
    if path.get("barrier"):  # only then did runs wait for anything off their critical paths
        waited = shares.waited(scenario, result.batches(), np.flatnonzero(result.succeeded))
        work, retries = waited.holding / runs, waited.retries / runs
        turns = (waited.admission + waited.turns) / runs
    seconds, what = max(
        (work.max(), shorten(scenario.nodes[work.argmax()].title, 48)),
        (turns, "waiting for a turn"),
        (retries, "waiting to retry"),
        (person := result.mean("person"), "waiting for a person"),
        (path.get("pause", 0) - person, "running nodes that a pause must wait for"),
        key=lambda part: part[0],
    )
    if seconds and (share := seconds / sum(path.values())) >= 0.05:
        text += f" The most time goes to {what} ({share:.0%})."
    return text


def blamed(settings: Settings) -> str:
    """All that a perfect engine goes without, and the verb to go with it."""
    parts = [
        "Scheduling",
        *["writes"] * bool(settings.persist or settings.checkpointer == "sqlite"),
    ]
    parts += ["the consumer"] * bool(settings.delivery) + ["the crash"] * (
        settings.crash is not None
    )
    return f"{listed(parts)} cost{'' if parts[1:] else 's'}"


def _failures(result: Result) -> list[str]:
    if not result.failed:
        return []
    nodes = result.dealer.scenario.nodes
    names = listed([nodes[index].title for index, _ in result.nodes["failed"].most_common()])
    return [f"{result.failed:,} of {plural(result.runs, 'run')} failed, at {names}."]


def repeated_nodes(gaps: Gaps, *, label: bool = False) -> list[str]:
    again = np.flatnonzero(measures.repeated(gaps))
    again = again[np.argsort(gaps.trace.start[again], kind="stable")]
    return list(dict.fromkeys(gaps.names(again, label=label)))


def _repeats(result: Result) -> list[str]:
    if result.engine.settings.crash is None:
        return []
    gaps, run = result.first, "the first run" if result.random else "the run"
    if not np.isfinite(gaps.crash[0]):
        return [f"The crash missed {run}, which had ended or was paused."]
    if not (names := repeated_nodes(gaps, label=True)):
        return [f"After the crash, {run} repeated nothing."]
    time = duration(result.values("repeated_time")[0])
    return [
        f"After the crash, {run} repeated {listed(names)}: {time} of work, and any side effects."
    ]
