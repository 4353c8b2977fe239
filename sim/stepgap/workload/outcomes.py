"""Make the outcomes of an observed run's attempts agree with how the run went.

An engine acts on outcomes alone. So that a replay ends as the run did, each attempt that another
follows must be a retry or a pause, each pause needs a task that asks for it, and a run fails if and
only if one of its tasks does.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from stepgap.workload.attempts import Outcome
from stepgap.workload.observed_runs import Ended, ObservedAttempt, ObservedRun, ObservedTask, Pause


def consistent(run: ObservedRun) -> ObservedRun:
    """The run itself if nothing in it went wrong, and else a mended copy."""
    plain = run.ended is Ended.OK and not run.pauses
    if plain and all(len(t.attempts) == 1 and not t.attempts[0].outcome for t in run.walk()):
        return run
    run = replace(run, tasks=[*map(_copied, run.tasks)])
    if not (working := [task for task in run.walk() if not task.inside]):
        return run
    for pause in run.pauses:
        _ask_for(pause, working)
    failed = not run.succeeded
    for task in working:
        for attempt, later in pairwise(task.attempts):
            paused = pauses_between(run.pauses, attempt, later)
            attempt.outcome = Outcome.PAUSED if paused else Outcome.RETRY
        last = task.attempts[-1]
        if last.outcome is Outcome.PAUSED:  # and never resumed, so the run is over
            last.outcome = Outcome.OK
        elif last.outcome > Outcome.TOLERATED and not failed:
            last.outcome = Outcome.TOLERATED
        elif last.outcome in (Outcome.RETRY, Outcome.LOST):
            last.outcome = Outcome.CANCELLED
    ends = [task.attempts[-1] for task in working]
    if failed and not any(attempt.outcome is Outcome.FATAL for attempt in ends):
        max(ends, key=lambda attempt: attempt.finish).outcome = Outcome.FATAL
    return run


def _copied(task: ObservedTask) -> ObservedTask:
    """With attempts of its own, at every depth."""
    inside = task.inside and [*map(_copied, task.inside)]
    return replace(task, attempts=[replace(attempt) for attempt in task.attempts], inside=inside)


def pauses_between(
    pauses: Sequence[Pause], attempt: ObservedAttempt, later: ObservedAttempt
) -> list[Pause]:
    """Those that began after one attempt did, and were over when the next one started."""
    return [p for p in pauses if attempt.start <= p.start and p.finish <= later.start]


def _ask_for(pause: Pause, tasks: list[ObservedTask]) -> None:
    """A breakpoint belongs to no task, so the next one to start gets an empty attempt for it."""
    if any(pauses_between([pause], *pair) for task in tasks for pair in pairwise(task.attempts)):
        return
    if later := [task for task in tasks if task.start >= pause.finish]:
        first = min(later, key=lambda task: task.start)
        first.attempts.insert(0, ObservedAttempt(pause.start, pause.start))
    else:
        last = max(tasks, key=lambda task: task.finish)
        resumed = max(pause.finish, last.finish)
        last.attempts.append(ObservedAttempt(resumed, resumed, last.attempts[-1].outcome))
