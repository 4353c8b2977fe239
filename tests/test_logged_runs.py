"""Each run of a log is replayed whole, on the scenario's graph."""

import gzip
import json
from datetime import UTC, datetime, timedelta

import pytest

import stepgap
from dify_files import SECRET, export, node
from helpers import GRAPHON_SIM, VIRTUAL, entry, needs_graphon, tries
from stepgap.advice import edits
from stepgap.analysis import tables

EPOCH = 1_800_000_000


def runs(scenario, engine="ready", column="latency", **options):
    """A column of each run, in order, with None where it has no value."""
    result = stepgap.compare(scenario, [engine], **options).results[0]
    return [None if x != x else round(x, 6) for x in tables.whole("runs", [result])[column]]


def row(name, start, seconds, status="succeeded", item=None, **more):
    """A node execution as Dify gives it, with its start cut to whole seconds."""
    return {
        "id": f"{name}-{item}",
        "node_id": name,
        "title": name,
        "status": status,
        "elapsed_time": seconds,
        "created_at": EPOCH + int(start),
        "execution_metadata": None if item is None else {"iteration_index": item},
        **dict.fromkeys(("inputs", "outputs", "error"), SECRET),
    } | more


def event(kind, data, run="r"):
    return f"data: {json.dumps({'event': kind, 'workflow_run_id': run, 'data': data})}\n\n"


def stream(rows, seconds, run="r", status="succeeded"):
    events = [("workflow_started", {"created_at": EPOCH})]
    events += [("node_retry" if r["status"] == "retry" else "node_finished", r) for r in rows]
    end = {"status": status, "elapsed_time": seconds, "created_at": EPOCH}
    return "".join(event(*pair, run) for pair in [*events, ("workflow_finished", end)])


def observation(trace, name, start, finish, status="succeeded", **more):
    """One of Dify's nodes in Langfuse."""
    metadata = {"node_name": name, "status": status, "iteration_index": more.pop("item", None)}
    return {
        "id": f"{trace}-{name}-{start}",
        "traceId": trace,
        "name": name,
        "type": "SPAN",
        "startTime": stamp(start),
        "endTime": stamp(finish),
        "level": "DEFAULT" if status == "succeeded" else "ERROR",
        "metadata": metadata,
        "input": SECRET,
    } | more


def stamp(seconds):
    return (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds + 0.25)).isoformat()


@pytest.fixture
def load(write):
    def load(flow, *logs):
        texts = [log if isinstance(log, str | bytes) else json.dumps(log) for log in logs]
        paths = [write(text, f"log{number}.txt") for number, text in enumerate(texts)]
        source = write(flow, "app.yml") if isinstance(flow, str) else {"nodes": flow}
        scenario = stepgap.load(source, paths)
        assert SECRET not in scenario.to_yaml() + repr(scenario.runs)
        return scenario

    return load


def app(edges, **kinds):
    """A Dify export. Nodes are models unless given as `name=(type, options)`."""
    kinds = {"start": ("start", {}), "end": ("end", {})} | kinds
    ends = dict.fromkeys(name for edge in edges for name in edge.split()[:: len(edge.split()) - 1])
    plain = ("llm", {})
    return export([node(n, kinds.get(n, plain)[0], **kinds.get(n, plain)[1]) for n in ends], edges)


ANSWER = ("answer", {"answer": "{{#ask.text#}}"})
CHAT = app(["start ask", "ask out"], out=ANSWER)
PAIR = app(["start a", "start b", "a end", "b end"])
FORM = app(
    ["start a", "a form", "form ok end"], form=("human-input", {"user_actions": [{"id": "ok"}]})
)
RETRY = {"retry_config": {"retry_enabled": True, "max_retries": 2, "retry_interval": 500}}
#  each[ if -(yes)- slow ]
#           \-(no)- quick
INSIDE = {"if": {"choose": ["yes", "no"]}, "slow": {"after": "if.yes"}, "quick": {"after": "if.no"}}


def remarks(scenario):
    return " ".join(scenario.remarks)


# Tables.


