"""Reading tables and logs, and the scenario that is fitted to them."""

import json
from pathlib import Path

import pytest

import stepgap
from dify_files import SECRET, execution, long_run, short_run, sse, support
from helpers import entry, spans

TWO = {
    "nodes": {"检索": {"id": "17", "time": 9, "assumed": "time"}, "Ask, twice": {"after": "检索"}}
}


@pytest.fixture
def measured(write):
    def measured(*logs):
        paths = [write(log, f"log{number}.txt") for number, log in enumerate(logs)]
        return stepgap.load(write(support(), "app.yml"), paths)

    return measured


@pytest.mark.parametrize(
    "table",
    [
        'node,duration\n检索,1.5\n"Ask, twice",0.25\n',
        '\ufeffNode,Duration (ms)\r\n检索,1500\r\n"ask,  twice",250\r\n,\r\n',
        "sep=;\nTimings for March;\n\nTitle;Elapsed time\n检索;1,5\nAsk, twice;0,25\n;1,75\n",
        "duration_s\tnotes\tnode_id\ttitle\n1.500\tx\t17\trenamed\n0.250\t\t\tAsk, twice\n",
        '17,1500 ms\n"Ask, twice",0.25s\n',
        'node,ms\n检索,"1,500.0"\n"Ask, twice",250\nnode,ms\n检索,n/a\n',
        '节点,耗时\n检索,0:00:01.5\n"Ask, twice",250毫秒\n',
        'name,time,elapsedMs\n检索,10:15:02,1500\n"Ask, twice",10:15:04,250\n',
        'node,duration,unit\n检索,1.5,s\n"Ask, twice",250,ms\n',
        "| node | time |\n|---|---|\n| 检索 | 1.5 s |\n| Ask, twice | 250ms |\n",
        'node,duration,output\n检索,1.5,"post({\n  data: {id: 1}\n})"\n"Ask, twice",0.25,',
        'node,duration\n,ms\n检索,1500\n"Ask, twice",250\n',
        'node,ms\r检索,1500\r\ufeffnode,ms\r"Ask, twice",250',
        "node;duration\n检索;0:00:01,500\nAsk, twice;0:00:00,250",
        "node\tduration\n检索\t1.500\nAsk, twice\t0.250\n检索\tn/a",
        pytest.param(
            f'node,input,duration\n检索,"{"a long prompt " * 10_000}",1.5\n"Ask, twice",,0.25',
            id="long cell",
        ),
    ],
)
def test_tables_as_people_save_them(write, table):
    scenario = stepgap.load(TWO, write(table, "times.csv"))
    assert spans(scenario, "ready") == {"检索": (0, 1.5), "Ask, twice": (1.5, 1.75)}
    assert not scenario.root.children[0].spec.assumed


@pytest.mark.parametrize(
    ("table", "line", "cause"),
    [
        ("", 1, "the file is empty"),
        ("node,notes\n检索,x", 1, "no column"),
        ("node;duration\n检索;1,500", 2, "decimals or thousands"),
        ("node;duration\n检索;1.500", 2, "decimals or thousands"),
        ("node\tduration (ms)\n检索\t2.300\n检索\t950", 2, "decimals or thousands"),
        ("node,time,total elapsed\n检索,10:15:02,3", 1, "two columns"),
        ("node,duration\n检索,1,5", 2, "more cells"),
        (f"node,duration\n检索,1\n检索,{SECRET}", 3, "not a time"),
        ("node,duration\n检索,-1", 2, "not a time"),
        ("node,duration,duration\n检索,1,2", 1, "two columns"),
        ("node,duration\n检索,1".encode("gbk"), 2, "not UTF-8"),
        ("node,duration\nother,1", None, "none of its nodes"),
        ('data: {"event": \ndata: {}\n', 1, "not valid JSON"),
        ('{"data": []}', None, "no node times"),
        (f'node,duration,notes\n检索,1,"{SECRET}\n检索,2,\n', 2, "never closed"),
        ("node,duration\n检索,1\n,2\n检索,3", 3, "no node"),
        ("node,ms\n检索,1500\nnode,seconds\n检索,1.5", 3, "heading differs"),
        ("node,ms\n检索,1500\nms,node\n1500,检索", 3, "heading differs"),
        ('```json\n{"data": []}\n```', 1, "remove the ```"),
        (json.dumps([execution("17", 1, SECRET)]), None, "status of '17'"),
        (
            '[{"id": "1", "traceId": "t", "name": "检索", '
            '"startTime": "1971-01-01", "endTime": "2025-01-01"}]',
            None,
            "times contradict each other",
        ),
        pytest.param("[" * 1200 + "]" * 1200, None, "no node times", id="deep list"),
        pytest.param('{"a":' * 50_000 + "1" + "}" * 50_000, 1, "too deep", id="deep"),
        (f"node,duration,status\n检索,1,{SECRET}", 2, "status is not one that is known"),
        ("run,node,duration\n1,检索,1\n,检索,2", 3, "no run"),
    ],
)
def test_bad_logs(write, table, line, cause):
    with pytest.raises(stepgap.InputError, match=cause) as caught:
        stepgap.load(TWO, write(table, "times.csv"))
    assert (caught.value.line, Path(caught.value.source).name) == (line, "times.csv")
    assert SECRET not in str(caught.value)


