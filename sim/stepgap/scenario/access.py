"""What a node does with its workflow's data: the names of the keys, and never their values."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from stepgap.scenario.graph import Node

OTHERS = "..."  # among keys, it means "and perhaps others"
_UNKNOWN = frozenset({OTHERS})


@dataclass(frozen=True)
class Access:
    """The keys that a node may read and write, on any input. By default nothing is known."""

    reads: frozenset[str] = _UNKNOWN
    writes: frozenset[str] = _UNKNOWN
    effects: bool = True  # it may change something outside the run, such as a database
    reducers: frozenset[str] = frozenset()  # the keys to which a write adds, and does not replace
    guard: bool = False  # it may be there to fail, so that what follows it does not run

    def __or__(self, other: "Access") -> "Access":
        return Access(
            self.reads | other.reads,
            self.writes | other.writes,
            self.effects or other.effects,
            self.reducers | other.reducers,
            self.guard or other.guard,
        )

    def as_keys(self) -> dict[str, Any]:
        """As a node of a scenario file holds it. What is unknown is left out."""
        keys: dict[str, Any] = {}
        if self.reads != _UNKNOWN:
            keys["reads"] = sorted(self.reads)
        if self.writes != _UNKNOWN:
            keys["writes"] = sorted(self.writes)
        if not self.effects:
            keys["effects"] = False
        if self.guard:
            keys["guard"] = True
        if reducers := self.reducers & self.writes:
            keys["reducers"] = sorted(reducers)
        return keys


NOTHING = Access(frozenset(), frozenset(), effects=False)


def combined(parts: Iterable[Access]) -> Access:
    """All that any of these does."""
    whole = NOTHING
    for part in {*parts}:
        whole |= part
    return whole


def access_of(node: Node) -> Access:
    """What a node's keys say. A group does what its nodes do, and whatever its own keys add."""
    spec = node.spec
    rest = combined(map(access_of, node.children)) if node.children else NOTHING
    unsaid = NOTHING if node.children else Access()
    writes = unsaid.writes if spec.writes is None else frozenset(spec.writes)
    own = Access(
        unsaid.reads if spec.reads is None else frozenset(spec.reads),
        writes,
        unsaid.effects if spec.effects is None else spec.effects,
        _reducers(node) & (writes | rest.writes),
        spec.guard,
    )
    return own | rest


def _reducers(node: Node | None) -> frozenset[str]:
    """Those of the innermost of the node, its groups and the scenario that lists any."""
    while node and node.spec.reducers is None:
        node = node.parent
    return frozenset(node.spec.reducers or ()) if node else frozenset()
