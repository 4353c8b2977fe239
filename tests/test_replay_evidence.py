"""Replays claim no more than their observed runs bear out, and name things as users know them."""

import pytest

import stepgap
from observed import agent, replayed, run, task


def table_row(result, engine):
    return next(line.split() for line in str(result).splitlines() if line.startswith(engine))


def test_one_observed_run_gives_no_p95_and_clears_no_scheduler():
    scenario = replayed(run(task("a", 1, 0, 1000)))
    result = stepgap.compare(scenario, ["recorded"])
    assert table_row(result, "recorded")[3:7] == ["1.000", "s", "few", "few"]
    (finding,) = result.typed_findings["recorded"]
    assert (finding.kind, finding.shortfall.runs, finding.shortfall.needed) == ("undecided", 1, 72)
    advice = stepgap.advise(scenario)
    assert advice.headline.startswith("Too few runs to clear the scheduler")
    assert advice.entries[0]["saved"] == pytest.approx(0.2)
    assert advice.entries[0]["interval"] is None
