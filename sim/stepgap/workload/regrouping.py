"""Wrap some tasks of an observed run in subgraphs, as the outline of its runs has been."""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from stepgap.scenario.graph import Node
from stepgap.workload.observed_runs import ObservedAttempt, ObservedTask

Name = Callable[[ObservedTask], str]  # of the task's node in the outline


def regrouped(
    tasks: Sequence[ObservedTask], graph: Node, new: Container[str], name: Name
) -> list[ObservedTask]:
    """The tasks of one `graph` of the outline, in which the groups with `new` names were added."""
    tasks = list(tasks)
    for group in (node for node in graph.children if node.name in new):
        members = {*_members(group, new)}
        if places := [place for place, task in enumerate(tasks) if name(task) in members]:
            try:
                tasks = _wrapped(tasks, _passes(tasks, places, name), group.name)
            except CycleError:  # the run left the group and came back into the same pass
                tasks = _wrapped(tasks, [[place] for place in places], group.name)
    nodes = {node.name: node for node in graph.children}
    return [
        replace(task, inside=regrouped(task.inside, nodes[name(task)], new, name))
        if task.inside
        else task
        for task in tasks
    ]


def _members(group: Node, new: Container[str]) -> Iterator[str]:
    for node in group.children:
        yield from _members(node, new) if node.name in new else [node.name]


def _passes(tasks: list[ObservedTask], places: list[int], name: Name) -> list[list[int]]:
    """The members by each time that the run went through their group: those that edges join."""
    if len({name(tasks[place]) for place in places}) == len(places):
        return [places]
    joined: dict[int, list[int]] = {}
    for place in places:
        earlier = {own for source in tasks[place].after for own in joined.get(source, ())}
        joined |= dict.fromkeys(together := [*sorted(earlier), place], together)
    return list({own[0]: own for own in joined.values()}.values())


def _wrapped(tasks: list[ObservedTask], passes: list[list[int]], name: str) -> list[ObservedTask]:
    """With one task for each pass. It stands where the pass's first member stood."""
    parts = {place: [place] for place in range(len(tasks))}
    owner = list(range(len(tasks)))
    for members in passes:
        for place in members:
            owner[place] = members[0]
            del parts[place]
        parts[members[0]] = members
    inputs = {
        first: sorted({owner[source] for own in members for source in tasks[own].after} - {first})
        for first, members in sorted(parts.items())
    }
    order = list(TopologicalSorter(inputs).static_order())
    moved, groups = {first: n for n, first in enumerate(order)}, {own[0] for own in passes}
    wrapped = []
    for first in order:
        after = tuple(moved[source] for source in inputs[first])
        task = _group(tasks, parts[first], name) if first in groups else tasks[first]
        wrapped.append(replace(task, after=after))
    return wrapped


def _group(tasks: list[ObservedTask], members: list[int], name: str) -> ObservedTask:
    moved = {place: number for number, place in enumerate(members)}
    inside = [
        replace(tasks[place], after=tuple(moved[s] for s in tasks[place].after if s in moved))
        for place in members
    ]
    span = ObservedAttempt(min(task.start for task in inside), max(task.finish for task in inside))
    return ObservedTask(name, [span], inside=inside)
