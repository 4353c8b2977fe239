"""Spoil good files at random. Each must load or be refused, and never show the planted secret."""

import copy
import json
import random

import pytest
import yaml

import stepgap
from dify_files import SECRET, long_run, short_run, sse, support
from stepgap.engines.registry import ENGINES
from stepgap.sources import builtin
from stepgap.workload.replay import workload_of
from test_reading import wfformat

ODD = [None, True, "", " ", "x", "²", "a.b", "a/b", "\ud83d", "1,5", "NaN", "50%", "0001-01-01"]
ODD += [0, -1, 0.5, 1e308, 10**30, [], {}, [[]], [None], {"": {}}, {"samples": []}]
SIGNS = [*"\"'\n\t ,;:.-#&*[]{}|\0\x1b", "\r", "\ufeff", "<<: ", "---\n", "data: ", "1e999", "检"]


def spoil_data(data, dice):
    """Remove, repeat or replace a few values. Replacements are odd, or from elsewhere in it."""
    data = json.loads(json.dumps(data))
    for _ in range(dice.randint(1, 3)):
        holders, places = [data], []
        for holder in holders:
            for key in holder if isinstance(holder, dict) else range(len(holder)):
                places.append((holder, key))
                if isinstance(holder[key], dict | list):
                    holders.append(holder[key])
        if not places:
            break
        holder, key = dice.choice(places)
        # A secret that is moved into a title would be shown, rightly.
        alike = [h[k] for h, k in places if k == key and h[k] != SECRET]
        match dice.randrange(4):
            case 0:
                del holder[key]
            case 1 if isinstance(holder, list):
                holder.append(copy.deepcopy(holder[key]))
            case 2 if alike:
                holder[key] = copy.deepcopy(dice.choice(alike))
            case _:
                holder[key] = copy.deepcopy(dice.choice(ODD))
    return data


def spoil_text(text, dice):
    at = dice.randrange(len(text))
    if dice.random() < 0.1:
        return text[:at]
    return text[:at] + dice.choice(["", *SIGNS]) + text[at + dice.choice([0, 1, 5]) :]


def span(id, name, start, end, parent):
    stamps = {"startTime": f"2025-01-01T00:00:0{start}Z", "endTime": f"2025-01-01T00:00:0{end}Z"}
    ids = {"id": id, "traceId": "t", "parentObservationId": parent}
    return stamps | ids | {"name": name, "input": SECRET}


STREAM = sse([(long_run(2, 3), 9), (short_run(), 2)])
EVENTS = [json.loads(line[5:]) for line in STREAM.splitlines() if line.startswith("data:")]
SPANS = [span("0", "run", 0, 5, None), span("1", "each", 1, 4, "0"), span("2", "fetch", 1, 2, "1")]
TABLE = (
    f'run,node,time (ms),status,input\n1,route,"1,420.5",ok,{SECRET}\n1,llm,9,error,"{SECRET}"\n'
)
SCENARIOS = [
    builtin.files()[name].read_text("utf-8") for name in ("support-agent", "failure-retry")
]
# For each reader: whether it reads timings, and good files as text or as data.
READERS = {
    "scenario": (False, [*SCENARIOS, *map(yaml.safe_load, SCENARIOS)]),
    "dify": (False, [support(), yaml.safe_load(support())]),
    "wfformat": (False, [wfformat()]),
    "table": (True, [TABLE, "route;1,5\nllm;2\n"]),
    "dify log": (True, [STREAM, EVENTS, {"data": long_run(2, 3)}]),
    "langfuse": (True, [{"observations": SPANS}, "\n".join(map(json.dumps, SPANS))]),
}


def outcome(write, good, dice, timed=None):
    """What a user would see of one spoiled file: a scenario, or a refusal."""
    if isinstance(good, str):
        path = write(spoil_text(good, dice))
    else:
        path = write(json.dumps(spoil_data(good, dice)), "flow.json")
    try:
        return stepgap.load(timed, path) if timed else stepgap.load(path)
    except stepgap.InputError as error:
        assert error.fix and error.source == str(path), path.read_bytes()
        return error


@pytest.mark.parametrize("reader", READERS)
def test_spoiled_files_load_or_are_refused(write, reader):
    is_log, files = READERS[reader]
    timed = stepgap.load(write(support(), "app.yml")) if is_log else None
    dice, refused = random.Random(1), 0
    for _ in range(150):
        result = outcome(write, dice.choice(files), dice, timed)
        if isinstance(result, stepgap.InputError):
            refused += 1
            assert "PLANTED" not in str(result)
        else:
            assert "PLANTED" not in json.dumps([result.data, result.remarks])
            if is_log:  # and what it holds can be replayed
                draws = workload_of(result).draws(range(2))
                assert len(ENGINES["graphon-sim"].simulate(draws).latency) == 2
    assert 0 < refused < 150
