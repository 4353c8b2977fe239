"""Small traces with exact times, written in each format as its tracer or server writes it.

Every span holds SECRET wherever a user's text can stand. Times are given in milliseconds.
"""

import csv
import io
import json
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from hashlib import md5

SECRET = "PLANTED-SECRET-7431"
EPOCH = datetime(2026, 3, 1, tzinfo=UTC)
EPOCH_US = int(EPOCH.timestamp()) * 10**6


@dataclass
class Piece:
    """A span before it is put into any format."""

    name: str
    start: float
    end: float | None
    children: tuple = ()
    kind: str = "chain"
    step: int | None = None  # only a node has one
    sent: int | None = None
    join: tuple = ()
    error: str | None = None  # the exception's type
    output: object = field(default_factory=lambda: {"notes": [SECRET]})
    first_token: float | None = None
    # Set by `trace`.
    trace: str = ""
    id: str = ""
    parent: str | None = None
    metadata: dict = field(default_factory=dict)


def graph(name, start, end, *children, **more):
    return Piece(name, start, end, children, **more)


def node(name, step, start, end, *children, **more):
    return Piece(name, start, end, children, step=step, **more)


def model(start, end, **more):
    """Calls the model `small`, with 120 tokens in and 30 out."""
    return Piece("ChatFake", start, end, kind="llm", **more)


def tool(name, start, end, *children, **more):
    return Piece(name, start, end, children, kind="tool", output=SECRET, **more)


def router(at, output):
    return Piece("route", at, at, output=output)


def send(target):
    return f"Send(node='{target}', arg={{'question': '{SECRET}'}})"


def digest(*parts):
    return md5(repr(parts).encode()).hexdigest()


def trace(root, number=0, thread=None, run=None):
    """A tree as a list of spans, children first. A resume gives the number of its `run`."""
    spans, run = [], number if run is None else run

    def visit(piece, parent, metadata, place):
        piece.trace, piece.id, piece.parent = digest(number), digest(number, place)[:16], parent
        if piece.step is not None:
            task = f"{piece.name}:{digest(run, piece.name, piece.step, piece.sent)}"
            outer = metadata.get("langgraph_checkpoint_ns")
            joins = [f"join:{'+'.join(piece.join)}:{piece.name}"] if piece.join else []
            pulled = piece.sent is None
            triggers = [f"branch:to:{piece.name}", *joins] if pulled else ["__pregel_push"]
            path = ["__pregel_pull", piece.name] if pulled else ["__pregel_push", piece.sent, False]
            metadata = metadata | {
                "langgraph_step": piece.step,
                "langgraph_node": piece.name,
                "langgraph_triggers": triggers,
                "langgraph_path": path,
                "langgraph_checkpoint_ns": f"{outer}|{task}" if outer else task,
            }
        piece.metadata = metadata | ({"ls_model_name": "small"} if piece.kind == "llm" else {})
        for at, child in enumerate(piece.children):
            visit(child, piece.id, metadata, (*place, at))
        spans.append(piece)

    visit(root, None, {"customer": SECRET} | ({"thread_id": thread} if thread else {}), ())
    return spans


def iso(ms):
    return None if ms is None else (EPOCH + timedelta(milliseconds=ms)).isoformat()


def message(span):
    """What `str` gives for the span's exception."""
    return f"(Interrupt(value='{SECRET}'),)" if span.error == "GraphInterrupt" else SECRET


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def _text(value):
    return value if isinstance(value, str) else json.dumps(value)


def _tokens(span, sent, received):
    return {sent: 120, received: 30} if span.kind == "llm" else {}


def openinference(span):
    """A tracer gives a span's name, attributes, whether its status is an error, and exception."""
    attributes = {
        "input.value": SECRET,
        "output.value": _text(span.output),
        "metadata": json.dumps(span.metadata),
        "openinference.span.kind": span.kind.upper(),
    } | _tokens(span, "llm.token_count.prompt", "llm.token_count.completion")
    raised = span.error and (f"errors.{span.error}", message(span))
    return span.name, attributes, span.error not in (None, "GraphInterrupt"), raised


def openllmetry(span):
    operation = {"llm": "chat", "tool": "execute_tool", "chain": "execute_task"}[span.kind]
    attributes = {
        f"traceloop.association.properties.{key}": [*map(str, v)] if isinstance(v, list) else v
        for key, v in span.metadata.items()
    } | _tokens(span, "gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens")
    attributes["gen_ai.operation.name"] = operation
    if span.kind == "llm":
        attributes["gen_ai.request.model"] = "unknown"
    else:
        attributes["traceloop.entity.name"] = span.name
        attributes["traceloop.entity.output"] = json.dumps({"outputs": span.output, "kwargs": {}})
    raised = span.error and (span.error, message(span))
    return f"{operation} {span.name}", attributes, bool(span.error), raised


