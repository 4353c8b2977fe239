"""Replays claim no more than their observed runs bear out, and name things as users know them."""

import pytest

import stepgap
from helpers import VIRTUAL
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


def timeline_rows(scenario):
    lines = str(stepgap.compare(scenario, ["recorded"])).splitlines()
    return [line.split("|")[0].strip() for line in lines if line.count("|") == 2]


def chain(*steps):
    """A run of these names and milliseconds, one after another."""
    tasks, now = [], 0
    for place, (name, took) in enumerate(steps):
        tasks.append(task(name, place + 1, now, now := now + took, after=range(place)[-1:]))
    return run(*tasks)


def test_a_timeline_numbers_passes_and_folds_them_by_name_if_they_are_many():
    assert timeline_rows(replayed(agent(1))) == ["model", "tools", "tools #2", "model #2"]
    assert timeline_rows(replayed(agent(20))) == ["model x 21", "tools x 40"]


def test_quick_middleware_shares_a_row_and_a_slow_hook_keeps_its_name():
    one_round = [("Limit.before_model", 1), ("model", 1000), ("Todo.after_model", 1)]
    scenario = replayed(chain(*one_round, ("Summary.before_model", 500), *one_round))
    rows = ["middleware x 4", "model", "Summary.before_model", "model #2"]
    assert timeline_rows(scenario) == rows


def test_asking_for_more_runs_than_were_observed_adds_no_evidence(tmp_path):
    scenario = replayed(*(run(task("a", 1, 0, ms)) for ms in range(100, 1100, 100)))
    result = stepgap.compare(scenario, ["ready", VIRTUAL], runs=500)
    assert [one.runs for one in result.results] == [10, 10]
    assert table_row(result, "ready")[3:7] == ["0.500", "s", "few", "few"]
    advice = stepgap.advise(scenario, runs=500)
    assert advice.found.runs == 10 and advice.entries[0]["interval"] is None
    result.save(tmp_path / "seen")
    matrix = {
        "scenarios": [str(tmp_path / "seen" / "observed.json.gz")],
        "engines": ["ready", VIRTUAL],
        "runs": 500,
        "real_runs": 100,
    }
    assert stepgap.bench(matrix, out=tmp_path / "bench", jobs=1).summary.runs.tolist() == [10, 10]
