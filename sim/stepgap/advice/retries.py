"""Failures that observed runs tried again: what they cost, and what the waits after them do."""

from collections import defaultdict
from collections.abc import Iterator

from stepgap.advice import edits
from stepgap.advice.actions import Drawback, Hastening, Mending
from stepgap.advice.edits import tasks
from stepgap.advice.edits.failures import retried
from stepgap.advice.edits.names import Target
from stepgap.advice.safety import Safety, verdicts
from stepgap.advice.trials import Change, Setup
from stepgap.columns import SECOND
from stepgap.workload.observed import Observed

SHORT_WAIT = 0.1  # the least that Dify's editor takes
MOST_TARGETS = 2


def changes(base: Setup) -> Iterator[Change]:
    """For the nodes and calls that lost most to retries: no failures, and a shorter wait."""
    scenario = base.scenario
    if not isinstance(scenario, Observed):
        return
    lost: dict[Target, int] = defaultdict(int)
    waits: dict[Target, list[int]] = defaultdict(list)
    for node, task in tasks.passes(scenario, scenario.root):
        for call, length, wait in retried(task):
            lost[target := Target(node.path, call)] += length + wait
            waits[target].append(wait)
    for target in sorted(lost, key=lambda target: -lost[target])[:MOST_TARGETS]:
        path, call = target
        title, own = edits.node_at(scenario, path).title, waits[target]
        details = {"node": path, "call": call}
        reliable = edits.Reliable(path, call)
        setup = base.on(reliable.applied(scenario))
        yield Change("retry", Mending(title, call, len(own)), setup, (), details, (reliable,))
        if (mean := sum(own) / len(own) / SECOND) > 2 * SHORT_WAIT:
            sooner = edits.RetryWait(path, SHORT_WAIT, call)
            yield Change(
                "retry",
                Hastening(title, call, round(mean, 6), SHORT_WAIT),
                base.on(sooner.applied(scenario)),
                (Drawback("same_failures"),),
                details,
                (sooner,),
                Safety((verdicts.NeedsTheWait(call or title),)),
            )
