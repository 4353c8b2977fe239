"""What a change does to the user's own LangGraph graph, as data. `patches/` makes code of it."""

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Rewiring:
    """A call of one of the functions in `patches/graphs.py`, on the subgraph at `path`."""

    function: Literal["group", "together", "join", "limit", "durability"]
    arguments: tuple[Any, ...]
    path: tuple[str, ...] = ()


@dataclass(frozen=True)
class Tried:
    """The mean seconds of some runs before and after a patch, with no limits and no overhead."""

    runs: int
    before: float
    after: float
    predicted: float  # the saving, on the same terms
    miscounted: tuple[str, ...]  # the nodes that ran more or less often than they should


Reason = Literal[
    "miscount",  # the node would run more or less often
    "sent",  # it is sent tasks from outside
    "routed",  # it is not the only member that a router outside leads to
    "handled",  # it has an error handler
    "overwrites",  # it bypasses a reducer
    "leaves",  # it may return a Command for the parent graph
    "stopped",  # the call names it as a breakpoint
    "remembers",  # it is a subgraph that keeps its state between calls, by its place in the graph
    "untracked",  # it is a key that is kept out of checkpoints
    "timed",  # its graph has a `step_timeout`
    "missing",  # the graph has no such node
    "hidden",  # it is no compiled graph, though the change is inside it
    "repeated",  # it is a scenario's map or loop, and the change is inside it
]


@dataclass(frozen=True)
class Obstacle:
    """Why a change has no patch."""

    reason: Reason
    node: str
    kind: Literal["obstacle"] = "obstacle"
