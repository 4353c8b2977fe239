"""Random numbers that depend on a key alone, so that any one can be had without the others.

A key is a hash of the seed, the run, the node and the purpose. That makes run 7 the same however
many runs are drawn, and leaves one node's draws alone when another is edited.
"""

from hashlib import blake2b

import numpy as np

from stepgap.columns import Floats, Ints, Keys

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def key_of(*words: object) -> int:
    """The key for a seed or a name, the same in every process."""
    return int.from_bytes(blake2b(ascii(words).encode(), digest_size=8).digest())


def derive(keys: Keys, salt: Keys | Ints | int) -> Keys:
    """Independent keys for each salt: SplitMix64 (Steele, Lea and Flood, 2014)."""
    z: Keys = keys + (np.atleast_1d(salt).astype(np.uint64) + np.uint64(1)) * _GOLDEN
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def uniform(keys: Keys) -> Floats:
    """A uniform number for each key, strictly between 0 and 1."""
    return ((keys >> np.uint64(12)).astype(np.float64) + 0.5) / 2.0**52


def normal(keys: Keys) -> Floats:
    """A standard normal number for each key, by the Box-Muller transform."""
    radius: Floats = np.sqrt(-2 * np.log(uniform(keys)))
    cosine: Floats = np.cos(2 * np.pi * uniform(derive(keys, 0)))
    return radius * cosine