def test_times_of_one_run_stay_together(load):
    table = "run,node,duration\n1,a,1\n1,b,2\n2,a,10\n2,b,20\n3,a,3\n3,b,4"
    assert runs(load({"a": {}, "b": {"after": "a"}}, table)) == [3, 30, 7]


def test_more_runs_than_were_logged_are_whole_runs_too(load):
    scenario = load({"a": {}, "b": {"after": "a"}}, "run,node,time\n1,a,1\n1,b,2\n2,a,10\n2,b,20")
    loaded = runs(scenario, runs=40, settings={"rate": 1})
    assert len(loaded) == 40 and set(loaded) == {3, 30}


@pytest.mark.parametrize("engine", ["ready", GRAPHON_SIM, VIRTUAL])
def test_a_slow_failure_keeps_its_time(load, engine):
    flow = {"a": {"retry": {"attempts": 3, "wait": "100ms"}}, "b": {"after": "a"}}
    table = "run,node,duration,status\n1,a,30,retry\n1,a,0.3,ok\n1,b,2,ok\n2,a,0.3,ok\n2,b,2,ok"
    assert runs(load(flow, table), engine) == [32.4, 2.3]


def test_a_table_has_no_recorded_runs_to_fit(load):
    scenario = load({"a": {}}, "run,node,duration\n1,a,1\n2,a,2")
    assert not stepgap.compare(scenario, ["ready"]).to_dict().get("fit")
    with pytest.raises(stepgap.InputError, match="recorded"):
        stepgap.compare(scenario, ["recorded"])


def test_the_scenario_is_allowed_the_retries_and_handled_errors_that_were_logged(load):
    table = "run,node,duration,status\n1,a,5,error\n1,a,1,ok\n1,b,2,ok\n2,a,4,error\n2,b,2,ok"
    scenario = load({"a": {}, "b": {"after": "a"}}, table)
    assert runs(scenario) == runs(scenario, VIRTUAL) == [8, 6]
    assert "Given the retries or the 'on_error' that the log shows: a." in scenario.remarks


def test_a_branch_is_told_by_what_ran_further_down(load):
    flow = {
        "if": {"choose": ["x", "y"]},
        "hidden": {"after": "if.x", "time": 1},
        "far": {"after": "hidden"},
        "near": {"after": "if.y"},
    }
    scenario = load(flow, "run,node,duration\n1,far,5\n2,near,2\n3,near,3")
    assert runs(scenario) == [6, 2, 3]
    assert scenario.data["nodes"]["if"]["choose"] == {"x": 1, "y": 2}


def test_a_fail_branch_is_taken_where_it_was(load):
    flow = {"a": {"on_error": "branch"}, "b": {"after": "a"}, "c": {"after": "a.failed"}}
    scenario = load(flow, "run,node,duration\n1,a,1\n1,b,2\n2,a,1\n2,c,7")
    assert runs(scenario) == runs(scenario, VIRTUAL) == [3, 8]


@pytest.mark.parametrize(("parallel", "expected"), [(1, [10, 2]), (None, [6, 2])])
def test_items_without_indexes(load, parallel, expected):
    flow = {"each": {"map": {"items": 9, "parallel": parallel}, "nodes": INSIDE}}
    rows = ["1,if,1", "1,quick,1", "1,if,1", "1,slow,5", "1,if,1", "1,quick,1"]
    rows += ["2,if,1", "2,quick,1"]
    scenario = load(flow, "\n".join(["run,node,duration", *rows]))
    assert runs(scenario) == expected
    assert scenario.data["nodes"]["each"]["nodes"]["if"]["choose"] == {"no": 3, "yes": 1}
    assert ("is a guess in: each." in remarks(scenario)) == (parallel != 1)


def test_a_loop_inside_a_map(load):
    flow = {
        "each": {
            "map": 1,
            "nodes": {"a": {}, "again": {"after": "a", "loop": 1, "nodes": {"b": {}}}},
        }
    }
    rows = ["1,a,1", "1,b,2", "1,b,3", "1,a,10", "1,b,20", "1,b,30"]
    assert runs(load(flow, "\n".join(["run,node,duration", *rows]))) == [60]


