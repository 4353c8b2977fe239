"""What answers show and when: with Graphon's response filter, and on the engines without one."""

import numpy as np
import pytest

import random_answers
import stepgap
from dify_files import SECRET, export, node
from helpers import GRAPHON_SIM, LANGGRAPH_SIM, VIRTUAL, needs_graphon
from stepgap.errors import InputError

TEXT = {"text": "Hi"}


def model(seconds, **keys):
    return {"time": seconds, "stream": {"first": 0.2, "chunks": 5}, **keys}


def answer(after, *shows, **keys):
    return {"after": after, "shows": [*shows], **keys}


def chooser(seconds, **keys):
    return {"time": seconds, "choose": {"yes": 1, "no": 0}, **keys}


def first(nodes, engine, **options):
    (result,) = stepgap.compare({"nodes": nodes}, [engine], runs=1, **options).results
    return None if np.isnan(seconds := result.first_outputs[0]) else seconds


SLOW = {"search": {"time": 1.5}, "slow": model(1, after="search")}
FAILS = {"fail": 1, "on_error": "branch"}
# Each case has its first output behind the filter, and then without it.
CASES = {
    "a stream": ({"llm": model(2), "out": answer("llm", "llm")}, 0.2, 0.2),
    "a node between": (
        {"llm": model(2), "save": {"time": 0.3, "after": "llm"}, "out": answer("save", "llm")},
        0.2,
        0.2,
    ),
    "fixed text first": (SLOW | {"out": answer("slow", TEXT, "slow")}, 0, 0),
    "fixed text last": (SLOW | {"out": answer("slow", "slow", TEXT)}, 1.7, 1.7),
    "a value of a stream": ({"llm": model(2), "out": answer("llm", {"value": "llm"})}, 2, 2),
    "an aggregator": (
        {"llm": model(2), "one": {"after": "llm"}, "out": answer("one", "one")},
        2,
        2,
    ),
    "a fail branch": ({"llm": model(2, on_error="branch"), "out": answer("llm", "llm")}, 2, 0.2),
    "a default value": (
        {"llm": model(2, fail=1, on_error="continue"), "out": answer("llm", "llm")},
        2,
        2,
    ),
    "an error": ({"llm": model(2, **FAILS), "out": answer("llm.failed", {"error": "llm"})}, 2, 2),
    "a result that never comes": (
        {"llm": model(2, **FAILS), "out": answer("llm.failed", "llm", TEXT)},
        None,
        2,
    ),
    "the slow one has the lower id": (
        SLOW | {"fast": model(1), "b": answer("fast", "fast"), "a": answer("slow", "slow")},
        1.7,
        0.2,
    ),
    "ids sort as text": (
        SLOW
        | {"fast": model(1), "a": answer("slow", "slow", id=9), "b": answer("fast", "fast", id=10)},
        0.2,
        0.2,
    ),
    "a notice beside a slow answer": (
        SLOW | {"a": answer("slow", "slow"), "b": answer([], TEXT)},
        1.7,
        0,
    ),
    "the first released speaks first": (
        SLOW | {"q": chooser(1), "a": answer("q.yes", TEXT), "b": answer("slow", "slow")},
        1.7,
        1,
    ),
    "a chooser's edges go in order": (
        SLOW | {"q": chooser(1), "b": answer("q.yes", TEXT), "a": answer("q.yes", "slow")},
        1,
        1,
    ),
    "a check of the reply": (
        {"llm": model(2), "q": chooser(1, after="llm"), "out": answer("q.yes", "llm")},
        3,
        3,
    ),
    "one path with no gate": (
        {"q": chooser(1), "w": {}, "out": answer(["q.yes", "w"], TEXT)},
        0,
        0,
    ),
    "a skipped node": (
        {
            "llm": model(2),
            "q": chooser(1),
            "other": model(1, after="q.no"),
            "out": answer(["llm", "other"], "other", "llm"),
        },
        1,
        1,
    ),
    "an empty answer is a gate": (
        {"w": {"time": 1}, "a": answer("w"), "b": answer("a", TEXT)},
        1,
        1,
    ),
    "an assigner of what is shown": (
        {"set": {"time": 1, "assigns": "topic"}, "out": answer("set", {"variable": "topic"})},
        1,
        1,
    ),
    "an assigner of something else": (
        {"set": {"time": 1, "assigns": "mood"}, "out": answer("set", {"variable": "topic"})},
        0,
        0,
    ),
    "a loop": (
        {"each": {"loop": 2, "nodes": {"w": {"time": 1}}}, "out": answer("each", TEXT)},
        2,
        2,
    ),
    "an answer in a map": (
        {
            "each": {"map": 2, "nodes": {"llm": model(1), "in": answer("llm", "llm")}},
            "out": answer("each", "each"),
        },
        1,
        0.2,
    ),
    "a group with no gate": (
        {"group": {"nodes": {"llm": model(2)}}, "out": answer("group", "llm")},
        0.2,
        0.2,
    ),
    "a group with a gate": (
        {
            "group": {"nodes": {"q": chooser(1), "llm": model(2, after="q.yes")}},
            "out": answer("group", "llm"),
        },
        3,
        1.2,
    ),
    "a marked answer takes no turn": (
        SLOW | {"a": answer("slow", "slow"), "b": model(1, answer=True, on_error="branch")},
        0.2,
        0.2,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_first_output(case):
    nodes, filtered, free = CASES[case]
    assert first(nodes, GRAPHON_SIM) == filtered
    for engine in ("ready", "pregel", LANGGRAPH_SIM, VIRTUAL):
        assert first(nodes, engine) == free, engine


@pytest.mark.parametrize("version", ["0.6", "0.7"])
def test_older_releases_have_the_filter_too(version):
    nodes = CASES["the slow one has the lower id"][0]
    assert 1.7 <= first(nodes, f"{GRAPHON_SIM},version={version}") <= 2


def agrees(nodes, seed=0, **settings):
    """Whether the real filter speaks when our rules say, given the real run's own moments.

    That holds however busy the machine is, unless it stalls within the one event: hence the tries.
    """

    def once():
        options = {"runs": 1, "seed": seed, "settings": {"workers": 20, **settings}}
        trace = stepgap.compare({"nodes": nodes}, ["graphon"], **options).results[0].trace(0)
        ours = trace.shown[0].time if trace.shown else np.nan
        return trace.first_output[0] == pytest.approx(ours, abs=10_000, nan_ok=True)

    return any(once() for _ in range(3))


@needs_graphon
@pytest.mark.parametrize("case", CASES)
def test_the_real_filter_agrees(case):
    assert agrees(CASES[case][0], scale=0.1)


@needs_graphon
@pytest.mark.parametrize("seed", range(20))
def test_the_real_filter_agrees_on_random_shapes(seed):
    assert agrees(random_answers.scenario(seed)["nodes"], seed)


def test_the_filter_never_makes_an_answer_sooner():
    for seed in range(60):
        scenario = random_answers.scenario(seed)
        engines = [f"{GRAPHON_SIM},workers=50", "ready"]
        filtered, free = (
            r.first_outputs for r in stepgap.compare(scenario, engines, runs=8).results
        )
        assert not (filtered < free).any() and not (np.isnan(free) & np.isfinite(filtered)).any()


FORM = {
    "llm": model(1),
    "form": chooser(0, after="llm", pause=5),
    "out": answer("form.yes", "llm"),
}


def test_stored_chunks_are_shown_after_a_pause():
    assert first(FORM, "ready") == 6
    assert first(FORM, GRAPHON_SIM) == 6.1  # the dispatcher's read times out before it pauses


@needs_graphon
def test_the_real_filter_goes_on_after_a_pause():
    assert agrees(FORM, scale=0.1)


@pytest.mark.parametrize(("crash", "expected"), [(1.6, 3.3), (1.8, 1.7)])
def test_what_was_shown_before_a_crash_stays_shown(crash, expected):
    nodes = SLOW | {"out": answer("slow", "slow")}
    assert first(nodes, GRAPHON_SIM, settings={"crash": crash}) == expected


def test_a_first_chunk_can_be_drawn():
    stream = {"first": {"p50": 0.5, "p95": 2}, "chunks": 2}
    nodes = {"llm": {"time": {"p50": 1, "p95": 4}, "stream": stream, "answer": True}}
    ready, other = stepgap.compare({"nodes": nodes}, ["ready", GRAPHON_SIM], runs=4000).results
    assert np.percentile(ready.first_outputs, [50, 95]) == pytest.approx([0.5, 2], rel=0.06)
    assert ready.first_outputs == pytest.approx(ready.values("latency") / 2, abs=1e-5)
    assert (ready.first_outputs == other.first_outputs).all()
    nodes["llm"]["time"] = 60
    assert stepgap.load({"nodes": nodes}).random


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ({"llm": {}, "out": {"shows": "lmm"}}, "did you mean 'llm'"),
        ({"out": {"shows": "Hello"}}, "fixed text is written"),
        ({"out": {"shows": {"txet": "Hi"}}}, "did you mean 'text'"),
        ({"a": {}, "out": {"shows": {"text": "Hi", "value": "a"}}}, "list each piece apart"),
        ({"out": {"shows": TEXT, "choose": ["a", "b"]}}, "a node that branches"),
        ({"g": {"shows": TEXT, "nodes": {"a": {}}}}, "a group cannot have 'shows'"),
        ({"m": {"map": 2, "nodes": {"a": {}}}, "out": {"shows": "a"}}, "inside a map"),
        ({"a": {}, "g": {"nodes": {"a": {}}}, "out": {"shows": "a"}}, "several nodes"),
    ],
)
def test_a_wrong_template_is_refused(nodes, message):
    with pytest.raises(InputError, match=message):
        stepgap.load({"nodes": nodes})


