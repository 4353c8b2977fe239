"""When each node of one graph runs, whatever the odds of its branches.

A *fact* is that some node ran and ended in one way, and is one bit. A *condition* is a mask that
holds if any of its facts does. Each mask includes every fact known to imply it, so equal masks are
the same condition. Unequal masks may be too, which can only cost a group, never make a wrong one.
"""

from collections.abc import Iterable
from functools import reduce
from operator import or_

from stepgap.scenario.graph import Node

_STARTED = 1  # the fact that the graph runs at all


class Conditions:
    """The condition under which each node of one graph runs, or an edge is taken."""

    def __init__(self, graph: Node):
        self._facts: dict[Node, dict[str, int]] = {}
        self._closed: dict[int, int] = {}
        self._runs: dict[Node, int] = {}
        bit = _STARTED
        for node in sorted(graph.children, key=lambda node: node.level):
            self._runs[node] = self._any(node, node.inputs) if node.inputs else _STARTED
            if len(node.spec.handles) > 1:
                self._facts[node] = {handle: (bit := bit << 1) for handle in node.spec.handles}

    def runs(self, node: Node) -> int:
        """The condition under which this node runs."""
        return self._close(self._runs[node])

    def taken(self, node: Node, sources: Iterable[Node]) -> int:
        """That one of the edges from `sources` to `node` is taken."""
        return self._close(self._any(node, sources))

    def either(self, conditions: Iterable[int]) -> int:
        """That at least one of these holds."""
        return self._close(reduce(or_, conditions, 0))

    def _any(self, node: Node, sources: Iterable[Node]) -> int:
        mask = 0
        for source in sources:
            handles = node.inputs[source]
            mask |= (
                sum(map(self._facts[source].__getitem__, handles))
                if handles
                else self._runs[source]
            )
        return mask

    def _close(self, mask: int) -> int:
        """A node runs exactly if it ends in one of its ways, so either side brings in the other."""
        if mask not in self._closed:
            closed, last = mask, None
            while closed != last:
                last = closed
                for node, facts in self._facts.items():
                    ends, runs = sum(facts.values()), self._runs[node]
                    if not ends & ~closed or not runs & ~closed:
                        closed |= ends | runs
            self._closed[mask] = closed
        return self._closed[mask]
