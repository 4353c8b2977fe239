"""Read YAML or JSON into dicts, lists and strings, and find the line of any value.

Scalars stay as typed (YAML 1.2's failsafe schema). Only the schema knows that `007`, `1.10` and
`no` are names in one place and that `1.10` is a time in another.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

from stepgap.errors import InputError, Place
from stepgap.text import quote

MAX_BYTES = 64 * 2**20
MAX_DEPTH = 100
MAX_ALIASED_VALUES = 1_000_000

_NULLS = frozenset(("", "~", "null", "Null", "NULL"))
_SYNTAX_FIXES = {
    "cannot start any token": "indent with spaces, not tabs; quote text that starts with a sign",
    "mapping values": "check the indentation, and quote text that holds ': '",
    "',' or": "close the bracket, and put commas between its entries",
    "expected ':'": "put a colon and a space after each key",
    "nesting": "flatten it",
}


@contextmanager
def document(path: Path, foreign: Callable[[Any], bool]) -> Iterator[Any]:
    """Give the file's data. An InputError raised in the block gains the file and line.

    A repeated key and the like are refused, unless `foreign` says that another tool wrote the
    file: that tool reads past them, and they may stand in text that we must not quote.
    """
    raw = b""
    try:
        raw = read(path)
        doubts: list[InputError] = []
        data = (_parse_json if path.suffix.lower() == ".json" else _parse_yaml)(raw, doubts)
        if doubts and not foreign(data):
            raise doubts[0]
        yield data
    except InputError as error:
        error.source = str(path)
        error.line = error.line or (_line_of(raw, error.at) if path.exists() else None)
        raise


def read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", "give a readable file") from None
    if len(raw) > MAX_BYTES:
        raise InputError(f"the file is over {MAX_BYTES // 2**20} MiB", "split the workflow")
    return raw


def _parse_json(raw: bytes, doubts: list[InputError]) -> Any:
    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(data := dict(pairs)) < len(pairs) and not doubts:
            _parse_yaml(_as_yaml(raw), doubts)  # finds the key's line, which json does not know
        return data

    try:
        return json.loads(
            raw, object_pairs_hook=mapping, parse_int=str, parse_float=str, parse_constant=str
        )
    except json.JSONDecodeError as error:
        if not error.doc.strip():
            return None
        fix = "JSON needs double quotes and allows no comment or trailing comma; YAML is laxer"
        raise InputError(
            f"not valid JSON: {error.msg}", _pasted(raw) or fix, line=error.lineno
        ) from None
    except UnicodeDecodeError as error:
        raise not_text(raw, error.start) from None
    except RecursionError:
        raise _too_deep(1) from None


def _parse_yaml(raw: bytes, doubts: list[InputError]) -> Any:
    try:
        return _Builder(yaml.parse(raw, yaml.CBaseLoader), doubts).document()
    except yaml.reader.ReaderError as error:
        raise not_text(raw, error.position) from None
    except yaml.MarkedYAMLError as error:
        problem = error.problem or ""
        fixes = (fix for sign, fix in _SYNTAX_FIXES.items() if sign in problem)
        # An unclosed bracket or quote is noticed lines later; the place to look is its start.
        unclosed = re.search("flow|quoted|simple key", error.context or "")
        mark = error.context_mark if unclosed else error.problem_mark
        raise InputError(
            f"not valid YAML: {problem}",
            _pasted(raw) or next(fixes, "check the indentation and quotes here"),
            line=mark.line + 1 if mark else None,
        ) from None


class _Builder:
    """Builds data from parser events, noting repeated keys and refusing runaway aliases."""

    def __init__(self, events: Iterator[Any], doubts: list[InputError]):
        self.events, self.doubts = events, doubts
        self.anchors: dict[str, tuple[Any, int]] = {}  # the value and its expanded size
        self.size = 0
        self.aliased = 0

    def document(self) -> Any:
        data = None
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self.entry(next(self.events), 0)
                if data is not None and value is not None:
                    fix = "keep one scenario in a file: remove the '---'"
                    raise InputError("a second document starts here", fix, line=_line(event))
                data = data if value is None else value
        return data

    def entry(self, event: Any, depth: int) -> Any:
        """A mapping's value, where a bare `null` means nothing."""
        value = self.value(event, depth)
        bare = isinstance(event, yaml.ScalarEvent) and not event.style
        return None if bare and value in _NULLS else value

    def value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event)
        if depth > MAX_DEPTH:
            raise _too_deep(_line(event))
        before = self.size
        self.size += 1
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self.sequence(depth + 1)
        else:
            value = self.mapping(depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = value, self.size - before
        return value

    def sequence(self, depth: int) -> list[Any]:
        items, spaced, tight, last = [], False, None, None
        for event in _members(self.events):
            items.append(self.value(event, depth))
            if last and event.start_mark.index - last.end_mark.index > 1:
                spaced = True
            elif all(isinstance(e, yaml.ScalarEvent) for e in (last, event)) and re.match(
                r"\d+,\d", ",".join(items[-2:])
            ):
                tight = event
            last = event
        if spaced and tight:  # [1,5s, 2,5s]
            fix = "write a point for decimals, and a space after each comma"
            self.doubts.append(
                InputError("a comma here could be a decimal comma", fix, line=_line(tight))
            )
        return items

    def mapping(self, depth: int) -> dict[str, Any]:
        data: dict[str, Any] = {}
        lines: dict[str, int] = {}
        for event in _members(self.events):
            key, line = self.value(event, depth), _line(event)
            if not isinstance(key, str):
                self.doubts.append(InputError("a key must be text", "put it in quotes", line=line))
                key = ""
            if key and key in _NULLS and not getattr(event, "style", None):
                fix = "put it in quotes, here and wherever it is used"
                self.doubts.append(
                    InputError(f"YAML reads a bare {key} as nothing", fix, line=line)
                )
            if key in lines:
                cause = f"{quote(key)} is repeated; it is also on line {lines[key]}"
                self.doubts.append(InputError(cause, "rename or remove one of them", line=line))
            lines[key] = line
            value = self.entry(next(self.events), depth)
            merged = value if isinstance(value, list) else [value]
            if key == "<<" and all(isinstance(other, dict) for other in merged):
                for other in merged:
                    data |= {name: item for name, item in other.items() if name not in data}
            else:
                data[key] = value
        return data

    def alias(self, event: Any) -> Any:
        if event.anchor not in self.anchors:
            fix = "define the anchor above and outside this place, or quote text that starts with *"
            raise InputError("unknown alias", fix, line=_line(event))
        value, size = self.anchors[event.anchor]
        self.size += size
        self.aliased += size
        if self.aliased > MAX_ALIASED_VALUES:
            cause = f"aliases expand to over {MAX_ALIASED_VALUES:,} values"
            raise InputError(cause, "use fewer aliases inside aliases", line=_line(event))
        return value


def _members(events: Iterator[Any]) -> Iterator[Any]:
    while not isinstance(event := next(events), yaml.CollectionEndEvent):
        yield event


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _line_of(raw: bytes, place: Place) -> int:
    """The line of the value at `place`, or of the nearest one around it."""
    line = 1
    with suppress(yaml.YAMLError, StopIteration):
        events = yaml.parse(_as_yaml(raw), yaml.CBaseLoader)
        event: Any = next(e for e in events if isinstance(e, yaml.NodeEvent))
        for key in place:
            if not isinstance(event, yaml.CollectionStartEvent):
                break
            keyed = isinstance(event, yaml.MappingStartEvent)
            for position, member in enumerate(_members(events)):
                event = next(events) if keyed else member
                if key == (getattr(member, "value", None) if keyed else position):
                    line = _line(member)
                    break
                _skip(event, events)
            else:
                break
    return line


def _skip(event: Any, events: Iterator[Any]) -> None:
    depth = isinstance(event, yaml.CollectionStartEvent) + 0
    while depth:
        event = next(events)
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)


def _as_yaml(raw: bytes) -> bytes:
    """JSON is YAML, but for its escaped surrogate pairs."""
    return re.sub(rb"\\u(?=[dD][89a-fA-F])", b"u", raw)


def _pasted(raw: bytes) -> str:
    """The fix for what copying from a web page or a chat leaves behind, if there is any."""
    if re.search(rb"^```", raw, re.MULTILINE):
        return "remove the ``` lines around it"
    if re.search(rb"(^|:) *\xc2\xa0", raw, re.MULTILINE):
        return "replace its no-break spaces with ordinary ones"
    return ""


def not_text(raw: bytes, position: int) -> InputError:
    line = raw.count(b"\n", 0, position) + 1
    return InputError("this is not UTF-8 text", "save the file as UTF-8", line=line)


def _too_deep(line: int) -> InputError:
    return InputError(f"nested more than {MAX_DEPTH} deep", "flatten it", line=line)
