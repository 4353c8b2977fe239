"""What an export's Answer and End nodes show: which variables, and where there is fixed text.

The text itself is never kept, and neither are the names of variables.
"""

import re
from collections.abc import Iterator
from typing import Any

from stepgap.sources.dify.export import Export, ExportNode
from stepgap.sources.lenient import mappings, text

Selector = tuple[str, ...]  # Dify's address of a variable: a node's id or a scope, then a name

# Graphon's own pattern. Anything else between braces is fixed text.
_VARIABLE = re.compile(r"\{\{#([a-zA-Z0-9_]{1,50}(?:\.[a-zA-Z_][a-zA-Z0-9_]{0,29}){1,10})#\}\}")
CONVERSATION = "conversation"
_SCOPES = ("sys", "env", CONVERSATION, "rag")  # whose variables are there from the start
_ERRORS = ("error_message", "error_type")
_STREAMERS = ("llm", "agent")


class Templates:
    """The `shows` and `assigns` of an export's nodes, and which nodes stream to an answer."""

    def __init__(self, export: Export):
        self._by_id = export.by_id
        self._variables: dict[Selector, str] = {}  # those that are shown, with our names for them
        self.streaming: set[ExportNode] = set()
        self._shows = {
            node: [piece for part in _parts(node) if (piece := self._piece(part, node))]
            for node in export.nodes
            if node.type in ("answer", "end")
        }

    def keys(self, node: ExportNode) -> dict[str, Any]:
        """What to add to a node's keys in the scenario."""
        if node in self._shows:
            return {"shows": self._shows[node]}
        shown = [self._variables[own] for own in assigned(node) if own in self._variables]
        return {"assigns": [*dict.fromkeys(shown)]} if shown else {}

    def _piece(self, selector: Selector, answer: ExportNode) -> object:
        """A piece as a scenario file holds it. None for a variable that can never have a value."""
        if not selector:
            return {"text": "..."}
        source = self._by_id.get(selector[0])
        if not source and selector[0] in _SCOPES:
            name = f"variable{len(self._variables) + 1}"
            return {"variable": self._variables.setdefault(selector[:2], name)}
        around = [*_containers(answer)]
        if source in around:  # its item, or a variable of its loop
            return {"variable": "item"}
        if not source or not source.name or (source.parent and source.parent not in around):
            return None
        if selector[1] in _ERRORS and source.data.get("error_strategy"):
            return {"error": source.name}
        if source.type not in _STREAMERS:
            return source.name
        if selector[1:] != ("text",):
            return {"value": source.name}
        self.streaming.add(source)
        return source.name


def _parts(node: ExportNode) -> list[Selector]:
    """The variables of a template in order, with an empty selector for each run of fixed text."""
    if node.type == "answer":
        template = node.data.get("answer")
        split = _VARIABLE.split(template if isinstance(template, str) else text(template))
        return [tuple(part.split(".")) if n % 2 else () for n, part in enumerate(split) if part]
    parts: list[Selector] = []
    for number, output in enumerate(mappings(node.data.get("outputs"))):
        if number:
            parts.append(())  # a newline
        if selector := _selector(output.get("value_selector")):
            parts.append(selector)
    return parts[:-1] if parts and not parts[-1] else parts


def assigned(node: ExportNode) -> list[Selector]:
    """The variables that an assigner writes, in either version of that node."""
    if node.type != "assigner":
        return []
    items = (item.get("variable_selector") for item in mappings(node.data.get("items")))
    return [*map(_selector, [node.data.get("assigned_variable_selector"), *items])]


def _selector(data: Any) -> Selector:
    return tuple(map(text, data)) if isinstance(data, list) and len(data) > 1 else ()


def _containers(node: ExportNode) -> Iterator[ExportNode]:
    while node.parent:
        yield (node := node.parent)
