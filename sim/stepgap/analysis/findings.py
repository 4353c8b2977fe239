"""Plain sentences on who waited, and what that cost.

A gap is not a cost. Every cost here comes from running the same draws again without the cause.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from stepgap.analysis import causes, load, measures
from stepgap.analysis.gaps import Gaps
from stepgap.analysis.results import Result
from stepgap.columns import SECOND, Floats
from stepgap.engines import Engine
from stepgap.scenario.settings import Resources, Settings
from stepgap.statistics import NEGLIGIBLE, P95_RUNS, percentile
from stepgap.text import duration, listed, plural, quote, shorten

MAX_RUNS = 2000
MAX_TASKS = 100_000  # a large graph gets fewer reruns


@dataclass(frozen=True)
class _Trial:
    """One thing to take away."""

    subject: str
    cause: str
    waited: str
    before: Engine
    after: Engine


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
        yield _Trial("the barrier", "barrier", "at the barrier", plain, free)
    if settings.cap() and np.nansum(result.values("queue")):
        # An old Graphon's pool has a trial of its own, and is slow to simulate with no cap.
        capped = model.changed(version="0.8")
        free = capped.changed(workers=10**9 if settings.mode == "sync" else None)
        # A trace does not tell a wait for a worker from one for a resource.
        cause = "" if settings.resources else "queue"
        yield _Trial("the worker limit", cause, "for a worker", capped, free)
    if any(spec.parallel for spec in specs):
        yield _Trial(
            "the limit on parallel items", "queue", "for its turn", model, model.changed("parallel")
        )
    if settings.rate and settings.slots:
        yield _Trial("the limit on slots", "", "", model, model.changed(slots=None))
    for name in (name for name, limit in settings.resources.items() if limit):
        free = model.changed(resources=Resources(settings.resources | {name: None}))
        yield _Trial(f"the limit on {quote(name)}", "", "", model, free)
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


class Finder:
    """Finds for any results of one comparison, and shares the reruns between them."""

    def __init__(self) -> None:
        self._rerun = cache(Engine.latencies)

    def findings(self, result: Result) -> list[str]:
        dealer = result.dealer
        if result.load and result.overloaded:
            return [load.overload(result.load), *_failures(result)]
        affordable = MAX_TASKS * result.runs // max(result.attempts, 1)
        # A queue's waits settle slowly, and each run depends on those around it.
        most = MAX_RUNS * (10 if result.load else 1)
        runs = min(result.runs, most, max(1, affordable))
        observed = result.values("latency")[:runs]
        if not np.isfinite(observed).any():
            return _failures(result)

        def latency(engine: Engine) -> Floats:
            if engine == result.engine:
                return observed
            return self._rerun(replace(engine, label=""), dealer, runs)

        costs = []
        for trial in _trials(result):
            wait = _longest_wait(result.first, trial)
            if trial.cause == "barrier" and not (wait or _held_at_barriers(result)):
                continue
            before, after = latency(trial.before), latency(trial.after)
            mean, tail = _cost(before, after)
            if wait or max(abs(mean), abs(tail)) > np.nanmean(observed) / 200:
                costs.append((mean, _sentence(trial, wait, before, after, result)))
        sentences = [*_repeats(result), *(sentence for _, sentence in sorted(costs, reverse=True))]

        perfect = latency(result.engine.perfect())
        mean, tail = _cost(observed, perfect)
        if result.engine.settings.join == "resolved" and _negligible(observed, perfect):
            sentences.insert(0, _not_the_scheduler(result, mean))
        elif (own := _overhead(result)) > NEGLIGIBLE * (
            whole := sum(result.critical_path.values())
        ):
            sentences.append(
                f"The engine's own overhead is {duration(own)} ({own / whole:.0%}) of a run."
            )
        elif not sentences and max(mean, tail) > 0:
            sentences.append(f"A run takes {duration(mean)} more than it would with no waits.")
        unsettled = load.unsettled(result.load, result.runs) if result.load else []
        return unsettled + _failures(result) + sentences


def _held_at_barriers(result: Result) -> bool:
    """If no critical path was, a rerun without them would find nothing."""
    return bool(result.values("barrier").any()) or result.dealer.scenario.pauses


def _cost(before: Floats, after: Floats) -> tuple[float, float]:
    """What a change saves at the mean and at the P95, on the runs that succeed both ways."""
    both = np.isfinite(before) & np.isfinite(after)
    if not both.any():
        return 0.0, 0.0
    tail = percentile(before[both], [95])[0] - percentile(after[both], [95])[0]
    return round(float((before - after)[both].mean()), 6), round(tail, 6)


def _negligible(observed: Floats, perfect: Floats) -> bool:
    mean, tail = _cost(observed, perfect)
    observed = observed[np.isfinite(observed)]
    return (
        mean <= NEGLIGIBLE * float(observed.mean())
        and tail <= NEGLIGIBLE * percentile(observed, [95])[0]
    )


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
    this_run = costs(_cost(before[:1], after[:1])[0], "this run")
    if result.runs == 1 or not result.random:
        return (
            f"{wait}; {this_run}{simulated}."
            if wait
            else f"{this_run[0].upper()}{this_run[1:]}{simulated}."
        )
    mean, tail = _cost(before, after)
    runs = int(np.isfinite(before - after).sum())
    text = f"Over {plural(runs, 'run')}, {costs(mean, 'the mean run')}"
    if mean:
        text += f" ({abs(mean) / np.nanmean(before):.1%})"
    if tail and runs >= P95_RUNS:
        text += f" and {'raises' if tail > 0 else 'lowers'} the P95 by {duration(abs(tail))}"
    return (
        f"In the first run, {wait}; {this_run}. {text}{simulated}."
        if wait
        else f"{text}{simulated}."
    )


def _not_the_scheduler(result: Result, lost: float) -> str:
    saving = f"save {duration(lost)}" if lost > 0 else "save nothing"
    text = f"The scheduler is not your problem: a perfect one would {saving}."
    path, runs = result.critical_path, result.runs - result.failed
    node = result.dealer.scenario.nodes[result.node_work.argmax()]
    seconds, what = max(
        (result.node_work.max() / runs, shorten(node.title, 48)),
        (path.get("queue", 0), "waiting for a turn"),
        (path.get("retry", 0), "waiting to retry"),
        (person := result.mean("person"), "waiting for a person"),
        (path.get("pause", 0) - person, "running nodes that a pause must wait for"),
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
