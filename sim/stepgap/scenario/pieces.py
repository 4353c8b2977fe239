"""The pieces of a template, which is what a node's `shows` lists."""

from dataclasses import dataclass
from typing import Any, Literal

from stepgap.errors import InputError, suggest
from stepgap.scenario import values
from stepgap.text import quote

Kind = Literal["output", "value", "error", "text", "variable"]
_KEYED: tuple[Kind, ...] = ("value", "error", "text", "variable")


@dataclass(frozen=True, slots=True)
class Piece:
    """One part of what an answer shows.

    `output` is what a node streams, or its result if it does not stream. `value` is its result in
    any case, and `error` its failure. `text` and a `variable` are there from the start.
    """

    kind: Kind
    name: str = ""  # of the node or the variable

    @property
    def of_a_node(self) -> bool:
        """Whether a node has to produce it."""
        return self.kind not in ("text", "variable")


def parse(data: Any) -> Piece:
    """Read `llm`, `{value: llm}`, `{error: llm}`, `{text: Hello}` or `{variable: topic}`."""
    if not isinstance(data, dict):
        return Piece("output", values.name(data))
    if len(data) != 1:
        fix = "list each piece apart, as in [{text: Hello}, llm]"
        raise InputError(f"a piece has one key, and this has {len(data)}", fix)
    ((key, name),) = data.items()
    if key not in _KEYED:
        raise InputError(f"unknown key {quote(key)}", suggest(str(key), _KEYED), at=(key,))
    return Piece(key) if key == "text" else Piece(key, values.name(name))
