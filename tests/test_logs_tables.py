"""Each run in a table is replayed whole, on the scenario's graph."""

import pytest

import stepgap
from helpers import GRAPHON_SIM, VIRTUAL
from logs import INSIDE, remarks, runs


def test_times_of_one_run_stay_together(logged):
    table = "run,node,duration\n1,a,1\n1,b,2\n2,a,10\n2,b,20\n3,a,3\n3,b,4"
    assert runs(logged({"a": {}, "b": {"after": "a"}}, table)) == [3, 30, 7]


def test_more_runs_than_were_logged_are_whole_runs_too(logged):
    scenario = logged({"a": {}, "b": {"after": "a"}}, "run,node,time\n1,a,1\n1,b,2\n2,a,10\n2,b,20")
    loaded = runs(scenario, runs=40, settings={"rate": 1})
    assert len(loaded) == 40 and set(loaded) == {3, 30}


@pytest.mark.parametrize("engine", ["ready", GRAPHON_SIM, VIRTUAL])
def test_a_slow_failure_keeps_its_time(logged, engine):
    flow = {"a": {"retry": {"attempts": 3, "wait": "100ms"}}, "b": {"after": "a"}}
    table = "run,node,duration,status\n1,a,30,retry\n1,a,0.3,ok\n1,b,2,ok\n2,a,0.3,ok\n2,b,2,ok"
    assert runs(logged(flow, table), engine) == [32.4, 2.3]


def test_a_table_has_no_recorded_runs_to_fit(logged):
    scenario = logged({"a": {}}, "run,node,duration\n1,a,1\n2,a,2")
    assert not stepgap.compare(scenario, ["ready"]).to_dict().get("fit")
    with pytest.raises(stepgap.InputError, match="recorded"):
        stepgap.compare(scenario, ["recorded"])


def test_the_scenario_is_allowed_the_retries_and_handled_errors_that_were_logged(logged):
    table = "run,node,duration,status\n1,a,5,error\n1,a,1,ok\n1,b,2,ok\n2,a,4,error\n2,b,2,ok"
    scenario = logged({"a": {}, "b": {"after": "a"}}, table)
    assert runs(scenario) == runs(scenario, VIRTUAL) == [8, 6]
    assert "Given the retries or the 'on_error' that the log shows: a." in scenario.remarks


def test_a_branch_is_told_by_what_ran_further_down(logged):
    flow = {
        "if": {"choose": ["x", "y"]},
        "hidden": {"after": "if.x", "time": 1},
        "far": {"after": "hidden"},
        "near": {"after": "if.y"},
    }
    scenario = logged(flow, "run,node,duration\n1,far,5\n2,near,2\n3,near,3")
    assert runs(scenario) == [6, 2, 3]
    assert scenario.data["nodes"]["if"]["choose"] == {"x": 1, "y": 2}


def test_a_fail_branch_is_taken_where_it_was(logged):
    flow = {"a": {"on_error": "branch"}, "b": {"after": "a"}, "c": {"after": "a.failed"}}
    scenario = logged(flow, "run,node,duration\n1,a,1\n1,b,2\n2,a,1\n2,c,7")
    assert runs(scenario) == runs(scenario, VIRTUAL) == [3, 8]


@pytest.mark.parametrize(("parallel", "expected"), [(1, [10, 2]), (None, [6, 2])])
def test_items_without_indexes(logged, parallel, expected):
    flow = {"each": {"map": {"items": 9, "parallel": parallel}, "nodes": INSIDE}}
    rows = ["1,if,1", "1,quick,1", "1,if,1", "1,slow,5", "1,if,1", "1,quick,1"]
    rows += ["2,if,1", "2,quick,1"]
    scenario = logged(flow, "\n".join(["run,node,duration", *rows]))
    assert runs(scenario) == expected
    assert scenario.data["nodes"]["each"]["nodes"]["if"]["choose"] == {"no": 3, "yes": 1}
    assert ("is a guess in: each." in remarks(scenario)) == (parallel != 1)


def test_a_loop_inside_a_map(logged):
    flow = {
        "each": {
            "map": 1,
            "nodes": {"a": {}, "again": {"after": "a", "loop": 1, "nodes": {"b": {}}}},
        }
    }
    rows = ["1,a,1", "1,b,2", "1,b,3", "1,a,10", "1,b,20", "1,b,30"]
    assert runs(logged(flow, "\n".join(["run,node,duration", *rows]))) == [60]


def test_what_a_table_leaves_out_comes_from_the_scenario(logged):
    flow = {"a": {}, "b": {"after": "a", "time": 4}, "c": {"after": "b", "time": 9}}
    table = "run,node,duration,status\n1,a,1,ok\n1,c,2,ok\n2,a,3,ok\n2,c,,skipped\n3,a,5,\n3,c,,"
    assert runs(logged(flow, table)) == [7, 7, 11]


def test_passes_of_an_unrolled_cycle_and_of_a_node_that_the_graph_has_once(logged):
    table = "run,node,duration\n1,ask,1\n1,ask,2\n2,ask,4"
    unrolled = {"ask #1": {"id": "ask"}, "ask #2": {"id": "ask", "after": "ask #1"}}
    assert runs(logged(unrolled, table)) == [3, 4]
    once = logged({"ask": {}}, table)
    assert runs(once) == [3, 4]
    assert "times were added up: ask." in remarks(once)


def test_runs_that_lack_a_node_or_leave_the_graph_are_counted_and_left_out(logged):
    flow = {"if": {"choose": ["x", "y"]}, "x": {"after": "if.x"}, "y": {"after": "if.y"}}
    rows = ["1,if,1", "1,x,2", "2,if,1", "3,if,1", "3,x,1", "3,y,1", "4,if,1", "4,y,5"]
    scenario = logged(flow, "\n".join(["run,node,duration", *rows]))
    assert runs(scenario) == [3, 6]
    assert "1 run cut short or unfinished; 1 run in which nodes ran that" in remarks(scenario)
