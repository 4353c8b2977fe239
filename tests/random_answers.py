"""Random scenarios with answers, for holding the model's response filter to the real one."""

import random

STEP = 40  # ms. Every moment is a multiple of it, or is half of one more: that of a first chunk


def scenario(seed, step=STEP):
    """Choosers, fail branches, assigners, containers and groups, with one to four answers."""
    rng = random.Random(seed)
    nodes, outlets, steps = {}, [], iter(rng.sample(range(1, 9), 8) * 3)

    def time():
        return next(steps) * step

    def after():
        picks = rng.sample(outlets, min(len(outlets), rng.choice([0, 1, 1, 1, 1, 2])))
        return {"after": picks} if picks else {}

    def piece():
        name = rng.choice([name for name in nodes if "shows" not in nodes[name]])
        rare = [{"text": "Hi"}, {"variable": "topic"}, {"value": name}, {"error": name}]
        return rng.choice([name] * 10 + rare)

    def work():
        took = time()
        stream = {"stream": {"first": f"{step // 2}ms", "chunks": 2}}
        return {"time": f"{took}ms"} | (stream if rng.random() < 0.6 else {})

    kinds = ["work"] * 4 + [
        "choose",
        "choose",
        "branch",
        "default",
        "assign",
        "map",
        "loop",
        "group",
    ]
    plan = ["work", *rng.choices(kinds, k=rng.randint(2, 5))]
    for _ in range(rng.randint(1, 4)):
        plan.insert(rng.randint(max(1, len(plan) - 3), len(plan)), "answer")
    for number, kind in enumerate(plan):
        name, spec, ways = f"n{number}", after(), [""]
        if kind == "answer":
            spec |= {"id": str(rng.randint(1, 200)) + name}
            spec["shows"] = [piece() for _ in range(rng.choice([0, 1, 1, 1, 2, 2, 3]))]
        elif kind == "choose":
            spec, ways = spec | {"time": f"{time()}ms", "choose": ["a", "b"]}, [".a", ".a", ".b"]
        elif kind == "branch":
            spec, ways = spec | work() | {"fail": 0.4, "on_error": "branch"}, ["", ".failed"]
        elif kind == "default":
            spec |= work() | {"fail": 0.5, "on_error": "continue"}
        elif kind == "assign":
            spec |= {"time": f"{time()}ms", "assigns": "topic"}
        elif kind == "work":
            spec |= work()
        else:
            inside = {f"{name}w": work(), f"{name}x": {"after": f"{name}w"}}
            inside[f"{name}x"] |= rng.choice([{}, {"shows": f"{name}w"}, {"assigns": "topic"}])
            spec |= {"nodes": inside} | ({} if kind == "group" else {kind: rng.randint(0, 2)})
        nodes[name] = spec
        outlets += [name + way for way in dict.fromkeys(ways)]
    return {"name": f"answers-{seed}", "nodes": nodes}
