"""Whether runs that arrive at some rate can be served at all, and how many it takes to tell."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil, inf, sqrt
from typing import Any

import numpy as np

from stepgap.analysis import buckets
from stepgap.columns import SECOND, Floats
from stepgap.engines.registry import read_settings
from stepgap.engines.settings import Settings, merge
from stepgap.scenario.resources import PREFIX, Limits, split_key

SLOTS, THREADS, CPU = "slots", "threads", "cpu"
_MOST_DOUBT = 0.05
# With these, intervals on M/M/1 queues hold the true mean and P95 nine times in ten.
_SETTLING, _LATENCIES = 600, 20
ASKS_TO_SETTLE = 20  # by each user, for the start, when none is waiting, to count for little
_MOST_ASKS = 100  # by each user, after which any queue of theirs has settled


@dataclass(frozen=True)
class Load:
    """How an engine copes with runs that keep arriving, at a rate or from so many users."""

    rate: float  # runs a second that arrive
    throughput: float  # runs a second that it can go on serving, and that succeed
    use: dict[str, float]  # of each limit: the work that arrives, over what it can serve
    bottleneck: str | None  # the limit that cannot keep up
    runs_to_settle: int  # with fewer, waits read low
    refusing: str | None = None  # a limit that cannot keep up and refuses the rest, so has no queue

    @property
    def overloaded(self) -> bool:
        """Whether work arrives faster than some limit can serve it, and queues there."""
        return self.bottleneck is not None


def limits(settings: Settings, threads: int | None = None) -> dict[str, float]:
    """The size of each limit that runs share, by the name of its setting.

    `threads` is that trait of the engine, since its default is not in the settings.
    """
    sizes = {**settings.resources.sizes(), THREADS: threads, SLOTS: settings.slots}
    return {name: size for name, size in sizes.items() if size}


def is_bucket(key: str) -> bool:
    """Whether one of `limits` counts requests or tokens a period, and not things at once."""
    return key.startswith(PREFIX) and split_key(key)[1] != "at_once"


def written(settings: Settings, sizes: Mapping[str, float]) -> dict[str, int | str]:
    """What to set some of `limits` to for these sizes, such as 8 or "500/min"."""
    return {
        key: settings.resources.resized(key, int(size)) if is_bucket(key) else int(size)
        for key, size in sizes.items()
    }


def resized(settings: Settings, sizes: Mapping[str, float]) -> dict[str, Any]:
    """The settings to change, to give some of `limits` other sizes."""
    return merge({"resources": settings.resources}, read_settings(written(settings, sizes)))


def lifted(key: str) -> int:
    """A size at which one of `limits` holds nothing up."""
    return 10**15 if is_bucket(key) else 10**9


def measure(settings: Settings, latency: Floats, ended: Floats, demand: dict[str, Floats]) -> Load:
    """Judge the load of these settings by its runs.

    Args:
        latency: Each run's seconds, or NaN where it failed.
        ended: The same, with the seconds that a failed run took to fail.
        demand: The seconds for which runs held each limit, over that limit's size.
    """
    kinds = _Demand(demand, settings.resources.limits())
    if settings.users:
        return _of_users(settings.users, settings.think_time.mean, latency, ended, kinds)
    assert settings.rate
    return _at_rate(settings.rate, latency, kinds)


class _Demand:
    """What runs ask of each limit, and how each kind of limit behaves when that is too much."""

    def __init__(self, held: dict[str, Floats], resources: dict[str, Limits]):
        self.held = held
        self._periods: dict[str, float] = {}  # of the limits that are buckets
        self._refusing = []
        for key in (key for key in held if key.startswith(PREFIX)):
            name, kind = split_key(key)
            if kind != "at_once":
                self._periods[key] = getattr(resources[name], kind).period
            if resources[name].refuses:
                self._refusing.append(key)
        self.has_buckets = bool(self._periods)
        self.queueing = [key for key in held if key not in self._refusing]

    def use(self, rate: float) -> dict[str, float]:
        """Of each limit, at this rate."""
        return {key: round(rate * float(held.mean()), 6) for key, held in self.held.items()}

    def refusing(self, use: dict[str, float]) -> str | None:
        """The busiest of the limits that refuse, if it cannot keep up."""
        return max(
            (key for key in self._refusing if use[key] >= 1), key=use.__getitem__, default=None
        )

    def runs_to_settle(self, use: dict[str, float], users: int | None = None) -> float:
        """The runs after which no limit shows that it began with no queue and a full bucket."""
        needed = [0.0]
        for key, held in self.held.items():
            period = self._periods.get(key)
            if period and not buckets.runs_dry(use[key], held, period):
                continue
            if key in self.queueing:
                # However busy it is, a queue holds no more runs than there are users.
                needed.append(min(runs_to_forget(use[key]), _MOST_ASKS * (users or inf)))
                if period and users:
                    needed.append(buckets.runs_to_outweigh(held, period))
            elif period:
                drained = buckets.runs_to_drain(use[key], held, period)
                needed.append(min(runs_to_forget(use[key]), drained))
        return max(needed)


def _at_rate(rate: float, latency: Floats, demand: _Demand) -> Load:
    """A queue is stable if and only if its use is under 1 (Loynes, 1962).

    Use comes from the rate as set, so a burst of arrivals cannot pass for overload.
    """
    use = demand.use(rate)
    # At exactly 1, half of all samples would come out just under it.
    full = [
        n for n in demand.queueing if use[n] + min(rate * margin(demand.held[n]), _MOST_DOUBT) >= 1
    ]
    # A run keeps its slot while it waits for anything else, so slots fill up as a symptom too.
    bottleneck = max(full, key=lambda name: (name != SLOTS, use[name]), default=None)
    succeeded = latency[np.isfinite(latency)]
    # Counting ends over a span of time would mostly measure the luck of a few arrivals, or how
    # long runs last. A stable queue serves all that arrives, and a full limit 1 / use of it.
    served = rate / max([1.0, *(use[name] for name in full)])
    throughput = round(served * len(succeeded) / len(latency), 6)
    settle = 0
    if not full and any(use.values()):
        # Arrivals must go on for far longer than a run takes, or early and late nodes never meet.
        overlap = _LATENCIES * rate * float(succeeded.mean()) if len(succeeded) else 0
        settle = ceil(max(demand.runs_to_settle(use), overlap))
    return Load(rate, throughput, use, bottleneck, settle, demand.refusing(use))


def _of_users(users: int, think: float, latency: Floats, ended: Floats, demand: _Demand) -> Load:
    """Users who wait for their answers slow down with the system, and so never overload it.

    Each asks once in a run's time and a think, which gives their rate (Little's law).
    """
    rate = users / max(think + float(ended.mean()), 1 / SECOND)
    # The first runs meet no queue. If they are too many of all, that rate cannot be kept up.
    rate /= max([1.0, *(rate * float(demand.held[key].mean()) for key in demand.queueing)])
    use = demand.use(rate)
    settle = 0
    if any(use.values()) and (users > 1 or demand.has_buckets):
        settle = ceil(max(demand.runs_to_settle(use, users), ASKS_TO_SETTLE * users))
    throughput = round(rate * float(np.isfinite(latency).mean()), 6)
    return Load(round(rate, 9), throughput, use, None, settle, demand.refusing(use))


def margin(held: Floats) -> float:
    """Half of the 95% interval of the mean of some runs' demand."""
    return 2 * float(held.std()) / sqrt(len(held))


def runs_to_forget(use: float) -> float:
    """A queue forgets its past in about 1 / (1 - use)**2 arrivals (Whitt, 1989)."""
    return _SETTLING * use / (1 - use) ** 2 if use < 1 else inf
