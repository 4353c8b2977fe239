"""What every kind of timing log is read into. It has no room for a prompt or an output."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Execution:
    """One attempt of one node."""

    id: str  # the node's; this or the title may be blank
    title: str
    seconds: float | None
    failed: bool | None = None  # None where the log does not say
    retried: bool = False  # another attempt followed
    after_retries: bool = False  # its time may include the attempts before it
    item: tuple[str, ...] = ()  # tells the items of a map or loop apart
    items: int | None = None  # of a container, where the log says
    first_chunk: float | None = None
    start: float | None = None  # only where the log's clock is fine enough
    around: "Execution | None" = None  # the span that it is part of


@dataclass
class LoggedRun:
    executions: list[Execution] = field(default_factory=list)
    seconds: float | None = None
    one_run: bool = True  # False for a bare list of times
    complete: bool = False  # every node that ran is in it
    failed: bool = False  # or cut short, so it shows neither odds nor counts
    blank: list[str] = field(default_factory=list)  # the titles of rows with no time


def mapping(value: Any) -> dict[str, Any]:
    """Metadata comes as an object or as a JSON string."""
    with suppress(ValueError, RecursionError):
        value = json.loads(value) if isinstance(value, str) else value
    return value if isinstance(value, dict) else {}


def text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # as a spreadsheet or pandas leaves an index
    return str(value).strip() if isinstance(value, str | int) else ""
