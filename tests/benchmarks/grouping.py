"""How much of the barrier's cost grouping recovers, and how long advice takes.

python tests/benchmarks/grouping.py recovery [GRAPHS] [RUNS]    # RUNS makes the times random
python tests/benchmarks/grouping.py speed [CASE]...
"""

import random
import sys
import time
from itertools import count
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import graphs
import stepgap
from stepgap.advice import groups
from stepgap.advice.goal import p95
from stepgap.advice.trials import Setup, Trials
from stepgap.engines.configuring import configure


def _time(rng, varied):
    median = rng.randint(50, 3000) / 1000
    return {"p50": median, "p95": 2.5 * median} if varied else median


def series_parallel(seed, size=None, varied=False):
    rng, names, nodes = random.Random(seed), count(), {}

    def add(size, after):
        """Returns the last nodes of what it added."""
        if size == 1:
            nodes[name := f"n{next(names)}"] = {"time": _time(rng, varied), "after": after}
            return [name]
        first = rng.randint(1, size - 1)
        if rng.random() < 0.55:
            return add(size - first, add(first, after))
        return add(first, after) + add(size - first, after)

    add(size or rng.randint(5, 40), [])
    return {"nodes": nodes}


def general(seed, size=None, varied=False):
    """Each node waits on up to three earlier ones, picked at random."""
    rng, nodes = random.Random(seed), {}
    for number in range(size or rng.randint(5, 40)):
        after = rng.sample(list(nodes), min(number, rng.choice([0, 1, 1, 1, 2, 2, 3])))
        nodes[f"n{number}"] = {"time": _time(rng, varied), "after": after}
    return {"nodes": nodes}


def recovery(data, runs=1):
    """The barrier's cost at the P95, how much of it the advised groups save, and their number."""
    scenario = stepgap.load(data)
    pregel, ready = configure(["pregel", "ready"], scenario, {})
    trials = Trials(Setup(scenario, pregel), 0, runs)
    cost = p95(trials.latencies) - p95(Setup(scenario, ready).latencies(0, runs))
    for change in groups.changes(trials):
        if (gain := trials.gain(change.setup)).real:
            return cost, gain.saved.value, len(change.details["groups"])
    return cost, 0.0, 0


def report_recovery(number=200, runs=1):
    for make in (series_parallel, general):
        rows = [recovery(make(seed, varied=runs > 1), runs) for seed in range(number)]
        rows = [row for row in rows if row[0] > 1e-9]
        cost, saved, made = map(sum, zip(*rows, strict=True))
        shares = [saved / cost for cost, saved, _ in rows]
        print(
            f"{make.__name__}: a barrier cost on {len(rows)} of {number} graphs. Recovered: "
            f"{saved / cost:.1%} in all, {sum(shares) / len(rows):.1%} on the mean graph, 95% or "
            f"more on {sum(share >= 0.95 for share in shares)}. {made / len(rows):.1f} groups each."
        )


CASES = {
    "series-parallel-60": lambda: series_parallel(1, 60, varied=True),
    "general-60": lambda: general(1, 60, varied=True),
    "layered-60": lambda: graphs.layered(1, 10, 6),
    "series-parallel-1500": lambda: series_parallel(1, 1500, varied=True),
    "layered-1500": lambda: graphs.layered(1, 50, 30),
    "map-200": lambda: {
        "nodes": {
            "each": {"map": {"items": 200, "parallel": 10}} | series_parallel(3, 6, varied=True)
        }
    },
}


def report_speed(*cases):
    for case in cases or CASES:
        data, start = CASES[case](), time.perf_counter()
        advice = stepgap.advise(data, "langgraph-sim")
        print(f"{case}: {time.perf_counter() - start:.1f} s. {advice.headline}", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["recovery", *numbers]:
            report_recovery(*map(int, numbers))
        case ["speed", *cases]:
            report_speed(*cases)
        case _:
            sys.exit(__doc__)
