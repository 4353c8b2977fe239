"""Time and memory of reading many traces, beside `json.loads` of the same file.

    python tests/benchmarks/traces.py SAMPLE... [--traces 10000] [--analyse]

A sample is JSON Lines, gzipped or not, such as capture_traces.py writes. It is repeated with fresh
ids until it holds that many runs, and read in a process of its own. With --analyse, `compare` and
then `advise` are timed on it instead, reading included.
"""

import argparse
import gzip
import json
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import stepgap
from stepgap.sources.traces import read_programs

# The last digits of a UUID, and the first of an OpenTelemetry trace id or a thread's name.
ID = re.compile(rb'(-[0-9a-f]{4}-[0-9a-f]{7})[0-9a-f]{5}|("traceId": ?")[0-9a-f]{5}|(thread-)')


def enlarge(sample, target, runs):
    raw = sample.read_bytes()
    raw = gzip.decompress(raw) if sample.suffix == ".gz" else raw
    pieces = ID.sub(rb"\1\2\3" + b"\0", raw).split(b"\0")
    copies = -(-runs // sum(len(program.runs) for program in read_programs(sample)))
    with target.open("wb") as file:
        for copy in range(copies):
            file.write((b"%05x" % copy).join(pieces))


def cpu(work):
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def measure(path):
    def loads():
        with path.open("rb") as file:
            for line in file:
                json.loads(line)

    def read():
        return sum(len(program.runs) for program in read_programs(path))

    rounds = [(cpu(loads)[0], *cpu(read)) for _ in range(3)]
    theirs, ours, runs = (min(column) for column in zip(*rounds, strict=True))
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"{runs:,} runs, {path.stat().st_size / 2**20:,.0f} MiB: {ours:.2f} s of CPU, "
        f"{ours / theirs:.2f} times json.loads ({theirs:.2f} s); {memory:,.0f} MiB at most"
    )


def analyse(path):
    for command in (stepgap.compare, stepgap.advise):
        seconds, _ = cpu(lambda command=command: repr(command(path)))
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{command.__name__} {seconds:.1f} s of CPU, {memory:,.0f} MiB at most. ", end="")
    print()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("samples", type=Path, nargs="+")
    parser.add_argument("--traces", type=int, default=10_000)
    parser.add_argument("--as-it-is", action="store_true", help="measure without repeating")
    parser.add_argument("--analyse", action="store_true", help="time compare and advise")
    given = parser.parse_args()
    for sample in given.samples:
        if given.as_it_is:
            (analyse if given.analyse else measure)(sample)
            continue
        with tempfile.TemporaryDirectory() as folder:
            enlarge(sample, large := Path(folder, "traces.jsonl"), given.traces)
            print(f"{sample.parent.name}/{sample.name}: ", end="", flush=True)
            options = ["--as-it-is", "--analyse"] if given.analyse else ["--as-it-is"]
            subprocess.run([sys.executable, __file__, *options, large], check=True)


if __name__ == "__main__":
    main()
