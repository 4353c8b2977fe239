"""Advice, slow runs, fits and saved folders for logged runs."""

import gzip

import pytest

import stepgap
from dify_files import SECRET
from logs import (
    FORM,
    PAIR,
    paused_run,
    row,
    runs,
    stream,
)
from stepgap.advice import edits


def test_advice_is_tried_on_the_logged_runs(logged):
    flow = {"a": {}, "b": {"after": "a"}, "c": {}, "d": {"after": "c"}}
    rows = [
        f"{n},{name},{time}" for n in range(30) for name, time in zip("abcd", "1551", strict=True)
    ]
    scenario = logged(flow, "\n".join(["run,node,duration", *rows]))
    best = stepgap.advise(scenario, "pregel").to_dict()["advice"][0]
    assert (best["kind"], best["p95_before"], best["p95_after"]) == ("group", 10, 6)


def test_grouping_keeps_the_times_of_nodes_that_share_a_name(logged):
    flow = {"a": {}, "b": {"after": "a"}, "g": {"nodes": {"a": {}}}}
    rows = [f"{n},a,{n}\n{n},b,1\n{n},g/a,1" for n in range(1, 7)]
    scenario = logged(flow, "\n".join(["run,node,duration", *rows]))
    assert runs(edits.wrapped(scenario, [tuple(scenario.root.children[:2])])) == [2, 3, 4, 5, 6, 7]


def test_a_saved_folder_holds_the_logged_runs(logged, tmp_path):
    stepgap.compare(logged(FORM, *paused_run()), out=tmp_path / "out")
    (stored,) = (tmp_path / "out").glob("*.gz")
    assert runs(stored, "recorded") == [302.15]
    assert SECRET.encode() not in gzip.decompress(stored.read_bytes())


def test_import_prints_a_scenario_that_loads(logged, write):
    scenario = logged(FORM, *paused_run())
    assert runs(stepgap.load(write(scenario.to_yaml()))) == [302.02]


@pytest.mark.parametrize(("parallel", "added"), [(1, 12), (3, 4)])
def test_slow_runs_name_the_node_inside_a_map(logged, parallel, added):
    """Three items of fetch (1 s), then ask (2 s). In 5 of 100 runs, ask takes 6 s."""
    inside = {"fetch": {}, "ask": {"after": "fetch"}}
    flow = {"each": {"map": {"items": 3, "parallel": parallel}, "nodes": inside}}
    log = ""
    for number in range(100):
        ask, rows = 6 if number < 5 else 2, []
        for item in range(3):
            start = item // parallel * (1 + ask)
            rows += [row("fetch", start, 1, item=item), row("ask", start + 1, ask, item=item)]
        log += stream(rows, 3 // parallel * (1 + ask), f"r{number}")
    (cause,) = stepgap.compare(logged(flow, log), ["recorded"]).typed_slow_runs.causes
    assert (cause.kind, cause.slow, cause.usual, cause.effect.seconds) == ("slower", 6, 2, added)
    assert "ask" in cause.subject.name


@pytest.mark.parametrize("key", ["map", "loop"])
def test_slow_runs_count_the_items_of_a_container_and_not_its_nodes(logged, key):
    """Four nodes of 1 s in a row, for 2 items. In 5 of 100 runs, for 10."""
    inside = {"a": {}, "b": {"after": "a"}, "c": {"after": "b"}, "d": {"after": "c"}}
    flow = {"each": {key: {"items": 2, "parallel": 1} if key == "map" else 2, "nodes": inside}}
    index, log = "iteration_index" if key == "map" else "loop_index", ""
    for number in range(100):
        steps = 40 if number < 5 else 8
        rows = [
            row("abcd"[n % 4], n, 1, item=n // 4, execution_metadata={index: n // 4})
            for n in range(steps)
        ]
        log += stream(rows, steps, f"r{number}")
    (cause,) = stepgap.compare(logged(flow, log), ["recorded"]).typed_slow_runs.causes
    assert (cause.slow, cause.usual, cause.effect.seconds) == (10, 2, 32)


def test_a_pool_that_the_user_names_is_not_counted_again_as_unexplained(logged, tmp_path):
    """One worker ran a and b (3 s each) in turn, and the run then stalled for 20 s."""
    rows = [row("start", 0, 0), row("a", 0, 3), row("b", 3, 3), row("end", 6, 0)]
    scenario, pool = logged(PAIR, stream(rows, 26)), "graphon-sim:version=0.6,min_workers=1"
    assert runs(scenario, pool) == [26]
    assert stepgap.advise(scenario, pool).scenario.fit.spec == "dify-sim:version=1.16,min_workers=1"
    for own in (
        {"engines": [pool]},
        {"engines": ["graphon-sim"], "settings": {"version": "0.6", "min_workers": 1}},
    ):
        matrix = {"scenarios": [scenario], **own}
        assert stepgap.bench(matrix, tmp_path / "matrix", jobs=1).summary["mean"].tolist() == [26]
    # Beside the plain model it is a change to try, so the two must still differ.
    plain, changed = stepgap.compare(scenario, ["graphon-sim", pool]).summary["mean"]
    assert changed - plain == pytest.approx(3, abs=0.1)


def test_a_pool_that_the_runs_did_not_have_stays_a_change(logged):
    rows = [row("start", 0, 0), row("a", 0, 3), row("b", 0, 3), row("end", 3, 0)]
    found = runs(logged(PAIR, stream(rows, 23)), "graphon-sim:version=0.6,min_workers=1")
    assert found == [pytest.approx(26, abs=0.1)]


def test_times_that_are_not_the_logs_or_not_replayed_are_named(logged):
    flow = {"a": {}, "b": {"after": "a"}, "c": {"after": "b", "time": "5s"}, "end": {"after": "c"}}
    scenario = logged(flow, "run,node,duration\n1,a,1", "node,duration\na,9\nb,2")
    assert runs(scenario) == [1 + 2 + 5]
    assert scenario.remarks[1:] == [
        "Not in the timings, so timed as the scenario says: c.",
        "Replayed from the whole runs alone, without the table that has no run column: a.",
    ]


def test_a_folders_scenario_says_that_it_lacks_the_runs(logged, tmp_path):
    stepgap.compare(logged({"a": {}}, stream([row("a", 0, 1)], 11)), out=tmp_path / "out")
    again = stepgap.compare(tmp_path / "out" / "scenario.json", ["ready"])
    assert any("observed.json.gz" in note for note in again.notes)
    assert runs(tmp_path / "out" / "observed.json.gz", "dify-sim") == [11]


def test_advice_for_a_real_engine_does_not_blame_a_stall_on_scheduling(logged):
    """A node of 2 s, in a run of 12 s. No scheduler is known to save the other 10."""
    advice = stepgap.advise(logged({"a": {}}, stream([row("a", 0, 2)], 12)), "langgraph").to_dict()
    assert (advice["p95"], advice["perfect_p95"]) == pytest.approx((12, 12), abs=0.01)
