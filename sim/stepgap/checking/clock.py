"""Whether times got slower than allowed.

The P95 of 100 runs rests on five of them, so three views are taken, and any one can fail a check:

- The *P95* itself. It assumes nothing, and sees only large changes.
- The factor by which *all runs* are slower, which carries the P95 with it. It does not count where
  the slow runs show that they did not follow.
- That factor for the *heaviest* runs, where it is the amount of work that makes a run slow.

Where both sides had the same mix of work, the last two compare like with like, so that the luck of
how many rounds each run needed drops out. tests/benchmarks/checks.py measures how often they err.
"""

from dataclasses import dataclass, replace
from math import isfinite
from typing import NamedTuple

import numpy as np

from stepgap.analysis.statistics import Estimate, Sampling, fewest_runs, paired, percentile
from stepgap.checking import shifts
from stepgap.checking.shifts import FEWEST_RUNS, Shift
from stepgap.checking.verdicts import Change, Timing, Verdict
from stepgap.checking.work import INSTANT
from stepgap.columns import Floats

_BY_CHANCE, _SUSPECT = 0.001, 0.0025  # the p-values of a regression and of a doubt, in each view
# What a tail's p-value is multiplied by. Of 100 runs a side, nine new ones that stand clear of all
# the old just make a regression. Weaker evidence pays for having been tried at many cuts.
_CLEAR_TAIL, _WEAK_TAIL = 0.6, 5
_OTHER_WORK = 0.01  # the chance below which two sides are taken to differ in their work
_EXPLAINED = 0.5  # of the variance, for the heaviest runs to be the slow ones
_HEAVIEST = 0.1
_FEWEST_HEAVY = 4
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Bar:
    """What a slowdown must clear to count."""

    allowed: float  # 0.1 for 10%
    checks: int = 1  # made together, which share the risk of a false alarm

    def beyond_chance(self, chance: float, level: float = _BY_CHANCE) -> bool:
        """Whether a p-value is small enough."""
        return chance < level / self.checks

    def exceeded_by(self, change: float) -> bool:
        """Whether a change is more than allowed. Exactly 10% is within 10%."""
        return change > self.allowed + _ROUNDING


class Series(NamedTuple):
    """One side's times, with NaN for a run that has none."""

    seconds: Floats
    work: Floats | None = None  # each run's usual time, if that is known
    exact: bool = False

    def kept(self) -> "Series":
        """The runs that have a time. One exact run is repeated, since all would be like it."""
        has = np.isfinite(self.seconds)
        if self.exact:
            return Series(np.repeat(self.seconds[has][:1], 2000))
        return Series(self.seconds[has], None if self.work is None else self.work[has])


def same_draws(new: Floats, old: Floats, sampling: Sampling, bar: Bar) -> Timing | None:
    """For simulations that ran the same draws, and are compared run by run.

    None if they are too few, or if a run has a time on one side only, which pairing would drop.
    """
    shared = min(len(new), len(old))
    if (np.isfinite(new[:shared]) != np.isfinite(old[:shared])).any():
        return None
    found = paired(new, old, sampling)
    if not all(isfinite(found[key].ratio.low) for key in ("p50", "p95")):
        return None
    p95, typical = (
        _change(found[key].baseline, found[key].value, found[key].ratio) for key in ("p95", "p50")
    )
    if bar.exceeded_by(p95.low):
        p95 = replace(p95, verdict=Verdict.REGRESSION)
    elif bar.exceeded_by(p95.change) and p95.low > 0:
        p95 = replace(p95, verdict=Verdict.UNDECIDED)
    return Timing(p95, typical, None, False, not bar.exceeded_by(p95.high))


def timing(new: Series, old: Series, bar: Bar) -> Timing | None:
    """For independent runs. None if they are too few for any view."""
    new, old = new.kept(), old.kept()
    if (runs := min(len(new.seconds), len(old.seconds))) < FEWEST_RUNS:
        return None
    times = new.seconds, old.seconds
    has_tail, heaviest = runs >= fewest_runs("p95"), None
    compared, explained = times, 0.0
    if new.work is not None and old.work is not None:
        if _OTHER_WORK < shifts.rank_chance(new.work, old.work) < 1 - _OTHER_WORK:
            one, other, explained = shifts.for_equal_work(*times, new.work, old.work)
            compared = one, other
        cut = np.quantile(np.concatenate([new.work, old.work]), 1 - _HEAVIEST)
        a, b = new.work >= cut, old.work >= cut
        if has_tail and explained > _EXPLAINED and min(a.sum(), b.sum()) >= _FEWEST_HEAVY:
            shift = shifts.typical_shift(compared[0][a], compared[1][b])
            heaviest = _median(times[0][a], times[1][b], shift, bar)
    p95 = _p95(*times, bar, by_work=explained > _EXPLAINED) if has_tail else None
    typical = _median(*times, shifts.typical_shift(*compared), bar)

    if cleared := bool(p95 and not bar.exceeded_by(p95.high)):
        heaviest = heaviest and replace(heaviest, verdict=Verdict.PASS)
    if any(_spared(slow, typical, bar) for slow in (p95, heaviest) if slow):
        typical = replace(typical, verdict=Verdict.PASS)
    if p95 and not bar.exceeded_by(p95.change):
        # A P95's interval is seldom narrow enough, but more work would show in the mean too.
        cleared |= not bar.exceeded_by(
            shifts.mean_rise(*times).high / max(times[1].mean(), INSTANT)
        )
    return Timing(p95, typical, heaviest, explained > 0, cleared)


def _spared(slow: Change, typical: Change, bar: Bar) -> bool:
    """Whether slow runs are surely within the allowance, or seem so and surely lag the rest."""
    return not bar.exceeded_by(slow.change if slow.high < typical.low else slow.high)


def _change(baseline: float, new: float, ratio: Estimate) -> Change:
    change, low, high = (round(one - 1, 6) for one in ratio)
    return Change(baseline, new, change, low, high)


def _p95(new: Floats, old: Floats, bar: Bar, *, by_work: bool) -> Change:
    """Its interval is wide, so a new tail that stands clear of the old one counts as proof too.

    A tail that comes `by_work`, where the mix of work has not changed, is more often mere luck.
    """
    shift = shifts.p95_shift(new, old)
    change = _change(percentile(old, [95])[0], percentile(new, [95])[0], shift.ratio)
    clear = shifts.tail_chance(new, old * (1 + bar.allowed))
    clear *= _WEAK_TAIL if by_work else _CLEAR_TAIL
    surely_over = bar.exceeded_by(
        change.change if bar.beyond_chance(clear, _SUSPECT) else change.low
    )
    return _with_verdict(change, surely_over, min(clear, _WEAK_TAIL * shift.chance), bar)


def _median(new: Floats, old: Floats, shift: Shift, bar: Bar) -> Change:
    change = _change(percentile(old, [50])[0], percentile(new, [50])[0], shift.ratio)
    return _with_verdict(change, bar.exceeded_by(change.low), shift.chance, bar)


def _with_verdict(change: Change, surely_over: bool, chance: float, bar: Bar) -> Change:
    """A regression is both past the allowance and no fluke. Nearly that is left open."""
    surely_slower = bar.beyond_chance(chance)
    if surely_over and surely_slower:
        return replace(change, verdict=Verdict.REGRESSION)
    suspect = surely_over and bar.beyond_chance(chance, _SUSPECT)
    if suspect or (surely_slower and bar.exceeded_by(change.change)):
        return replace(change, verdict=Verdict.UNDECIDED)
    return change
