"""Branches that only the run can settle.

Which nodes run is drawn beforehand, with one exception. A node with `on_error: branch` that calls
a resource fails if the resource refuses it, and the run then takes a *detour* along that node's
`failed` edges. So the nodes behind it are drawn too, as *spares*, whether or not they are to run.
"""

import threading
from collections.abc import Sequence
from copy import copy
from functools import cached_property

import numpy as np

from stepgap.columns import Ints
from stepgap.scenario.graph import Node
from stepgap.workload.draws import Draws


def spares(nodes: Sequence[Node], *, all_call: bool = False) -> set[Node]:
    """The nodes that a detour can skip or run. With `all_call`, any node may call a resource."""
    found: set[Node] = set()
    waiting = [n for n in nodes if n.spec.on_error == "branch" and (n.spec.uses or all_call)]
    while waiting:
        waiting += (new := {*waiting.pop().successors} - found)
        found |= new
    return found


def set_aside(draws: Draws) -> None:
    """Note that new draws have spares, and skip all that is inside a skipped spare group."""
    draws.has_spares, inner = True, slice(len(draws.runs), None)
    while (orphans := draws.live[inner] & ~draws.live[draws.parent[inner]]).any():
        draws.live[inner] &= ~orphans
    draws.taken &= draws.live[draws.source]


class Detours:
    """One engine's copy of some draws, in which `live`, `handle` and `taken` follow its runs."""

    def __init__(self, planned: Draws):
        self._planned, self._lock = planned, threading.Lock()
        self.draws = draws = copy(planned)
        draws.live, draws.handle = planned.live.copy(), planned.handle.copy()
        draws.taken, draws.planned = planned.taken.copy(), planned

    def steer(self, task: int, failed: bool) -> list[int]:
        """Make `task` end as failed, or else as was drawn. Returns the rows that have changed."""
        draws = self.draws
        handle = len(draws.nodes[task].spec.handles) - 1 if failed else self._planned.handle[task]
        if handle == draws.handle[task]:
            return []
        with self._lock:  # a real engine's nodes have threads of their own
            draws.handle[task], changed = handle, [task]
            self._spread(int(draws.parent[task]), changed)
            order, sources = self._edges_by_source
            for row in changed:
                for edge in order[slice(*np.searchsorted(sources, [row, row + 1]))]:
                    draws.taken[edge] = self._leads(row, draws.nodes[draws.target[edge]])
        return changed

    @cached_property
    def _edges_by_source(self) -> tuple[Ints, Ints]:
        order = np.argsort(self.draws.source)
        return order, self.draws.source[order]

    def _spread(self, group: int, changed: list[int]) -> None:
        """Work out anew which tasks run inside `group`, and inside those that this changes."""
        draws = self.draws
        for row in sorted(draws.children(group), key=lambda row: draws.nodes[row].level):
            node = draws.nodes[row]
            inputs = [row + source.place - node.place for source in node.inputs]
            live = draws.live[group] and (not inputs or any(self._leads(s, node) for s in inputs))
            if live != draws.live[row]:
                draws.live[row] = live
                changed.append(row)
                if draws.group[row]:
                    self._spread(row, changed)

    def _leads(self, source: int, target: Node) -> bool:
        """Whether the edge from a row to one of its node's successors is taken."""
        node = self.draws.nodes[source]
        handles = target.inputs.get(node)  # one round of a loop always leads to the next
        chosen = handles is None or node.spec.handles[self.draws.handle[source]] in handles
        return bool(self.draws.live[source] and chosen)
