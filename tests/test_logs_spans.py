"""Runs of a known graph, from spans."""

import json

import pytest

import stepgap
from dify_files import SECRET
from helpers import entry
from logs import EPOCH, INSIDE, observation, row, runs, stamp


@pytest.mark.parametrize("metadata", [True, False])
def test_the_generation_that_covers_a_whole_message_is_no_node(logged, metadata):
    under = {"parentObservationId": "t-workflow-0"} | ({} if metadata else {"metadata": None})
    spans = [
        observation("t", "workflow", 0, 5),
        observation("t", "search", 0, 3, **under),
        observation("t", "LLM", 3, 5, completionStartTime=stamp(3.5), **under),
        observation("t", "llm", 0, 5.1, type="GENERATION", metadata={}),
    ]
    talks = {"after": "search", "answer": True, "stream": {"first": 1, "chunks": 5}}
    scenario = logged({"search": {}, "LLM": talks}, {"observations": spans})
    assert runs(scenario) == runs(scenario, "recorded") == [5]
    if metadata:
        assert runs(scenario, column="first_output") == [3.5]


def test_first_tokens_from_a_blob_export(logged):
    def line(trace, first, finish):
        times = {"start_time": 0, "completion_start_time": first, "end_time": finish}
        own = {"id": trace, "trace_id": trace, "name": "chat", "type": "GENERATION"}
        return json.dumps(own | {key: stamp(time) for key, time in times.items()})

    flow = {"chat": {"answer": True, "stream": {"first": "100ms", "chunks": 20}}}
    scenario = logged(flow, f"{line('t', 1, 4)}\n{line('u', 11, 48)}")
    assert runs(scenario, column="first_output") == [1, 11]


def test_pages_are_merged_by_run_and_a_run_with_a_page_missing_is_left_out(logged):
    flow = {"each": {"map": {"items": 1, "parallel": 1}, "nodes": INSIDE}}
    spans = []
    for trace in "tu":
        for n in range(4):
            spans.append(observation(trace, "if", n, n + 0.5, item=n))
            spans.append(observation(trace, "quick" if n else "slow", n + 0.5, n + 1, item=n))
    pages = [{"data": spans[first : first + 6]} for first in (12, 0, 6)]
    scenario = logged(flow, *pages)
    assert runs(scenario) == [4, 4]
    assert scenario.data["nodes"]["each"]["nodes"]["if"]["choose"] == {"no": 6, "yes": 2}
    scenario = logged(flow, {"data": spans[2:]})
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


def test_a_handled_error_fails_no_run(logged):
    flow = {"if": {"choose": ["x", "y"]}, "x": {"after": "if.x"}}
    flow["y"] = {"after": "if.y", "on_error": "continue"}
    spans = [observation(trace, "if", 0, 1) for trace in "tu"]
    spans += [observation("t", "x", 1, 2), observation("u", "y", 1, 9, "exception")]
    scenario = logged(flow, spans)
    assert runs(scenario) == [2, 9]
    assert scenario.data["nodes"]["if"]["choose"] == {"x": 1, "y": 1}


def test_difys_own_spans_with_a_retry_and_parallel_items(logged):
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
    scenario = logged({"each": {"map": 1, "nodes": inside}}, log)
    assert (runs(scenario), runs(scenario, "recorded")) == ([7], [7.5])
    assert entry(scenario, "ready")["failed"] == 0
