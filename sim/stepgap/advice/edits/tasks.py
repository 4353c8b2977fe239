"""Changed copies of the tasks of observed runs.

A replay reads only lengths and waits from a task. So an edited attempt keeps the start at which it
was seen, which ties it to the run's pauses, and `queued` holds the end of the wait in front of it.
"""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from stepgap.scenario.graph import Node
from stepgap.workload.attempts import Outcome
from stepgap.workload.observed import Observed
from stepgap.workload.observed_runs import Call, ObservedAttempt, ObservedRun, ObservedTask

Tasks = Sequence[ObservedTask]
Try = tuple[ObservedAttempt, int]  # an attempt, and the wait after it if it is retried


def each_graph(observed: Observed, change: Callable[[ObservedRun, Node, Tasks], Tasks]) -> Observed:
    """A copy in which `change` gives the tasks of each run of each graph, the innermost first."""

    def graph(run: ObservedRun, group: Node, tasks: Tasks) -> list[ObservedTask]:
        inner = [
            replace(task, inside=graph(run, node, task.inside))
            if task.inside and (node := observed.node_of(task, group))
            else task
            for task in tasks
        ]
        return [*change(run, group, inner)]

    return observed.rewritten(lambda run: replace(run, tasks=graph(run, observed.root, run.tasks)))


def each_pass(
    observed: Observed,
    within: Node,
    change: Callable[[ObservedRun, Node, ObservedTask], ObservedTask],
) -> Observed:
    """A copy in which `change` gives each task that was seen to work in or inside a node."""
    paths = {node.path for node in within.walk() if not node.children}

    def graph(run: ObservedRun, group: Node, tasks: Tasks) -> Tasks:
        nodes = (observed.node_of(task, group) for task in tasks)
        return [
            change(run, node, task) if node and task.timed and node.path in paths else task
            for node, task in zip(nodes, tasks, strict=True)
        ]

    return each_graph(observed, graph)


def graphs(observed: Observed) -> Iterator[tuple[Node, Tasks]]:
    """The tasks of each run of each graph, with the edits so far."""
    for number in range(len(observed.runs)):
        found: list[tuple[Node, Tasks]] = [(observed.root, observed.replayed(number).tasks)]
        for group, tasks in found:  # grows as graphs turn up
            yield group, tasks
            nodes = ((observed.node_of(task, group), task) for task in tasks if task.inside)
            found += [(node, task.inside) for node, task in nodes if node]


def passes(observed: Observed, within: Node) -> Iterator[tuple[Node, ObservedTask]]:
    """Each task that was seen to work in or inside a node, with its own node."""
    nodes: Container[Node] = {node for node in within.walk() if not node.children}
    for group, tasks in graphs(observed):
        for task in tasks:
            if task.timed and (node := observed.node_of(task, group)) and node in nodes:
                yield node, task


def tries_of(task: ObservedTask) -> list[Try]:
    """Its attempts, each with the wait until the next one could start."""
    waits = [max((to.queued or to.start) - one.finish, 0) for one, to in pairwise(task.attempts)]
    return [*zip(task.attempts, [*waits, 0], strict=True)]


def with_tries(task: ObservedTask, tries: Sequence[Try], factor: float = 1.0) -> ObservedTask:
    """The task with other attempts.

    Its first chunk follows the call that streamed it. If none did, the time until then is
    multiplied by `factor`.
    """
    attempts = [tries[0][0]]
    for (earlier, wait), (attempt, _) in pairwise(tries):
        retried = earlier.outcome is Outcome.RETRY
        attempts.append(replace(attempt, queued=earlier.finish + wait) if retried else attempt)
    first, old, new = task.first_chunk, task.attempts[-1], attempts[-1]
    if first is not None:
        streamed = any(call.first_token == first for call in old.calls)
        tokens = [call.first_token for call in new.calls if call.first_token is not None]
        moved = new.start + round((first - old.start) * factor)
        first = min(tokens[-1] if streamed and tokens else moved, new.finish)
    return replace(task, attempts=attempts, first_chunk=first)


def each_attempt(
    task: ObservedTask, change: Callable[[ObservedAttempt], ObservedAttempt]
) -> ObservedTask:
    """The task with each attempt changed, and the same waits between them."""
    return with_tries(task, [(change(attempt), wait) for attempt, wait in tries_of(task)])


def stretched(attempt: ObservedAttempt, length: int, start: int | None = None) -> ObservedAttempt:
    """With another length, and perhaps start. Its calls keep their shares of it."""
    start = attempt.start if start is None else start
    factor = length / (attempt.finish - attempt.start or 1)
    calls = [moved(call, attempt.start, start, factor) for call in attempt.calls]
    return ObservedAttempt(start, start + length, attempt.outcome, calls)


def moved(call: Call, old: int, new: int, factor: float = 1.0) -> Call:
    """A call on a clock that shows `new` at the moment `old`, with times multiplied by `factor`."""

    def at(moment: int) -> int:
        return new + round((moment - old) * factor)

    return replace(
        call,
        start=at(call.start),
        finish=None if call.finish is None else at(call.finish),
        first_token=None if call.first_token is None else at(call.first_token),
    )
