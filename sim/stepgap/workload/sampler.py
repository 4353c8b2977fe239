"""Sampling many distributions in one call."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from stepgap.columns import Floats, Keys
from stepgap.scenario.distributions import Z95, Distribution
from stepgap.workload import randomness


class Sampler:
    """Samples a row of distributions at once: a few NumPy calls a kind, not a node."""

    def __init__(self, distributions: Sequence[Distribution]):
        places = defaultdict(list)
        for place, distribution in enumerate(distributions):
            places[distribution.kind].append(place)
        self._kinds = []
        for kind, members in places.items():
            sizes = np.array([len(distributions[i].values) for i in members])
            pool = np.array([v for i in members for v in distributions[i].values], dtype=float)
            self._kinds.append((kind, np.array(members), pool, np.cumsum(sizes) - sizes, sizes))

    def __call__(self, keys: Keys) -> Floats:
        """One sample for each key. `keys` has a column for each distribution."""
        drawn = np.empty(keys.shape)
        for kind, columns, pool, first, sizes in self._kinds:
            a, b, own = pool[first], pool[first + sizes - 1], keys[:, columns]
            match kind:
                case "fixed":
                    drawn[:, columns] = a
                case "lognormal":
                    drawn[:, columns] = a * np.exp(np.log(b / a) / Z95 * randomness.normal(own))
                case "exponential":
                    drawn[:, columns] = -a * np.log(randomness.uniform(own))
                case "uniform":
                    drawn[:, columns] = a + (b - a) * randomness.uniform(own)
                case "samples":
                    drawn[:, columns] = pool[first + (randomness.uniform(own) * sizes).astype(int)]
        return drawn
