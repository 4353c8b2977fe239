"""The setting `think`: how long a user waits after an answer before asking again.

A setting is hashed, stored and shown in labels. So it is kept as the text that a user would type,
such as `20s` or `{exponential: 20s}`, and the same distribution always has the same text.
"""

import re
from functools import lru_cache

from stepgap.scenario import distributions, values
from stepgap.scenario.distributions import Distribution
from stepgap.text import typed_time

NO_THINKING = "0s"
_PAIR = r"\s*(\w+)\s*[:=]\s*(\[[^\[\]]*\]|[^\s,\[\]][^,\[\]]*)\s*(?:,|$)"


def read(data: object) -> str:
    """Check a time or a distribution of times, and give its one spelling."""
    found = distributions.parse(_mapping(data) if isinstance(data, str) else data, values.seconds)
    times = [typed_time(value) for value in found.values]
    match found.kind:
        case "fixed":
            return times[0]
        case "lognormal":
            return f"{{p50: {times[0]}, p95: {times[1]}}}"
        case "exponential":
            return f"{{exponential: {times[0]}}}"
    return f"{{{found.kind}: [{', '.join(times)}]}}"


@lru_cache(maxsize=32)
def distribution(think: str) -> Distribution:
    """The distribution, in seconds, of a setting that has been read."""
    return distributions.parse(_mapping(think), values.seconds)


def _mapping(text: str) -> object:
    """A distribution as typed on a command line, with or without braces. Other text stays as is."""
    inside = text.strip().removeprefix("{").removesuffix("}").strip()
    if not re.fullmatch(f"(?:{_PAIR})+", inside):
        return text
    return {
        key: value[1:-1].split(",") if value.startswith("[") else value
        for key, value in re.findall(_PAIR, inside)
    }
