"""Draws: everything random about a batch of runs, settled before any engine starts.

Each node of each run is a *task*, one row in the columns below. The first rows are the runs
themselves. The children of a group are consecutive rows in file order, so a successor is always
the same number of rows away from its input.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from stepgap.columns import SECOND, Bools, Floats, Ints, Keys
from stepgap.errors import InputError
from stepgap.scenario import dice
from stepgap.scenario.distributions import Sampler
from stepgap.scenario.graph import Node, Scenario
from stepgap.scenario.values import MAX_SECONDS

# Large enough to spread the cost of a NumPy call, small enough to stay in the CPU's cache.
BATCH_TASKS = 40_000

_TIME, _CHOICE = range(2)  # salts: one stream for each purpose


@dataclass
class Draws:
    scenario: Scenario
    runs: range
    # One entry a task.
    run: Ints  # from 0 within the batch, which is also the run's own row
    node: Ints  # index in scenario.nodes
    parent: Ints  # the row of its group; -1 for a run
    first: Ints  # the row of its first child; -1 for a task that does work
    count: Ints  # how many children
    live: Bools  # False if skipped
    time: Floats
    # One entry an edge.
    source: Ints
    target: Ints
    taken: Bools

    def __len__(self) -> int:
        return len(self.node)

    def children(self, row: int) -> range:
        return range(self.first[row], self.first[row] + self.count[row])

    @cached_property
    def group(self) -> Bools:
        return self.first >= 0

    def lookup(self, per_node: list[Any], dtype: type = object) -> np.ndarray:
        """Spread one value a node over the tasks."""
        return np.fromiter(per_node, dtype, len(per_node))[self.node]

    def name(self, row: int, *, label: bool = False) -> str:
        """`group/node`, from names or from display labels."""
        node, parent = self.scenario.nodes[self.node[row]], self.parent[row]
        own = node.label if label else node.name
        return f"{self.name(parent, label=label)}/{own}" if parent >= len(self.runs) else own


class Dealer:
    """Deals any run of one scenario, seed and scale."""

    def __init__(self, scenario: Scenario, seed: int = 0, scale: float = 1.0):
        self.scenario, self.seed, self.scale = scenario, seed, scale
        # A stream follows the node's own name, so that wrapping nodes in a group keeps their draws.
        uses = Counter(node.name for node in scenario.nodes if not node.children)
        streams = [(n.name,) if uses[n.name] == 1 else n.names for n in scenario.nodes]
        keys = np.array([dice.key_of(*stream) for stream in streams], dtype=np.uint64)
        self._layouts = {node: _Layout(node, keys) for node in scenario.nodes if node.children}

    def batches(self, runs: int) -> Iterator[Draws]:
        size = max(1, BATCH_TASKS // len(self.scenario.nodes))
        for first in range(0, runs, size):
            yield self.deal(range(first, min(first + size, runs)))

    def deal(self, runs: range) -> Draws:
        table = _Table()
        count = len(runs)
        rows = table.add_tasks((count,), run=np.arange(count), node=0, parent=-1, live=True, time=0)
        seed = np.array([dice.key_of(self.seed)], dtype=np.uint64)
        keys = dice.derive(seed, np.arange(runs.start, runs.stop))
        self._add_children(table, self.scenario.root, rows, rows, keys)
        return Draws(self.scenario, runs, **table.columns())

    def _add_children(
        self, table: "_Table", group: Node, rows: Ints, run: Ints, keys: Keys
    ) -> None:
        """Deal the inside of `group` once for each of its `rows`."""
        layout = self._layouts[group]
        own = dice.derive(keys[:, None], layout.keys)
        live, taken = layout.decide(own)
        time = layout.times(dice.derive(own, _TIME)) * self.scale
        if time.max(initial=0) > MAX_SECONDS:
            node = group.children[time.max(axis=0).argmax()]
            raise InputError("a drawn time is over a year", "lower its p95, or 'scale'", at=node.at)
        children = table.add_tasks(
            live.shape,
            run=run[:, None],
            node=layout.nodes,
            parent=rows[:, None],
            live=live,
            time=np.rint(time * SECOND),
        )
        table.families.append((rows, children[:, 0], len(group.children)))
        table.add_edges(children[:, layout.sources], children[:, layout.targets], taken)
        for inner in layout.groups:
            reached = live[:, inner.place]
            inner_rows = children[reached, inner.place]
            self._add_children(table, inner, inner_rows, run[reached], keys[reached])


class _Layout:
    """The inside of one group as arrays, prepared once."""

    def __init__(self, group: Node, keys: Keys):
        children = group.children
        self.nodes = np.array([node.index for node in children])
        self.keys = keys[self.nodes]
        self.times = Sampler([node.spec.time for node in children])
        self.groups = [node for node in children if node.children]
        edges = [(source, node) for node in children for source in node.inputs]
        self.sources = np.array([source.place for source, _ in edges], dtype=np.int64)
        self.targets = np.array([node.place for _, node in edges], dtype=np.int64)
        # For each edge that hangs on a choice, which of the source's options take it.
        self.choices: dict[Node, list[tuple[int, Bools]]] = defaultdict(list)
        incoming = defaultdict(list)
        for edge, (source, node) in enumerate(edges):
            incoming[node].append(edge)
            if (options := node.inputs[source]) is not None:
                takes = np.array([option in options for option in source.spec.choose or ()])
                self.choices[source].append((edge, takes))
        # The nodes that can be skipped, inputs first, each with its edges.
        self.skippable: dict[Node, Ints] = {}
        for node in sorted(children, key=lambda node: node.level):
            if node.inputs and all(on or src in self.skippable for src, on in node.inputs.items()):
                self.skippable[node] = np.array(incoming[node])

    def decide(self, keys: Keys) -> tuple[Bools, Bools]:
        """Make the choices and spread the skips: which nodes run, and which edges are taken."""
        chosen = np.ones((len(keys), len(self.sources)), dtype=bool)
        for node, edges in self.choices.items():
            weights = np.array(list((node.spec.choose or {}).values()))
            bounds = np.cumsum(weights / weights.max())
            throw = dice.uniform(dice.derive(keys[:, node.place], _CHOICE))
            option = np.searchsorted(bounds, throw * bounds[-1])
            for edge, takes in edges:
                chosen[:, edge] = takes[option]
        live = np.ones(keys.shape, dtype=bool)
        for node, inputs in self.skippable.items():
            live[:, node.place] = (chosen[:, inputs] & live[:, self.sources[inputs]]).any(axis=1)
        return live, chosen & live[:, self.sources]


class _Table:
    """Collects blocks of rows, and joins them into the columns of Draws."""

    def __init__(self) -> None:
        self.size = 0
        self.blocks: dict[str, list[np.ndarray]] = defaultdict(list)
        self.families: list[tuple[Ints, Ints, Ints | int]] = []  # groups, first child, children

    def add_tasks(self, shape: tuple[int, ...], **columns: Any) -> Ints:
        self._add(shape, columns)
        rows = self.size + np.arange(np.prod(shape)).reshape(shape)
        self.size += rows.size
        return rows

    def add_edges(self, source: Ints, target: Ints, taken: Bools | bool) -> None:
        self._add(source.shape, {"source": source, "target": target, "taken": taken})

    def _add(self, shape: tuple[int, ...], columns: dict[str, Any]) -> None:
        for name, values in columns.items():
            self.blocks[name].append(np.broadcast_to(values, shape).ravel())

    def columns(self) -> dict[str, Any]:
        first, count = np.full(self.size, -1), np.zeros(self.size, dtype=np.int64)
        for rows, first_child, children in self.families:
            first[rows], count[rows] = first_child, children
        joined = {name: np.concatenate(blocks) for name, blocks in self.blocks.items()}
        return {**joined, "first": first, "count": count}
