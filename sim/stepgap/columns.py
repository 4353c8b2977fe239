"""Column types, and the clock tick that every column counts in.

Times are whole microseconds held in float64. Sums and ties are then exact (0.1 s + 0.2 s is
0.3 s), and NaN can stand for a moment that was not observed.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

SECOND = 1_000_000.0

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Keys = NDArray[np.uint64]
Record = dict[str, Any]  # a row of a table, or a JSON object


def ticks(seconds: float) -> float:
    """Seconds as whole ticks."""
    return float(round(seconds * SECOND))


def pairs(first: Ints | Floats, second: Floats) -> NDArray[np.complex128]:
    """Keys that sort by `first` and then by `second`, as NumPy sorts complex numbers."""
    keys = np.empty(len(first), dtype=np.complex128)
    keys.real, keys.imag = first, second
    return keys
