"""Keeping a replay's barrier out of a node's own code, which has none.

The graphs and functional tasks that a node calls start as soon as its code gets to them. A replay
runs them as a graph, in steps. So where a step would hold one back, those that ran one after
another are put in a group of their own, a *lane*:

    slow ───────────          slow ───────────
    a ──> b                   [ a ──> b ]
"""

from collections import defaultdict
from dataclasses import replace

from stepgap.workload.observed_runs import ObservedAttempt, ObservedTask, TaskKind

LANE = "in turn"
_DEEPEST = 8  # lanes inside lanes, since groups can nest only so deep


def without_barrier(parts: list[ObservedTask]) -> list[ObservedTask]:
    """The same parts, in lanes if they need them. Each then follows only its last input."""
    if not _held_back(parts):
        return parts
    tasks: list[ObservedTask] = []
    before: tuple[int, ...] = ()
    for stretch in _stretches(parts):
        followers: dict[int | None, list[int]] = defaultdict(list)
        for at in stretch:
            inputs = (source for source in parts[at].after if source in stretch)
            followers[max(inputs, key=lambda i: parts[i].finish, default=None)].append(at)
        lanes = [_lane(parts, followers, first, 1) for first in followers[None]]
        tasks += [replace(lane, after=before) for lane in lanes]
        before = tuple(range(len(tasks) - len(lanes), len(tasks)))
    return tasks


def _held_back(parts: list[ObservedTask]) -> bool:
    """Whether any part started before the step in front of it would have ended."""
    steps: list[int] = []
    ends: dict[int, int] = defaultdict(int)
    for part in parts:
        steps.append(step := max((steps[source] + 1 for source in part.after), default=0))
        ends[step] = max(ends[step], part.finish)
    pairs = zip(parts, steps, strict=True)
    return any(step and part.start < ends[step - 1] for part, step in pairs)


def _stretches(parts: list[ObservedTask]) -> list[dict[int, None]]:
    """The parts' positions in start order, split wherever none is under way."""
    stretches: list[dict[int, None]] = []
    busy_until = None
    for at in sorted(range(len(parts)), key=lambda at: parts[at].start):
        if busy_until is None or parts[at].start >= busy_until:
            stretches.append({})
        stretches[-1][at] = None
        busy_until = max(busy_until or 0, parts[at].finish)
    return stretches


def _lane(
    parts: list[ObservedTask], followers: dict[int | None, list[int]], first: int, depth: int
) -> ObservedTask:
    """A part with all that follows it, as one task."""
    inside, waiting = [replace(parts[first], after=())], [(first, 0)]
    for at, place in waiting:  # grows as followers turn up
        forks = len(followers[at]) > 1 and depth < _DEEPEST
        for follower in followers[at]:
            own = _lane(parts, followers, follower, depth + 1) if forks else parts[follower]
            if not forks:
                waiting.append((follower, len(inside)))
            inside.append(replace(own, after=(place,)))
    if len(inside) == 1:
        return inside[0]
    last = max(inside, key=lambda task: task.finish)
    attempt = ObservedAttempt(inside[0].start, last.finish, last.attempts[-1].outcome)
    return ObservedTask(LANE, [attempt], kind=TaskKind.GRAPH, inside=inside)
