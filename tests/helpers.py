"""Shorthand for the tests."""

import stepgap

VIRTUAL = "langgraph:clock=virtual"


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


def waits(scenario, engine, **options):
    bars = entry(scenario, engine, **options)["timeline"]
    return {bar["node"]: bar["gap"] for bar in bars if bar["gap"]}


def attempts(result):
    """Every attempt of every run, in a form that two engines can be compared in."""
    from stepgap.report import tables

    table = tables.whole("attempts", [result])
    return sorted(zip(table.run, table.node, table.start, table.finish, strict=True))
