"""Seeded random scenarios, and their latency worked out without the simulator."""

import random

from stepgap.benchmark.random_scenarios import whole
from stepgap.engines.graphon import probes as graphon
from stepgap.engines.langgraph import probes as langgraph

__all__ = ["graphon_settings", "langgraph_settings", "whole"]


def graphon_settings(seed):
    return graphon.random_settings(seed, 400)


def langgraph_settings(seed):
    return langgraph.random_settings(seed, 400)


def branching(seed, *, groups=True, certain=False, shuffled=True):
    """Nested choices, joins across branches, and many ties. Times are whole milliseconds."""
    rng = random.Random(seed)

    def graph(size, depth):
        nodes = {}
        for number in range(size):
            node = {"after": []}
            for source in rng.sample(list(nodes), min(number, rng.choice([0, 1, 1, 1, 2, 2, 3]))):
                options = list(nodes[source].get("choose", ()))
                picked = rng.sample(options, rng.choice([0, 1, 1, 1, 2])) if options else []
                node["after"] += [f"{source}.{option}" for option in picked] or [source]
            if groups and depth < 2 and rng.random() < 0.15:
                node["nodes"] = graph(rng.randint(1, 5), depth + 1)
            else:
                node["time"] = f"{rng.choice([0, 100, 200, 300, rng.randint(1, 3000)])}ms"
                if rng.random() < 0.35:
                    weights = rng.sample([1, 0, 0] if certain else [1, 2, 3], 3)
                    node["choose"] = dict(zip("abc", weights, strict=True))
            nodes[f"n{number:02}"] = node
        return dict(rng.sample(list(nodes.items()), size)) if shuffled else nodes

    return {"name": f"random-{seed}", "nodes": graph(rng.randint(2, 14), 0)}


def with_resources(scenario, seed):
    """Make most of the scenario's nodes use one of two scarce resources."""
    rng = random.Random(seed)

    def mark(nodes):
        for node in nodes.values():
            if "nodes" in node:
                mark(node["nodes"])
            elif rng.random() < 0.6:
                node["uses"] = rng.choice(["llm", "db"])

    mark(scenario["nodes"])
    return scenario | {"settings": {"resources": {"llm": rng.randint(1, 3), "db": 1}}}


def with_rate_limits(scenario, seed):
    """As `with_resources`, with buckets that a run can empty, and any way of being full."""
    rng = random.Random(seed)
    scenario = with_resources(scenario, seed)

    def mark(nodes):
        for node in nodes.values():
            mark(node.get("nodes", {}))
            if node.get("uses") == "llm":
                node["tokens"] = {"uniform": [10, 105]}

    mark(scenario["nodes"])
    resources = {"llm": {"requests": f"{rng.randint(1, 3)}/{rng.randint(300, 2000)}ms"}}
    if "'tokens'" in str(scenario["nodes"]):
        resources["llm"]["tokens"] = f"100/{rng.randint(200, 1500)}ms"
    resources["db"] = rng.choice([{"at_once": 1}, {"at_once": 2, "requests": "1/701ms"}])
    for limits in resources.values():
        if rng.random() < 0.6:
            limits |= {"full": "refuse", "retries": rng.randint(0, 2)}
            limits["retry_after"] = rng.random() < 0.2
    return scenario | {"settings": {"resources": resources}}


def with_key(scenario, key, share, seed):
    """Set `defer` or `plain` on about this share of the nodes that can have it."""
    rng = random.Random(seed)

    def mark(nodes):
        for node in nodes.values():
            mark(node.get("nodes", {}))
            if (key == "defer" or "nodes" not in node) and rng.random() < share:
                node[key] = True

    mark(scenario["nodes"])
    return scenario


def longest_path(nodes):
    """Milliseconds to finish with no waits, for `branching(certain=True)`."""
    decided, live = {}, set()
    for name, node in sorted(nodes.items()):
        inputs = [text.partition(".") for text in node["after"]]
        decided[name] = max((decided[source] for source, _, _ in inputs), default=0)
        taken = [s in live and (not o or nodes[s]["choose"][o]) for s, _, o in inputs]
        if any(taken) or not inputs:
            live.add(name)
            own = longest_path(node["nodes"]) if "nodes" in node else int(node["time"][:-2])
            decided[name] += own
    return max(decided.values())


def layered(seed, layers, width):
    """Each node waits on up to three of the layer before, and takes a lognormal time."""
    rng = random.Random(seed)
    return {
        "name": f"layered-{layers}x{width}",
        "nodes": {
            f"n{layer}_{place}": {
                "time": {"p50": (p50 := rng.uniform(0.1, 1)), "p95": 2.5 * p50},
                "after": [
                    f"n{layer - 1}_{other}"
                    for other in rng.sample(range(width), rng.randint(1, 3) if layer else 0)
                ],
            }
            for layer in range(layers)
            for place in range(width)
        },
    }
