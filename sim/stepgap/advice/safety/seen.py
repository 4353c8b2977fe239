"""What observed runs show of one graph, beyond the outline that sums them up."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from stepgap.scenario.graph import Node, Scenario
from stepgap.workload.observed_runs import ObservedRun, ObservedTask
from stepgap.workload.unrolled import Unrolled, name_of


@dataclass
class Seen:
    """Nodes go by their names. It is empty for a scenario whose graph is known in full."""

    routed: bool = False  # any edge may be a router's
    targets: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    reentered: set[str] = field(default_factory=set)  # by an edge that the outline lacks
    beside: set[frozenset[str]] = field(default_factory=set)  # pairs that no edges ordered


def passes(scenario: Unrolled, graph: Node) -> Iterator[tuple[ObservedRun, Sequence[ObservedTask]]]:
    """The tasks of each pass through one graph of the outline, with the run that made it."""
    for run in scenario.runs:
        found: list[Sequence[ObservedTask]] = [run.tasks]
        for name in graph.names:
            found = [t.inside for tasks in found for t in tasks if t.inside and name_of(t) == name]
        yield from ((run, tasks) for tasks in found)


def seen_in(scenario: Scenario, graph: Node) -> Seen:
    """Sum up the passes through `graph`."""
    if not isinstance(scenario, Unrolled):
        return Seen()
    seen = Seen(routed=not any(run.whole_graph for run in scenario.runs))
    shapes = {
        tuple((name_of(task), task.after) for task in tasks) for _, tasks in passes(scenario, graph)
    }
    for shape in shapes:
        named: dict[str, int] = defaultdict(int)  # each name's tasks so far, as a bit mask
        before: list[int] = []
        for place, (name, after) in enumerate(shape):
            before.append(0)
            for source in after:
                before[place] |= before[source] | 1 << source
                seen.targets[shape[source][0]].add(name)
            seen.beside.update(
                frozenset((name, other)) for other, tasks in named.items() if tasks & ~before[place]
            )
            named[name] |= 1 << place
    for node in graph.children:
        if not_outlined := seen.targets[node.name] - {one.name for one in node.successors}:
            seen.reentered |= not_outlined
    return seen
