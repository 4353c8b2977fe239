"""What waited for what: among the tasks of one graph, and among the calls of one attempt.

A chain starts at whatever finished last and goes back in time.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import attrgetter

from stepgap.workload.observed_runs import Call, CallKind, ObservedTask

_FINISH = attrgetter("finish")


def task_chain(tasks: Sequence[ObservedTask]) -> Iterator[ObservedTask]:
    """The task that finished last, then the one that it waited for, and so on.

    In supersteps that is the last of the step before, whatever the edges say, or under a cap the
    task that made room. Otherwise it is the last of its inputs, and for the first task of a map's
    item, the task that made room for the item.
    """
    if not tasks:
        return
    # The sort is stable, so a task that took no time stays behind the one that led to it.
    earlier = sorted(tasks, key=lambda task: task.attempts[-1].finish)
    yield (task := earlier.pop())
    if task.step is None:
        while True:
            while task.after:
                yield (task := max((tasks[at] for at in task.after), key=lambda one: one.finish))
            if task.item is None:
                return
            while earlier and not _made_room(earlier[-1], task):
                earlier.pop()
            if not earlier:
                return
            yield (task := earlier.pop())
    for other in reversed(earlier):
        if (other.step or 0) < (task.step or 0) or other.finish <= task.start:
            yield (task := other)


def _made_room(other: ObservedTask, task: ObservedTask) -> bool:
    """Whether `other` is of an earlier item, and was over when `task` began."""
    return (other.item or 0) < (task.item or 0) and other.finish <= task.start


def call_chain(calls: Sequence[Call]) -> list[tuple[Call, bool]]:
    """The call that finished last, then the last to finish before that one began, and so on.

    With each comes whether it is a failure that the call after it tried again. A retry follows
    its failure, and not some call beside it that happened to end during the wait.
    """
    if len(calls) == 1:  # by far the commonest
        return [(calls[0], False)]
    earlier, later, chain = sorted(calls, key=finish_of), None, []
    while earlier:
        call = earlier.pop()
        if later and finish_of(call) > later.start:
            continue
        if later and not _retries(later, call):
            for at in range(len(earlier) - 1, -1, -1):
                if finish_of(earlier[at]) <= call.start:
                    break
                if _retries(later, earlier[at]):
                    call, earlier = earlier[at], earlier[:at]
                    break
        chain.append((call, bool(later and _retries(later, call))))
        later = call
    return chain


def with_ends(calls: Sequence[Call], end: int) -> Sequence[Call]:
    """The calls, with a finish for each that the node gave up on.

    Such a call counts as failed, and as waited for until the next call began, or else until `end`.
    """
    if None not in map(_FINISH, calls):
        return calls
    starts = [*sorted(call.start for call in calls if not call.nested), end]

    def given_up(call: Call) -> Call:
        following = starts[bisect_right(starts, call.start, hi=len(starts) - 1)]
        return replace(call, finish=max(following, call.start), failed=True)

    return [given_up(call) if call.finish is None else call for call in calls]


def nested_in(calls: Sequence[Call]) -> dict[int, list[Call]]:
    """The calls that each tool made, by the `id` of the tool's call.

    One that lies within several tools is given to none, because it could be any one's. A
    tool that failed keeps all its time, since all of it was lost.
    """
    found: dict[int, list[Call]] = {}
    if nested := [call for call in calls if call.nested]:
        tools = [call for call in calls if call.kind is CallKind.TOOL and not call.nested]
        for call in nested:
            around = [t for t in tools if t.start <= call.start and finish_of(call) <= finish_of(t)]
            if len(around) == 1 and not around[0].failed:
                found.setdefault(id(around[0]), []).append(call)
    return found


def finish_of(call: Call) -> int:
    """When a call ended, for one that has been through `with_ends`."""
    return call.finish or 0


def _retries(later: Call, call: Call) -> bool:
    return call.failed and call.name == later.name and call.kind is later.kind
