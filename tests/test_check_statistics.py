"""The gate's tests against SciPy and theory, and its error rates on a few seeded apps."""

import numpy as np
import pytest
from scipy import stats

import checks
from stepgap.checking import shifts


@pytest.mark.parametrize("seed", range(5))
def test_against_scipy(seed):
    rng = np.random.default_rng(seed)
    new, old = (1 + rng.poisson(mean, runs) / 2 for mean, runs in ((5, 19), (4, 15)))
    true = stats.mannwhitneyu(new, old, alternative="greater", use_continuity=False)
    assert shifts.rank_chance(new, old) == pytest.approx(true.pvalue)
    assert shifts.typical_shift(new, old).ratio.value == pytest.approx(
        np.median(new[:, None] / old), rel=1e-5
    )
    a, b = rng.integers(0, 30, 2)
    true = stats.fisher_exact([[a, 90 - a], [b, 70 - b]], alternative="greater")
    assert shifts.share_chance(a, 90, b, 70) == pytest.approx(true.pvalue)


def test_intervals_hold_the_true_ratio():
    rng = np.random.default_rng(0)
    pairs = [(1.3 * rng.lognormal(0, 0.5, 100), rng.lognormal(0, 0.5, 150)) for _ in range(200)]
    for test, least, most in ((shifts.p95_shift, 183, 198), (shifts.typical_shift, 170, 190)):
        ratios = [test(*pair).ratio for pair in pairs]
        assert least <= sum(low <= 1.3 <= high for _, low, high in ratios) <= most


def test_runs_that_move_together_count_for_fewer():
    values = np.random.default_rng(0).random(2000)
    assert shifts.independent_runs(values) == 2000
    assert shifts.independent_runs(np.repeat(values, 5)) == pytest.approx(2000, rel=0.25)


@pytest.mark.parametrize("app", ["Three log-normal calls", "Agent, Pareto rounds"])
def test_false_alarms_and_power(app):
    pool = checks.pool_of(checks.APPS[app], size=2000)
    assert checks.verdicts(pool, checks.CHANGES["Same"], 30)["regression"] == 0
    assert checks.verdicts(pool, checks.CHANGES["All +30%"], 30)["regression"] >= 27


def test_slower_quick_runs_under_an_unchanged_tail_pass():
    pool = checks.pool_of(checks.rare_branch(0.2), size=2000)
    found = checks.verdicts(pool, lambda time, _: time * 1.3 if time < 4 else time, 20)
    assert found["pass"] >= 18
