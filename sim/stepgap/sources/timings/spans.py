"""Runs from spans: Dify's own, those that it sends to a tracer, and others named after nodes."""

from collections import defaultdict
from collections.abc import Iterator

from stepgap.errors import InputError
from stepgap.scenario.values import MAX_SECONDS
from stepgap.sources.timings.dify import STATUSES
from stepgap.sources.timings.log import Execution, RunRecords, Status
from stepgap.sources.traces import Ending, Span, Traces
from stepgap.text import quote

Trace = dict[str, Span]  # by id

_ENDINGS = {
    Ending.OK: Status.OK,
    Ending.FAILED: Status.FAILED,
    Ending.UNCLEAR: Status.FAILED,
    Ending.CANCELLED: Status.CANCELLED,
    Ending.INTERRUPTED: Status.UNFINISHED,
}
_DEEPEST = 100  # parents may form a circle


def runs(traces: Traces) -> list[RunRecords]:
    """A run for each trace, or for each of Dify's run ids, from the earliest on."""
    found = []
    # For each of Dify's runs, its nodes' spans, and the spans that cover all of it.
    dify: dict[str, tuple[list[Span], dict[str, Span]]] = defaultdict(lambda: ([], {}))
    for id, trace in traces.spans.items():
        parents = {span.parent for span in trace.values()}
        workflows = {s.id for s in trace.values() if s.id in parents and _is_workflow(s)}
        nodes = [s for s in trace.values() if _is_dify_node(s) and s.id not in workflows]
        for span in nodes:
            own, covers = dify[(span.dify and span.dify.run_id) or id]
            own.append(span)
            outer = (s for s in _outer(span, trace) if s.id in workflows or not _is_dify_node(s))
            if cover := next(outer, None):
                covers[cover.id] = cover
        if not nodes:
            found.append(_named_run(_inside(workflows, trace) if workflows else trace))
    found += [_dify_run(nodes, list(covers.values())) for nodes, covers in dify.values()]
    return sorted((run for run in found if run.executions), key=lambda run: run.began or 0)


def _is_dify_node(span: Span) -> bool:
    return bool(span.dify and (span.dify.title or span.dify.type))


def _is_workflow(span: Span) -> bool:
    """Whether this is what Dify hangs a Chatflow's nodes under, given that it has children."""
    return span.name == "workflow" and not (span.dify and span.dify.type)


def _outer(span: Span, trace: Trace) -> Iterator[Span]:
    for _ in range(_DEEPEST):
        if span.parent not in trace:
            return
        yield (span := trace[span.parent])


def _inside(workflows: set[str], trace: Trace) -> Trace:
    """Without what stands beside them, such as the generation `llm` that covers a whole message."""
    return {
        id: span
        for id, span in trace.items()
        if id in workflows or any(outer.id in workflows for outer in _outer(span, trace))
    }


def _dify_run(nodes: list[Span], covers: list[Span]) -> RunRecords:
    run = _run(nodes + covers, covers)
    run.dify = True
    # Some databases keep a row's start only to the second.
    run.whole_seconds = len(nodes) > 1 and not any((span.start or 0) % 10**6 for span in nodes)
    run.unfinished = any(span.finish is None for span in covers)
    for span in nodes:
        assert span.dify
        node, execution = span.dify, _execution(span)
        execution.title, execution.key = node.title or span.name, node.execution_id or ""
        execution.iteration, execution.round = node.iteration_index, node.loop_index
        if execution.seconds is not None:
            execution.status = STATUSES.get(node.status or "", execution.status)
        run.executions.append(execution)
    return run


def _named_run(trace: Trace) -> RunRecords:
    """Any span may be a node's, so all are kept, each with the one around it."""
    executions = {id: _execution(span) for id, span in trace.items()}
    for id, span in trace.items():
        executions[id].around, executions[id].key = executions.get(span.parent), span.namespace
    parents = {span.parent for span in trace.values()}
    covers = [span for span in trace.values() if span.id in parents and span.parent not in trace]
    run = _run(list(trace.values()), covers)
    run.executions = list(executions.values())
    run.unfinished = any(span.finish is None for span in covers)
    return run


def _run(spans: list[Span], covers: list[Span]) -> RunRecords:
    run = RunRecords(failed=any(span.ending is Ending.FAILED for span in covers) or None)
    if moments := [one for span in spans for one in (span.start, span.finish) if one is not None]:
        run.began, run.seconds = min(moments) / 1e6, (max(moments) - min(moments)) / 1e6
    return run


def _execution(span: Span) -> Execution:
    execution = Execution((span.dify and span.dify.id) or "", span.name, None, Status.UNFINISHED)
    if span.start is None or span.finish is None:
        return execution
    if not 0 <= (seconds := (span.finish - span.start) / 1e6) <= MAX_SECONDS:
        fault = "ends before it starts" if seconds < 0 else "lasts over a year"
        raise InputError(f"{quote(span.name)} {fault}", "export the trace again")
    execution.start, execution.seconds = span.start / 1e6, seconds
    execution.status = _ENDINGS[span.ending]
    execution.tokens = (span.input_tokens or 0) + (span.output_tokens or 0) or None
    if span.first_token is not None:
        execution.first_chunk = max(span.first_token - span.start, 0) / 1e6
    return execution
