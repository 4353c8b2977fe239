"""What any workload offers to an engine."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from stepgap.columns import SECOND, Floats, Keys
from stepgap.workload import randomness
from stepgap.workload.arrivals import Arrivals, OpenArrivals
from stepgap.workload.draws import Draws
from stepgap.workload.shapes import Shapes

# Large enough to spread the cost of a NumPy call, small enough to stay in the CPU's cache.
BATCH_TASKS = 40_000

_ARRIVAL = 3  # a salt


class Workload(ABC):
    """Hands out numbered runs. Run 7 is the same whenever asked for, and with whatever others.

    `scale` multiplies the times of its runs, and `seed` picks whatever is random.
    """

    def __init__(self, shapes: Shapes, seed: int = 0, scale: float = 1.0):
        self.shapes, self.seed, self.scale = shapes, seed, scale

    @abstractmethod
    def draws(self, runs: range) -> Draws:
        """These runs, as one batch."""

    def batches(self, runs: int) -> Iterator[Draws]:
        """The first `runs` runs, in batches of about BATCH_TASKS tasks."""
        size = max(1, BATCH_TASKS // self.shapes.size)
        for first in range(0, runs, size):
            yield self.draws(range(first, min(first + size, runs)))

    def unexplained(self, runs: int) -> Floats:
        """The seconds of each of the first `runs` runs that no model accounts for."""
        return np.zeros(runs)

    def arrival_times(self, runs: int, rate: float) -> Floats:
        """A Poisson process of `rate` runs a second. Every rate stretches the same one."""
        uniform = randomness.uniform(randomness.derive(self._run_keys(range(runs)), _ARRIVAL))
        times: Floats = np.rint(np.cumsum(-np.log(uniform)) / rate * SECOND)
        return times

    def arrivals(self, runs: int, rate: float) -> Arrivals:
        """How the first `runs` runs reach a simulated engine under load."""
        return OpenArrivals(self.arrival_times(runs, rate))

    def _run_keys(self, runs: range) -> Keys:
        seed = np.array([randomness.key_of(self.seed)], dtype=np.uint64)
        return randomness.derive(seed, np.arange(runs.start, runs.stop))
