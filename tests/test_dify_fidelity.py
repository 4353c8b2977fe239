"""The model against real Graphon on random exports. `make fidelity` runs many more."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import dify_fidelity
from helpers import needs_graphon

TESTS = Path(__file__).parent


def agreeing(real):
    return [
        all(dify_fidelity.agrees(model[key], timing[key]) for key in dify_fidelity.MEASURES)
        for _, model, timing in dify_fidelity.pairs(real)
    ]


@pytest.mark.parametrize("release", ["0.6.0", "0.7.0", "0.8.0"])
def test_it_matches_frozen_timings_of_each_release(release):
    """`make refreeze` times them again."""
    real = json.loads((TESTS / "timed" / f"graphon-{release}.json").read_text("utf-8"))
    found = agreeing(real)
    assert sum(found) >= 0.95 * len(found) > 0


@needs_graphon
def test_it_matches_the_installed_release(tmp_path):
    script, out = TESTS / "benchmarks" / "time_exports.py", tmp_path / "timings.json"
    options = ["--seed", "live", "--count", "4", "--processes", "2", "--threads", "--out", out]
    subprocess.run([sys.executable, script, *options], check=True)
    for _, model, timing in dify_fidelity.pairs(json.loads(out.read_text("utf-8"))):
        for key in dify_fidelity.MEASURES:  # a busy machine only ever makes the real one later
            assert model[key] - 0.02 <= timing[key] <= 1.1 * model[key] + 0.15
