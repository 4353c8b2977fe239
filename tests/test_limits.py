"""Past a limit, input is refused before it is built. Below it, nothing overflows the stack."""

import gc
import json
import math
from functools import reduce
from pathlib import Path

import numpy as np
import pytest

import stepgap
from dify_files import export, node
from helpers import GRAPHON_SIM, LANGGRAPH_SIM, latency
from stepgap.analysis import running
from stepgap.engines.configuring import configure
from stepgap.scenario import document, graph

ENGINES = ["ready", "pregel", "batch", LANGGRAPH_SIM]
ENGINES += [f"{GRAPHON_SIM},version={version}" for version in ("0.6", "0.7", "0.8")]
LONG = 1200  # Python's stack holds 1,000 calls


def nested(depth, keys, inner=None, names="G"):
    nodes = inner or {"A": {"time": 1}}
    for _ in range(depth):
        nodes = {name: keys | {"nodes": nodes} for name in names}
    return {"nodes": nodes}


def mapped(items, task):
    return nested(1, {"map": items}, {"A": task})


def chain(**keys):
    return {f"n{i}": keys | {"after": [f"n{i - 1}"] if i else []} for i in range(LONG)}


ALWAYS = {"retry": {"attempts": 1000}}
DENSE = {f"a{i}": {} for i in range(60)}
DENSE |= {f"b{i}": {"after": list(DENSE)} for i in range(60)}
TOO_LARGE = {
    "maps": (nested(5, {"map": 1000}), "5,000,000 tasks"),
    "loop": (nested(1, {"loop": 10**12}), "over the limit"),
    "infinite": (nested(3, {"map": {"exponential": 1e300}}), "5,000,000 tasks"),
    "long tail": (mapped({"p50": 1, "p95": 10**6}, {}), "5,000,000 tasks"),
    "one sample": (mapped({"samples": [0] * 99 + [9]}, {"stream": {"chunks": 10**6}}), "chunks"),
    "failures": (mapped(10**6, ALWAYS | {"fail": 1}), "retries"),
    "time-outs": (mapped(10**6, ALWAYS | {"time": 2, "timeout": 1}), "retries"),
    "edges": (nested(1, {"map": 10_000}, DENSE), "25,000,000 edges"),
    "33 deep": (nested(33, {}), "over 32 deep"),
    "300 deep": (nested(300, {}), "deep"),
}


@pytest.mark.parametrize("route", ["dict", "flow.yaml", "flow.json"])
@pytest.mark.parametrize("case", TOO_LARGE)
def test_too_large_by_every_route(write, case, route):
    data, cause = TOO_LARGE[case]
    with pytest.raises(stepgap.InputError, match=cause):
        stepgap.load(data if route == "dict" else write(json.dumps(data), route))
    assert gc.isenabled()


def test_a_dict_that_holds_itself():
    data = {"nodes": {}}
    data["nodes"]["A"] = data
    with pytest.raises(stepgap.InputError, match="holds itself"):
        stepgap.load(data)


def test_shared_parts_and_arrays_count_in_full():
    for data in (nested(30, {}, names="GH"), mapped({"samples": np.broadcast_to(1, 10**10)}, {})):
        with pytest.raises(stepgap.InputError, match="5,000,000 values"):
            stepgap.load(data)
    assert stepgap.load(nested(3, {}, names="GH")).size == 1 + 2 + 4 + 8 + 8


def test_nodes_are_counted_before_they_are_read():
    with pytest.raises(stepgap.InputError, match="250,000 nodes"):
        stepgap.load({"nodes": dict.fromkeys(range(250_001), "not a node")})


def test_imports_have_the_same_limits(write, monkeypatch):
    def loops(depth, count):
        nodes = [node("c0", "loop", loop_count=count)]
        nodes += [
            node(f"c{i}", "loop", None, f"c{i - 1}", loop_count=count) for i in range(1, depth)
        ]
        return write(export([*nodes, node("a", "code", None, f"c{depth - 1}")], []))

    assert latency(loops(32, 1), "ready") == 0.1
    for depth, count, cause in ((33, 1, "32 deep"), (5, 1000, "5,000,000"), (1, 10**12, "limit")):
        with pytest.raises(stepgap.InputError, match=cause):
            stepgap.load(loops(depth, count))

    monkeypatch.setattr(graph, "MAX_NODES", 2)
    tasks = {"tasks": [{"id": id, "runtimeInSeconds": 1} for id in "abc"]}
    with pytest.raises(stepgap.InputError, match="over 2 nodes"):
        stepgap.load(
            {"schemaVersion": 1.5, "workflow": {"specification": tasks, "execution": tasks}}
        )


