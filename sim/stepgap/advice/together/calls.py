"""Calls that a node was seen to make one after another.

Models and tools are tried apart: a model that follows a tool nearly always reads its result.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from stepgap.advice.actions import Together
from stepgap.advice.edits import CallsTogether, tasks
from stepgap.advice.together.plan import Plan
from stepgap.columns import SECOND
from stepgap.scenario.graph import Scenario
from stepgap.workload.observed_runs import CallKind
from stepgap.workload.unrolled import Unrolled


def plans(scenario: Scenario) -> Iterator[Plan]:
    """For each node and kind of call, those that came in a row."""
    if not isinstance(scenario, Unrolled):
        return
    for node in (node for node in scenario.nodes if not node.children):
        names: dict[CallKind, dict[str, None]] = defaultdict(dict)
        ticks: dict[CallKind, int] = defaultdict(int)
        for _, task in tasks.passes(scenario, node):
            for attempt in task.attempts:
                for one, other in pairwise(call for call in attempt.calls if not call.nested):
                    if one.finish is None or other.finish is None or one.failed:
                        continue  # what follows a failure is a retry, or a fallback
                    if one.kind is other.kind and one.finish <= other.start:
                        names[one.kind] |= {one.name: None, other.name: None}
                        ticks[one.kind] += min(one.finish - one.start, other.finish - other.start)
        for kind, own in names.items():
            if ticks[kind]:
                action = Together("calls", (node.title,), (node.path,), calls=tuple(own))
                seconds = ticks[kind] / SECOND / len(scenario.runs)
                yield Plan(action, (CallsTogether(node.path, action.calls),), seconds)
