"""When runs are submitted, under load. Times are in ticks, and runs count up as they arrive."""

from collections.abc import Sequence
from typing import Protocol

from stepgap.columns import Floats


class Arrivals(Protocol):
    """Says when further runs arrive, as it hears of earlier ones arriving and ending."""

    def first(self) -> Sequence[float]:
        """The arrivals that depend on no other run."""

    def after_arrival(self, run: int) -> float | None:
        """The time of one more arrival, if this run's arrival leads to one."""

    def after_end(self, run: int, time: float) -> float | None:
        """The time of one more arrival, if this run's end at `time` leads to one."""


class OpenArrivals:
    """Runs arrive at given times, however long the earlier ones take."""

    def __init__(self, times: Floats):
        self._times: list[float] = times.tolist()

    def first(self) -> Sequence[float]:
        """Only the first, so that the simulator holds one future arrival and not all."""
        return self._times[:1]

    def after_arrival(self, run: int) -> float | None:
        """The next of the given times."""
        return self._times[run + 1] if run + 1 < len(self._times) else None

    def after_end(self, run: int, time: float) -> None:
        """Nobody waits for an answer before asking again."""


class Users:
    """Each of so many users asks, waits for the answer or the failure, thinks, and asks again."""

    def __init__(self, first_asks: Floats, thinks: Floats):
        """`first_asks` has a time for each user. `thinks` has the wait that follows each run."""
        self._first: list[float] = sorted(first_asks.tolist())
        self._thinks: list[float] = thinks.tolist()

    def first(self) -> Sequence[float]:
        """When each user first asks, as far as there are runs for them."""
        return self._first[: len(self._thinks)]

    def after_arrival(self, run: int) -> None:
        """A user who has asked asks nothing more until the answer comes."""

    def after_end(self, run: int, time: float) -> float:
        """When the user who got this answer asks again."""
        return time + self._thinks[run]
