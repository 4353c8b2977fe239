"""Observed runs and Dify exports use the resources that are named after their models."""

import json
from dataclasses import replace

import pytest
import yaml

import stepgap
from dify_files import SECRET, execution, export, node, sse
from helpers import GRAPHON_SIM, LANGGRAPH_SIM, VIRTUAL
from observed import MS, replayed, run, task
from stepgap.workload.observed_runs import Call, CallKind

BIG, SMALL = "openai/gpt-4.1:free", "small"
EXACT = ["ready", LANGGRAPH_SIM, VIRTUAL]


def call(model, start, finish, tokens=None, **more):
    """Times are in seconds. A tenth of its tokens are output."""
    usage = (tokens - tokens // 10, tokens // 10) if tokens else (None, None)
    moments = (round(1000 * MS * moment) for moment in (start, finish))
    return replace(Call(CallKind.MODEL, model, *moments, False, *usage), **more)


def calling(seconds, *calls):
    """A run of one node that takes so long, and makes these calls."""
    one = task("A", 1, 0, 1000 * seconds)
    one.attempts[0].calls = calls
    return run(one)


def first(observed, engine, resources, **settings):
    result = stepgap.compare(observed, [engine], settings={"resources": resources, **settings})
    return result.to_dict()["engines"][0]


def work_and_wait(observed, engine, resources):
    path = first(observed, engine, resources)["critical_path"]
    return path["work"], path.get("rate_limit", 0)


@pytest.mark.parametrize("engine", EXACT)
@pytest.mark.parametrize(
    ("resources", "waited"),
    [
        ({BIG: "2/min"}, 0),
        ({SMALL: "1/min"}, 0),
        ({BIG: "1/10s"}, 10 - 4),  # the second call to it is due 4 s after the first
        ({BIG: {"tokens": "1000/10s"}}, 6 - 4),  # it has 200 left, and needs 800
    ],
)
def test_each_call_meets_its_own_model_s_limit_at_its_own_moment(engine, resources, waited):
    calls = call(BIG, 1, 2, 800), call(SMALL, 3, 4, 5), call(BIG, 5, 6, 800)
    assert work_and_wait(replayed(calling(7, *calls)), engine, resources) == (7, waited)


@pytest.mark.parametrize("engine", EXACT)
def test_calls_side_by_side_wait_side_by_side(engine):
    # The short one is served from 2 s to 3 s, while the long one runs on to 5 s.
    slack = replayed(calling(5, call(BIG, 0, 5), call(BIG, 0, 1)))
    assert work_and_wait(slack, engine, {BIG: "1/2s"}) == (5, 0)
    # Two at once take 6 calls of 1 s in 3 s, and the call that followed them comes 2 s late.
    batch = replayed(calling(2, *[call(BIG, 0, 1)] * 6, call(SMALL, 1, 2)))
    assert work_and_wait(batch, engine, {BIG: 2, SMALL: "9/s"}) == (2, 2)


@pytest.mark.parametrize("engine", EXACT)
def test_a_refused_call_fails_its_node_at_its_own_moment(engine):
    observed = replayed(calling(9, call(BIG, 0, 1), call(BIG, 3, 4)))
    found = first(observed, engine, {BIG: {"requests": "1/h", "full": "refuse", "retries": 0}})
    (bar,) = found["timeline"]
    assert (bar["start"], bar["finish"], bar["status"], found["failed"]) == (0, 3, "failed", 1)


def test_demand_is_that_of_the_calls_and_not_of_their_nodes():
    calls = call(BIG, 0, 1, 300), call(BIG, 5, 6), call(BIG, 7, 8, 500), call(SMALL, 8, 9, 7)
    limits = {"at_once": 10, "requests": "600/min", "tokens": "120000/min"}
    result = stepgap.compare(
        replayed(calling(10, *calls)),
        ["ready"],
        runs=50,
        settings={"resources": {BIG: limits}, "rate": 1},
    )
    assert result.results[0].load.use == {
        f"resources.{BIG}": 3 / 10,
        f"resources.{BIG}.requests": 3 / 10,
        f"resources.{BIG}.tokens": (300 + 400 + 500) / 2000,
    }
    assert "the mean tokens stand in for 1 call that recorded none" in " ".join(result.notes)


def test_a_call_that_was_seen_to_fail_with_no_tokens_is_no_demand():
    observed = replayed(calling(3, call(BIG, 0, 0.1, failed=True), call(BIG, 1, 3, 10)))
    assert work_and_wait(observed, "ready", {BIG: "1/h"}) == (3, 0)


def test_a_call_beside_a_subgraph_counts():
    outer = task(
        "A", 1, 0, 4000, inside=[task("x", 1, 0, 2000), task("y", 2, 2000, 4000, after=[0])]
    )
    outer.attempts[0].calls = [call(BIG, 0, 1), call(BIG, 3, 4)]
    assert work_and_wait(replayed(run(outer)), "ready", {BIG: "1/10s"}) == (4, 7)


@pytest.mark.parametrize(("apart", "said"), [(1, True), (30, False)])
def test_runs_that_were_observed_at_the_limit_are_pointed_out(apart, said):
    runs = [replace(calling(1, call(BIG, 0, 1)), started=n * apart * 10**6) for n in range(10)]
    result = stepgap.compare(replayed(*runs), ["ready"], settings={f"resources.{BIG}": "2/min"})
    assert ("8 of the 10 observed calls" in " ".join(result.notes)) == said


def test_the_recorded_runs_and_their_fit_stay_as_they_were():
    observed = replayed(*[calling(2, call(BIG, 0, 1), call(BIG, 1, 2))] * 3)
    found = stepgap.compare(observed, settings={f"resources.{BIG}": "1/5s"}).to_dict()
    latencies = [entry["latency"]["p50"] for entry in found["engines"]]
    assert latencies == pytest.approx([2, 6, 6], abs=0.01)
    assert found["fit"]["reproduced"]


@pytest.mark.parametrize(
    "words",
    [
        ["-e", "ready", "--set", f"resources.{BIG}=1/5s"],
        ["-e", "ready", "--set", f"resources.{BIG}.requests=1/5s,resources.{BIG}.full=wait"],
        ["-e", "ready", "--set", f"resources={{{BIG}: {{requests: 1/5s}}}}"],
        ["-e", f"ready:resources.{BIG}={{requests: 1/5s, at_once: 4}},workers=2"],
    ],
)
def test_a_model_s_name_can_be_typed_as_it_is(cli, tmp_path, words):
    observed = replayed(calling(2, call(BIG, 0, 1), call(BIG, 1, 2)))
    stepgap.compare(observed, ["ready"], out=tmp_path / "in")
    out = cli(
        "compare", tmp_path / "in/observed.json.gz", "--json", "--out", tmp_path / "out", *words
    )[1]
    assert json.loads(out)["engines"][0]["latency"]["p50"] == 6
    assert stepgap.results(tmp_path / "out").summary.p50.tolist() == [6]


def test_a_resource_that_nothing_uses_gets_the_names_that_exist():
    observed = replayed(calling(2, call(BIG, 0, 1), call(SMALL, 1, 2)))
    with pytest.raises(stepgap.InputError) as raised:
        first(observed, "ready", {"gpt-4.1": "5/min"})
    assert f"did you mean '{BIG}'? The resources in use are '{BIG}', 'small'" in str(raised.value)
    with pytest.raises(stepgap.InputError, match="tokens of its calls are not known"):
        first(observed, "ready", {BIG: {"tokens": "5/min"}})


def test_an_import_keeps_each_node_s_model_calls_and_tokens():
    runs = calling(2, call(BIG, 0, 2, 100)), calling(2, call(BIG, 0, 1, 100), call(BIG, 1, 2, 200))
    found = yaml.safe_load(replayed(*runs).to_yaml())["nodes"]["A"]
    assert found["uses"] == BIG
    assert (found["calls"], found["tokens"]) == ({"samples": [1, 2]}, {"samples": [100, 300]})
    mixed = yaml.safe_load(replayed(calling(2, call(BIG, 0, 1), call(SMALL, 1, 2))).to_yaml())
    assert "uses" not in mixed["nodes"]["A"]
    assert "Calls to several models, by A, count against no limit" in mixed["notes"][0]


# Dify.


def model(name):
    return {"provider": SECRET, "name": name, "completion_params": {"stop": SECRET}}


def test_an_export_s_model_nodes_use_their_models(write):
    chosen = {"type": "constant", "value": {"provider": SECRET, "model": "agentic"}}
    nodes = [
        node("start", "start"),
        node("llm", "llm", model=model(BIG)),
        node("sort", "question-classifier", model=model(SMALL), classes=[{"id": "1"}]),
        node("pick", "parameter-extractor", model=model(SMALL)),
        node("agent", "agent", agent_parameters={"query": {"value": SECRET}, "model": chosen}),
        node("blank", "llm", model=model("")),
    ]
    app = write(export(nodes, [f"start {one['id']}" for one in nodes[1:]]), "app.yml")
    found = {one.name: one.spec for one in stepgap.load(app).nodes if one.spec.uses}
    uses = {name: spec.uses for name, spec in found.items()}
    assert uses == {"llm": BIG, "sort": SMALL, "pick": SMALL, "agent": "agentic"}
    assert all("tokens" in spec.assumed for spec in found.values())
    assert SECRET not in stepgap.load(app).to_yaml()
    resources = {BIG: {"tokens": "90000/min"}, "agentic": "9/s"}
    notes = " ".join(
        stepgap.compare(app, ["ready"], runs=5, settings={"resources": resources}).notes
    )
    assert "the tokens of llm are assumed" in notes
    assert "the number of calls of agent is assumed" in notes
    assert "tokens" not in " ".join(stepgap.compare(app, ["ready"], runs=5).notes)


@pytest.fixture
def logged(write):
    """Two calls of 1 s in turn. The second has a fail branch, which no logged run took."""
    nodes = [
        node("start", "start"),
        node("one", "llm", model=model(BIG)),
        node("two", "llm", model=model(BIG), error_strategy="fail-branch"),
        node("end", "end"),
        node("each", "iteration", start_node_id="in"),
        node("in", "iteration-start", "", "each"),
        node("spare", "code", None, "each"),
    ]
    edges = ["start one", "one two", "two end", "two fail-branch each", "in spare"]
    runs = []
    for tokens in (600, 900):
        one, two = execution("one", 1), execution("two", 1)
        one["execution_metadata"]["total_tokens"] = tokens
        two["process_data"] = {"usage": {"total_tokens": 700}}
        runs.append(([execution("start", 0), one, two, execution("end", 0)], 2))
    app, log = write(export(nodes, edges), "app.yml"), write(sse(runs), "runs.log")
    return stepgap.load(app, timings=[log])


def test_logged_runs_use_their_own_tokens(logged):
    settings = {f"resources.{BIG}.tokens": "1000/10s"}
    result = stepgap.compare(logged, ["ready"], settings=settings)
    # The second call lacks 300 or 600 tokens, and 100 come back a second.
    assert result.runs.latency.tolist() == [3 + 1, 6 + 1]
    assert "tokens of" not in " ".join(result.notes)
    assert logged.data["nodes"]["one"]["tokens"] == {"samples": [600, 900]}


@pytest.mark.parametrize("engine", ["ready", GRAPHON_SIM, VIRTUAL])
def test_a_refusal_takes_a_fail_branch_that_no_logged_run_took(logged, engine):
    found = first(logged, engine, {BIG: {"requests": "1/h", "full": "refuse", "retries": 0}})
    ran = {bar["node"] for bar in found["timeline"]}
    assert ran == {"start", "one", "two", *(f"each[{item}]/spare" for item in range(5))}
    assert found["latency"]["p50"] == 1 + 5 * 0.1
    unlimited = stepgap.compare(logged, ["recorded", engine]).attempts
    assert set(unlimited.node) == {"start", "one", "two", "end"}