def test_an_export_says_which_variables_are_shown_and_never_the_text(write):
    shown = ["bot.text", "llm.usage", "llm.error_message", "gone.text", "conversation.SECRET"]
    template = SECRET + "".join(f"{{{{#{one}#}}}}" for one in shown) + "{{#not a variable#}}"
    outputs = [{"value_selector": own} for own in (["code", "result"], [], ["sys", "query"], [])]
    nodes = [
        node("start", "start"),
        node("bot", "agent"),
        node("llm", "llm", error_strategy="default-value"),
        node("code", "code"),
        node("old", "assigner", assigned_variable_selector=["conversation", "SECRET"]),
        node("new", "assigner", items=[{"variable_selector": ["conversation", "SECRET"]}]),
        node("other", "assigner", items=[{"variable_selector": ["conversation", "mood"]}]),
        node("out", "answer", answer=template),
        node("end", "end", outputs=outputs),
    ]
    edges = [f"start {one['id']}" for one in nodes[1:]]
    scenario = stepgap.load(write(export(nodes, edges), "app.yml"))
    found, text = scenario.data["nodes"], {"text": "..."}
    variable = {"variable": "variable1"}
    assert found["out"]["shows"] == [
        text,
        "bot",
        {"value": "llm"},
        {"error": "llm"},
        variable,
        text,
    ]
    assert found["end"]["shows"] == ["code", text, text, {"variable": "variable2"}]
    assert [name for name in found if "stream" in found[name]] == ["bot"]
    assert [name for name in found if "assigns" in found[name]] == ["old", "new"]
    assert SECRET not in scenario.to_yaml()
