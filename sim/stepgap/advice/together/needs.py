"""Which nodes may be moved, and which of them need each other."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

from stepgap.advice.safety.pairs import may_meet
from stepgap.engines.graphon.wiring import STAND_IN
from stepgap.scenario.access import OTHERS, Access, access_of
from stepgap.scenario.graph import Node, Scenario
from stepgap.workload.unrolled import Unrolled


@dataclass(frozen=True)
class Outlook:
    """How a search treats what stands between two nodes."""

    hopeful: bool = False  # whether it passes over what is only in doubt, such as side effects
    ignored: str | None = None  # a key that it passes over, to learn what that key costs


class Needs:
    """Answers for the nodes of one scenario, on an engine with or without a barrier."""

    def __init__(self, scenario: Scenario, barrier: bool):
        self.scenario, self.barrier = scenario, barrier
        self.access: Callable[[Node], Access] = cache(access_of)
        self.passable: Callable[[Node], bool] = cache(self._passable)
        self.seconds: Callable[[Node], float] = cache(self._seconds)

    def keys(self, first: Node, second: Node) -> frozenset[str]:
        """The keys for which `second` has to stay after `first`."""
        one, other = self.access(first), self.access(second)
        keys = one.writes & other.reads | (one.writes & other.writes) - one.reducers
        if not self.barrier:  # in a step, nodes do not see each other's writes
            keys |= one.reads & other.writes
        return keys - {OTHERS}

    def follows(self, first: Node, second: Node, outlook: Outlook) -> bool:
        """Whether `second` has to stay after `first`."""
        if self.keys(first, second) - {outlook.ignored}:
            return True
        if first.spec.answer and second.spec.answer:
            return True
        return not outlook.hopeful and self._in_doubt(first, second)

    def _in_doubt(self, first: Node, second: Node) -> bool:
        one, other = self.access(first), self.access(second)
        if one.guard or one.effects or other.effects:
            return True
        if may_meet(one.writes, other.reads | other.writes):
            return True
        if self.barrier and first.name < second.name:  # a step's writes are applied by name
            return False
        added = one.writes & other.writes
        return bool(added and (added | {OTHERS}) & self._read)

    def movable(self, node: Node) -> bool:
        """Whether it may start sooner, and others need not wait for it."""
        return len(node.spec.handles) == 1 and self.passable(node)

    def _passable(self, node: Node) -> bool:
        """Whether a node that does not depend on it, or on its choice, may start without it."""
        if node.spec.defer or node.name in self.scenario.added:
            return False
        if any(one.spec.pause or one.spec.shows is not None for one in node.walk()):
            return False
        return not (self._is_terminal(node) or self._holds_an_answer(node) or self._is_opaque(node))

    def _is_terminal(self, node: Node) -> bool:
        """Whether it is there to start or end its graph."""
        if any(source.spec.id == STAND_IN for source in node.inputs):
            return True  # one of several triggers
        if not self.seconds(node):
            return not node.inputs or not node.successors
        # A Dify app has one root.
        return (
            self.scenario.source == "dify" and not node.inputs and node.parent is self.scenario.root
        )

    def _holds_an_answer(self, node: Node) -> bool:
        """Whether an answer shows a variable that it changes, or a stream that may yet fail.

        An answer speaks as soon as any one path to it is clear, so a path around this node would
        show the old value, or the failed text.
        """
        if any(one.spec.assigns for one in node.walk()):
            return True
        unsettled = node.kind == "loop" or node.spec.on_error == "branch"
        return unsettled and not self._shown.isdisjoint(node.spec.writes or ())

    def _is_opaque(self, node: Node) -> bool:
        """Whether its reads are unknown, and it very likely needs what came before.

        People who write a scenario draw the edges that are needed, and a last node sums up.
        """
        reads = self.access(node).reads
        if OTHERS not in reads:
            return False
        drawn = not isinstance(self.scenario, Unrolled) and self.access(node) == Access()
        return drawn or not node.successors

    @cached_property
    def _read(self) -> frozenset[str]:
        return self.access(self.scenario.root).reads

    @cached_property
    def _shown(self) -> set[str]:
        answers = (node for node in self.scenario.nodes if node.spec.shows is not None)
        return {key for node in answers for key in self.access(node).reads}

    def _seconds(self, node: Node) -> float:
        """Roughly how long it takes, which is enough to pick what to simulate."""
        if not node.children:
            return node.spec.time.mean
        if count := node.spec.count:
            at_once = (node.spec.parallel or count.mean or 1) if node.spec.map else 1
            return self.seconds(node.children[0]) * max(count.mean / at_once, 1)
        ends: dict[Node, float] = {}
        for child in sorted(node.children, key=lambda child: child.level):
            ends[child] = self.seconds(child) + max(map(ends.__getitem__, child.inputs), default=0)
        return max(ends.values())
