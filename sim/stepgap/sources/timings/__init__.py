"""Measured times from logs: a table, Dify's node executions or SSE stream, or a Langfuse export."""

import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stepgap.errors import InputError
from stepgap.scenario import document
from stepgap.scenario.graph import Scenario
from stepgap.sources.timings import dify, langfuse, table
from stepgap.sources.timings.apply import apply
from stepgap.sources.timings.log import LoggedRun

MAX_BYTES = 256 * 2**20  # logs carry every prompt and reply


def measured(scenario: Scenario, paths: list[Path]) -> Scenario:
    return apply(scenario, {path: _read(path) for path in dict.fromkeys(paths)})


def _read(path: Path) -> list[LoggedRun]:
    raw = document.read(path, MAX_BYTES, "split it, and give --timings for each part")
    try:
        try:
            runs = _parse(io.TextIOWrapper(io.BytesIO(raw), "utf-8-sig").read())
        except UnicodeDecodeError as error:
            raise document.not_text(error.object, error.start) from None
        except RecursionError:
            raise InputError("nested too deep", "give the export as it was written") from None
        if not any(run.executions for run in runs):
            raise InputError("there are no node times in it", "give a log of finished nodes")
    except InputError as error:
        error.source = str(path)
        raise
    return runs


def _parse(content: str) -> list[LoggedRun]:
    if not content.lstrip().startswith(("{", "[")):
        return dify.sse(content) if dify.SSE_EVENT.search(content) else table.runs(content)
    documents = list(_documents(content))
    if any(isinstance(one, dict) and "event" in one for one in documents):
        return dify.from_events([one for one in documents if isinstance(one, dict)])
    # One response is one run, unless its records name theirs.
    lists = [list(_records(one)) for one in documents]
    if all(isinstance(one, dict) and "node_id" in one for one in documents):
        lists = [documents]
    records = [record for own in lists for record in own]
    if any("startTime" in record for record in records):
        return langfuse.runs(records)
    return [run for own in lists for run in dify.executions(own)]


def _documents(content: str) -> Iterator[Any]:
    """One JSON document, or several in a row as in JSON Lines."""
    decoder, position = json.JSONDecoder(parse_int=str), 0
    try:
        while (position := json.decoder.WHITESPACE.match(content, position).end()) < len(content):  # type: ignore[attr-defined]
            one, position = decoder.raw_decode(content, position)
            # A list of responses or events is so many documents.
            several = isinstance(one, list) and all(
                isinstance(x, dict) and ("data" in x or "event" in x) for x in one
            )
            yield from one if several else [one]
    except json.JSONDecodeError as error:
        raise InputError(
            f"not valid JSON: {error.msg}", "give the whole export", line=error.lineno
        ) from None


def _records(data: Any) -> Iterator[dict[str, Any]]:
    if isinstance(data, list):
        for item in data:
            yield from _records(item)
    elif isinstance(data, dict):
        if "node_id" in data or "startTime" in data:
            yield data
        else:
            yield from _records(data.get("observations") or data.get("data") or data.get("trace"))