def test_what_a_table_leaves_out_comes_from_the_scenario(load):
    flow = {"a": {}, "b": {"after": "a", "time": 4}, "c": {"after": "b", "time": 9}}
    table = "run,node,duration,status\n1,a,1,ok\n1,c,2,ok\n2,a,3,ok\n2,c,,skipped\n3,a,5,\n3,c,,"
    assert runs(load(flow, table)) == [7, 7, 11]


def test_passes_of_an_unrolled_cycle_and_of_a_node_that_the_graph_has_once(load):
    table = "run,node,duration\n1,ask,1\n1,ask,2\n2,ask,4"
    unrolled = {"ask #1": {"id": "ask"}, "ask #2": {"id": "ask", "after": "ask #1"}}
    assert runs(load(unrolled, table)) == [3, 4]
    once = load({"ask": {}}, table)
    assert runs(once) == [3, 4]
    assert "times were added up: ask." in remarks(once)


def test_runs_that_lack_a_node_or_leave_the_graph_are_counted_and_left_out(load):
    flow = {"if": {"choose": ["x", "y"]}, "x": {"after": "if.x"}, "y": {"after": "if.y"}}
    rows = ["1,if,1", "1,x,2", "2,if,1", "3,if,1", "3,x,1", "3,y,1", "4,if,1", "4,y,5"]
    scenario = load(flow, "\n".join(["run,node,duration", *rows]))
    assert runs(scenario) == [3, 6]
    assert "1 run cut short or unfinished; 1 run in which nodes ran that" in remarks(scenario)


# Dify's stream and node executions.


def test_first_output_is_each_runs_own(load):
    def run(name, first):
        usage = {"process_data": {"usage": {"time_to_first_token": first}}}
        return stream([row("start", 0, 0), row("ask", 0, 3, **usage), row("out", 3, 0)], 3, name)

    scenario = load(CHAT, run("r", 1.5) + run("s", 0.25))
    for engine in ("ready", "recorded"):
        assert runs(scenario, engine, "first_output") == [1.5, 0.25]


def test_a_whole_second_stamp_makes_no_gap_that_the_run_has_no_room_for(load):
    # The run began at 0.9 on the clock, so the stamps tick over after 0.1 s.
    rows = [row("start", 0, 0), row("a", 0, 0.2), row("b", 1, 0.3), row("end", 1, 0)]
    scenario = load(app(["start a", "a b", "b end"]), stream(rows, 0.5))
    assert ("b", 0.2, 0.5, "ok") in tries(scenario, "recorded")
    assert "contradicts" not in remarks(scenario)


def test_time_in_no_node_stays_in_the_latency(load):
    scenario = load(CHAT, stream([row("start", 0, 0), row("ask", 10, 2), row("out", 12, 0)], 12.05))
    assert ("ask", 10, 12, "ok") in tries(scenario, "recorded")
    assert runs(scenario, "recorded") == [12.05]
    assert runs(scenario, "graphon-sim") == [pytest.approx(12.05, abs=0.001)]
    assert runs(scenario) == [2]
    assert runs(scenario, "recorded", "first_output") == [None]
    assert runs(scenario, "graphon-sim", "first_output") == [10]  # the model had not started
    assert not stepgap.compare(scenario).to_dict()["fit"]["reproduced"]


def test_branches_that_ran_in_turn_are_fitted_with_one_worker(load):
    flow = app(["start a", "start b", "start c", "a end", "b end", "c end"])
    rows = [row("start", 0, 0), row("a", 0, 3), row("b", 3, 3), row("c", 6, 3), row("end", 9, 0)]
    scenario = load(flow, stream(rows, 9.1))
    fit = stepgap.compare(scenario).to_dict()["fit"]
    assert fit["reproduced"] and fit["engine"] == "dify-sim:version=1.14.1"
    assert (runs(scenario, "recorded"), runs(scenario)) == ([9.1], [3])


def test_a_pool_that_does_not_grow_is_blamed_and_not_the_worker_limit(write):
    flow = write(app(["start a", "start b", "start c"]), "app.yml")
    table = write("node,duration\na,3\nb,3\nc,3", "times.csv")
    text = str(stepgap.compare(flow, [f"{GRAPHON_SIM},version=0.6,min_workers=1"], timings=table))
    assert "c waited 6.0 s for a worker; the pool of 0.6" in " ".join(text.split())
    assert "worker limit" not in text


