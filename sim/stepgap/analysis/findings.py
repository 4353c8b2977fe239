"""Plain sentences on who waited, and what that cost.

A gap is not a cost. Every cost here comes from running the same draws again without the cause.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from stepgap.analysis.gaps import CAUSES, Gaps
from stepgap.analysis.results import Result
from stepgap.columns import SECOND, Floats
from stepgap.engines import Engine
from stepgap.scenario.draws import Dealer
from stepgap.text import duration, plural, shorten

NEGLIGIBLE = 0.02  # of the mean latency
MAX_RUNS = 2000  # costs are means, which settle well before a P95 does


@dataclass(frozen=True)
class _Cause:
    waited: str
    subject: str

    def removed(self, cause: str, engine: Engine) -> Engine:
        if cause == "barrier":
            return replace(engine, name="ready")
        return engine.changed(workers=None) if cause == "queue" else engine.changed(dispatch=0.0)


_CAUSES = {
    "barrier": _Cause("at the barrier", "the barrier"),
    "queue": _Cause("for a worker", "the worker limit"),
    "dispatcher": _Cause("for the dispatcher", "the dispatcher"),
}


class Finder:
    """Finds for any results of one comparison, and shares the reruns between them."""

    def __init__(self) -> None:
        self._rerun = cache(self._simulate)

    def findings(self, result: Result) -> list[str]:
        runs = min(result.runs, MAX_RUNS)
        latency = result.seconds("latency")[:runs]
        gaps = Gaps(result.trace(0))
        waits = gaps.causes(gaps.inner)
        model = result.engine.model()
        modelled = self._latency(model, result.dealer, runs) if result.engine.real else latency

        costs = []
        for name, cause in _CAUSES.items():
            if (without := cause.removed(name, model)) == model:
                continue
            cost = modelled - self._latency(without, result.dealer, runs)
            wait = _longest_wait(gaps, waits[:, CAUSES.index(name)], name)
            if wait or cost.any():
                costs.append((cost.mean(), _sentence(wait, cause, cost, latency, result)))
        sentences = [sentence for _, sentence in sorted(costs, reverse=True)]

        ideal = model
        for name, cause in _CAUSES.items():
            ideal = cause.removed(name, ideal)
        lost = (latency - self._latency(ideal, result.dealer, runs)).mean()
        if lost <= NEGLIGIBLE * latency.mean():
            return [_not_the_scheduler(result, lost), *sentences]
        if (overhead := result.critical_path.get("overhead", 0)) > NEGLIGIBLE * latency.mean():
            share = f"{duration(overhead)} ({overhead / result.seconds('latency').mean():.0%})"
            sentences.append(f"The engine's own overhead is {share} of the critical path.")
        if not sentences:
            # Real sleeps overshoot, which shows only when tasks are tiny.
            sentences.append(f"A run takes {duration(lost)} more than its longest path.")
        return sentences

    def _latency(self, engine: Engine, dealer: Dealer, runs: int) -> Floats:
        return self._rerun(replace(engine, label=""), dealer, runs)

    def _simulate(self, engine: Engine, dealer: Dealer, runs: int) -> Floats:
        traces = map(engine.runner(), dealer.batches(runs))
        return np.concatenate([trace.finish[: len(trace.draws.runs)] for trace in traces]) / SECOND


def _longest_wait(gaps: Gaps, waits: Floats, cause: str) -> str:
    """Describe the run's longest wait for `cause`, on the critical path if there is one there."""
    on_path = waits * gaps.critical[gaps.inner]
    longest = (on_path if on_path.any() else waits).argmax()
    if not waits[longest]:
        return ""

    def name(task: int) -> str:
        return shorten(gaps.trace.draws.name(task, label=True), 48)

    task = gaps.inner[longest]
    text = f"{name(task)} waited {duration(waits[longest] / SECOND)} {_CAUSES[cause].waited}"
    return f"{text} for {name(gaps.straggler[task])}" if cause == "barrier" else text


def _sentence(wait: str, cause: _Cause, cost: Floats, latency: Floats, result: Result) -> str:
    def costs(seconds: float, whom: str) -> str:
        # A freer scheduler can be slower: under a cap it may start the wrong task first.
        verb = "saves" if seconds < 0 else "costs"
        return f"{cause.subject} {verb} {whom} {duration(abs(seconds)) if seconds else 'nothing'}"

    simulated = " (simulated on the same draws)" if result.engine.real else ""
    first = f"{wait}; {costs(cost[0], 'this run')}" if wait else ""
    if len(cost) == 1 or not result.dealer.scenario.random:
        text = first or _capital(costs(cost[0], "this run"))
        return f"{text}{simulated}."
    share = f", {abs(cost.mean()) / latency.mean():.1%} of its latency" if cost.mean() else ""
    mean = (
        f"Over {plural(len(cost), 'run')}, {costs(cost.mean(), 'the mean run')}{share}{simulated}."
    )
    return f"In the first run, {first}. {mean}" if first else mean


def _not_the_scheduler(result: Result, lost: float) -> str:
    saving = f"save {duration(lost)}" if lost > 0 else "save nothing"
    text = f"The scheduler is not your problem: a perfect one would {saving}."
    if result.node_work.any():
        node = result.dealer.scenario.nodes[result.node_work.argmax()]
        share = result.node_work.max() / SECOND / result.seconds("latency").sum()
        text += f" The most time goes to {shorten(node.label, 48)} ({share:.0%})."
    return text


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]