@pytest.mark.skipif(not Path("/dev/zero").exists(), reason="there is no endless file here")
def test_an_endless_file():
    with pytest.raises(stepgap.InputError, match="zero: the file is over 64 MiB"):
        stepgap.load("/dev/zero")
    with pytest.raises(stepgap.InputError, match="zero: the table is over 256 MiB"):
        stepgap.load("3s-vs-4s", "/dev/zero")


def test_an_empty_folder(tmp_path):
    for arguments in ([tmp_path], ["3s-vs-4s", tmp_path]):
        with pytest.raises(stepgap.InputError, match=r"holds traces|no node times") as caught:
            stepgap.load(*arguments)
        assert (caught.value.source, caught.value.line) == (str(tmp_path), None)


def test_yaml_stops_at_the_value_that_is_one_too_many(write, monkeypatch):
    monkeypatch.setattr(document, "MAX_VALUES", 3)
    with pytest.raises(stepgap.InputError, match=":4: there are over 3 values"):
        stepgap.load(write("- a\n" * 9))


@pytest.mark.parametrize(
    ("task", "tries"),
    [
        ({}, 1),
        ({"fail": 0.5}, 2),
        ({"fail": {"first": 3}}, 4),
        ({"fail": 1}, 1000),
        ({"time": {"p50": 1, "p95": 9}, "timeout": 9}, 1 / 0.95),
        ({"time": {"exponential": 1}, "timeout": 1}, 1 / (1 - math.exp(-1))),
        ({"time": {"uniform": [0, 4]}, "timeout": 1}, 4),
        ({"time": {"samples": [1, 3]}, "timeout": 1, "fail": 0.5}, 4),
    ],
)
def test_retries_count_at_their_expected_number(task, tries):
    # The run, the map, and for each item itself and its attempts.
    assert stepgap.load(mapped(1000, ALWAYS | task)).size == round(2 + 1000 * (1 + tries))


def test_a_slow_person_fits_but_a_wait_of_centuries_does_not():
    def run(p50, p95):
        return latency({"A": {"pause": {"p50": p50, "p95": p95}}}, "ready", runs=2000)

    assert run("1h", "7d") == pytest.approx(3600, rel=0.35)  # four standard errors
    with pytest.raises(stepgap.InputError, match="100 years"):
        run("1ms", "300d")


WIDE = {f"n{i}": {} for i in range(LONG)}
SHAPES = {
    "chain": (chain(), LONG),
    "skipped chain": (chain() | {"Q": {"choose": {"a": 1, "b": 0}}, "n0": {"after": "Q.b"}}, 1),
    "fan-in": (WIDE | {"E": {"after": list(WIDE)}}, LONG + 1),
    "groups": (nested(32, {})["nodes"], 1),
    "maps": (nested(32, {"map": 1})["nodes"], 1),
    "loops": (nested(32, {"loop": 1})["nodes"], 1),
    "maps of subgraphs": (
        reduce(
            lambda inner, _: {"M": {"map": 1, "nodes": inner | {"B": {}}}},
            range(32),
            {"A": {"time": 1}},
        ),
        33,
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_long_wide_and_deep_graphs_run_behind_one_worker(shape):
    nodes, tasks = SHAPES[shape]
    result = stepgap.compare({"nodes": nodes}, ENGINES, settings={"workers": 1})
    for engine in result.to_dict()["engines"]:
        assert (engine["failed"], len(engine["timeline"])) == (0, tasks)


def test_the_default_run_count_is_one_that_fits():
    scenario = stepgap.load({"nodes": {"M": {"map": 10**6, "nodes": {"A": {"fail": 0.5}}}}})
    (job,) = running.make_plans(scenario, configure(["ready"], scenario, {}), 0, None, None)
    assert 40 <= job.runs <= 50  # 100 million tasks, at 2 million a run
