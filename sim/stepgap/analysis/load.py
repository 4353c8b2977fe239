"""Whether runs that arrive at some rate can be served at all."""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from stepgap.columns import Floats
from stepgap.text import plural, quote

SLOTS, CPU = "slots", "cpu"
RESOURCE = "resources."  # and its name
_MOST_DOUBT = 0.05


@dataclass(frozen=True)
class Load:
    rate: float  # runs a second that arrive
    throughput: float  # and that succeed
    use: dict[str, float]  # of each limit: the work that arrives, over what it can serve
    bottleneck: str | None  # the limit that cannot keep up

    @property
    def overloaded(self) -> bool:
        return self.bottleneck is not None


def measure(
    rate: float, ends: Floats, succeeded: int, limits: dict[str, tuple[int, Floats]]
) -> Load:
    """`limits` holds each limit's size, and the seconds for which each run held one of it.

    A queue is stable if and only if its use is under 1 (Loynes, 1962). Use comes from the rate
    as set, so a burst of arrivals in a short sample cannot pass for overload.
    """
    use, full = {}, []
    for name, (size, held) in limits.items():
        shares = rate * held / size
        use[name] = round(float(shares.mean()), 6)
        # At exactly 1, half of all samples would come out just under it.
        if use[name] + min(2 * float(shares.std()) / sqrt(len(held)), _MOST_DOUBT) >= 1:
            full.append(name)
    # A run keeps its slot while it waits for anything else, so slots fill up as a symptom too.
    bottleneck = max(full, key=lambda name: (name != SLOTS, use[name]), default=None)
    return Load(rate, round(succeeded / float(np.max(ends) or np.inf), 6), use, bottleneck)


def limit_name(limit: str) -> str:
    names = {SLOTS: "the slots", CPU: "the one process that runs them all here"}
    return names.get(limit) or f"the resource {quote(limit.removeprefix(RESOURCE))}"


def overload(load: Load) -> str:
    assert load.bottleneck
    arriving = plural(1, "run") if load.rate == 1 else f"{load.rate:g} runs"
    return (
        f"Overloaded: at {arriving} a second, the work is {load.use[load.bottleneck]:.0%} of what "
        f"{limit_name(load.bottleneck)} can serve. The queue only grows, so there is no percentile."
    )
