"""Seeded random scenarios, and their latency worked out without the simulator."""

import random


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


def whole(seed, *, low=1, high=1000, size=6, fatal=True, pauses=True, streams=True, depth=2):
    """The whole language. Times are drawn to the microsecond, so that two seldom tie."""
    rng = random.Random(seed)

    def time():
        return f"{rng.uniform(low, high):.3f}ms"

    def task():
        node = {"time": {"uniform": [f"{low}ms", f"{high}ms"]}}
        if rng.random() < 0.2:
            node["choose"] = {"a": 2, "b": 1}
        if rng.random() < 0.25:
            node["on_error"] = rng.choice(["continue", "branch", *["stop"] * fatal])
            node |= rng.choice([{"fail": 0.4}, {"fail": {"first": 1}}, {"timeout": time()}])
            if rng.random() < 0.8:
                node["retry"] = {"attempts": rng.randint(2, 4), "wait": time()}
                node["retry"] |= rng.choice([{}, {"backoff": 2}, {"jitter": time()}])
        if pauses and rng.random() < 0.05:
            node["pause"] = time()
        if streams and rng.random() < 0.08:
            node["stream"] = {"first": time(), "chunks": rng.randint(1, 6)}
        if streams and rng.random() < 0.08:
            node["answer"] = True
        return node

    def graph(count, level):
        nodes = {}
        for name in rng.sample(range(100), count):
            after = []
            for source in rng.sample(list(nodes), min(len(nodes), rng.choice([0, 1, 1, 1, 2]))):
                handles = [f".{option}" for option in nodes[source].get("choose", ())]
                handles += [".failed"] * (nodes[source].get("on_error") == "branch")
                after.append(source + rng.choice(["", *handles]))
            if level < depth and rng.random() < 0.25:
                items = {"uniform": [0, 4 - level]}
                repeat = [{}, {"loop": items}, {"map": items}]
                repeat.append({"map": {"items": items, "parallel": rng.randint(1, 3)}})
                node = rng.choice(repeat) | {"nodes": graph(rng.randint(1, 3), level + 1)}
            else:
                node = task()
            nodes[f"n{name}"] = node | {"after": after}
        return nodes

    return {"name": f"whole-{seed}", "nodes": graph(rng.randint(2, size), 0)}


def langgraph_settings(seed, longest=400):
    rng = random.Random(f"settings {seed}")
    chances = {
        "workers": (0.5, rng.randint(1, 3)),
        "persist": (0.6, f"{rng.uniform(1, longest):.3f}ms"),
        "durability": (0.8, rng.choice(["sync", "async", "exit"])),
        "delivery": (0.15, f"{rng.uniform(1, longest * 0.75):.3f}ms"),
        "crash": (0.25, f"{rng.uniform(1, longest * 7.5):.3f}ms"),
        "join": (0.2, rng.choice(["list", "edges"])),
    }
    return {key: value for key, (chance, value) in chances.items() if rng.random() < chance}


def graphon_settings(seed, longest=400):
    rng = random.Random(f"settings {seed}")
    chances = {
        "workers": (0.5, rng.randint(1, 4)),
        "persist": (0.3, f"{rng.uniform(1, longest / 4):.3f}ms"),
        "dispatch": (0.2, f"{rng.uniform(1, longest / 8):.3f}ms"),
        "delivery": (0.15, f"{rng.uniform(1, longest / 2):.3f}ms"),
        "crash": (0.25, f"{rng.uniform(1, longest * 5):.3f}ms"),
    }
    return {key: value for key, (chance, value) in chances.items() if rng.random() < chance}
