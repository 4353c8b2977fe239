"""Findings: who waited on one engine, and what that cost. `finder` makes them.

Times are in seconds, and nodes go by their titles.
"""

from dataclasses import dataclass
from typing import Literal

from stepgap.analysis.faults import FaultFinding
from stepgap.analysis.inequalities import StoredText
from stepgap.analysis.output_findings import OutputFinding
from stepgap.analysis.savings import Saving, Shortfall
from stepgap.workload.observed import REPRODUCED


@dataclass(frozen=True)
class Overloaded:
    """More work arrives than one limit can serve, so the queue only grows."""

    rate: float
    limit: str  # a key of the load's `use`
    use: float
    kind: Literal["overloaded"] = "overloaded"


@dataclass(frozen=True)
class OverLimit:
    """More work arrives than one limit allows. It refuses the rest, so no queue grows."""

    rate: float
    limit: str  # a key of the load's `use`
    use: float
    kind: Literal["over_limit"] = "over_limit"


@dataclass(frozen=True)
class Refusals:
    """A resource turned some requests away. The counts are those of a `providers.Tally`."""

    resource: str
    sent: int
    refused: int
    calls: int
    failed: int
    kind: Literal["refusals"] = "refusals"


@dataclass(frozen=True)
class TooLarge:
    """Some calls asked for more tokens than a resource's bucket holds, and so failed."""

    resource: str
    calls: int
    largest: int
    bucket: str  # such as "30000/min"
    kind: Literal["too_large"] = "too_large"


@dataclass(frozen=True)
class Unsettled:
    """The queue was still building up when the runs ended, so its waits read low."""

    use: float  # of the busiest limit
    runs: int
    needed: int
    kind: Literal["unsettled"] = "unsettled"


@dataclass(frozen=True)
class Failures:
    """Some runs failed."""

    failed: int
    runs: int
    nodes: tuple[str, ...]  # that failed them, the most frequent first
    kind: Literal["failures"] = "failures"


@dataclass(frozen=True)
class Crash:
    """What the first run had to do again after its crash."""

    hit: bool  # False if the run had ended by then, or was paused
    nodes: tuple[str, ...]
    seconds: float
    runs_differ: bool  # whether another run might have repeated something else
    kind: Literal["crash"] = "crash"


@dataclass(frozen=True)
class Wait:
    """The first run's longest wait under some rule."""

    node: str
    seconds: float
    cause: str
    phrase: str  # the rule's own, such as "for a worker"
    straggler: str | None  # the node that held a barrier


@dataclass(frozen=True)
class Cost:
    """What one of the engine's rules costs: the time that the same runs save without it."""

    rule: str
    parameter: str | None
    subject: str  # the rule's own noun phrase
    wait: Wait | None
    first_run: float
    all_runs: Saving | None  # None if the first run stands for all
    by_model: bool  # whether a real engine's model was run in its place
    settled: bool  # False in a queue that has not, where the true cost may be far higher
    few_observed: bool = False  # its runs are drawn from too few observed ones for a P95
    kind: Literal["cost"] = "cost"


@dataclass(frozen=True)
class MostTime:
    """The largest part of what runs waited for."""

    part: Literal["node", "turn", "rate_limit", "retry", "person", "before_pause"]
    node: str | None
    share: float


@dataclass(frozen=True)
class Cleared:
    """A perfect scheduler would save next to nothing, over enough runs to say so."""

    saving: Saving
    most: MostTime | None
    latency_only: bool = False  # whether one of its rules does delay first output
    kind: Literal["cleared"] = "cleared"


@dataclass(frozen=True)
class Undecided:
    """A perfect scheduler would save next to nothing on these runs, but they are too few."""

    saving: Saving
    shortfall: Shortfall
    kind: Literal["undecided"] = "undecided"


@dataclass(frozen=True)
class Overhead:
    """The engine's own code takes a notable part of the mean run."""

    seconds: float
    share: float
    kind: Literal["overhead"] = "overhead"


@dataclass(frozen=True)
class Loss:
    """A perfect scheduler would save time, though no single rule accounts for it."""

    saving: Saving
    settled: bool
    kind: Literal["loss"] = "loss"


@dataclass(frozen=True)
class Unexplained:
    """A notable part of the mean observed run is in no node, and in no wait that its model has."""

    seconds: float
    share: float
    threads: float = 0.0  # the seconds of it that were seen to be a wait for other runs' threads
    kind: Literal["unexplained"] = "unexplained"

    @property
    def large(self) -> bool:
        """Whether it is more than a model that fits may leave over, and so leads a headline."""
        return self.share > REPRODUCED


@dataclass(frozen=True)
class UnknownBarrier:
    """The runs' edges were inferred, which hides what the barrier costs."""

    kind: Literal["unknown_barrier"] = "unknown_barrier"


Finding = (
    Unexplained
    | UnknownBarrier
    | Overloaded
    | OverLimit
    | Refusals
    | TooLarge
    | Unsettled
    | Failures
    | Crash
    | Cost
    | Cleared
    | Undecided
    | Overhead
    | Loss
    | FaultFinding
    | OutputFinding
    | StoredText
)