def test_items_wait_their_turn_within_one_whole_second(load):
    flow = {"each": {"map": {"items": 1, "parallel": 2}, "nodes": {"a": {}}}}
    scenario = load(flow, stream([row("a", 0, 0.25, item=n) for n in range(5)], 0.75))
    assert [bar[1] for bar in tries(scenario, "recorded")] == [0, 0, 0.25, 0.25, 0.5]


def test_times_that_outlast_their_run_are_cut_back_and_said_to_be(load):
    rows = [row("start", 0, 0), row("a", 0, 8), row("b", 2, 6), row("end", 8, 0)]
    scenario = load(app(["start a", "a b", "b end"]), stream(rows, 8.1))
    assert runs(scenario) == [8]
    assert "contradicts itself in 1 run: its nodes' times come to 14.0 s" in remarks(scenario)
    assert "in a run of 8.1 s" in remarks(scenario)


def test_a_graph_that_is_not_the_logs_is_said_to_be(load):
    scenario = load({"a": {}, "b": {"after": "a"}}, [observation("t", n, 0, 2) for n in "ab"])
    assert (runs(scenario), runs(scenario, "recorded")) == ([4], [2])
    assert "Check that the graph is the one that made these runs." in remarks(scenario)


def paused_run():
    first = [
        ("workflow_started", {"reason": "initial", "created_at": EPOCH}),
        ("node_finished", row("start", 0, 0)),
        ("node_finished", row("a", 0, 2)),
        ("node_started", row("form", 2, None)),
        ("workflow_paused", {"status": "paused", "elapsed_time": 2.1, "created_at": EPOCH}),
    ]
    second = [
        ("workflow_started", {"reason": "resumption", "created_at": EPOCH + 302}),
        ("node_started", row("form", 302, None)),
        ("node_finished", row("form", 302, 0.01)),
        ("node_finished", row("end", 302, 0)),
        ("workflow_finished", {"status": "succeeded", "elapsed_time": 0.05}),
    ]
    return ["".join(event(*pair) for pair in leg) for leg in (first, second)]


@pytest.mark.parametrize("order", [1, -1])
def test_a_pause_is_the_time_between_the_forms_two_starts(load, order):
    scenario = load(FORM, *paused_run()[::order])
    assert scenario.data["nodes"]["form"]["pause"] == "300s"
    assert (runs(scenario), runs(scenario, "recorded")) == ([302.01], [302.15])


def test_in_saved_rows_a_pause_is_the_gap_before_the_form(load):
    rows = [row("start", 0, 0), row("a", 0, 2), row("form", 302, 0.01), row("end", 302, 0)]
    assert runs(load(FORM, {"data": rows})) == [302.01]


@pytest.mark.parametrize("leg", [0, 1])
def test_half_of_a_paused_run_is_no_run(load, leg):
    with pytest.raises(stepgap.InputError, match="no whole run, only 1 run cut short"):
        load(FORM, paused_run()[leg])


def test_a_stream_that_is_cut_repeated_stopped_or_packed(load):
    rows = [row("start", 0, 0), row("ask", 0, 2), row("out", 2, 0)]
    whole = stream(rows, 2)
    stopped, cut = stream(rows[:2], 2, "s", "stopped"), stream(rows, 2, "c")[:-200]
    scenario = load(CHAT, gzip.compress(whole.encode()), whole + stopped + cut)
    assert runs(scenario) == [2]
    assert "Left out: 1 run stopped by hand; 1 run cut short or unfinished." in scenario.remarks
    assert "Cut off in the middle of a record: 1 file." in scenario.remarks


