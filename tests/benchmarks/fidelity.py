"""Each model beside its real engine on the wall clock, for nodes of 50 ms or more.

    python tests/benchmarks/fidelity.py [RANDOM SCENARIOS]

This is a measurement and not a test: run it alone on the machine.
"""

import statistics
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import graphs
import stepgap

TARGET = 0.03
FIRST_SEED = 20_000  # apart from the seeds that the models were developed on


def main_cause(result):
    """The longest wait on the critical path, unless none is worth naming."""
    waits = {cause: time for cause, time in result.critical_path.items() if cause != "work"}
    cause = max(waits, key=waits.get, default=None)
    return cause if cause and waits[cause] > TARGET * sum(result.critical_path.values()) else None


def cases(engine, count):
    for name in stepgap.list_scenarios().scenario:
        if name != "tiny-serial":  # its nodes take under 50 ms
            yield name, name, {}, 0
    for seed in range(FIRST_SEED, FIRST_SEED + count):
        if engine == "graphon":
            settings = graphs.graphon_settings(seed, longest=100)
        else:
            settings = graphs.langgraph_settings(seed, longest=100)
            settings |= [{}, {"mode": "sync"}, {"checkpointer": "sqlite"}][seed % 3]
        yield f"random {seed}", graphs.whole(seed, low=50, high=200, fatal=False), settings, seed


def measure(engine, count):
    errors, same = [], 0
    for name, scenario, settings, seed in cases(engine, count):
        engines = [f"{engine}-sim", engine]
        comparison = stepgap.compare(scenario, engines, runs=1, seed=seed, settings=settings)
        model, real = comparison.runs.ended
        causes = [main_cause(result) for result in comparison.results]
        if real < 0.05:
            continue  # an empty map, and nothing else
        errors.append(abs(model / real - 1))
        same += causes[0] == causes[1]
        if errors[-1] > TARGET or causes[0] != causes[1]:
            print(f"  {name} {settings}: model {model:.3f} s, real {real:.3f} s, causes {causes}")
    within = sum(error <= TARGET for error in errors)
    print(
        f"{engine}: {len(errors)} scenarios, {within} within {TARGET:.0%}, {same} with the same "
        f"main cause; median error {statistics.median(errors):.2%}, worst {max(errors):.2%}"
    )


if __name__ == "__main__":
    for engine in sys.argv[2:] or ["langgraph", "graphon"]:
        measure(engine, int(sys.argv[1]) if sys.argv[1:] else 100)
