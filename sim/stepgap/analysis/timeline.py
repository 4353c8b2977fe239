"""One run as a list of bars, for text, JSON and charts."""

from dataclasses import dataclass

import numpy as np

from stepgap.analysis.causes import CAUSES, since_work
from stepgap.analysis.gaps import Gaps
from stepgap.columns import SECOND, Floats
from stepgap.scenario.attempts import Outcome

STATUS = {
    Outcome.OK: "ok",
    **dict.fromkeys((Outcome.TOLERATED, Outcome.RETRY, Outcome.FATAL), "failed"),
    Outcome.PAUSED: "paused",
    Outcome.CANCELLED: "cancelled",
    Outcome.LOST: "lost",
}


@dataclass(frozen=True, slots=True)
class Bar:
    node: str
    label: str
    attempt: int
    status: str
    start: float
    finish: float
    gap: dict[str, float]  # the wait since its last-decided input, by cause
    critical: bool


@dataclass(frozen=True)
class Timeline:
    bars: list[Bar]  # by start
    latency: float  # until it returned or failed
    failed: bool
    tail: dict[str, float]  # from the last finish to the end of the run
    crash: float | None

    @property
    def end(self) -> float:
        """A failure can leave nodes running after the run has ended."""
        return max([self.latency, *(bar.finish for bar in self.bars)])

    @property
    def result(self) -> str:
        return f"{'failed at ' if self.failed else ''}{self.latency:.3f} s"


def timeline(gaps: Gaps) -> Timeline:
    """`gaps` holds one run."""
    trace = gaps.trace
    attempts = np.flatnonzero(~gaps.group)
    attempts = attempts[np.lexsort((gaps.level[attempts], trace.start[attempts]))]
    bars = [
        Bar(
            gaps.name(attempt),
            gaps.name(attempt, label=True),
            int(gaps.number[attempt]) + 1,
            STATUS[trace.outcome[attempt]],
            float(trace.start[attempt]) / SECOND,
            float(trace.finish[attempt]) / SECOND,
            _by_cause(parts),
            bool(gaps.critical[attempt]),
        )
        for attempt, parts in zip(attempts.tolist(), since_work(gaps, attempts), strict=True)
    ]
    tail = _by_cause(since_work(gaps, np.array([gaps.size]))[0])
    crash = float(gaps.crash[0]) / SECOND if np.isfinite(gaps.crash[0]) else None
    return Timeline(bars, float(trace.finish[0]) / SECOND, bool(trace.outcome[0]), tail, crash)


def _by_cause(parts: Floats) -> dict[str, float]:
    return {
        cause: part / SECOND for cause, part in zip(CAUSES, parts.tolist(), strict=True) if part
    }
