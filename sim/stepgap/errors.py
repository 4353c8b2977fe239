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


def closest(word: str, known: Iterable[str]) -> str | None:
    """The one of `known` that a mistyped word was likeliest meant to be, if any is near."""
    folded = {name.casefold(): name for name in known}
    close = difflib.get_close_matches(word.casefold(), folded, n=1)
    return folded[close[0]] if close else None


def suggest(word: str, known: Iterable[str]) -> str:
    """Name the likeliest of `known` for a mistyped word, or else list them."""
    names = list({name.casefold(): name for name in known}.values())
    if (close := closest(word, names)) is not None:
        return f"did you mean {quote(close)}?"
    return f"use one of: {', '.join(names[:16])}{', ...' if names[16:] else ''}"
