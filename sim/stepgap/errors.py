"""The one error that bad input raises, and helpers that word it."""

import difflib
from collections.abc import Iterable

from stepgap.text import printable, quote

Place = tuple[str | int, ...]  # keys and list positions, from the top of a document


class InputError(ValueError):
    """Something that the user gave is wrong. Says where, why, and a likely fix."""

    def __init__(self, cause: str, fix: str = "", *, at: Place = (), line: int | None = None):
        super().__init__(cause)
        self.cause = cause
        self.fix = fix
        self.at = at
        self.line = line
        self.source: str | None = None  # a file name or a command-line option

    def __str__(self) -> str:
        source = self.source and (f"{self.source}:{self.line}" if self.line else self.source)
        place = ".".join(key for key in self.at if isinstance(key, str))
        message = printable(": ".join(part for part in (source, place, self.cause) if part))
        return f"{message}\n  Fix: {printable(self.fix)}" if self.fix else message


def suggest(word: str, known: Iterable[str]) -> str:
    """Name the likeliest of `known` for a mistyped word, or else list them."""
    folded = {name.casefold(): name for name in known}
    if close := difflib.get_close_matches(word.casefold(), folded, n=1):
        return f"did you mean {quote(folded[close[0]])}?"
    names = list(folded.values())
    return f"use one of: {', '.join(names[:16])}{', ...' if names[16:] else ''}"
