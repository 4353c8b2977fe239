"""How long a bucket takes to forget that it started full.

Until then it serves more than it can keep up, so waits and refusals read low. Each function takes
the seconds in which the bucket refills what each run takes (`held`), and the bucket's `period`.
"""

from math import inf, log

from stepgap.columns import Floats

_NEVER = 12  # a bucket that is empty e**-12 of the time holds nobody up
_TAIL = 0.05  # of the runs, beyond the P95
_DRAINS = 20  # so that the runs before it first runs dry are a twentieth of all


def runs_dry(use: float, held: Floats, period: float) -> bool:
    """Whether it is ever empty at this use.

    What it lacks is the work in an M/G/1 queue, whose tail is exponential (Kingman, 1962).
    """
    if not (square := float((held**2).mean())):
        return False
    return 2 * (1 - use) * float(held.mean()) * period < _NEVER * use * square


def spare_for_p95(held: Floats, period: float, target: float) -> float:
    """The share of its demand that must be spare, or in the long run the P95 is over `target`.

    Near 100% it takes far more runs to show that than are simulated. By the same tail, the bucket
    then lacks a period's worth and the target's for over a twentieth of the runs.
    """
    if (share := float((held > 0).mean())) <= _TAIL:
        return 0.0
    return log(share / _TAIL) * float((held**2).mean() / held.mean()) / (2 * (period + target))


def runs_to_drain(use: float, held: Floats, period: float) -> float:
    """The runs that it takes for a full start to count for little, if no queue builds up.

    It runs dry by the excess of demand or, where that is small, by a random walk.
    """
    by_excess = period / float(held.mean()) * use / (use - 1) if use > 1 else inf
    return _DRAINS * min(by_excess, period**2 / float((held**2).mean()))


def runs_to_outweigh(held: Floats, period: float) -> float:
    """The same for users who wait: so many runs that one bucketful more counts for little."""
    return 2 * _DRAINS * period / float(held.mean())
