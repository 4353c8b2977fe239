"""Small Dify exports and logs, written for these tests."""

import json

import yaml

SECRET = "sk-PLANTED-0123"


def node(id, type, title=None, parent=None, **data):
    data = {"type": type, "title": id if title is None else title, "desc": SECRET, **data}
    return {"id": id, "type": "custom", "data": data} | ({"parentId": parent} if parent else {})


def export(nodes, edges):
    """Edges are "a b" or "a handle b"."""
    wired = [
        {
            "id": SECRET,
            "source": ends[0],
            "target": ends[-1],
            "sourceHandle": ends[1] if ends[2:] else "source",
        }
        for ends in map(str.split, edges)
    ]
    return yaml.safe_dump(
        {
            "app": {"name": SECRET, "description": SECRET, "mode": "advanced-chat"},
            "kind": "app",
            "workflow": {
                "environment_variables": [{"name": SECRET, "value": SECRET}],
                "features": {"opening_statement": SECRET},
                "graph": {"nodes": nodes, "edges": wired},
            },
        }
    )


def support():
    #  start - route -(a)- each[fetch - ok? -(true)- read] - llm - answer
    #               \-(b)- sorry
    classes = [{"id": "a", "name": SECRET}, {"id": "b", "name": SECRET}]
    retry = {"retry_enabled": True, "max_retries": 2, "retry_interval": "250"}
    nodes = [
        node("start", "start", variables=[{"label": SECRET}]),
        node("route", "question-classifier", "分类", classes=classes, instruction=SECRET),
        node("each", "iteration", start_node_id="in", is_parallel=True, parallel_nums=2),
        node("in", "iteration-start", "", "each"),
        node("fetch", "http-request", None, "each", url=SECRET, headers=SECRET, retry_config=retry),
        node("ok", "if-else", "ok?", "each", cases=[{"case_id": "true", "conditions": [SECRET]}]),
        node("read", "code", None, "each", code=SECRET),
        node("llm", "llm", "LLM", prompt_template=[{"text": SECRET}]),
        node("answer", "answer", answer="{{#llm.text#}} " + SECRET),
        node("sorry", "llm", "LLM", prompt_template=SECRET),
        {"id": "note", "type": "custom-note", "data": {"type": "", "title": "", "text": SECRET}},
    ]
    edges = ["start route", "route a each", "route b sorry", "each llm", "llm answer"]
    return export(nodes, [*edges, "in fetch", "fetch ok", "ok true read"])


def execution(id, seconds, status="succeeded", item=None):
    metadata = {"tool_info": SECRET} | (
        {} if item is None else {"iteration_id": "each", "iteration_index": item}
    )
    return {
        "node_id": id,
        "title": id,
        "status": status,
        "elapsed_time": seconds,
        "created_at": 1700000000,
        "execution_metadata": metadata,
        **dict.fromkeys(("inputs", "outputs", "process_data", "error"), SECRET),
    }


def long_run(items, llm):
    """Through the map. The first item goes on to `read`."""
    records = [execution("start", 0), execution("route", 0.5)]
    for item in range(items):
        records += [execution("fetch", 1, item=item), execution("ok", 0, item=item)]
    records += [execution("read", 0.25, item=0), execution("each", 2)]
    return [*records, execution("llm", llm), execution("answer", 0)]


def short_run():
    return [
        execution("start", 0),
        execution("route", 0.5),
        execution("sorry", 1),
        execution("gone", 9),
    ]


def sse(runs):
    """`runs` holds each run's records and its whole time."""
    lines = []
    for number, (records, seconds) in enumerate(runs):
        events = [("workflow_started", {"inputs": SECRET}), ("node_started", {"node_id": "start"})]
        events += [
            ("node_retry" if r["status"] == "retry" else "node_finished", r) for r in records
        ]
        events += [
            ("message", {"answer": SECRET}),
            ("workflow_finished", {"status": "succeeded", "elapsed_time": seconds}),
        ]
        for event, data in events:
            lines += [
                "data: "
                + json.dumps({"event": event, "workflow_run_id": f"r{number}", "data": data}),
                "",
                "event: ping",
                "",
            ]
    return "\r\n".join(lines)
