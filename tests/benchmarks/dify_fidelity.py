"""Holds the model against timings of real Graphon, which time_exports.py has written.

    python tests/benchmarks/dify_fidelity.py out/fidelity/graphon-*.json

It prints the share of exports whose latency and first output agree, and lists the rest.
"""

import copy
import json
import math
import sys
from pathlib import Path

import stepgap
from random_exports import cases, stretch
from stepgap.columns import SECOND
from stepgap.engines.configuring import configure
from stepgap.workload.replay import workload_of

MEASURES = ("latency", "first_output")
DIFY = {"0.6": "1.16", "0.7": "1.17", "0.8": "main"}


def engine_for(case, real):
    """The Dify release that ships the Graphon of these `real` timings, as it was set for them."""
    release = real["graphon"].rpartition(".")[0]
    earlier = release == "0.6" and case.one_worker
    spec = f"dify-sim:version={'1.14.1' if earlier else DIFY[release]}"
    if not real["gevent"] and release != "0.8":
        spec += ",gevent=off"
    return spec + (f",persist={real['write']}" if real["write"] else "")


def scripted(case):
    """The export as stepgap reads it, with the script in place of what it would assume."""
    data = copy.deepcopy(stepgap.load(case.export).data)
    levels = [data["nodes"]]
    for spec in (spec for nodes in levels for spec in nodes.values()):
        script = case.script[spec["id"]]
        spec.pop("assumed", None)
        if "nodes" in spec:
            levels.append(spec["nodes"])
        if "items" in script:
            spec["map"]["items"] = script["items"]
        if "time" in script:
            spec["time"] = script["time"]
        if script.get("fails"):
            spec["fail"] = {"first": script["fails"]}
        if "chunks" in script:
            spec["stream"] = {"first": script["first"], "chunks": script["chunks"]}
        if takes := script.get("takes"):
            taken = f"class{takes}" if takes.isdigit() else takes
            spec["choose"] = {option: int(option == taken) for option in spec["choose"]}
    return stepgap.load(data)


def simulated(case, spec):
    """The trace of the case's one run on the model."""
    scenario = scripted(case)
    draws = workload_of(scenario, 0, 1.0).draws(range(1))
    for row, node in enumerate(draws.nodes):
        if node.kind == "item" and node.parent.kind == "map":
            item = row - draws.first[draws.parent[row]]
            for task in draws.children(row):
                if task not in draws.attempts:
                    draws.time[task] = round(draws.time[task] * stretch(item))
    (engine,) = configure([spec], scenario, {})
    return engine.simulate(draws)


def modelled(case, spec):
    trace = simulated(case, spec)
    seconds = (float(getattr(trace, measure)[0]) / SECOND for measure in MEASURES)
    return {m: None if math.isnan(s) else s for m, s in zip(MEASURES, seconds, strict=True)}


def agrees(model, real):
    """Within 3% or 20 ms. A run that shows nothing agrees only with another that does not."""
    if model is None or real is None:
        return model is real
    return abs(model - real) <= max(0.03 * real, 0.02)


def pairs(real):
    """Each case, with what the model and real Graphon took."""
    for case, timing in zip(
        cases(real["seed"], len(real["timings"])), real["timings"], strict=True
    ):
        yield case, modelled(case, engine_for(case, real)), timing


def report(real):
    rows = [*pairs(real)]
    missed = [
        (case.name, measure, model[measure], timing[measure])
        for case, model, timing in rows
        for measure in MEASURES
        if not agrees(model[measure], timing[measure])
    ]
    threads = "gevent" if real["gevent"] else "threads"
    print(f"Graphon {real['graphon']} on {threads}, seed {real['seed']}, {len(rows)} exports.")
    for measures in (MEASURES[:1], MEASURES[1:], MEASURES):
        wrong = {name for name, measure, _, _ in missed if measure in measures}
        print(f"  {' and '.join(measures)} within 3% or 20 ms: {1 - len(wrong) / len(rows):.1%}")
    for name, measure, *both in missed:
        model, timing = ("none" if value is None else f"{value:.3f} s" for value in both)
        print(f"    {name}: {measure} is {model} on the model, {timing} for real")


if __name__ == "__main__":
    for path in sys.argv[1:]:
        report(json.loads(Path(path).read_text()))
