"""Give the nodes of a subgraph one path in all observed runs.

A node that only calls a graph holds that graph's tasks directly: `gather/fetch`. If its own code
took long enough to show, they stand a level deeper: `gather/Search/fetch`. So a millisecond could
split one node's time between two paths, or pool that of two sub-agents under one.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from stepgap.workload.observed_runs import ObservedAttempt, ObservedRun, ObservedTask, TaskKind

Path = tuple[str, ...]


def on_one_path(runs: Sequence[ObservedRun]) -> Sequence[ObservedRun]:
    """The runs, with the graph as a level of its own in each node whose passes differ in this."""
    graphs: dict[Path, set[str | None]] = defaultdict(set)
    for run in runs:
        for path, task in _callers(run.tasks, ()):
            graphs[path].add(task.subgraph)
    if not (mixed := {path for path, names in graphs.items() if len(names) > 1}):
        return runs
    return [replace(run, tasks=_nested(run.tasks, (), mixed)) for run in runs]


def _inner(task: ObservedTask, around: Path) -> Path:
    """The path of what is inside a task. It names a graph alike at either level."""
    if task.kind is TaskKind.GRAPH or task.subgraph is None:
        return (*around, task.name)
    return (*around, task.name, task.subgraph)


def _callers(tasks: Sequence[ObservedTask], around: Path) -> Iterator[tuple[Path, ObservedTask]]:
    """Each pass of a node that called a graph, at any depth."""
    for task in tasks:
        if task.inside:
            if task.kind is not TaskKind.GRAPH:
                yield (*around, task.name), task
            yield from _callers(task.inside, _inner(task, around))


def _nested(tasks: Sequence[ObservedTask], around: Path, mixed: set[Path]) -> list[ObservedTask]:
    return [_with_level(task, around, mixed) if task.inside else task for task in tasks]


def _with_level(task: ObservedTask, around: Path, mixed: set[Path]) -> ObservedTask:
    inside, name = _nested(task.inside, _inner(task, around), mixed), task.subgraph
    if task.kind is TaskKind.GRAPH or name is None or (*around, task.name) not in mixed:
        return replace(task, inside=inside)
    span = ObservedAttempt(task.start, task.finish, task.attempts[-1].outcome)
    graph = ObservedTask(
        name, [span], kind=TaskKind.GRAPH, inside=inside, subgraph=name, writes=task.writes
    )
    return replace(task, inside=[graph], subgraph=None, writes=())
