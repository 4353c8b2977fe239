"""Resolved joins for a run that may take a detour, and so cannot be wired before it starts.

Its graphs have no edges but those from START. As each node returns, it names the nodes whose last
input it is. They run in the next step, just as list edges would have had them.
"""

from math import inf

from stepgap.engines.langgraph.real import joins
from stepgap.scenario.graph import Node
from stepgap.workload.draws import Draws


class Router:
    """Follows which tasks of one run have completed."""

    def __init__(self, draws: Draws):
        self._draws, self._steps = draws, [inf] * len(draws)  # in which each completed

    def completed(self, row: int, step: float) -> list[Node]:
        """Note a task's completion, and give the nodes that can now run."""
        draws, steps, node = self._draws, self._steps, self._draws.nodes[row]
        rows = draws.children(draws.parent[row])
        for other in rows:
            if step < steps[other] < inf:  # a crash has undone it
                steps[other] = inf
        steps[row] = step
        assert node.parent
        waits = joins.resolved(node.parent, draws.live[rows].tolist())
        return [
            target
            for target, sources in waits.items()
            if node in sources and all(steps[rows[source.place]] < inf for source in sources)
        ]
