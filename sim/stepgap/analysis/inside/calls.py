"""Model and tool calls, summed by name over every node, pass and run."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from stepgap.analysis.inside.spent import Tally, Use, waited_for
from stepgap.analysis.statistics import fewest_runs, percentile
from stepgap.columns import SECOND
from stepgap.workload.observed_runs import Call, CallKind, ObservedRun


@dataclass(frozen=True)
class CallTotals:
    """All the calls of one model or tool. Times are in seconds, and what was not seen is None."""

    kind: Literal["model", "tool"]
    name: str
    calls: int
    failed: int  # with those that never ended
    runs: int  # that made one or more
    p50: float | None  # of one call
    p95: float | None  # None if the calls are too few
    time: float  # in all runs, during which one or more were under way
    waited: float  # the part of that on the critical path, less the calls made inside these
    share: float  # `waited`, over the latency of all runs
    input_tokens: int | None
    output_tokens: int | None
    first_token: float | None  # the median, from a call's start


@dataclass
class _Seen:
    """What has been gathered so far under one name, in microseconds."""

    calls: list[Call] = field(default_factory=list)
    runs: int = 0
    time: int = 0
    waited: int = 0


def calls_by_name(runs: Sequence[ObservedRun]) -> tuple[CallTotals, ...]:
    """The totals of each model and tool, with the one that runs waited for longest first."""
    seen: dict[tuple[CallKind, str], _Seen] = defaultdict(_Seen)
    waited = Tally()
    for run in runs:
        own: dict[tuple[CallKind, str], list[Call]] = defaultdict(list)
        for task in run.walk():
            for attempt in task.attempts:
                for call in attempt.calls:
                    own[call.kind, call.name].append(call)
        for key, calls in own.items():
            one = seen[key]
            one.calls += calls
            one.runs += 1
            one.time += _covered(calls)
        if own:
            waited_for(run, open_failures=True, into=waited)
    for site, (_, time) in waited.items():
        if site.call and site.use is not Use.BACKOFF:
            seen[site.call].waited += time
    latency = sum(run.latency for run in runs)
    totals = (_totals(kind, name, one, latency) for (kind, name), one in seen.items())
    return tuple(sorted(totals, key=lambda one: (-one.waited, -one.time, one.name, one.kind)))


def _covered(calls: list[Call]) -> int:
    """The time during which any of the calls was under way."""
    total = reached = 0
    for call in sorted(calls, key=lambda call: call.start):
        if call.finish is not None and call.finish > reached:
            total += call.finish - max(call.start, reached)
            reached = call.finish
    return total


def _totals(kind: CallKind, name: str, seen: _Seen, latency: int) -> CallTotals:
    calls = seen.calls
    times = [call.finish - call.start for call in calls if call.finish is not None]
    firsts = [call.first_token - call.start for call in calls if call.first_token is not None]
    return CallTotals(
        kind="model" if kind is CallKind.MODEL else "tool",
        name=name,
        calls=len(calls),
        failed=sum(call.failed or call.finish is None for call in calls),
        runs=seen.runs,
        p50=_percentile(times, 50),
        p95=_percentile(times, 95) if len(times) >= fewest_runs("p95") else None,
        time=seen.time / SECOND,
        waited=seen.waited / SECOND,
        share=round(seen.waited / latency, 6) if latency else 0.0,
        input_tokens=_sum([call.input_tokens for call in calls]),
        output_tokens=_sum([call.output_tokens for call in calls]),
        first_token=_percentile(firsts, 50),
    )


def _percentile(times: list[int], rank: int) -> float | None:
    return percentile(np.array(times, float), [rank])[0] / SECOND if times else None


def _sum(counts: list[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None
