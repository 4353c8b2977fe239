"""What a check finds, as values. Times are in seconds, and a change of 0.31 is 31% slower."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from stepgap.checking.work import Count


class Verdict(StrEnum):
    """The outcome of a check, or of a part of one. From best to worst."""

    PASS = "pass"
    UNDECIDED = "undecided"
    REGRESSION = "regression"


def worst(*verdicts: Verdict) -> Verdict:
    """The verdict on a whole that has these parts."""
    return max(verdicts, key=list(Verdict).index, default=Verdict.PASS)


@dataclass(frozen=True)
class Change:
    """A figure on both sides, and how it changed, with an interval."""

    baseline: float
    new: float
    change: float
    low: float
    high: float
    verdict: Verdict = Verdict.PASS


@dataclass(frozen=True)
class Timing:
    """Latency or first output, seen in up to three ways. Each is None where it cannot be had."""

    p95: Change | None
    typical: Change | None  # the medians, and the factor by which all runs are slower
    heaviest: Change | None  # the same for the tenth of the runs that had most to do
    equal_work: bool  # whether those two allow for how much each run had to do
    cleared: bool  # whether the clock is sure enough that any added work fits the allowance

    @property
    def verdict(self) -> Verdict:
        """The worst of the three."""
        return worst(*(one.verdict for one in (self.p95, self.typical, self.heaviest) if one))


@dataclass(frozen=True)
class Counted:
    """The mean of a count over the successful runs of both sides."""

    count: Count
    baseline: float
    new: float
    changed: bool  # beyond doubt
    verdict: Verdict = Verdict.PASS


@dataclass(frozen=True)
class NodeChange:
    """The median time of a node that changed beyond doubt. None on a side that never ran it."""

    node: str
    baseline: float | None
    new: float | None


@dataclass(frozen=True)
class Limit:
    """The new runs against the most that their P95 may be."""

    limit: float
    p95: float | None  # of the successful runs; None if they are too few
    over: int  # the runs that took longer
    failed: int  # those that count as over it too, because no baseline judges them
    runs: int  # that were counted
    verdict: Verdict


@dataclass(frozen=True)
class Side:
    """Where one side's runs came from, and how many there were."""

    name: str
    engine: str | None  # None for observed runs
    runs: int
    failed: int
    exact: bool  # one run stands for all


@dataclass(frozen=True)
class Obstacle:
    """What keeps the clock from being read."""

    reason: Literal["few_runs", "overloaded", "guessed"]
    side: Literal["new", "baseline"]
    verdict: Verdict = Verdict.UNDECIDED


@dataclass(frozen=True)
class Caveat:
    """Something that was not compared, or was compared in a special way."""

    about: Literal["output_unseen", "output_lost", "counts_differ", "pauses", "guessed", "remark"]
    side: Literal["new", "baseline"] | None = None
    text: str = ""  # of a remark, on what was left out when that side was read


@dataclass(frozen=True)
class Judged:
    """One series of new runs, against its baseline and the limit."""

    title: str  # which of several in a folder; empty if it is the only one
    new: Side
    baseline: Side | None
    max_slower: float
    latency: Timing | None = None
    first_output: Timing | None = None
    limit: Limit | None = None
    failures: Verdict = Verdict.PASS
    counts: list[Counted] = field(default_factory=list)
    nodes: list[NodeChange] = field(default_factory=list)
    obstacles: list[Obstacle] = field(default_factory=list)
    caveats: list[Caveat] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        """The worst of its parts."""
        parts = (self.latency, self.first_output, self.limit, *self.counts, *self.obstacles)
        return worst(self.failures, *(part.verdict for part in parts if part))
