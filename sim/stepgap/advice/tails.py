"""Give up on a slow attempt and try again, where a node or a call has a long tail.

If attempts are independent, the expected time with a time-out t is E[min(T, t)] / P(T <= t)
(Luby, Sinclair and Zuckerman, 1993). That picks the time-out, and the simulation then prices it.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from math import ceil, floor, log, log10

import numpy as np

from stepgap.advice import edits
from stepgap.advice.actions import FreshRetries, TimingOut
from stepgap.advice.edits import tasks
from stepgap.advice.edits.names import Target
from stepgap.advice.safety import Safety, verdicts
from stepgap.advice.trials import Change, Setup
from stepgap.analysis.statistics import fewest_runs
from stepgap.columns import SECOND
from stepgap.errors import InputError
from stepgap.scenario.access import access_of
from stepgap.scenario.distributions import Distribution
from stepgap.scenario.graph import Node, Scenario
from stepgap.workload.attempts import Outcome
from stepgap.workload.observed import Observed

MOST_TARGETS = 2
MOST_CUT = 0.2  # the share of attempts that a time-out may end
LEAST_SAVED = 0.1  # of the mean time
ALL_FAIL = 1e-4  # the chance that every attempt times out
TIED = 0.5  # the correlation with its tokens at which a call's time counts as the request's doing
_MEDIANS = (1.5, 2, 3, 4, 6, 8, 12)  # the time-outs that are tried, as multiples of the median


@dataclass(frozen=True)
class _Cut:
    """A time-out, the `share` of attempts that it ends, and what it saves the mean attempt."""

    target: Target
    seconds: float
    share: float
    saved: float


def changes(base: Setup) -> Iterator[Change]:
    """For the longest tails that nothing shows to be tied to the request."""
    scenario = base.scenario
    nodes = {node.path: node for node in scenario.nodes}
    times = _observed(scenario) if isinstance(scenario, Observed) else _drawn(scenario)
    found = (_best_cut(scenario, nodes[target.node], target, time) for target, time in times)
    cuts = [*filter(None, found)]
    # A client's time-out is easier to set than a node's, and repeats less.
    callers = {cut.target.node for cut in cuts if cut.target.call}
    cuts = [cut for cut in cuts if cut.target.call or cut.target.node not in callers]
    for cut in sorted(cuts, key=lambda cut: -cut.saved)[:MOST_TARGETS]:
        with suppress(InputError):  # as when a steep backoff leaves no room for more attempts
            yield _change(base, nodes[cut.target.node], cut)


def _drawn(scenario: Scenario) -> Iterator[tuple[Target, Distribution]]:
    for node in scenario.nodes:
        if node.spec.time.random and "time" not in node.spec.assumed:
            yield Target(node.path), node.spec.time


def _observed(scenario: Observed) -> Iterator[tuple[Target, Distribution]]:
    """The times of what succeeded often enough to show a tail, unless its tokens explain them."""
    streamed: set[Target] = set()
    seen: dict[Target, list[tuple[int, int | None]]] = defaultdict(list)
    for node, task in tasks.passes(scenario, scenario.root):
        if (last := task.attempts[-1]).outcome is Outcome.OK:
            counts = [call.output_tokens for call in last.calls if call.output_tokens]
            seen[Target(node.path)].append((last.finish - last.start, sum(counts) or task.tokens))
        for call in last.calls:
            if call.first_token is not None:
                streamed |= {Target(node.path), Target(node.path, call.name)}
            if call.finish is not None and not call.failed:
                own = call.finish - call.start, call.output_tokens
                seen[Target(node.path, call.name)].append(own)
    for target, pairs in seen.items():
        if len(pairs) >= fewest_runs("p95") and target not in streamed and not _tied(pairs):
            yield target, Distribution("samples", tuple(length / SECOND for length, _ in pairs))


def _tied(pairs: list[tuple[int, int | None]]) -> bool:
    """Whether those with more tokens took longer. A retry would have as many."""
    counted = np.array([pair for pair in pairs if pair[1]], dtype=float)
    if len(counted) < len(pairs) / 2 or not counted.std(axis=0).all():
        return False
    return bool(np.corrcoef(counted.T)[0, 1] > TIED)


def _best_cut(scenario: Scenario, node: Node, target: Target, time: Distribution) -> _Cut | None:
    spec, dify = node.spec, scenario.source == "dify"
    if dify and not (spec.timeout and spec.retry):  # there, only an HTTP request can have both
        return None
    if spec.stream or spec.pause or not (median := time.median):  # users would see it start again
        return None
    wait = spec.retry.wait if spec.retry and not target.call else 0.0
    mean, cuts = time.mean_up_to(spec.timeout) if spec.timeout else time.mean, []
    for multiple in _MEDIANS:
        seconds = ceil(multiple * median) if dify else _rounded_up(multiple * median)
        share = time.chance_above(seconds)
        if 0 < share <= MOST_CUT and not (spec.timeout and spec.timeout <= seconds):
            saved = mean - (time.mean_up_to(seconds) + share * wait) / (1 - share)
            cuts.append(_Cut(target, seconds, share, saved))
    best = max(cuts, key=lambda cut: cut.saved, default=None)
    return best if best and best.saved > LEAST_SAVED * mean else None


def _rounded_up(seconds: float) -> float:
    """To two digits, as a person would set it."""
    places = 1 - floor(log10(seconds))
    return float(round(ceil(round(seconds * 10**places, 6)) / 10**places, places))


def _change(base: Setup, node: Node, cut: _Cut) -> Change:
    call, policy = cut.target.call, None if cut.target.call else node.spec.retry
    attempts = max(ceil(round(log(ALL_FAIL) / log(cut.share), 6)), 2)
    attempts = max(attempts, policy.attempts if policy else 0)
    edit = edits.Timeout(node.path, cut.seconds, call, attempts)
    harm = (verdicts.Repeats(call or node.title),) if call or access_of(node).effects else ()
    return Change(
        "timeout",
        TimingOut(node.title, call, cut.seconds, attempts, policy.wait if policy else 0.0),
        base.on(edit.applied(base.scenario)),
        (FreshRetries(round(cut.share, 6)),),
        {"node": node.path, "call": call, "timeout": cut.seconds, "attempts": attempts},
        (edit,),
        Safety((verdicts.SlowRequests(call or node.title), *harm)),
    )
