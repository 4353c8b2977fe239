"""Which of two nodes of one graph comes first, and so whose writes the other sees.

Edges order nodes on every engine. With a barrier, steps do too: a node sees all that was written
in earlier steps, whatever the edges say, and nothing from its own.
"""

from collections.abc import Container, Hashable
from enum import Enum
from functools import cached_property

from stepgap.advice.conditions import Conditions
from stepgap.scenario.graph import Node


class Turn(Enum):
    """When one node runs, beside another."""

    BEFORE = "before"
    AFTER = "after"
    SAME_STEP = "same step"
    EITHER = "either"  # it depends on times, or on the branches that a run takes


Step = tuple[Hashable, int]  # a moment that varies between runs, and the steps since then


class Order:
    """The order of one graph's nodes.

    An outline of observed runs lacks their routers and the edges that lead back. For one, `routed`
    says that any edge may be a router's, and `reentered` names the nodes that such edges lead to.
    """

    def __init__(
        self, graph: Node, *, barrier: bool, routed: bool = False, reentered: Container[str] = ()
    ):
        self.graph, self._barrier, self._routed = graph, barrier, routed
        self._nodes = sorted(graph.children, key=lambda node: node.level)
        self._reentered = {node for node in self._nodes if node.name in reentered}
        self._before: dict[Node, int] = {}  # bit masks, by place
        for node in self._nodes:
            self._before[node] = 0
            for source in node.inputs:
                self._before[node] |= self._before[source] | 1 << source.place

    def leads(self, one: Node, other: Node) -> bool:
        """Whether edges lead from `one` to `other`."""
        return bool(self._before[other] >> one.place & 1)

    def turn(self, one: Node, other: Node) -> Turn:
        """When `one` runs, in a run that has both."""
        if self.leads(one, other):
            return Turn.BEFORE
        if self.leads(other, one):
            return Turn.AFTER
        if not self._barrier:
            return Turn.EITHER
        (since, steps), (other_since, other_steps) = self._steps[one], self._steps[other]
        if since != other_since:
            return Turn.EITHER
        if steps == other_steps:
            return Turn.SAME_STEP
        if self._reentered:  # the later one may run beside the earlier one's next round
            return Turn.EITHER
        return Turn.BEFORE if steps < other_steps else Turn.AFTER

    def exclusive(self, one: Node, other: Node) -> bool:
        """Whether they lie on different branches of a chooser, so that no run has both."""
        return self.excludes(one, other, None)

    def excludes(self, one: Node, source: Node, taken_by: set[str] | None) -> bool:
        """Whether no run has both `one` and an edge that leaves `source` by these handles."""
        ways = self._ways[source] | ({source: taken_by} if taken_by else {})
        return any(
            chooser in ways and not handles & ways[chooser]
            for chooser, handles in self._ways[one].items()
        )

    @cached_property
    def _steps(self) -> dict[Node, Step]:
        when = Conditions(self.graph)
        steps: dict[Node, Step] = {}
        for node in self._nodes:
            earlier = {steps[source] for source in node.inputs} or {("start", 0)}
            # A skipped input takes no step, so a join's step is known only if none can be skipped.
            certain = len(earlier) == 1 or (
                len({since for since, _ in earlier}) == 1
                and not self._routed
                and len({when.runs(source) for source in node.inputs}) == 1
            )
            if node.spec.defer or node in self._reentered:
                steps[node] = node, 0
            elif certain:
                since, count = max(earlier, key=lambda step: step[1])
                steps[node] = since, count + 1
            else:
                steps[node] = frozenset(node.inputs), 1
        return steps

    @cached_property
    def _ways(self) -> dict[Node, dict[Node, set[str]]]:
        """For each node, the choosers that it can only be reached through, and by which handles."""
        ways: dict[Node, dict[Node, set[str]]] = {}
        for node in self._nodes:
            edges = [
                ways[source] | ({source: handles} if handles else {})
                for source, handles in node.inputs.items()
            ]
            ways[node] = {
                chooser: set().union(*(edge[chooser] for edge in edges))
                for chooser in (edges[0] if edges else ())
                if all(chooser in edge for edge in edges)
            }
        return ways
