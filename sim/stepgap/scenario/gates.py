"""Gates: the edges that must be taken before an answer may speak.

An answer is released once every gate on any one path to it has been taken. A node runs only if
some path to it was taken whole, so the last gate of each path is all that needs watching.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from stepgap.scenario.graph import Node


@dataclass(frozen=True, slots=True)
class Gate:
    """An edge that leaves `source`, and may be the last gate on the way to an answer."""

    source: Node
    handles: set[str] | None  # that take it; None where all do
    place: int  # among the edges that leave `source`, which are taken in this order
    opens_on_chunk: bool = False  # whether the source's first chunk is proof enough


def last_gates(answer: Node, filtered: bool) -> tuple[list[Gate], Node | None]:
    """The last gate of each path to `answer`; and if a path has none, the run or item it starts.

    `filtered` is for an engine with Graphon's response filter.
    """
    variables = {piece.name for piece in answer.spec.shows or () if piece.kind == "variable"}
    gates, start = [], None
    seen, due = {answer}, [answer]
    for node in due:  # grows as the paths are followed back
        assert node.parent
        behind = []
        if not node.inputs and node.parent.kind == "group" and node.parent.parent:
            behind.append(node.parent)
        elif not node.inputs:
            start = node.parent
        for source, handles in node.inputs.items():
            if not is_gate(source, variables):
                behind.append(source)
                continue
            # Only a successful attempt streams, so without the filter a fail branch holds no chunk.
            early = not filtered and _streams_to(source, answer) and not _decides(source, variables)
            gates.append(Gate(source, handles, source.successors.index(node), early))
            if source.kind == "group" and not filtered:
                behind += _open_ends(source, variables)
        due += (new := [source for source in behind if source not in seen])
        seen.update(new)
    return gates, start


def is_gate(node: Node, variables: set[str]) -> bool:
    """Whether the edges that leave `node` are gates for an answer that shows these variables.

    A plain group is a gate if it holds one.
    """
    if node.kind == "group":
        return any(is_gate(child, variables) for child in node.children)
    return node.spec.on_error == "branch" or _decides(node, variables)


def _decides(node: Node, variables: set[str]) -> bool:
    """Whether it is a gate for any reason but a fail branch."""
    spec = node.spec
    assigns = not variables.isdisjoint(spec.assigns)
    return bool(spec.choose or spec.count or spec.shows is not None or assigns)


def _streams_to(node: Node, answer: Node) -> bool:
    pieces = zip(answer.spec.shows or (), answer.shown, strict=True)
    shown = any(piece.kind == "output" and source is node for piece, source in pieces)
    return shown and bool(node.spec.stream)


def _open_ends(group: Node, variables: set[str]) -> Iterator[Node]:
    """The last nodes of a group that are no gates. Paths go on through them, as if ungrouped."""
    for node in group.children:
        if node.successors:
            continue
        if not is_gate(node, variables):
            yield node
        elif node.kind == "group":
            yield from _open_ends(node, variables)
