"""Where a router or a Command went, from a span's output. Only hashes of the names are kept."""

import re

import msgspec

from stepgap.sources.traces.fields import UNREADABLE
from stepgap.sources.traces.spans import Span

_LONGEST_NAME = 200
# LangSmith and OpenLLMetry wrap an output. State updates, by far the most outputs, do not match.
_START = r'(?:\{\s*"outputs?":\s*|(?!\{\s*"outputs?"))'
_COMMAND = re.compile(_START + r'\[?\s*\{\s*"(?:graph|goto|lg_name)":')
_ROUTER = re.compile(_START + r'(?:[^{\[]|\[\s*"|\[?\s*\{\s*"(?:node|lg_name)":)')
_NO_GOTO = re.compile(r'"goto": ?\[\]\}\]?(?:\}|, "kwargs".*)?$')
_SEND = re.compile(r"Send\(node='([^']*)'")


class _Step(msgspec.Struct, gc=False):
    """A Send, a Command, or a tracer's wrapper around either."""

    node: str | None = None
    graph: str | None = None
    goto: "_Target" = None
    output: "_Target" = None
    outputs: "_Target" = None


_Target = str | _Step | list[str | _Step] | None
_decode = msgspec.json.Decoder(_Target).decode


def read_routes(span: Span, output: str, is_node: bool) -> None:
    """Note the targets that `output` names. A node routes only by returning a Command."""
    if not (_COMMAND if is_node else _ROUTER).match(output):
        return
    if is_node and _NO_GOTO.search(output, len(output) - 80) and output.count('"goto"') == 1:
        return
    try:
        target = _decode(output) if output[0] in '"[{' else output
    except UNREADABLE:
        return
    routes: list[int] = []
    sends: list[int] = []
    _collect(target, routes, sends)
    span.routes, span.sends = tuple(routes), tuple(sends)


def _collect(target: _Target, routes: list[int], sends: list[int]) -> None:
    for one in target if isinstance(target, list) else [target]:
        if isinstance(one, str):
            if send := _SEND.match(one):
                sends.append(hash(send[1]))
            elif len(one) <= _LONGEST_NAME:
                routes.append(hash(one))
        elif one and one.node:
            sends.append(hash(one.node))
        elif one and not one.graph:  # a Command to the parent names the parent's nodes
            _collect(one.goto or one.output or one.outputs, routes, sends)
