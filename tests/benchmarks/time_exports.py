"""Times random Dify exports on the installed Graphon, and writes the timings as JSON.

    python tests/benchmarks/time_exports.py --seed 1 --out timings.json
    python tests/benchmarks/dify_fidelity.py timings.json    # holds the model against them

It needs only Graphon and gevent. Run it alone on the machine.
"""

import argparse
import gc
import json
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from random_exports import cases


def time_share(options):
    """In a process of its own, since gevent must patch threads before Graphon is imported."""
    if not options.threads:
        from gevent import monkey

        monkey.patch_all()
    from real_exports import timed

    warm_up = cases("warm up", 1)[0]
    timed(warm_up)
    gc.freeze()  # or a full collection stops some run for a tenth of a second
    timings = {}
    for case in cases(options.seed, options.count)[options.share :: options.processes]:
        timings[case.name] = timed(case, options.write)
        if not options.starts:
            del timings[case.name]["starts"]
    print(json.dumps(timings), flush=True)
    os._exit(0)  # Python's own shutdown trips over gevent's locks, and prints tracebacks


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seed", required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--processes", type=int, default=3, help="runs at once; they mostly sleep")
    parser.add_argument("--threads", action="store_true", help="native threads, not gevent")
    parser.add_argument("--write", type=float, default=0.0, help="seconds for each node's writes")
    parser.add_argument("--starts", action="store_true", help="keep when each node started")
    parser.add_argument("--share", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.share is not None:
        time_share(options)
        return

    # No thread pool: its module makes a lock on import, which must be gevent's. With a native one,
    # two parallel iterations that start together deadlock.
    commands = [[sys.executable, *sys.argv, "--share", str(n)] for n in range(options.processes)]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]
    shares = [json.loads(process.communicate()[0]) for process in processes]
    timings = {name: timing for one in shares for name, timing in one.items()}
    head = {"graphon": version("graphon"), "gevent": not options.threads, "write": options.write}
    rows = [timings[case.name] for case in cases(options.seed, options.count)]
    options.out.parent.mkdir(parents=True, exist_ok=True)
    text = json.dumps(head | {"seed": options.seed, "timings": rows})
    options.out.write_text(text.replace('{"latency"', '\n{"latency"').replace(" \n", "\n") + "\n")


if __name__ == "__main__":
    main()
