"""How often the slow-run finding singles out a node by chance, and how often it finds a true one.

    python tests/benchmarks/slow_runs.py [SAMPLES]

Each sample is a chain of nodes. Where all have the same distribution, to name some and not the
others is a false claim.
"""

import random
import sys
from itertools import accumulate, pairwise

from stepgap.analysis.inside.slow import why_slow
from stepgap.workload.observed_runs import Ended, ObservedAttempt, ObservedRun, ObservedTask

TAILS = {
    "lognormal 0.5": lambda rng: rng.lognormvariate(0, 0.5),
    "lognormal 2": lambda rng: rng.lognormvariate(0, 2),
    "Pareto 1.1": lambda rng: rng.paretovariate(1.1),
    "2% stall": lambda rng: rng.uniform(0.8, 1.2) + 20 * (rng.random() < 0.02),
}
PLANTED = {
    "ten times as long in 8% of runs": lambda rng: 10 if rng.random() < 0.08 else 1,
    "ten times as long in 4% of runs": lambda rng: 10 if rng.random() < 0.04 else 1,
    "lognormal 1": lambda rng: rng.lognormvariate(0, 1),
}


def named(times, runs, seed):
    """The nodes that are named as causes, where node n takes `times[n](rng)` seconds."""
    rng, made = random.Random(seed), []
    for _ in range(runs):
        ends = [0, *accumulate(round(time(rng) * 1e6) for time in times)]
        tasks = [
            ObservedTask(f"n{n}", [ObservedAttempt(*span)], step=n + 1)
            for n, span in enumerate(pairwise(ends))
        ]
        made.append(ObservedRun(0, ends[-1], Ended.OK, tasks))
    return {cause.subject.name for cause in getattr(why_slow(made), "causes", ())}


def false_claims(tail, nodes, runs, samples):
    """The share of samples in which some of the nodes are named, but not all."""
    times = [TAILS[tail]] * nodes
    return sum(0 < len(named(times, runs, seed)) < nodes for seed in range(samples)) / samples


def found(planted, runs, samples):
    """The share of samples that name just the planted node, beside four of lognormal 0.3."""
    times = [PLANTED[planted], *[lambda rng: rng.lognormvariate(0, 0.3)] * 4]
    return sum(named(times, runs, seed) == {"n0"} for seed in range(samples)) / samples


if __name__ == "__main__":
    samples = int(sys.argv[1]) if sys.argv[1:] else 1000
    sizes = (72, 100, 400)
    print(f"{samples} samples each of {sizes} runs")
    for nodes in (2, 3, 5, 10):
        for tail in TAILS:
            rates = (f"{false_claims(tail, nodes, runs, samples):6.1%}" for runs in sizes)
            print(*rates, f"false, {nodes} nodes, {tail}", flush=True)
    for planted in PLANTED:
        print(*(f"{found(planted, runs, samples):6.1%}" for runs in sizes), f"found, {planted}")
