"""The time that real engines take for themselves, which their models spend too."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

COLD = 2000.0  # after this many ticks asleep, code runs from cold caches and pays `wake` too
# The size of Python's default thread pool on this machine.
THREADS = min(32, (getattr(os, "process_cpu_count", os.cpu_count)() or 1) + 4)


@dataclass(frozen=True, eq=False)
class Overheads:
    """The overheads of real engines on one machine, by each engine's family."""

    names: Mapping[str, str]  # when and on what they were measured
    costs: Mapping[str, Mapping[str, Any]]  # a dataclass of microseconds for each variant
    threads: int = THREADS

    @staticmethod
    def built_in(costs: Mapping[str, Mapping[str, Any]]) -> "Overheads":
        """Those that ship with stepgap, for whoever has not calibrated."""
        return Overheads(dict.fromkeys(costs, "built-in"), costs)


def slowed(time: float, late: float) -> float:
    """On a real machine, a write, a layer's call or a read that takes any time runs `late` over."""
    return time + late if time else 0.0