def test_a_node_that_a_failure_cut_short_did_not_fail(load):
    def rows(run, a, b, status):
        own = [row("start", 0, 0), row("a", 0, a, status), row("b", 0, b, status)]
        own += [row("end", 2, 0)] if status == "succeeded" else []
        return {"data": [one | {"id": f"{run}{one['id']}"} for one in own]}

    logs = [rows(0, 0.5, 0.5, "failed"), *(rows(n, 2, 0.5, "succeeded") for n in (1, 2, 3))]
    scenario = load(PAIR, *logs, logs[1])  # a copy counts once
    assert runs(scenario) == [None, 2, 2, 2]
    assert {("a", 0, 0.5, "cancelled"), ("b", 0, 0.5, "failed")} <= {*tries(scenario, "ready")}
    nodes = scenario.data["nodes"]
    assert (nodes["a"].get("fail"), nodes["a"]["time"], nodes["b"]["fail"]) == (None, "2s", 0.25)


@pytest.mark.parametrize("shared_id", [True, False], ids=["stream", "saved rows"])
def test_difys_last_attempt_covers_those_before_it(load, shared_id):
    retry = row("a", 0, 3.5, "retry") | ({} if shared_id else {"id": "other"})
    rows = [row("start", 0, 0), retry, row("a", 0, 4.5), row("end", 4, 0)]
    log = stream(rows, 4.5) if shared_id else {"data": rows[::-1]}
    scenario = load(app(["start a", "a end"], a=("llm", RETRY)), log)
    assert [bar[1:3] for bar in tries(scenario, "ready") if bar[0] == "a"] == [(0, 3), (3.5, 4.5)]


@pytest.mark.parametrize("engine", ["ready", pytest.param("graphon", marks=needs_graphon)])
def test_one_failed_row_stands_for_all_of_a_nodes_attempts(load, engine):
    retry = {"retry_config": RETRY["retry_config"] | {"retry_interval": 10}}
    flow = app(["start a", "a end"], a=("llm", retry | {"error_strategy": "default-value"}))
    rows = [row("start", 0, 0), row("a", 0, 0.08, "exception"), row("end", 0, 0)]
    scenario = load(flow, stream(rows, 0.08))
    assert sum(bar[0] == "a" for bar in tries(scenario, engine, runs=1)) == 3
    assert runs(scenario) == [0.08]


def test_a_loops_steps_are_its_limit_and_not_its_rounds(load):
    flow = {"again": {"loop": 10, "nodes": {"a": {}}}}
    rounds = [
        row("a", n, 1) | {"id": n + 1, "execution_metadata": {"loop_index": n}} for n in (0, 1)
    ]
    log = event("loop_completed", row("again", 0, 2, steps=10)) + stream(rounds, 2)
    assert runs(load(flow, log)) == [2]


def test_a_map_may_have_no_items(load):
    flow = {"each": {"map": 5, "nodes": {"a": {}}}, "b": {"after": "each"}}
    full = stream([row("a", 0, 2, item=0), row("each", 0, 2), row("b", 2, 1)], 3)
    scenario = load(flow, full + stream([row("each", 0, 0), row("b", 0, 1)], 1, "s"))
    assert runs(scenario) == runs(scenario, "recorded") == [3, 1]


# Spans.


@pytest.mark.parametrize("metadata", [True, False])
def test_the_generation_that_covers_a_whole_message_is_no_node(load, metadata):
    under = {"parentObservationId": "t-workflow-0"} | ({} if metadata else {"metadata": None})
    spans = [
        observation("t", "workflow", 0, 5),
        observation("t", "search", 0, 3, **under),
        observation("t", "LLM", 3, 5, completionStartTime=stamp(3.5), **under),
        observation("t", "llm", 0, 5.1, type="GENERATION", metadata={}),
    ]
    talks = {"after": "search", "answer": True, "stream": {"first": 1, "chunks": 5}}
    scenario = load({"search": {}, "LLM": talks}, {"observations": spans})
    assert runs(scenario) == runs(scenario, "recorded") == [5]
    if metadata:
        assert runs(scenario, column="first_output") == [3.5]


def test_first_tokens_from_a_blob_export(load):
    def line(trace, first, finish):
        times = {"start_time": 0, "completion_start_time": first, "end_time": finish}
        own = {"id": trace, "trace_id": trace, "name": "chat", "type": "GENERATION"}
        return json.dumps(own | {key: stamp(time) for key, time in times.items()})

    flow = {"chat": {"answer": True, "stream": {"first": "100ms", "chunks": 20}}}
    scenario = load(flow, f"{line('t', 1, 4)}\n{line('u', 11, 48)}")
    assert runs(scenario, column="first_output") == [1, 11]