def test_a_row_that_looks_like_a_heading_is_still_a_row(write):
    table = write("node,duration,unit\ntask,250,ms\ntask,n/a,ms", "times.csv")
    assert spans(stepgap.load({"nodes": {"task": {}}}, table), "ready") == {"task": (0, 0.25)}


def test_a_prompt_that_broke_its_row_is_not_listed(write):
    table = write(f"node,duration,input\n检索,1,first line\n{SECRET}\n17,,\n", "times.csv")
    assert stepgap.load(TWO, table).remarks[1:] == ["Listed with no time, at least once: 检索."]


def test_events_saved_as_one_json_list(measured):
    lines = sse([(long_run(2, 3), 6), (short_run(), 2)]).splitlines()
    events = [json.loads(line[5:]) for line in lines if line.startswith("data:")]
    scenario = measured(json.dumps([*events, {"event": "message_end"}]))
    assert scenario.data["nodes"]["分类"]["choose"] == {"class1": 1, "class2": 1}
    assert [run.latency for run in scenario.runs] == [6_000_000, 2_000_000]


def test_several_runs_give_samples_odds_counts_and_failure_rates(measured):
    retried = long_run(2, 5)
    retried[2:3] = [execution("fetch", 0.35, "retry", 0), execution("fetch", 1.35, item=0)]
    scenario = measured(sse([(long_run(4, 3), 6), (retried, 8), (short_run(), 2)]))
    nodes = scenario.data["nodes"]
    assert nodes["LLM #2"]["time"] == {"samples": ["3s", "5s"]}
    assert nodes["分类"]["choose"] == {"class1": 2, "class2": 1}
    assert nodes["each"]["map"] == {"items": {"samples": [4, 2]}, "parallel": 2}
    inner = nodes["each"]["nodes"]
    assert inner["ok?"]["choose"] == {"true": 2, "false": 4}
    assert (inner["fetch"]["time"], inner["fetch"]["fail"]) == (
        "1s",
        {"chance": 0.1429, "time": "0.1s"},
    )
    assert [n.spec.assumed for n in scenario.nodes if n.spec.assumed] == [("stream",)]
    assert "matching no node: gone." in scenario.remarks[-1]


def test_node_executions_one_file_a_run(measured):
    files = [
        json.dumps({"data": records}) for records in (long_run(3, 2), short_run(), short_run())
    ]
    nodes = measured(*files).data["nodes"]
    assert nodes["分类"]["choose"] == {"class1": 1, "class2": 2}
    assert nodes["each"]["map"]["items"] == 3


def test_what_a_log_does_not_show_stays_assumed(measured):
    def node(name, *records):
        return measured(json.dumps({"data": records})).data["nodes"][name]

    assert node("each", execution("each", 20))["assumed"] == ["map"]
    retried = node("LLM #1", execution("sorry", 10, "retry"), execution("sorry", 12))
    assert (retried["time"], retried["fail"]) == ("2s", {"chance": 0.5, "time": "10s"})
    other = execution("deleted", 50) | {"title": "分类"}
    assert node("分类", execution("route", 1), other)["time"] == "1s"


def test_blank_cells_in_a_table_of_runs(measured):
    rows = ["1,route,1,", "1,each,-,", "1,sorry,1,failed", "2,route,1,ok", "2,each,3,", "2,sorry,,"]
    rows += ["3,route,1,", "3,sorry,1,"]
    nodes = measured("\n".join(["run,node,duration,status", *rows])).data["nodes"]
    # The first run failed, so its choice is not counted.
    assert (nodes["分类"]["choose"], nodes["LLM #1"]["fail"]) == ({"class1": 1, "class2": 1}, 0.5)


def test_a_bare_table_gives_no_odds_and_a_shared_title_is_not_guessed_at(measured):
    scenario = measured("node,duration\n分类,1\nLLM #1,1\nLLM,2\nfetch,3\nfetch,4")
    assert scenario.data["nodes"]["分类"]["assumed"] == ["choose"]
    assert scenario.data["nodes"]["each"]["assumed"] == ["map"]
    assert "give their ids: LLM." in " ".join(scenario.remarks)
    assert "still assumed: each/read and LLM #2." in scenario.remarks[-1]


