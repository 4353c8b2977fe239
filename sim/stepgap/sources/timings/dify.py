"""Dify's node executions, and its SSE stream.

Their timestamps are whole seconds, so only `elapsed_time` is used.
"""

import json
import re
from collections import Counter, defaultdict
from contextlib import suppress
from typing import Any

from stepgap.errors import InputError
from stepgap.scenario import values
from stepgap.sources.lenient import mapping, text
from stepgap.sources.timings.log import Execution, LoggedRun
from stepgap.text import quote

# Stricter than a line of the stream, which code in a table's cell can look like.
SSE_EVENT = re.compile(r'^[ \t]*data:[ \t]*\{.*"event" *:', re.MULTILINE)
_SSE_LINE = re.compile(r"^[ \t]*data:[ \t]*(\{.*)$", re.MULTILINE)
_ENDS_A_NODE = ("node_finished", "node_retry", "iteration_completed", "loop_completed")
_FAILED = {"succeeded": False, "failed": True, "exception": True, "retry": True}
_UNFINISHED = ("pending", "running", "stopped", "paused")


def executions(records: list[dict[str, Any]]) -> list[LoggedRun]:
    events = [
        {"event": "node_finished", "workflow_run_id": r.get("workflow_run_id"), "data": r}
        for r in records
    ]
    return from_events(events)


def sse(content: str) -> list[LoggedRun]:
    events = []
    for match in _SSE_LINE.finditer(content):
        try:
            events.append(json.loads(match[1]))
        except (ValueError, RecursionError):
            if content[match.end() :].strip():  # a capture may stop in the middle of its last line
                line = content.count("\n", 0, match.start()) + 1
                fix = "keep each event on one line, as Dify sends it"
                raise InputError("this event is not valid JSON", fix, line=line) from None
    return from_events(events)


def from_events(events: list[dict[str, Any]]) -> list[LoggedRun]:
    runs: dict[tuple[str, int], LoggedRun] = defaultdict(lambda: LoggedRun(complete=True))
    seen, retrying, started = set[object](), set[object](), set[tuple[str, int]]()
    running, unnamed = Counter[tuple[str, int]](), 0
    for event in events:
        kind, data, run_id = (
            event.get("event"),
            mapping(event.get("data")),
            text(event.get("workflow_run_id")),
        )
        unnamed += kind == "workflow_started" and not run_id
        key = run_id, 0 if run_id else unnamed
        if kind == "workflow_started":
            started.add(key)
        elif kind == "node_started":
            running[key] += 1
        elif kind == "workflow_finished":
            started.discard(key)
            running[key] = 0
            runs[key].seconds = _elapsed(data)
            runs[key].failed |= data.get("status") in ("failed", "stopped")
        elif kind in _ENDS_A_NODE:
            status = (
                "retry" if kind == "node_retry" else text(data.get("status")).lower() or "succeeded"
            )
            metadata = mapping(data.get("execution_metadata"))
            item = tuple(text(metadata.get(index)) for index in ("iteration_index", "loop_index"))
            node = key, text(data.get("node_id")), item
            # Some releases report a container's end twice, and a replayed stream repeats events.
            mark = node, text(data.get("id")), status, text(data.get("retry_index")), _elapsed(data)
            running[key] -= kind == "node_finished"
            if status not in _FAILED and status not in _UNFINISHED:
                cause = f"the status of {quote(text(data.get('title')))} is not one of Dify's"
                raise InputError(cause, f"use one of: {', '.join([*_FAILED, *_UNFINISHED])}")
            runs[key].failed |= status in _UNFINISHED
            if status in _UNFINISHED or (data.get("id") and mark in seen):
                continue
            seen.add(mark)
            title, retried = text(data.get("title")), status == "retry"
            runs[key].executions.append(
                Execution(
                    node[1], title, _elapsed(data), _FAILED[status], retried, node in retrying, item
                )
            )
            if kind != "node_finished" and text(data.get("steps")).isdecimal():
                runs[key].executions[-1].items = int(text(data["steps"]))
            (retrying.add if retried else retrying.discard)(node)
            runs[key].failed |= status == "failed" and not any(item)
    for key in started | (+running).keys():
        runs[key].failed = True
    return list(runs.values())


def _elapsed(data: dict[str, Any]) -> float | None:
    if data.get("elapsed_time") is None:
        return None
    with suppress(InputError):
        return values.seconds(data["elapsed_time"])
    cause = f"the elapsed_time of {quote(text(data.get('title')) or 'a run')} is not a time"
    raise InputError(cause, "give the log as Dify wrote it")
