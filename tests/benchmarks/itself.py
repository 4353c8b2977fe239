"""How often a real engine is called faster or slower than itself.

    python tests/benchmarks/itself.py ENGINE...

Nodes take no time, so the machine's noise is all that there is to mistake for a difference.
"""

import logging
import sys
import tempfile

import stepgap
from stepgap.engines import probes

MATRICES, RUNS = 40, 100
CHAIN = {"nodes": probes.chain(5, 0)}


def verdicts(engine):
    # Equal cells would share one file. This delivery time rounds to nothing.
    engines = [engine, f"{engine}:delivery=0.0000001"]
    matrix = {"scenarios": [CHAIN], "engines": engines, "runs": RUNS, "real_runs": RUNS}
    for seed in range(MATRICES):
        with tempfile.TemporaryDirectory() as out:
            found = stepgap.bench(matrix, out, seed=seed).differences
        yield from found.query("statistic != 'p99'").verdict


if __name__ == "__main__":
    logging.getLogger("stepgap").setLevel(logging.ERROR)
    for engine in sys.argv[1:]:
        found = list(verdicts(engine))
        wrong = found.count("faster") + found.count("slower")
        print(f"{engine}: {wrong} of {len(found)} verdicts on the mean, P50 and P95")