def langsmith_otel(span):
    attributes = {
        f"langsmith.metadata.{key}": json.dumps(value) if isinstance(value, list) else value
        for key, value in span.metadata.items()
    } | _tokens(span, "gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens")
    attributes |= {"langsmith.span.kind": span.kind, "gen_ai.prompt": SECRET}
    attributes["gen_ai.completion"] = json.dumps(_wrapped(span.output))
    return span.name, attributes, False, span.error and ("Exception", f"{span.error}('{SECRET}')")


def langfuse_otel(span):
    own = {f"metadata.{key}": json.dumps(value) for key, value in span.metadata.items()}
    own |= {"type": span.kind.replace("llm", "generation"), "output": _text(span.output)}
    failed = span.error not in (None, "GraphInterrupt")
    if span.error:
        own |= {"level": "ERROR" if failed else "DEFAULT", "status_message": message(span)}
    if span.kind == "llm":
        own["usage_details"] = json.dumps({"input": 100, "input_cache_read": 20, "output": 30})
    if span.first_token is not None:
        own["completion_start_time"] = json.dumps(iso(span.first_token))
    return span.name, {f"langfuse.observation.{k}": v for k, v in own.items()}, failed, None


def _value(value):
    if isinstance(value, list):
        return {"arrayValue": {"values": [*map(_value, value)]}}
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}


def _attributes(attributes):
    return [{"key": key, "value": _value(value)} for key, value in attributes.items()]


def _exception(raised):
    return {"exception.type": raised[0], "exception.message": raised[1]}