def test_pages_are_merged_by_run_and_a_run_with_a_page_missing_is_left_out(load):
    flow = {"each": {"map": {"items": 1, "parallel": 1}, "nodes": INSIDE}}
    spans = []
    for trace in "tu":
        for n in range(4):
            spans.append(observation(trace, "if", n, n + 0.5, item=n))
            spans.append(observation(trace, "quick" if n else "slow", n + 0.5, n + 1, item=n))
    pages = [{"data": spans[first : first + 6]} for first in (12, 0, 6)]
    scenario = load(flow, *pages)
    assert runs(scenario) == [4, 4]
    assert scenario.data["nodes"]["each"]["nodes"]["if"]["choose"] == {"no": 6, "yes": 2}
    scenario = load(flow, {"data": spans[2:]})
    assert runs(scenario) == [4]
    assert "Left out: 1 run cut short or unfinished." in scenario.remarks


def test_a_folder_of_logs_or_of_spans(write, tmp_path):
    flow = {"nodes": {"a": {}}}
    for number in (1, 2):
        write(json.dumps({"data": [row("a", 0, number)]}), f"{number}.json")
    assert runs(stepgap.load(flow, tmp_path)) == [1, 2]
    write(json.dumps([observation("t", "a", 0, 3)]), "spans.json")
    scenario = stepgap.load(flow, tmp_path)
    assert runs(scenario) == [3]
    assert "Not read, in a folder of spans: 2 other files." in scenario.remarks


def test_a_handled_error_fails_no_run(load):
    flow = {"if": {"choose": ["x", "y"]}, "x": {"after": "if.x"}}
    flow["y"] = {"after": "if.y", "on_error": "continue"}
    spans = [observation(trace, "if", 0, 1) for trace in "tu"]
    spans += [observation("t", "x", 1, 2), observation("u", "y", 1, 9, "exception")]
    scenario = load(flow, spans)
    assert runs(scenario) == [2, 9]
    assert scenario.data["nodes"]["if"]["choose"] == {"x": 1, "y": 1}


def test_difys_own_spans_with_a_retry_and_parallel_items(load):
    def span(name, start, finish, execution=None, code=0):
        keys = {"node.id": name, "node.execution_id": execution, "node.type": "llm"}
        attributes = [{"key": k, "value": {"stringValue": v}} for k, v in keys.items()]
        return {
            "traceId": "ab" * 16,
            "spanId": f"{hash((name, start, finish)) % 2**64:016x}" if execution else "1" * 16,
            "parentSpanId": "1" * 16 if execution else "",
            "name": name,
            "startTimeUnixNano": str(EPOCH * 10**9 + round((start + 0.25) * 1e9)),
            "endTimeUnixNano": str(EPOCH * 10**9 + round((finish + 0.25) * 1e9)),
            "status": {"code": code, "message": SECRET if code else ""},
            "attributes": attributes if execution else [],
        }

    spans = [
        span("WorkflowAppRunner.run", 0, 7.5),
        *(span("a", 0, 3, "1", code=2), span("a", 3.5, 5, "1"), span("b", 5, 6, "2")),
        *(span("a", 0, 1, "3"), span("b", 1, 7, "4")),
    ]
    inside = {"a": {"id": "a", "retry": {"attempts": 2}}, "b": {"id": "b", "after": "a"}}
    log = {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}
    scenario = load({"each": {"map": 1, "nodes": inside}}, log)
    assert (runs(scenario), runs(scenario, "recorded")) == ([7], [7.5])
    assert entry(scenario, "ready")["failed"] == 0


# Advice, and what is stored.


def test_advice_is_tried_on_the_logged_runs(load):
    flow = {"a": {}, "b": {"after": "a"}, "c": {}, "d": {"after": "c"}}
    rows = [
        f"{n},{name},{time}" for n in range(30) for name, time in zip("abcd", "1551", strict=True)
    ]
    scenario = load(flow, "\n".join(["run,node,duration", *rows]))
    best = stepgap.advise(scenario, "pregel").to_dict()["advice"][0]
    assert (best["kind"], best["p95_before"], best["p95_after"]) == ("group", 10, 6)


