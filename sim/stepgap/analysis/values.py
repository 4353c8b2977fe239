"""Findings and notes to and from JSON.

Each is a frozen dataclass whose `kind` tells it from the others. None holds a sentence of ours:
`reporting.sentences` makes those, last, so rewording one changes no result.
"""

from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any

from pydantic import TypeAdapter


def as_data(value: object) -> Any:
    """A value, or a sequence of them, as the dicts and lists that JSON holds."""
    if is_dataclass(value):
        names = sorted((field.name for field in fields(value)), key=lambda name: name != "kind")
        return {name: as_data(getattr(value, name)) for name in names}
    if isinstance(value, list | tuple):
        return [as_data(item) for item in value]
    return value


def from_data(annotation: Any, data: object) -> Any:
    """Undo `as_data`, for a type such as `list[Note]`. Data of another shape is a ValueError."""
    return _reader(annotation).validate_python(data)


_reader = cache(TypeAdapter)
