"""The distributions that a scenario can name."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist, median
from typing import Any

from stepgap.errors import InputError, Place, suggest
from stepgap.scenario import values
from stepgap.text import quote

Z95 = NormalDist().inv_cdf(0.95)
_FORMS = "{p50: 1s, p95: 3s}, {exponential: 1s}, {uniform: [1s, 2s]} or {samples: [1s, 2s]}"
KEYS = ("p50", "p95", "exponential", "uniform", "samples")


@dataclass(frozen=True, slots=True)
class Distribution:
    """How a time or a count varies: its kind, and the values that the scenario gives for it."""

    kind: str
    values: tuple[float, ...]

    @property
    def random(self) -> bool:
        """Whether two samples can differ."""
        return self.values[0] > 0 if self.kind == "exponential" else len(set(self.values)) > 1

    @property
    def mean(self) -> float:
        """The average sample."""
        if self.kind == "lognormal":
            p50, p95 = self.values
            return p50 * math.exp(min(50, (math.log(p95 / p50) / Z95) ** 2 / 2))
        return sum(self.values) / len(self.values)

    @property
    def median(self) -> float:
        """The sample that half of all are below."""
        if self.kind in ("lognormal", "exponential"):
            return self.values[0] * (math.log(2) if self.kind == "exponential" else 1)
        return median(self.values)

    def mean_up_to(self, limit: float) -> float:
        """The average sample, when any above `limit` counts as `limit`, which is above 0."""
        a, b, above = self.values[0], self.values[-1], self.chance_above(limit)
        match self.kind if self.random else "fixed":
            case "lognormal":
                spread = math.log(b / a) / Z95
                below = NormalDist().cdf(math.log(limit / a) / spread - spread)
                return self.mean * below + limit * above
            case "exponential":
                return a * (1 - above)
            case "uniform":
                return (1 - above) * (a + min(b, limit)) / 2 + limit * above
        return sum(min(value, limit) for value in self.values) / len(self.values)

    def chance_above(self, limit: float) -> float:
        """The chance that a sample is above `limit`, which is above 0."""
        a, b = self.values[0], self.values[-1]
        match self.kind if self.random else "fixed":
            case "lognormal":
                return NormalDist().cdf(Z95 * (math.log(a) - math.log(limit)) / math.log(b / a))
            case "exponential":
                return math.exp(-limit / a)
            case "uniform":
                return min(max((b - limit) / (b - a), 0), 1)
        return sum(value > limit for value in self.values) / len(self.values)


def fixed(value: float) -> Distribution:
    """The distribution that always gives `value`."""
    return Distribution("fixed", (value,))


def parse(data: Any, read: Callable[[object], float]) -> Distribution:
    """Read a distribution, each of whose values goes through `read`."""

    def value(item: object, *at: str | int) -> float:
        try:
            return read(item)
        except InputError as error:
            error.at = at
            raise

    if isinstance(data, list | tuple):
        raise InputError("a bare list is not a distribution", f"write {_FORMS}")
    if not isinstance(data, dict):
        return fixed(read(data))
    for key in data:
        if key not in KEYS:
            raise InputError(f"unknown key {quote(key)}", suggest(str(key), KEYS), at=(key,))
    match sorted(data):
        case ["p50", "p95"]:
            return _lognormal(value(data["p50"], "p50"), value(data["p95"], "p95"))
        case ["exponential"]:
            return Distribution("exponential", (value(data["exponential"], "exponential"),))
        case ["uniform" | "samples" as kind]:
            items = data[kind] if isinstance(data[kind], list | tuple) else ()
            return _listed(kind, tuple(value(item, kind, i) for i, item in enumerate(items)))
    raise InputError("this is not one whole distribution", f"write {_FORMS}")


def parse_count(data: Any) -> Distribution:
    """A distribution that will be rounded to whole numbers."""
    whole = not isinstance(data, dict) or "exponential" not in data
    counts = parse(data, values.whole if whole else values.number)
    if counts.kind == "uniform" and counts.random:
        low, high = counts.values  # widened, so that rounding gives the ends their full share
        return Distribution("uniform", (low - 0.5, high + 0.5))
    return counts


def _lognormal(p50: float, p95: float) -> Distribution:
    if p95 < p50:
        raise InputError("p95 is below p50", "swap them, or check their units", at=("p95",))
    if p50 == p95:
        return fixed(p50)
    if p50 == 0:
        raise InputError("p50 cannot be 0", "give a small time, or use samples", at=("p50",))
    return Distribution("lognormal", (p50, p95))


def _listed(kind: str, items: tuple[float, ...]) -> Distribution:
    at: Place = (kind,)
    if kind == "samples" and not items:
        raise InputError("expected a list of one or more values", "write [1s, 2s, 5s]", at=at)
    if kind == "uniform" and (len(items) != 2 or items[0] > items[1]):
        raise InputError("expected the lowest value, then the highest", "write [1s, 2s]", at=at)
    return Distribution(kind, items)
