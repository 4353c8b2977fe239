"""What each attempt asks of resources: its requests, each with its moment and its tokens.

A node that `uses` a resource makes its `calls` in turn, which share each attempt's time and tokens
evenly. Any other node of an observed run makes a request for each of its calls to a model.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from stepgap.columns import Ints, Keys
from stepgap.scenario.distributions import fixed
from stepgap.scenario.schema import MAX_CALLS
from stepgap.workload import randomness
from stepgap.workload.draws import Draws, Request, Requests
from stepgap.workload.observed_runs import Call, CallKind, ObservedRun, ObservedTask
from stepgap.workload.sampler import Sampler

_SALTS = np.array([20, 21])  # of tokens and of calls
_NO_TOKENS, _ONE_CALL = fixed(0.0), fixed(1.0)
_MOST_TOKENS = 1e18  # far more than any bucket holds, and still a whole number to NumPy


def of_nodes(draws: Draws, rows: Ints, keys: Keys, seen: Mapping[int, int] = {}) -> Requests:
    """Those of the tasks in `rows`, whose nodes use a resource. Tokens not `seen` are drawn."""
    requests: Requests = {}
    for index in np.unique(draws.node[rows]).tolist():
        spec, own = draws.shapes.nodes[index].spec, draws.node[rows] == index
        sampler = Sampler([spec.tokens or _NO_TOKENS, spec.calls or _ONE_CALL])
        drawn = sampler(randomness.derive(keys[own, None], _SALTS))
        amounts = np.rint(np.minimum(drawn, [_MOST_TOKENS, MAX_CALLS])).astype(np.int64)
        columns = rows[own], keys[own], *amounts.T, draws.time[rows[own]]
        for row, key, tokens, calls, time in zip(*(one.tolist() for one in columns), strict=True):
            times = [one.time for one in tried] if (tried := draws.attempts.get(row)) else [time]
            # A retry sends the same prompts again.
            whole = (
                Request(spec.uses or "", 0, t, seen.get(row, tokens), key, True) for t in times
            )
            requests[row] = [[one] if calls == 1 else _split(one, calls) for one in whole]
    return requests


def _split(whole: Request, calls: int) -> list[Request]:
    """So many requests, each after the last, with the time and tokens of one between them."""
    time, tokens = whole.finish, whole.tokens
    return [
        whole._replace(
            start=time * number // calls,
            finish=time * (number + 1) // calls,
            tokens=tokens * (number + 1) // calls - tokens * number // calls,
        )
        for number in range(calls)
    ]


def counts(call: Call) -> bool:
    """Whether an observed call is demand on its model.

    One that failed and used no tokens may well have been refused. Its next try is the demand.
    """
    return call.kind is CallKind.MODEL and not (call.failed and tokens_of(call) is None)


def tokens_of(call: Call) -> int | None:
    """Input and output together. None if neither was recorded."""
    if call.input_tokens is None and call.output_tokens is None:
        return None
    return (call.input_tokens or 0) + (call.output_tokens or 0)


class ModelCalls(NamedTuple):
    """The observed calls to one model."""

    starts: list[int]  # microseconds since 1970
    tokens: list[int | None]

    @property
    def known(self) -> list[int]:
        """The tokens of those whose tokens were recorded."""
        return [count for count in self.tokens if count is not None]

    @property
    def usual(self) -> int:
        """The tokens that stand in for those of the others."""
        return round(fmean(self.known or [0]))


def by_model(runs: Iterable[ObservedRun]) -> dict[str, ModelCalls]:
    """The calls of some runs that are demand on a model, by that model's name."""
    models: dict[str, ModelCalls] = defaultdict(lambda: ModelCalls([], []))
    for run in runs:
        for attempt in (attempt for task in run.walk() for attempt in task.attempts):
            for call in filter(counts, attempt.calls):
                models[call.name].starts.append(run.started + call.start)
                models[call.name].tokens.append(tokens_of(call))
    return dict(models)


def of_observed(
    draws: Draws, tasks: Sequence[ObservedTask | None], usual: Mapping[str, int]
) -> Requests:
    """Those of a batch of observed runs.

    `tasks` has what was seen of each row, and `usual` each called model's usual tokens.
    """
    keys, requests = _keys(draws), Requests()
    rows = np.flatnonzero([name is not None for name in draws.uses])
    seen = {r: t.tokens for r in rows.tolist() if (t := tasks[r]) and t.tokens is not None}
    for row, attempts in of_nodes(draws, rows, keys[rows], seen).items():
        # Where calls share a node's resource, all of them must count against the same places.
        queues = draws.uses[row] not in usual
        requests[row] = [[one._replace(queues=queues) for one in own] for own in attempts]
    for row, number, calls in _calls(draws, tasks):
        task = tasks[row]
        assert task
        attempt, drawn = task.attempts[number], draws.attempts.get(row)
        time = drawn[min(number, len(drawn) - 1)].time if drawn else float(draws.time[row])
        stretch = time / max(attempt.finish - attempt.start, 1)
        own = requests.setdefault(row, [[] for _ in task.attempts])[number]
        for call in calls:
            start, finish = (
                min(max(round((moment - attempt.start) * stretch), 0), time)
                for moment in (call.start, attempt.finish if call.finish is None else call.finish)
            )
            tokens = usual.get(call.name, 0) if (known := tokens_of(call)) is None else known
            own.append(Request(call.name, start, max(start, finish), tokens, int(keys[row]), False))
        own.sort(key=lambda request: request.start)
    return requests


def _calls(
    draws: Draws, tasks: Sequence[ObservedTask | None]
) -> Iterator[tuple[int, int, list[Call]]]:
    """Each row and attempt with calls that count. A node's own `uses` stands for its calls."""
    for row, task in enumerate(tasks):
        if not task or draws.uses[row]:
            continue
        for number, attempt in enumerate(task.attempts):
            if not (calls := [*filter(counts, attempt.calls)]):
                continue
            if not draws.group[row]:
                yield row, number, calls
                continue
            # A group does no work, so a call made beside its tasks goes to the latest to start.
            working = sorted(_working(draws, tasks, row))
            for call in calls if working else ():
                started = (inner for start, inner in reversed(working) if start <= call.start)
                yield next(started, working[0][1]), 0, [call]


def _working(
    draws: Draws, tasks: Sequence[ObservedTask | None], group: int
) -> Iterator[tuple[int, int]]:
    """The start and row of each task that was seen to work inside `group`, at any depth."""
    for row in draws.children(group):
        if draws.group[row]:
            yield from _working(draws, tasks, row)
        elif (task := tasks[row]) and not draws.uses[row]:
            yield task.start, row


def _keys(draws: Draws) -> Keys:
    """A key for each row that does not depend on the batch, nor on how nodes are grouped."""
    seen, passes = Counter[tuple[int, str]](), []
    for pair in zip(draws.run.tolist(), (node.name for node in draws.nodes), strict=True):
        seen[pair] += 1
        passes.append(seen[pair])
    names = draws.lookup([randomness.key_of(node.name) for node in draws.shapes.nodes], np.uint64)
    in_run = randomness.derive(names, draws.run + draws.runs.start)
    return randomness.derive(in_run, np.array(passes))
