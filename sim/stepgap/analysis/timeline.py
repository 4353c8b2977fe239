"""One run as a list of bars, for text, JSON and charts."""

from dataclasses import dataclass

import numpy as np

from stepgap.analysis.gaps import CAUSES, Gaps
from stepgap.columns import SECOND, Floats
from stepgap.trace import Trace


@dataclass(frozen=True, slots=True)
class Bar:
    task: int
    node: str
    label: str
    attempt: int
    start: float
    finish: float
    gap: dict[str, float]  # the wait since its last-decided input, by cause
    critical: bool


@dataclass(frozen=True)
class Timeline:
    bars: list[Bar]  # by start
    latency: float
    tail: dict[str, float]  # from the last finish to the end of the run


def timeline(trace: Trace) -> Timeline:
    """`trace` holds one run."""
    gaps, draws = Gaps(trace), trace.draws
    tasks = np.flatnonzero(gaps.worked)
    tasks = tasks[np.lexsort((draws.node[tasks], gaps.level[tasks], trace.start[tasks]))]
    bars = [
        Bar(
            task,
            draws.name(task),
            draws.name(task, label=True),
            1,
            float(trace.start[task]) / SECOND,
            float(trace.finish[task]) / SECOND,
            _by_cause(parts),
            bool(gaps.critical[task]),
        )
        for task, parts in zip(tasks.tolist(), gaps.since_work(tasks), strict=True)
    ]
    tail = _by_cause(gaps.since_work(np.array([gaps.size]))[0])
    return Timeline(bars, float(trace.finish[0]) / SECOND, tail)


def _by_cause(parts: Floats) -> dict[str, float]:
    return {
        cause: part / SECOND for cause, part in zip(CAUSES, parts.tolist(), strict=True) if part
    }
