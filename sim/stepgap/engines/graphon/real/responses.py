"""Answers on real Graphon: a scenario's `shows` as Graphon's templates, and its response filter."""

from math import inf
from typing import Any

from graphon.engine import Engine
from graphon.engine.filter import EngineEventFilterContext, ResponseStreamFilter
from graphon.engine_events import NodeRunStreamChunkEvent
from graphon.nodes.base.template import Template, TextSegment, VariableSegment
from graphon.runtime import VariablePool

from stepgap.errors import InputError
from stepgap.scenario.gates import is_gate
from stepgap.scenario.graph import Node

MAX_PATHS = 100_000  # to all answers. The filter lists every one before the run starts

_SCOPE = "conversation"
_NAMES = {"output": "text", "value": "value", "error": "error_message"}  # of a node's variables
RESULT = {"text": ".", "value": "."}  # what a node that some answer shows gives


class Responses:
    """The answers of one run, and the filter that they pass through."""

    def __init__(self, shape: list[Node]):
        self._answers = [node for node in shape if node.spec.shows is not None]
        self.shown = {source for node in self._answers for source in node.shown}
        self.first_output = inf  # for the run to set, when `shows_first` says so
        self._filter: ResponseStreamFilter | None = None
        self._saved: str | None = None
        if self._answers and _count_paths(shape[0], 1)[1] > MAX_PATHS:
            cause = f"real Graphon's response filter would list over {MAX_PATHS:,} paths"
            raise InputError(cause, "use graphon-sim")

    def __bool__(self) -> bool:
        return bool(self._answers)

    def template(self, answer: Node) -> Template:
        """An answer's pieces, as the filter asks for them."""
        segments: list[Any] = []
        for piece, source in zip(answer.spec.shows or (), answer.shown, strict=True):
            if source:
                role = "out" if source.kind == "group" else role_of(source)
                segments.append(VariableSegment([f"{role}:{source.index}", _NAMES[piece.kind]]))
            elif piece.kind == "variable":
                segments.append(VariableSegment([_SCOPE, piece.name]))
            else:
                segments.append(TextSegment("."))
        return Template(segments)

    def blocks(self, node: Node, selectors: set[tuple[str, ...]]) -> bool:
        """Whether a node assigns one of these variables, or is a plain group that holds a gate.

        The filter knows the other gates by their type.
        """
        variables = {selector[1] for selector in selectors if selector[0] == _SCOPE}
        if node.kind == "group":
            return is_gate(node, variables)
        return not variables.isdisjoint(node.spec.assigns)

    def open(self, engine: Engine) -> None:
        """Put a filter behind a new engine. After a pause it goes on from its snapshot."""
        if not self._answers or self.first_output < inf:
            return
        self._add_variables(engine.runtime_state.variable_pool)
        self._filter = ResponseStreamFilter()
        if self._saved:
            self._filter.loads(self._saved)
        self._filter.initialize(EngineEventFilterContext.from_engine(engine))

    def _add_variables(self, pool: VariablePool) -> None:
        for piece in (piece for node in self._answers for piece in node.spec.shows or ()):
            if piece.kind == "variable":
                pool.add([_SCOPE, piece.name], ".")

    def shows_first(self, event: Any) -> bool:
        """Pass an event through the filter. True if that lets the run's first output out."""
        if not self._filter:
            return False
        if any(isinstance(own, NodeRunStreamChunkEvent) for own in self._filter.on_event(event)):
            self._filter = None  # nothing later is measured
        return not self._filter

    def close(self, paused: bool) -> None:
        """Let go of the filter at the end of a segment. A pause saves its state, as Dify does."""
        if self._filter and paused:
            self._saved = self._filter.dumps()
        self._filter = None


def role_of(node: Node) -> str:
    """What a task's or a container's id starts with.

    The filter breaks ties by id, so an answer's role spells its own id in a way that sorts alike.
    """
    if node.spec.shows is None:
        return node.kind
    return f"task-{(node.spec.id or node.name).encode(errors='surrogatepass').hex()}-"


def _count_paths(group: Node, into: int) -> tuple[int, int]:
    """With so many paths `into` a group: how many leave it, and how many end at its answers."""
    leaving: dict[Node, int] = {}
    out, to_answers = into, 0
    for node in sorted(group.children, key=lambda node: node.level):
        edges = (leaving[s] * len(on or s.spec.handles) for s, on in node.inputs.items())
        leaving[node] = paths = sum(edges) if node.inputs else into
        if node.kind == "group":
            leaving[node], inside = _count_paths(node, paths)
            to_answers += inside
        elif node.spec.shows is not None:
            to_answers += paths
        if not node.successors:
            out += leaving[node]
    return out, to_answers
