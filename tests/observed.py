"""Observed runs with exact times, for replays. Times are given in milliseconds."""

import json

from stepgap.workload.attempts import Outcome
from stepgap.workload.observed_runs import Ended, ObservedAttempt, ObservedRun, ObservedTask, Pause
from stepgap.workload.unrolled import Unrolled
from trace_files import drawing, graph, node, otlp_lines, trace

MS = 1000


def task(name, step, *spans, after=(), **more):
    """Each span is a start, a finish and perhaps an outcome. A bare start and finish will do."""
    spans = spans if isinstance(spans[0], tuple) else [spans]
    attempts = [
        ObservedAttempt(round(start * MS), round(finish * MS), *rest or [Outcome.OK])
        for start, finish, *rest in spans
    ]
    return ObservedTask(name, attempts, tuple(after), step, **more)


def run(*tasks, late=0, ended=Ended.OK, pauses=(), **more):
    """It ends `late` after its last task."""
    latency = max(one.finish for one in tasks) + round(late * MS)
    pauses = [Pause(start * MS, finish * MS) for start, finish in pauses]
    return ObservedRun(0, latency, ended, list(tasks), pauses=pauses, **more)


def replayed(*runs):
    return Unrolled.of(runs, "app", "langgraph")


def agent(rounds, tools=2):
    """A model of 1 s, and then so many rounds of tools of 1 s, 2 s... at once and the model."""
    tasks, now = [task("model", 1, 0, 1000)], 1000
    for number in range(rounds):
        model, step = len(tasks) - 1, 2 * number + 2
        for sent in range(tools):
            end = now + 1000 * (sent + 1)
            tasks.append(task("tools", step, now, end, after=[model], sent=sent))
        now += 1000 * tools
        tasks.append(task("model", step + 1, now, now + 1000, after=range(model + 1, len(tasks))))
        now += 1000
    return run(*tasks)


def uneven(number, slow=3000, name="app"):
    """The spans of A (1 s) -> C (1 s) beside B, and then E (0.5 s). The barrier costs 1 s."""
    nodes = [
        node("A", 1, 0, 1000),
        node("B", 1, 0, slow),
        node("C", 2, slow, slow + 1000),
        node("E", 3, slow + 1000, slow + 1500, join=("B", "C")),
    ]
    for one in nodes:
        one.start, one.end = one.start + 10_000 * number, one.end + 10_000 * number
    return trace(graph(name, nodes[0].start, nodes[-1].end, *nodes), number)


UNEVEN = drawing("__start__ -> A", "__start__ -> B", "A -> C", "B -> E", "C -> E", "E -> __end__")


def uneven_files(write, runs=80):
    """Traces in which B takes 3 s, 3.01 s... and their graph."""
    spans = [span for number in range(runs) for span in uneven(number, 3000 + 10 * number)]
    return write(otlp_lines(spans), "traces.jsonl"), write(json.dumps(UNEVEN), "graph.json")
