"""The built-in traces tell the story that their program was written for, in every command."""

import json
from random import Random

import pytest

import observed
import stepgap
from stepgap.sources import builtin
from trace_files import otlp_lines

NAME = "helpdesk-traces"


def test_they_are_listed_and_small(cli):
    assert NAME in cli("list")[1]
    assert stepgap.list_traces().traces.tolist() == [NAME]
    assert sum(path.stat().st_size for path in builtin.traces()[NAME].iterdir()) < 200_000


def test_the_story(cli):
    found = json.loads(cli("compare", NAME, "--json")[1])
    recorded, _, ready = found["engines"]
    assert (found["edges"], found["fit"]["reproduced"], recorded["runs"]) == ("known", True, 200)
    # Without the barrier, retrieve (0.45 s) and rerank (0.35 s) hide behind web_search (1.15 s).
    assert 0.55 < recorded["latency"]["p50"] - ready["latency"]["p50"] < 0.9
    assert 0.6 < recorded["latency"]["p50"] - recorded["first_output"]["p50"] < 1.0
    assert "account" in found["slow_runs"][0] + found["slow_runs"][1]
    outages = sum(Random(f"{ticket} outage").random() < 0.08 for ticket in range(200))
    assert {call["name"]: call["failed"] for call in found["calls"]}["get_orders"] == 2 * outages


def test_every_command_takes_the_name(cli, tmp_path):
    assert "group" in [entry["kind"] for entry in stepgap.advise(NAME, runs=80).entries]
    assert "web_search" in cli("import", NAME)[1]
    assert cli("check", NAME, "--p95", "10s")[0] == 0
    matrix = {"scenarios": [NAME], "engines": ["ready"]}
    assert stepgap.bench(matrix, tmp_path / "out", runs=5).summary.p50[0] > 2


def test_a_users_own_traces_of_that_name_win(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / NAME).mkdir()
    assert len(stepgap.load(NAME).runs) == 200
    (tmp_path / NAME / "spans.jsonl").write_bytes(otlp_lines(observed.uneven(0)))
    assert len(stepgap.load(NAME).runs) == 1


def test_mistakes_are_named(write):
    with pytest.raises(stepgap.InputError, match=f"did you mean '{NAME}'"):
        stepgap.load("helpdesk")
    with pytest.raises(stepgap.InputError, match="holds its runs already"):
        stepgap.load(NAME, write(otlp_lines(observed.uneven(0)), "spans.jsonl"))
