"""The time to an answer on many traces, as a multiple of `json.loads` on the same file.

    python tests/benchmarks/traces.py SAMPLE... [--traces 10000] [--rounds 1] [--only recorded]

A sample is JSON Lines, gzipped or not, such as capture_traces.py writes. It is repeated with fresh
ids until it holds that many runs. Each command's time is the CPU time of its whole process and of
those that it started, imports included. That of `json.loads` is of its loop over the lines alone.
Each is the least of the rounds.
"""

import argparse
import gzip
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from stepgap.sources.traces import read_programs

# The last digits of a UUID, and the first of an OpenTelemetry trace id or a thread's name.
ID = re.compile(rb'(-[0-9a-f]{4}-[0-9a-f]{7})[0-9a-f]{5}|("traceId": ?")[0-9a-f]{5}|(thread-)')
LOADS = """
import json, sys, time
start = time.process_time()
for line in open(sys.argv[1], "rb"):
    json.loads(line)
print(time.process_time() - start)
"""
COMMANDS = {
    "recorded": ["compare", "-e", "recorded"],
    "compare": ["compare"],
    "advise": ["advise"],
}


def enlarge(sample, target, runs):
    """Write at least so many runs, and give their number."""
    raw = sample.read_bytes()
    raw = gzip.decompress(raw) if sample.suffix == ".gz" else raw
    pieces = ID.sub(rb"\1\2\3" + b"\0", raw).split(b"\0")
    each = sum(len(program.runs) for program in read_programs(sample))
    copies = -(-runs // each)
    with target.open("wb") as file:
        for copy in range(copies):
            file.write((b"%05x" % copy).join(pieces))
    return copies * each


def loads(path):
    return float(subprocess.check_output([sys.executable, "-c", LOADS, path]))


def command(words, path):
    """Its CPU seconds, and the MiB of its largest process."""
    line = [sys.executable, "-m", "stepgap", *words, path]
    with subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        errors = process.stderr.read()
        _, status, used = os.wait4(process.pid, 0)
    if status:
        sys.exit(errors.decode())
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 1024


def measure(path, names, rounds):
    # In turns, so that a busy moment of the machine falls on all alike.
    taken = [[loads(path), *(command(COMMANDS[n], path) for n in names)] for _ in range(rounds)]
    theirs, *ours = map(min, zip(*taken, strict=True))
    print(f"  json.loads {theirs:7.2f} s")
    for name, (seconds, memory) in zip(names, ours, strict=True):
        print(f"  {name:10} {seconds:7.2f} s {seconds / theirs:5.1f} times {memory:6,.0f} MiB")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("samples", type=Path, nargs="+")
    parser.add_argument("--traces", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--only", choices=COMMANDS, action="append", help="time only this command")
    given = parser.parse_args()
    for sample in given.samples:
        with tempfile.TemporaryDirectory() as folder:
            runs = enlarge(sample, large := Path(folder, "traces.jsonl"), given.traces)
            size = large.stat().st_size / 2**20
            print(f"{sample.parent.name}/{sample.name}: {runs:,} runs, {size:,.0f} MiB", flush=True)
            measure(large, given.only or [*COMMANDS], given.rounds)


if __name__ == "__main__":
    main()
