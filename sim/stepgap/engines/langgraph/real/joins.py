"""Resolved joins: wire a draw for LangGraph so that it runs the right nodes in the right steps.

A list edge never fires if one of its sources is skipped, and separate edges fire once each. So
only the nodes that the draw runs are wired. Each waits on its inputs that run, a chooser that
passed it over included, and in place of a skipped input on whatever that one would have waited on.
This adds no task and no step.
"""

from collections.abc import Sequence

from stepgap.scenario.graph import Node


def resolved(group: Node, live: Sequence[bool]) -> dict[Node, set[Node]]:
    """What each running child of `group` waits on."""
    waits: dict[Node, set[Node]] = {}
    for node in sorted(group.children, key=lambda node: node.level):
        waits[node] = set()
        for source in node.inputs:
            waits[node] |= {source} if live[source.place] else waits[source]
    return {node: waits[node] for node in group.children if live[node.place]}


def unconditional(group: Node) -> dict[Node, set[Node]]:
    """For joins as people write them: each child's inputs that get an ordinary edge."""
    return {
        node: {source for source, handles in node.inputs.items() if handles is None}
        for node in group.children
    }


def routes(node: Node) -> list[list[Node]]:
    """And for each way that `node` can end, the successors that it routes to itself."""
    return [
        [successor for successor in node.successors if handle in (successor.inputs[node] or ())]
        for handle in node.spec.handles
    ]