def test_grouping_keeps_the_times_of_nodes_that_share_a_name(load):
    flow = {"a": {}, "b": {"after": "a"}, "g": {"nodes": {"a": {}}}}
    rows = [f"{n},a,{n}\n{n},b,1\n{n},g/a,1" for n in range(1, 7)]
    scenario = load(flow, "\n".join(["run,node,duration", *rows]))
    assert runs(edits.wrapped(scenario, [tuple(scenario.root.children[:2])])) == [2, 3, 4, 5, 6, 7]


def test_a_saved_folder_holds_the_logged_runs(load, tmp_path):
    stepgap.compare(load(FORM, *paused_run()), out=tmp_path / "out")
    (stored,) = (tmp_path / "out").glob("*.gz")
    assert runs(stored, "recorded") == [302.15]
    assert SECRET.encode() not in gzip.decompress(stored.read_bytes())


def test_import_prints_a_scenario_that_loads(load, write):
    scenario = load(FORM, *paused_run())
    assert runs(stepgap.load(write(scenario.to_yaml()))) == [302.02]


@pytest.mark.parametrize(("parallel", "added"), [(1, 12), (3, 4)])
def test_slow_runs_name_the_node_inside_a_map(load, parallel, added):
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
    (cause,) = stepgap.compare(load(flow, log), ["recorded"]).typed_slow_runs.causes
    assert (cause.kind, cause.slow, cause.usual, cause.effect.seconds) == ("slower", 6, 2, added)
    assert "ask" in cause.subject.name


@pytest.mark.parametrize("key", ["map", "loop"])
def test_slow_runs_count_the_items_of_a_container_and_not_its_nodes(load, key):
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
    (cause,) = stepgap.compare(load(flow, log), ["recorded"]).typed_slow_runs.causes
    assert (cause.slow, cause.usual, cause.effect.seconds) == (10, 2, 32)


def test_a_pool_that_the_user_names_is_not_counted_again_as_unexplained(load, tmp_path):
    """One worker ran a and b (3 s each) in turn, and the run then stalled for 20 s."""
    rows = [row("start", 0, 0), row("a", 0, 3), row("b", 3, 3), row("end", 6, 0)]
    scenario, pool = load(PAIR, stream(rows, 26)), "graphon-sim:version=0.6,min_workers=1"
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


def test_a_pool_that_the_runs_did_not_have_stays_a_change(load):
    rows = [row("start", 0, 0), row("a", 0, 3), row("b", 0, 3), row("end", 3, 0)]
    found = runs(load(PAIR, stream(rows, 23)), "graphon-sim:version=0.6,min_workers=1")
    assert found == [pytest.approx(26, abs=0.1)]


def test_times_that_are_not_the_logs_or_not_replayed_are_named(load):
    flow = {"a": {}, "b": {"after": "a"}, "c": {"after": "b", "time": "5s"}, "end": {"after": "c"}}
    scenario = load(flow, "run,node,duration\n1,a,1", "node,duration\na,9\nb,2")
    assert runs(scenario) == [1 + 2 + 5]
    assert scenario.remarks[1:] == [
        "Not in the timings, so timed as the scenario says: c.",
        "Replayed from the whole runs alone, without the table that has no run column: a.",
    ]


def test_a_folders_scenario_says_that_it_lacks_the_runs(load, tmp_path):
    stepgap.compare(load({"a": {}}, stream([row("a", 0, 1)], 11)), out=tmp_path / "out")
    again = stepgap.compare(tmp_path / "out" / "scenario.json", ["ready"])
    assert any("observed.json.gz" in note for note in again.notes)
    assert runs(tmp_path / "out" / "observed.json.gz", "dify-sim") == [11]


def test_advice_for_a_real_engine_does_not_blame_a_stall_on_scheduling(load):
    """A node of 2 s, in a run of 12 s. No scheduler is known to save the other 10."""
    advice = stepgap.advise(load({"a": {}}, stream([row("a", 0, 2)], 12)), "langgraph").to_dict()
    assert (advice["p95"], advice["perfect_p95"]) == pytest.approx((12, 12), abs=0.01)
