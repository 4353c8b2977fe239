"""Node names from titles."""

import re
import unicodedata
from collections import Counter

from stepgap.text import printable

_NUMBERED = re.compile(r" #\d+$")


def tidy(title: str) -> str:
    """A title on one line, in printable characters, with accents in one standard form."""
    return unicodedata.normalize("NFC", " ".join(printable(title).split()))


def unique(titles: list[str]) -> list[str]:
    """Number each use of a repeated title: `LLM #1`, `LLM #2`.

    A title that could pass for another node's option or inner node is numbered too.
    """
    uses, taken, names = Counter(titles), set(titles), []
    numbers = Counter[str]()
    for title in titles:
        name = title
        clashes = any(title[:at] in uses for at, sign in enumerate(title) if sign in "./")
        while (uses[title] > 1 or clashes) and name in taken:
            numbers[title] += 1
            name = f"{title} #{numbers[title]}"
        taken.add(name)
        names.append(name)
    return names


def title_of(name: str) -> str:
    """A node's name without the number that tells it from others of the same title."""
    return _NUMBERED.sub("", name)
