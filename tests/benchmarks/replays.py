"""How close replays of captured traces come to the truth, at the P50 and the P95.

    python tests/benchmarks/replays.py FOLDER

FOLDER is what capture_traces.py wrote. `recorded` is held against the latencies that were timed
around each call, and the fitted model against `recorded`, before anything unexplained is added.
Under each line stands the first cause of the slow runs, which should be the planted one.
"""

import json
import sys
from pathlib import Path

import numpy as np

import stepgap


def errors(traces):
    truth = json.loads(traces.with_name(f"{traces.name.split('.')[0]}.truth.json").read_text())
    timed = [run["latency_ms"] / 1000 for run in truth if run["ended"] == "ok"]
    p50, p95 = np.percentile(timed, [50, 95], method="inverted_cdf")
    data = stepgap.compare(traces.with_name("graph.json"), ["recorded"], timings=traces).to_dict()
    seen, fit = data["engines"][0]["latency"], data["fit"]
    return (
        f"recorded {seen['p50'] / p50 - 1:+.1%} {seen['p95'] / p95 - 1:+.1%}, "
        f"{fit['engine']} {fit['p50_error']:+.1%} {fit['p95_error']:+.1%}, "
        f"{fit['unexplained'] * 1000:.0f} ms unexplained\n    {' '.join(data['slow_runs'][:2])}"
    )


if __name__ == "__main__":
    for path in sorted(Path(sys.argv[1]).glob("*/*.jsonl.gz")):
        print(f"{path.parent.name}/{path.name}: {errors(path)}")
