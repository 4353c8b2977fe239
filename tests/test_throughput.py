"""Throughput is the rate of a stable queue, and the capacity of an overloaded one."""

import pytest

from helpers import entry

CALL_THEN_WORK = {"call": {"time": 1, "uses": "llm"}, "work": {"time": 4, "after": "call"}}


def load(nodes, runs, **settings):
    return entry(nodes, "ready", runs=runs, settings=settings)["load"]


@pytest.mark.parametrize("runs", [1, 5, 300])
@pytest.mark.parametrize(
    ("node", "slots"),
    [
        ({"time": "100ms"}, 1),
        ({"time": {"exponential": "1h"}}, None),
        ({"time": "100ms", "pause": {"exponential": "1h"}}, 1),
    ],
)
def test_a_stable_queue_serves_what_arrives(node, slots, runs):
    assert load({"A": node}, runs, rate=2, slots=slots)["throughput"] == 2


@pytest.mark.parametrize("runs", [1, 5, 300])
@pytest.mark.parametrize(
    ("nodes", "limits", "capacity"),
    [
        ({"A": {"time": 4}}, {"slots": 2}, 2 / 4),
        ({"A": {"time": "1h"}}, {"slots": 900}, 900 / 3600),
        ({"A": {"time": 1, "pause": {"exponential": "1h"}}}, {"slots": 1}, 1 / 2),  # A runs twice
        (CALL_THEN_WORK, {"resources.llm": 2}, 2 / 1),
        (CALL_THEN_WORK, {"resources.llm": 2, "slots": 1}, 1 / 5),  # both full; slots are tighter
    ],
)
def test_an_overloaded_queue_serves_its_capacity(nodes, limits, capacity, runs):
    found = load(nodes, runs, rate=3, **limits)
    assert found["overloaded"]
    assert found["throughput"] == pytest.approx(capacity)


@pytest.mark.parametrize("runs", [5, 300, 3000])
def test_slots_that_fill_behind_a_resource_leave_its_capacity(runs):
    found = load(CALL_THEN_WORK, runs, rate=3, slots=40, **{"resources.llm": 2})
    assert found["throughput"] == pytest.approx(2 / 1, rel=0.01)


@pytest.mark.parametrize(("rate", "served"), [(0.5, 0.5), (3, 1)])
def test_failed_runs_are_not_throughput(rate, served):
    found = load({"A": {"time": 1, "fail": 0.25}}, 4000, rate=rate, slots=1)
    assert found["throughput"] == pytest.approx(0.75 * served, rel=0.03)