def test_langfuse_uses_timestamps_and_skips_what_is_inside_a_node(write):
    def span(id, name, start, end, parent=None, **more):
        stamps = {
            "startTime": f"2025-01-01T00:00:0{start}Z",
            "endTime": f"2025-01-01T00:00:0{end}Z",
        }
        return (
            {"id": id, "traceId": "t", "name": name, "parentObservationId": parent, "latency": 999}
            | stamps
            | more
        )

    spans_ = [
        span("0", "workflow", 0, 5),
        span("1", "llm", 1, 2.5, "0", metadata=json.dumps({"node_id": "17"})),
        span("2", "Ask, twice", 2, 4, "0"),
        span("3", "Ask, twice", 2, 3, "2"),
        span("4", "ChatModel", 2, 3, "3"),
        span("5", "moderation", 4, 5, "0"),
    ]
    scenario = stepgap.load(TWO, write(json.dumps({"observations": spans_}), "trace.json"))
    assert spans(scenario, "ready") == {"检索": (0, 1.5), "Ask, twice": (1.5, 3.5)}
    assert [run.latency for run in scenario.runs] == [5_000_000]
    assert scenario.remarks[-1].endswith("matching no node: moderation.")

    twins = {"nodes": {name: {"nodes": {"agent": {}}} for name in "rw"}}
    spans_ = [
        span("r", "r", 0, 1),
        span("1", "agent", 0, 1, "r"),
        span("w", "w", 0, 2),
        span("2", "agent", 0, 2, "w"),
    ]
    scenario = stepgap.load(twins, write(json.dumps(spans_), "trace.json"))
    assert spans(scenario, "ready") == {"r/agent": (0, 1), "w/agent": (0, 2)}


@pytest.mark.parametrize(
    ("status", "fail", "time"),
    [
        *((word, {"chance": 0.5, "time": "30s"}, "1s") for word in ("timed out", "Errored", "503")),
        *(
            (word, {"chance": 0.5, "time": "30s"}, "1s")
            for word in ("not completed", "didn't finish", "failed after retry", "404 Not Found")
        ),
        *(
            (word, None, {"samples": ["1s", "30s"]})
            for word in ("no error", "done without errors", "ok after retry", "ok (450 ms)")
        ),
        *((word, None, "1s") for word in ("skipped", "cancelled", "running")),
        *((word, None, {"samples": ["1s", "30s"]}) for word in ("Success", "DEFAULT", "200", "")),
    ],
)
def test_statuses_in_a_table(write, status, fail, time):
    table = write(f"node,duration,status\na,1,ok\na,30,{status}", "times.csv")
    node = stepgap.load({"nodes": {"a": {}}}, table).data["nodes"]["a"]
    assert (node.get("fail"), node["time"]) == (fail, time)


def test_failures_keep_their_own_time_in_a_table_with_no_runs(write):
    table = write("node,duration,status\n" + "a,30,retry\n" + "a,1,ok\n" * 9, "times.csv")
    flow = {"a": {"retry": {"attempts": 5, "wait": "1s"}}}
    # One run in ten fails once, and one in a hundred twice.
    figures = entry(flow, "ready", timings=table, runs=2000)["latency"]
    assert (figures["p50"], figures["p95"]) == (1, 32)


@pytest.mark.parametrize("first", [0, 1])
def test_a_tables_indexes_tell_parallel_items_apart(write, first):
    # Logged as they finish: one item takes 1 + 5 s, and the other 4 + 1 s.
    rows = [("a", 1, 0), ("a", 4, 1), ("b", 1, 1), ("b", 5, 0)]
    text = "".join(f"1,{name},{time},{item + first}\n" for name, time, item in rows)
    flow = {"nodes": {"each": {"map": 2, "nodes": {"a": {}, "b": {"after": "a"}}}}}
    told = stepgap.load(flow, write(f"run,node,duration,item index\n{text}", "told.csv"))
    assert stepgap.compare(told, ["ready"]).runs.latency.tolist() == [6]
    assert "guess" not in " ".join(told.remarks)
    untold = stepgap.load(flow, write(f"run,node,duration,other\n{text}", "untold.csv"))
    assert "a column 'item index'" in " ".join(untold.remarks)
    with pytest.raises(stepgap.InputError, match="index is not a whole number"):
        stepgap.load(flow, write("run,node,duration,item index\n1,a,1,x\n", "bad.csv"))


def test_rows_that_have_only_ids_are_refused_by_those(write):
    rows = write('{"data": [{"node_id": "n17", "elapsed_time": 2}]}', "rows.json")
    with pytest.raises(stepgap.InputError, match="none of its nodes is in the scenario: n17"):
        stepgap.load({"nodes": {"a": {}}}, rows)
