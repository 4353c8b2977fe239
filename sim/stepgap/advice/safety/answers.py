"""Whether a change can alter the order in which two answers speak.

That order is not the one of the edges. An answer is released by the gates on any one path to it,
long before its node runs, and those that are released at once go by their ids.
"""

from collections.abc import Container, Iterator, Mapping
from functools import cache
from itertools import combinations

from stepgap.advice.safety.order import Order, Turn
from stepgap.scenario.gates import Gate, last_gates
from stepgap.scenario.graph import Node


def speaks(node: Node) -> bool:
    """Whether it is an answer, or holds one."""
    return any(one.spec.shows is not None for one in node.walk())


def swapped(
    old: Order, twins: Mapping[Node, Node], shifted: Container[Node]
) -> Iterator[tuple[Node, Node]]:
    """The pairs of one graph's answers that may change places.

    `twins` has each node's changed copy, and the `shifted` nodes may end sooner or later.
    """
    speakers = [node for node in twins if speaks(node)]
    if not speakers[1:]:
        return
    graph = twins[speakers[0]].parent
    assert graph
    new, gates = Order(graph, barrier=False), cache(_gates)

    def turn(order: Order, one: Node, other: Node) -> Turn:
        if not gates(one) and not gates(other):
            return Turn.SAME_STEP
        if _first(order, one, gates(one), gates(other)):
            return Turn.BEFORE
        return Turn.AFTER if _first(order, other, gates(other), gates(one)) else Turn.EITHER

    def retimed(node: Node) -> bool:
        was, now = ({gate.source.name for gate in gates(one)} for one in (node, twins[node]))
        return was != now or any(gate.source in shifted for gate in gates(node))

    for one, other in combinations(speakers, 2):
        if not old.exclusive(one, other):
            was, now = turn(old, one, other), turn(new, twins[one], twins[other])
            if was is not now or (was is Turn.EITHER and (retimed(one) or retimed(other))):
                yield one, other


def _gates(node: Node) -> list[Gate]:
    """The edges of which any one releases it; none if it is released from the start."""
    if node.children:  # the answers inside wait for the group to start
        return [Gate(source, handles, 0) for source, handles in node.inputs.items()]
    gates, start = last_gates(node, filtered=True)
    return [] if start else gates


def _first(order: Order, node: Node, own: list[Gate], others: list[Gate]) -> bool:
    """Whether `node`, in a run that has it, is released before any of the `others` is taken."""
    if not own or not others:
        return not own
    return all(
        gate.source is node
        or order.leads(node, gate.source)
        or order.excludes(node, gate.source, gate.handles)
        for gate in others
    )
