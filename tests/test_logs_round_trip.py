"""Runs of random scenarios, written out as each kind of log, replay to the same latencies."""

import json
import re
from itertools import pairwise

import pytest

import stepgap
from logs import EPOCH, event, observation, runs
from stepgap.analysis import tables
from stepgap.benchmark import random_scenarios

RUNS = 12


def status(attempt):
    """As Dify saves it, which calls a node failed that another's failure cut short."""
    return "succeeded" if attempt.status == "ok" else "failed"


def passes(attempts, scenario):
    """Each run's passes in start order: the node's path, its index for Dify, and its attempts."""
    kinds = {node.path: node.kind for node in scenario.nodes if node.name}
    for run, rows in attempts.groupby("run"):
        found = []
        for name, own in rows.groupby("node", sort=False):
            indexes = {}
            if item := re.match(r"(.*)\[(\d+)\]", name):
                indexes["iteration_index" if kinds[item[1]] == "map" else "loop_index"] = item[2]
            found.append((re.sub(r"\[\d+\]", "", name), indexes, list(own.itertuples())))
        yield run, found


def as_stream(run, found, latency):
    yield event("workflow_started", {"created_at": EPOCH}, str(run))
    for number, (path, indexes, tried) in enumerate(found):
        first = tried[0].start
        head = {"id": number + 1, "node_id": path, "title": path, "execution_metadata": indexes}
        head["created_at"] = EPOCH + int(first + run / RUNS)
        for one, later in pairwise(tried):
            own = {"elapsed_time": later.start - one.start, "retry_index": one.attempt}
            yield event("node_retry", head | own, str(run))
        own = {"elapsed_time": tried[-1].finish - first, "status": status(tried[-1])}
        yield event("node_finished", head | own, str(run))
    ended = "failed" if latency is None else "succeeded"
    seconds = max(tried[-1].finish for *_, tried in found)
    yield event("workflow_finished", {"status": ended, "elapsed_time": seconds}, str(run))


def as_spans(run, found, _):
    for number, (path, indexes, tried) in enumerate(found):
        for one in tried:
            times = (100 * run + time for time in (one.start, one.finish))
            span = observation(str(run), path, *times, status(one))
            span["metadata"] |= indexes | {"node_execution_id": str(number + 1)}
            yield json.dumps(span | {"id": f"{number}-{one.attempt}"}) + "\n"


@pytest.mark.parametrize("form", [as_stream, as_spans])
@pytest.mark.parametrize("seed", (*range(10), 12, 36))
def test_a_log_of_simulated_runs_replays_them(write, form, seed):
    scenario = stepgap.load(random_scenarios.whole(seed, pauses=False, depth=1))
    result = stepgap.compare(scenario, ["ready"], runs=RUNS).results[0]
    truth = runs(scenario, runs=RUNS)
    logged = list(passes(tables.whole("attempts", [result]), scenario))
    log = "".join(line for run, found in logged for line in form(run, found, truth[run]))
    replayed = stepgap.load(scenario, write(log, "log.txt"))
    assert not [one for one in replayed.remarks if one.startswith(("Left out", "The log"))]
    assert runs(replayed) == pytest.approx([truth[run] for run, _ in logged], abs=1e-5)
