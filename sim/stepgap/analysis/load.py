"""Whether runs that arrive at some rate can be served at all, and how many it takes to tell."""

from dataclasses import dataclass
from math import ceil, sqrt

import numpy as np

from stepgap.columns import Floats
from stepgap.engines.settings import Settings

SLOTS, CPU = "slots", "cpu"
RESOURCE = "resources."  # and its name
_MOST_DOUBT = 0.05
# With these, intervals on M/M/1 queues hold the true mean and P95 nine times in ten.
_SETTLING, _LATENCIES = 600, 20


@dataclass(frozen=True)
class Load:
    """How an engine copes with runs that keep arriving at one rate."""

    rate: float  # runs a second that arrive
    throughput: float  # runs a second that it can go on serving, and that succeed
    use: dict[str, float]  # of each limit: the work that arrives, over what it can serve
    bottleneck: str | None  # the limit that cannot keep up
    runs_to_settle: int  # with fewer, waits read low

    @property
    def overloaded(self) -> bool:
        """Whether work arrives faster than some limit can serve it."""
        return self.bottleneck is not None


def limits(settings: Settings) -> dict[str, int]:
    """The size of each limit that runs share, by the name of its setting."""
    sizes = {RESOURCE + name: size for name, size in settings.resources.items()}
    return {name: size for name, size in (sizes | {SLOTS: settings.slots}).items() if size}


def measure(rate: float, latency: Floats, demand: dict[str, Floats]) -> Load:
    """Judge a load by its runs. `latency` is NaN for those that failed.

    `demand` holds the seconds for which runs held each limit, over that limit's size.
    A queue is stable if and only if its use is under 1 (Loynes, 1962). Use comes from the rate
    as set, so a burst of arrivals cannot pass for overload.
    """
    use, full = {}, []
    for name, held in demand.items():
        use[name] = round(rate * float(held.mean()), 6)
        # At exactly 1, half of all samples would come out just under it.
        if use[name] + min(2 * rate * float(held.std()) / sqrt(len(held)), _MOST_DOUBT) >= 1:
            full.append(name)
    # A run keeps its slot while it waits for anything else, so slots fill up as a symptom too.
    bottleneck = max(full, key=lambda name: (name != SLOTS, use[name]), default=None)
    succeeded = latency[np.isfinite(latency)]
    # Counting ends over a span of time would mostly measure the luck of a few arrivals, or how
    # long runs last. A stable queue serves all that arrives, and a full limit 1 / use of it.
    served = rate / max([1.0, *(use[name] for name in full)])
    throughput = round(served * len(succeeded) / len(latency), 6)
    settle = 0
    if not full and (busiest := max(use.values(), default=0)):
        # A queue forgets its past in about 1 / (1 - use)**2 arrivals (Whitt, 1989). And arrivals
        # must go on for far longer than a run takes, or early and late nodes never meet.
        overlap = _LATENCIES * rate * float(succeeded.mean()) if len(succeeded) else 0
        settle = ceil(max(_SETTLING * busiest / (1 - busiest) ** 2, overlap))
    return Load(rate, throughput, use, bottleneck, settle)


def resource(limit: str) -> str:
    """The name of the resource whose limit has this key."""
    return limit.removeprefix(RESOURCE)
