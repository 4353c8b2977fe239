"""A Langfuse export. `latency` comes in seconds or in milliseconds, so the timestamps are used."""

from collections import defaultdict
from datetime import UTC, datetime
from typing import Any

from stepgap.errors import InputError
from stepgap.sources.lenient import mapping, text
from stepgap.sources.timings.log import Execution, LoggedRun
from stepgap.text import quote


def runs(observations: list[dict[str, Any]]) -> list[LoggedRun]:
    traces: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
    for number, observation in enumerate(observations):
        traces[text(observation.get("traceId"))][text(observation.get("id")) or str(number)] = (
            observation
        )
    return [_run(trace) for trace in traces.values()]


def _run(observations: dict[str, dict[str, Any]]) -> LoggedRun:
    spans: dict[str, Execution] = {}
    for id, observation in observations.items():
        start, end, first = (
            _moment(observation, key) for key in ("startTime", "endTime", "completionStartTime")
        )
        if start is None or end is None:
            continue  # an event, or a span that never ended
        title = text(observation.get("name"))
        if end < start:
            raise InputError(f"{quote(title)} ends before it starts", "export the trace again")
        node = text(mapping(observation.get("metadata")).get("node_id"))
        span = Execution(node, title, end - start, observation.get("level") == "ERROR", start=start)
        span.first_chunk = None if first is None else max(first - start, 0)
        spans[id] = span
    for id, span in spans.items():
        span.around = spans.get(text(observations[id].get("parentObservationId")))
    ends = [
        moment
        for s in spans.values()
        for moment in (s.start or 0, (s.start or 0) + (s.seconds or 0))
    ]
    failed = any(span.failed and not span.around for span in spans.values())
    return LoggedRun(list(spans.values()), max(ends) - min(ends) if ends else None, failed=failed)


def _moment(observation: dict[str, Any], key: str) -> float | None:
    if not (stamp := text(observation.get(key))):
        return None
    try:
        moment = datetime.fromisoformat(stamp)
    except ValueError:
        cause = f"the {key} of {quote(text(observation.get('name')))} is not an ISO timestamp"
        raise InputError(cause, "give the export as Langfuse wrote it") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
