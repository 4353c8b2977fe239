"""What making one node faster would gain (after Coz; Curtsinger and Berger, 2015)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from stepgap.advice import edits
from stepgap.advice.actions import Drawback, Speeding
from stepgap.advice.trials import Change, Setup, Trials, slow_runs
from stepgap.analysis.gaps import Gaps
from stepgap.analysis.shares import waited
from stepgap.columns import Floats
from stepgap.scenario.graph import Node

SPEEDUP = 0.2
SCREEN_TASKS = 60_000
FULL_TASKS = 250_000
FEWEST_SCREENED, MOST_SCREENED = 6, 100
FEWEST_LISTED, MOST_LISTED = 2, 20


@dataclass(frozen=True)
class Profile:
    """Each node's time, as a share of the slow runs' latency."""

    holding: Floats  # while the run waited for it
    working: Floats
    unexplained: float  # the share that is no node's, and no wait either

    @property
    def waiting(self) -> float:
        """The share that goes to waiting for a turn, a retry or a person."""
        return float(1 - self.holding.sum() - self.unexplained)


def profile(trials: Trials) -> Profile:
    """Where the slowest of the screening runs spend their time."""
    base, runs = trials.base, trials.screen_runs
    slow = slow_runs(trials.latencies[:runs])
    traces = base.engine.model().traces(base.workload(trials.seed), runs)
    times, total = waited(base.scenario, map(Gaps, traces), slow), trials.latencies[slow].sum() or 1
    left = base.workload(trials.seed).unexplained(runs)[slow].sum()
    unexplained = float(left / total) if base.engine.model().carries_unexplained else 0.0
    return Profile(times.holding / total, times.working / total, unexplained)


def changes(trials: Trials, shares: Profile) -> Iterator[Change]:
    """The nodes that look most worth making faster."""
    screened = np.clip(
        trials.affordable(SCREEN_TASKS, trials.screen_runs), FEWEST_SCREENED, MOST_SCREENED
    )
    found = [_faster(trials.base, node) for node in _suspects(trials.base, shares)[:screened]]
    room = np.clip(trials.affordable(FULL_TASKS, trials.runs), FEWEST_LISTED, MOST_LISTED)
    if len(found) <= room:
        return iter(found)
    scored = sorted(((trials.score(c.setup), c) for c in found), key=lambda pair: pair[0])
    kept = [change for score, change in scored[:room] if trials.promising(score)]
    if np.isnan(trials.latencies).any() and not any(change is found[0] for change in kept):
        kept.append(found[0])  # rescuing the likeliest from time-outs would spoil its score
    return iter(kept)


def _suspects(base: Setup, shares: Profile) -> list[Node]:
    """Likeliest first. The time that the path spends on no node goes to those that hold workers."""
    queueing = max(shares.waiting, 0.01) / (shares.working.sum() or 1)
    blame = shares.holding + queueing * shares.working
    timed = [node for node in base.scenario.nodes if node.spec.time.mean]
    return sorted(timed, key=lambda node: -blame[node.index])


def _faster(base: Setup, node: Node) -> Change:
    edit = edits.Retime(node.path, factor=1 - SPEEDUP)
    action = Speeding(node.title, node.path, SPEEDUP)
    price = (Drawback("time_assumed"),) if "time" in node.spec.assumed else ()
    setup = base.on(edit.applied(base.scenario))
    return Change("node", action, setup, price, {"node": node.path}, edits=(edit,))
