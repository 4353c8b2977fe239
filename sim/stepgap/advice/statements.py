"""The headline of some advice, and the notes that qualify it. `summary` makes them.

Times are in seconds.
"""

from dataclasses import dataclass
from typing import Literal

from stepgap.advice.actions import Action
from stepgap.advice.goal import Goal
from stepgap.advice.safety.verdicts import InTheWay
from stepgap.analysis.faults import FaultFinding
from stepgap.analysis.findings import Finding, OverLimit, Overloaded, Unexplained
from stepgap.analysis.notes import Note
from stepgap.analysis.savings import Saved, Shortfall


@dataclass(frozen=True)
class AllFailed:
    """No run succeeded, so there is no latency to improve."""

    kind: Literal["all_failed"] = "all_failed"


@dataclass(frozen=True)
class FewSucceeded:
    """So many runs fail that the rest are fewer than the `needed` for a P95."""

    succeeded: int
    runs: int
    needed: int
    kind: Literal["few_succeeded"] = "few_succeeded"


@dataclass(frozen=True)
class NeedsRoom:
    """A limit cannot keep up. Either these `sizes` or this `rate` would bring it to the `use`."""

    overloaded: Overloaded | OverLimit
    use: float
    sizes: tuple[tuple[str, int | str], ...]  # by setting
    rate: float
    users: int | None = None  # who ask at that rate, if the load is that of users
    kind: Literal["needs_room"] = "needs_room"


@dataclass(frozen=True)
class Culprit:
    """The node that matters most, with its share of a slow run and the share that is no work."""

    node: str
    share: float
    waiting: float


@dataclass(frozen=True)
class Best:
    """The best change, and the goal's figure with it."""

    action: Action
    p95: float


@dataclass(frozen=True)
class Sooner:
    """In advice on latency, the change that brings first output forward most."""

    action: Action
    before: float
    after: float


@dataclass(frozen=True)
class Diagnosis:
    """What a perfect scheduler would save of the figure that is the `goal`, and what to do."""

    p95: Saved
    besides: tuple[str, ...]  # noun phrases for what shares the blame with scheduling
    shortfall: Shortfall | None  # if the saving is small, why that does not clear the scheduler
    culprit: Culprit | None  # named if the saving is small
    best: Best | None
    unexplained: Unexplained | None = None  # if it is so large that it comes first
    faults: tuple[FaultFinding, ...] = ()  # mistakes in the recorded program, to mend before all
    goal: Goal = Goal()  # noqa: RUF009
    sooner: Sooner | None = None
    mean: Saved | None = None  # what it would save of the mean run, if only that is large
    kind: Literal["diagnosis"] = "diagnosis"


Headline = AllFailed | FewSucceeded | NeedsRoom | Diagnosis


@dataclass(frozen=True)
class NotConfirmed:
    """A change was left out, as it did not gain again on fresh draws."""

    action: Action
    kind: Literal["not_confirmed"] = "not_confirmed"


@dataclass(frozen=True)
class NothingVerified:
    """No run succeeded on the real engine."""

    kind: Literal["nothing_verified"] = "nothing_verified"


@dataclass(frozen=True)
class Rescue:
    """A change saves runs from failing, but is not ranked, since those runs raise the P95."""

    action: Action
    failed_before: int
    failed_after: int
    p95: float
    kind: Literal["rescue"] = "rescue"


@dataclass(frozen=True)
class BarrierLeft:
    """What the barrier costs slow runs even with groups."""

    seconds: float
    kind: Literal["barrier_left"] = "barrier_left"


@dataclass(frozen=True)
class NoGroups:
    """None was tried, because with this `join` a group would change which nodes run."""

    join: str
    kind: Literal["no_groups"] = "no_groups"


@dataclass(frozen=True)
class FailedRuns:
    """Some runs failed, and are in no P95."""

    failed: int
    runs: int
    kind: Literal["failed_runs"] = "failed_runs"


@dataclass(frozen=True)
class MoreRuns:
    """The runs that were `asked` for gave no P95, so more were made."""

    asked: int
    runs: int
    kind: Literal["more_runs"] = "more_runs"


@dataclass(frozen=True)
class FewObserved:
    """The observed runs that succeeded are fewer than the `needed` for a P95 that others share."""

    succeeded: int
    needed: int
    kind: Literal["few_observed"] = "few_observed"


@dataclass(frozen=True)
class RestsOnGuesses:
    """Some of the scenario's values are assumed."""

    kind: Literal["rests_on_guesses"] = "rests_on_guesses"


OwnNote = (
    NotConfirmed
    | InTheWay
    | NothingVerified
    | Rescue
    | BarrierLeft
    | NoGroups
    | FailedRuns
    | MoreRuns
    | FewObserved
    | RestsOnGuesses
)
AdviceNote = OwnNote | Note | Finding
