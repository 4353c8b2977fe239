"""Shorthand for the tests."""

from importlib.util import find_spec

import pytest

import stepgap
from stepgap.analysis import tables
from stepgap.reporting import terminal

VIRTUAL = "langgraph:clock=virtual"
LANGGRAPH_SIM = "langgraph-sim:overhead=off"
GRAPHON_SIM = "graphon-sim:overhead=off"

needs_graphon = pytest.mark.skipif(
    not find_spec("graphon"),
    reason="real Graphon needs Python 3.12 or 3.13 and the extra 'graphon': make test-graphon",
)


def detailed(result):
    """What the command prints with --details."""
    return terminal.as_text(lambda out: result.show(out, details=True))


def entry(scenario, engine, **options):
    """One engine's part of the JSON. A dict with no `nodes` key is taken as the nodes."""
    if isinstance(scenario, dict) and "nodes" not in scenario:
        scenario = {"nodes": scenario}
    return stepgap.compare(scenario, [engine], **options).to_dict()["engines"][0]


def latency(scenario, engine, **options):
    return entry(scenario, engine, **options)["latency"]["p50"]


def spans(scenario, engine, **options):
    bars = entry(scenario, engine, **options)["timeline"]
    return {bar["node"]: (bar["start"], bar["finish"]) for bar in bars}


def tries(scenario, engine, **options):
    bars = entry(scenario, engine, **options)["timeline"]
    return sorted((bar["node"], bar["start"], bar["finish"], bar["status"]) for bar in bars)


def waits(scenario, engine, **options):
    bars = entry(scenario, engine, **options)["timeline"]
    return {bar["node"]: bar["gap"] for bar in bars if bar["gap"]}


def attempts(result):
    """Every attempt of every run, in a form that two engines can be compared in."""
    table = tables.whole("attempts", [result])
    return sorted(zip(table.run, table.node, table.start, table.finish, table.status, strict=True))