def otlp_request(spans, tracer=openinference, service="shop"):
    rows = []
    for span in spans:
        name, attributes, failed, raised = tracer(span)
        row = {"traceId": span.trace, "spanId": span.id, "name": name}
        row |= {"parentSpanId": span.parent} if span.parent else {}
        for key, ms in (("startTimeUnixNano", span.start), ("endTimeUnixNano", span.end)):
            row[key] = "0" if ms is None else str((EPOCH_US + round(ms * 1000)) * 1000)
        row["attributes"] = _attributes(attributes)
        row["status"] = {"code": 2, "message": SECRET} if failed else {}
        if raised:
            row["events"] = [{"name": "exception", "attributes": _attributes(_exception(raised))}]
        rows.append(row)
    resource = {"attributes": _attributes({"service.name": service})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": rows}]}]}


def batches(spans, size=5):
    return [spans[at : at + size] for at in range(0, len(spans), size)]


def otlp_lines(spans, tracer=openinference, service="shop"):
    return lines(otlp_request(batch, tracer, service) for batch in batches(spans))


def protobuf(spans, framed=False):
    import base64

    from google.protobuf.json_format import ParseDict
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    messages = []
    for batch in batches(spans):
        request = otlp_request(batch, openllmetry)
        for row in request["resourceSpans"][0]["scopeSpans"][0]["spans"]:
            for key in {"traceId", "spanId", "parentSpanId"} & row.keys():
                row[key] = base64.b64encode(bytes.fromhex(row[key])).decode()
        messages.append(ParseDict(request, TracesData()).SerializeToString())
    return b"".join((len(one).to_bytes(4) if framed else b"") + one for one in messages)


def console(spans):
    printed = []
    for span in spans:
        name, attributes, failed, raised = openinference(span)
        row = {
            "name": name,
            "context": {"trace_id": f"0x{span.trace}", "span_id": f"0x{span.id}"},
            "parent_id": span.parent and f"0x{span.parent}",
            "start_time": iso(span.start),
            "end_time": iso(span.end),
            "status": {"status_code": "ERROR" if failed else "OK"},
            "attributes": attributes,
            "events": [{"name": "exception", "attributes": _exception(raised)}] if raised else [],
            "resource": {"attributes": {"service.name": "shop"}},
        }
        printed.append(json.dumps(row, indent=4) + "\n")
    return "".join(printed).encode()


def _wrapped(output):
    return output if isinstance(output, dict) and "goto" not in output else {"output": output}


def langsmith_run(span):
    return {
        "id": span.id,
        "name": span.name,
        "inputs": {"question": SECRET},
        "run_type": span.kind,
        "start_time": iso(span.start).removesuffix("+00:00"),
        "end_time": iso(span.end),
        "extra": {"metadata": span.metadata},
        "error": span.error and f"{span.error}('{SECRET}')Traceback",
        "outputs": _wrapped(span.output),
        "parent_run_id": span.parent,
        "trace_id": span.trace,
        "first_token_time": iso(span.first_token),
        "prompt_tokens": 120 if span.kind == "llm" else 0,
        "completion_tokens": 30 if span.kind == "llm" else 0,
    }


def langsmith_ingest(spans):
    """A `post` at each start and a `patch` at each end, which has the tokens in its outputs."""
    rows = []
    for span in spans:
        run = langsmith_run(span)
        if span.kind == "llm":
            usage = {"usage_metadata": {"input_tokens": 120, "output_tokens": 30}}
            run["outputs"] = {"generations": [[{"text": SECRET, "message": {"kwargs": usage}}]]}
        run["events"] = [{"name": "new_token", "time": iso(span.first_token)}]
        for operation, keys in (
            ("patch", ("end_time", "error", "outputs", "events")),
            ("post", ("start_time", "run_type", "extra", "inputs")),
        ):
            keys = ("id", "name", "trace_id", "parent_run_id", *keys)
            rows.append({"operation": operation} | {key: run[key] for key in keys})
    return lines(rows)


def parquet(rows):
    import pyarrow
    import pyarrow.parquet

    def cell(key, value):
        if value and key.endswith("_time"):
            return datetime.fromisoformat(value).replace(tzinfo=None)
        return json.dumps(value) if isinstance(value, dict) else value

    table = pyarrow.Table.from_pylist([{k: cell(k, v) for k, v in row.items()} for row in rows])
    pyarrow.parquet.write_table(table, file := io.BytesIO())
    return file.getvalue()


def observation(span):
    return {
        "id": span.id,
        "traceId": span.trace,
        "parentObservationId": span.parent,
        "type": span.kind.replace("llm", "generation").upper(),
        "name": span.name,
        "startTime": iso(span.start),
        "endTime": iso(span.end),
        "completionStartTime": iso(span.first_token),
        "level": "DEFAULT" if span.error in (None, "GraphInterrupt") else "ERROR",
        "statusMessage": span.error and message(span),
        "input": f'{SECRET},\n"quoted"',
        "output": _text(span.output),
        "metadata": span.metadata,
        "usageDetails": _tokens(span, "input", "output"),
        "latency": 999,
    }


def blob_row(span):
    """Its keys are snake_case, its times have no zone, and its metadata's values are text."""
    row = observation(span) | {"metadata": {k: _text(v) for k, v in span.metadata.items()}}
    return {
        "".join(f"_{c.lower()}" if c.isupper() else c for c in key): (
            value[:-6].replace("T", " ") if value and key.endswith("Time") else value
        )
        for key, value in row.items()
    }


def table(rows):
    writer = csv.DictWriter(file := io.StringIO(), rows[0], quoting=csv.QUOTE_ALL)
    writer.writeheader()
    writer.writerows({k: "" if v is None else _text(v) for k, v in row.items()} for row in rows)
    return file.getvalue().encode()


def _json(value, indent=None):
    return json.dumps(value, indent=indent).encode()


def _download(spans):
    rows = [observation(span) | {"metadata": json.dumps(span.metadata)} for span in spans]
    return _json({"trace": {"id": "t", "input": SECRET}, "observations": rows}, 2)


FORMATS = {
    "openinference": otlp_lines,
    "openllmetry": lambda spans: otlp_lines(spans, openllmetry),
    "langsmith otel": lambda spans: otlp_lines(spans, langsmith_otel),
    "langfuse otel": lambda spans: otlp_lines(spans, langfuse_otel),
    "otlp json": lambda spans: _json(otlp_request(spans), 2),
    "protobuf": protobuf,
    "protobuf from a collector": lambda spans: protobuf(spans, framed=True),
    "console": console,
    "langsmith runs": lambda spans: lines(map(langsmith_run, spans)),
    "langsmith list": lambda spans: _json([*map(langsmith_run, spans)]),
    "langsmith page": lambda spans: _json({"runs": [*map(langsmith_run, spans)], "cursors": {}}),
    "langsmith ingest": langsmith_ingest,
    "langsmith parquet": lambda spans: parquet([*map(langsmith_run, spans)]),
    "langfuse download": _download,
    "langfuse json": lambda spans: _json([*map(observation, spans)], 1),
    "langfuse jsonl": lambda spans: lines(map(observation, spans)),
    "langfuse csv": lambda spans: table([*map(observation, spans)]),
    "langfuse pages": lambda spans: lines(
        {"data": [*map(observation, page)], "meta": {"cursor": "x"}} for page in batches(spans)
    ),
    "langfuse blob": lambda spans: lines(map(blob_row, spans)),
    "langfuse blob csv": lambda spans: table([*map(blob_row, spans)]),
}


def drawing(*edges, deferred=()):
    """What `get_graph().to_json()` gives for edges such as `a -> b`, or `a ?> b` if conditional."""
    parts = [edge.split() for edge in edges]
    names = dict.fromkeys(["__start__", *(name for a, _, b in parts for name in (a, b))])
    return {
        "nodes": [{"id": name, "metadata": {"defer": name in deferred}} for name in names],
        "edges": [{"source": a, "target": b, "conditional": how == "?>"} for a, how, b in parts],
    }


def edges_of(tasks):
    """As `a>b`, with a Send's number after its node's name."""
    names = [task.name + ("" if task.sent is None else str(task.sent)) for task in tasks]
    return sorted(f"{names[i]}>{names[at]}" for at, task in enumerate(tasks) for i in task.after)
