"""Logs of runs as Dify and its tracers write them, and the apps that they are of."""

import json
from datetime import UTC, datetime, timedelta

import stepgap
from dify_files import SECRET, export, node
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
