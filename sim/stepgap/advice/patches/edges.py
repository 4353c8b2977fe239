"""What each rewiring does to a graph's edges. A patch prints these functions as they stand.

An edge is a tuple of sources and a target. With several sources it is a list edge.
"""

from typing import Any

START = "__start__"


def split_edges(edges: Any, name: str, members: Any, at_once: bool) -> tuple[set[Any], set[Any]]:
    """The edges outside and inside a new subgraph. Routers enter it by a member's name."""
    outer, inner = set(), {((START,), name)} if name in members else set()
    for sources, target in edges:
        inside = tuple(source for source in sources if source in members)
        if target not in members:
            outer.add((tuple({name if s in members else s: 0 for s in sources}), target))
        elif inside:
            inner.add((inside, target))
        else:
            outer.add((sources, name))
            inner.add(((START,), target))
    return outer, {((START,), node) for node in members} if at_once else inner


def parallel_edges(edges: Any, row: Any) -> set[Any]:
    """The edges once a row of nodes all start with the first, and what follows waits for all."""
    new = set()
    for sources, target in edges:
        if target not in row[1:] or not set(sources) <= set(row):
            sources = tuple({node: 0 for s in sources for node in (row if s == row[-1] else [s])})
            new |= {(sources, node) for node in (row if target == row[0] else [target])}
    return new


def joined_edges(edges: Any, node: str, inputs: Any, as_list: bool) -> set[Any]:
    """With one list edge from the inputs to the node, or else with an edge from each."""
    kept = {edge for edge in edges if edge[1] != node or not set(edge[0]) <= set(inputs)}
    return kept | ({(tuple(inputs), node)} if as_list else {((one,), node) for one in inputs})
