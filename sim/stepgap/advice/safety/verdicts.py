"""Whether a change is safe to make, as data. Nodes go by their titles."""

from dataclasses import dataclass
from typing import Literal

from stepgap.advice.actions import Action


@dataclass(frozen=True)
class UnknownData:
    """Does `node` use what `others` write? It would see them at another moment."""

    node: str
    others: tuple[str, ...]
    keys: tuple[str, ...]  # all that they write; empty if that is unknown too
    kind: Literal["unknown_data"] = "unknown_data"


@dataclass(frozen=True)
class SideEffects:
    """Does `node` change something outside the run? Its order with `others` would change."""

    node: str
    others: tuple[str, ...]
    kind: Literal["side_effects"] = "side_effects"


@dataclass(frozen=True)
class Race:
    """Does it matter who comes first? `node` uses a `key` that `writer` writes, with no edge."""

    key: str
    writer: str
    node: str
    kind: Literal["race"] = "race"


@dataclass(frozen=True)
class Guard:
    """Must `node` succeed before `others` start? It may be there to stop the run."""

    node: str
    others: tuple[str, ...]
    kind: Literal["guard"] = "guard"


@dataclass(frozen=True)
class AnswerOrder:
    """Does it matter which of two answers speaks first? That depends on timing, or on their ids."""

    nodes: tuple[str, ...]
    kind: Literal["answer_order"] = "answer_order"


@dataclass(frozen=True)
class OrderRead:
    """Do these `readers` depend on the order in which a reducer's `key` was added to?"""

    key: str
    readers: tuple[str, ...]
    kind: Literal["order_read"] = "order_read"


@dataclass(frozen=True)
class LinkedCalls:
    """Does any of the `calls` inside `node` need an earlier one?"""

    node: str
    calls: tuple[str, ...]
    kind: Literal["linked_calls"] = "linked_calls"


@dataclass(frozen=True)
class LinkedItems:
    """Does an item of the map `node` need an earlier one, through the nodes `inside`?"""

    node: str
    inside: tuple[str, ...]
    kind: Literal["linked_items"] = "linked_items"


@dataclass(frozen=True)
class Overlap:
    """May `nodes`, which may have side effects and now take turns, run at once?"""

    nodes: tuple[str, ...]
    kind: Literal["overlap"] = "overlap"


@dataclass(frozen=True)
class Repeats:
    """Is it harmless for `node` to run again after it was cut short?"""

    node: str
    kind: Literal["repeats"] = "repeats"


@dataclass(frozen=True)
class Unjudged:
    """Do these `nodes` share anything with those beside them? They are too many to ask of each."""

    nodes: tuple[str, ...]
    kind: Literal["unjudged"] = "unjudged"


@dataclass(frozen=True)
class SlowRequests:
    """Is it the request that makes a node or call slow? Then its retry is as slow."""

    name: str
    kind: Literal["slow_requests"] = "slow_requests"


@dataclass(frozen=True)
class NeedsTheWait:
    """Does a retry of a node or call succeed only because of the wait before it?"""

    name: str
    kind: Literal["needs_the_wait"] = "needs_the_wait"


@dataclass(frozen=True)
class OtherWays:
    """Can these `nodes` go on to others than their code, their declarations and the runs showed?"""

    nodes: tuple[str, ...]
    kind: Literal["other_ways"] = "other_ways"


@dataclass(frozen=True)
class ManyPaths:
    """The graph has too many paths to follow them all. Does the change matter on a rare one?"""

    kind: Literal["many_paths"] = "many_paths"


@dataclass(frozen=True)
class Breakpoint:
    """Where `node` pauses, does the caller read or edit the state, or rely on that moment?"""

    node: str
    kind: Literal["breakpoint"] = "breakpoint"


@dataclass(frozen=True)
class RunsAgain:
    """Is it harmful if a group's nodes run again when one of these `nodes` resumes?"""

    nodes: tuple[str, ...]
    kind: Literal["runs_again"] = "runs_again"


@dataclass(frozen=True)
class LastWins:
    """Can the reducer of `key` let an update by one of these `nodes` displace another's?"""

    key: str
    nodes: tuple[str, ...]
    kind: Literal["last_wins"] = "last_wins"


@dataclass(frozen=True)
class Interrupts:
    """These `nodes` may now interrupt at once. Does the caller resume without interrupt ids?"""

    nodes: tuple[str, ...]
    kind: Literal["interrupts"] = "interrupts"


@dataclass(frozen=True)
class Stepwise:
    """Do these `nodes` use a `key` whose value depends on the steps, such as `remaining_steps`?"""

    key: str
    nodes: tuple[str, ...]
    kind: Literal["stepwise"] = "stepwise"


@dataclass(frozen=True)
class ReducedTwice:
    """Does it matter that the reducer of `key` runs twice on each update from a group?"""

    key: str
    kind: Literal["reduced_twice"] = "reduced_twice"


@dataclass(frozen=True)
class LostJoin:
    """Can a run pause while a list edge into these `nodes` waits? LangGraph may then lose it."""

    nodes: tuple[str, ...]
    kind: Literal["lost_join"] = "lost_join"


@dataclass(frozen=True)
class Meant:
    """Is the join `node` meant to run `twice`, or else to be skipped?"""

    node: str
    twice: bool
    kind: Literal["meant"] = "meant"


@dataclass(frozen=True)
class ByHand:
    """The change has no patch. Made by hand, would it run any node more or less often?"""

    kind: Literal["by_hand"] = "by_hand"


Question = (
    ByHand
    | OtherWays
    | ManyPaths
    | Breakpoint
    | RunsAgain
    | LastWins
    | Interrupts
    | Stepwise
    | LostJoin
    | ReducedTwice
    | Meant
    | UnknownData
    | SideEffects
    | Race
    | Guard
    | AnswerOrder
    | OrderRead
    | LinkedCalls
    | LinkedItems
    | Overlap
    | Repeats
    | SlowRequests
    | NeedsTheWait
    | Unjudged
)


@dataclass(frozen=True)
class Reordered:
    """These `nodes` would add to a reducer's `key` in another order."""

    key: str
    nodes: tuple[str, ...]
    kind: Literal["reordered"] = "reordered"


@dataclass(frozen=True)
class Conflict:
    """`node` reads or writes a `key` that `writer` writes, so their order must stay."""

    key: str
    writer: str
    node: str
    use: Literal["reads", "writes"]
    kind: Literal["conflict"] = "conflict"


@dataclass(frozen=True)
class InTheWay:
    """A change is not advised, for one conflict on each key. It would have `saved` of the `p95`."""

    action: Action
    conflicts: tuple[Conflict, ...]
    saved: float
    p95: float
    kind: Literal["in_the_way"] = "in_the_way"


@dataclass(frozen=True)
class Safety:
    """What a change does to the data that nodes see. One with `conflicts` is never advised."""

    questions: tuple[Question, ...] = ()
    reordered: tuple[Reordered, ...] = ()
    conflicts: tuple[Conflict, ...] = ()

    @property
    def level(self) -> Literal["shown", "check"]:
        """`shown` if no node would see different data."""
        return "check" if self.questions or self.conflicts else "shown"

    def __or__(self, other: "Safety") -> "Safety":
        return Safety(
            tuple(dict.fromkeys(self.questions + other.questions)),
            tuple(dict.fromkeys(self.reordered + other.reordered)),
            tuple(dict.fromkeys(self.conflicts + other.conflicts)),
        )
