"""stepgap beside SimGrid and the textbook SimPy model, in tasks a CPU-second.

    python tests/benchmarks/peers.py [THE PYTHON THAT HAS SIMGRID]

All run the same layered graphs with the same times on 8 workers, and must give equal makespans.
The peers are handed their times and analyse nothing. stepgap draws, and finds gaps and statistics.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import graphs
import stepgap
import textbook
from stepgap.workload.drawn import DrawnWorkload

SEED, WORKERS, ROUNDS = 77, 8, 3
SIZES = {"12 nodes x 25,000 runs": (3, 4, 25_000), "1,500 nodes x 200 runs": (50, 30, 200)}
ENGINES = ["ready", "pregel", "langgraph-sim", "graphon-sim"]
ENGINES += ["graphon-sim:version=0.7", "graphon-sim:version=0.6"]


def cpu(work):
    began = time.process_time()
    return work(), time.process_time() - began


def simgrid(python, job):
    script = Path(__file__).with_name("simgrid_model.py")
    done = subprocess.run([python, script], input=json.dumps(job), capture_output=True, text=True)
    found = json.loads(done.stdout) if not done.returncode else {"makespans": None, "seconds": None}
    return found["makespans"], found["seconds"]


def measure(size, python):
    layers, width, runs = SIZES[size]
    scenario = stepgap.load(graphs.layered(SEED, layers, width))
    nodes = scenario.root.children
    successors = [[other.place for other in node.successors] for node in nodes]
    inputs = [len(node.inputs) for node in nodes]
    times = DrawnWorkload(scenario).draws(range(runs)).time[runs:].reshape(runs, -1).tolist()
    job = {"successors": successors, "inputs": inputs, "times": times, "workers": WORKERS}

    def ours(engine):
        result = stepgap.compare(scenario, [engine], runs=runs, settings={"workers": WORKERS})
        assert result.summary.p95[0] > 0
        return (result.results[0].values("latency") * 1e6).round().tolist()

    entrants = {
        "SimGrid": lambda: simgrid(python, job),
        "textbook": lambda: cpu(
            lambda: [textbook.makespan(successors, inputs, t, WORKERS) for t in times]
        ),
        **{engine: lambda engine=engine: cpu(lambda: ours(engine)) for engine in ENGINES},
    }
    rounds = [{name: run() for name, run in entrants.items()} for _ in range(ROUNDS)]
    speed = {
        name: len(nodes) * runs / statistics.median(one[name][1] for one in rounds)
        for name in entrants
        if rounds[0][name][1]
    }
    print(size + " (SimGrid is not installed)" * ("SimGrid" not in speed))
    for name, own in speed.items():
        ratios = "".join(
            f"{own / speed[peer]:6.1f}x {peer}" for peer in ("textbook", "SimGrid") if peer in speed
        )
        equal = sum(a == b for a, b in zip(rounds[0][name][0], rounds[0]["ready"][0], strict=True))
        same = f"   {equal:,} of {runs:,} makespans equal ready's" * (
            name in ("SimGrid", "textbook")
        )
        print(f"  {name:26}{own:10,.0f}{ratios}{same}", flush=True)


if __name__ == "__main__":
    os.environ["STEPGAP_CALIBRATION"] = "built-in"
    for size in SIZES:
        measure(size, (sys.argv[1:] or ["/usr/bin/python3"])[0])
