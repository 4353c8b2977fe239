"""One node of a scenario from all the observed passes through it: its times and its failures."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from itertools import pairwise
from statistics import fmean
from typing import Any

from stepgap.columns import SECOND
from stepgap.scenario.access import Access, combined
from stepgap.scenario.schema import MAX_ATTEMPTS, MAX_CALLS
from stepgap.text import listed, typed_time
from stepgap.workload import requests
from stepgap.workload.attempts import Outcome
from stepgap.workload.observed_runs import ObservedAttempt, ObservedRun, ObservedTask

Data = dict[str, Any]
_MOST_SAMPLES = 100
_FAILED = (Outcome.RETRY, Outcome.TOLERATED, Outcome.FATAL)
_BY_CHANCE = 0.01


def work(name: str, tasks: list[ObservedTask]) -> Data:
    """A node like these passes. If failures come in bursts, a choice of how often it fails."""
    if not _fails_in_bursts(tasks):
        return _work(tasks)
    counts = Counter(len(task.attempts) - 1 for task in tasks)
    ways = {f"x{count}": count for count in sorted(counts)}
    nodes: Data = {"failures": {"choose": {way: counts[count] for way, count in ways.items()}}}
    for way, count in ways.items():
        node = _work([task for task in tasks if len(task.attempts) - 1 == count])
        if count:
            node["fail"] = {"first": count, "time": node["fail"]["time"]}
        nodes[f"{name} failing {way}"] = {"after": [f"failures.{way}"]} | node
    return {"nodes": nodes}


def answering(node: Data, firsts: list[int]) -> Data:
    """A node of `work` as an answer, whose first chunks came so long after its start."""
    keys = {"answer": True, "stream": {"first": samples(firsts, _time), "chunks": 1}}
    if "nodes" not in node:
        return node | keys
    inside = node["nodes"].items()
    return node | {"nodes": {name: own if "choose" in own else own | keys for name, own in inside}}


def _fails_in_bursts(tasks: list[ObservedTask]) -> bool:
    """Whether all passes succeed in the end, and a retry surely fails more often than a first try.

    One chance for every attempt would then give far too few long waits.
    """
    for *earlier, last in (task.attempts for task in tasks):
        if last.outcome is not Outcome.OK or any(a.outcome is not Outcome.RETRY for a in earlier):
            return False
    retries = [len(task.attempts) - 1 for task in tasks if task.attempts[1:]]
    if not 1 < max(retries, default=0) < MAX_ATTEMPTS:
        return False
    from scipy.special import bdtrc  # the chance of more than so many successes

    chance = sum(retries) / (sum(retries) + len(tasks))
    return bool(bdtrc(sum(retries) - len(retries) - 1, sum(retries), chance) < _BY_CHANCE)


def _work(tasks: list[ObservedTask]) -> Data:
    """A node's times, failures, retries, pause, calls and data."""
    attempts = [attempt for task in tasks for attempt in task.attempts]
    failed = [attempt for attempt in attempts if attempt.outcome in _FAILED]
    ended = [attempt for attempt in attempts if attempt.outcome is Outcome.OK]
    node: Data = {"time": _times(ended or attempts)}
    if failed:
        chance = round(len(failed) / (len(failed) + len(ended)), 4)
        node["fail"] = {"chance": chance, "time": _times(failed)}
    gaps = defaultdict(list)
    for attempt, later in (pair for task in tasks for pair in pairwise(task.attempts)):
        gaps[attempt.outcome].append(max(later.start - attempt.finish, 0))
    if waits := gaps[Outcome.RETRY]:
        most = min(max(len(task.attempts) for task in tasks), MAX_ATTEMPTS)
        node["retry"] = {"attempts": most, "wait": _time(fmean(waits))}
    if any(attempt.outcome is Outcome.TOLERATED for attempt in failed):
        node["on_error"] = "continue"
    if pauses := gaps[Outcome.PAUSED]:  # it pauses in every run, so some pauses take no time
        node["pause"] = samples(pauses + [0] * (len(tasks) - len(pauses)), _time)
    node |= _demand(ended or attempts)
    return node | combined(task.access or Access() for task in tasks).as_keys()


def _demand(attempts: list[ObservedAttempt]) -> Data:
    """What these attempts ask of the model that they call. A node can use only one resource."""
    calls = [[*filter(requests.counts, attempt.calls)] for attempt in attempts]
    if len(models := {call.name for own in calls for call in own}) != 1:
        return {}
    node: Data = {"uses": models.pop()}
    if any(len(own) != 1 for own in calls):
        node["calls"] = samples([min(len(own), MAX_CALLS) for own in calls])
    tokens = ([*map(requests.tokens_of, own)] for own in calls)
    if any(known := [sum(filter(None, own)) for own in tokens if None not in own]):
        node["tokens"] = samples(known)
    return node


def calls_left_out(runs: Iterable[ObservedRun]) -> list[str]:
    """A note on any calls of these runs that the nodes made from them cannot stand for."""
    called = defaultdict(set)
    for task in (task for run in runs for task in run.walk()):
        for call in (call for attempt in task.attempts for call in attempt.calls):
            if requests.counts(call):
                called[task.name].add(call.name)
    if not (mixed := [name for name, models in called.items() if len(models) > 1]):
        return []
    return [
        f"Calls to several models, by {listed(mixed)}, count against no limit in this file. "
        "To put limits on them, give the traces themselves."
    ]


def _time(ticks: float) -> str:
    return typed_time(float(f"{ticks / SECOND:.3g}"))


def _times(attempts: list[ObservedAttempt]) -> object:
    return samples([attempt.finish - attempt.start for attempt in attempts], _time)


def samples(values: list[int], written: Callable[[int], object] = int) -> object:
    """One value, or all as samples. Of many, those at even steps through their order."""
    values, size = sorted(values), min(len(values), _MOST_SAMPLES)
    kept = [written(values[(2 * n + 1) * len(values) // (2 * size)]) for n in range(size)]
    return kept[0] if kept[0] == kept[-1] else {"samples": kept}
