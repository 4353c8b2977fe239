"""Hold patches to their word on random LangGraph programs.

    python tests/benchmarks/patches.py safety --seed 1000000 --programs 1000
    python tests/benchmarks/patches.py gain --seed 1000000 --seconds 150

`safety` runs on a virtual clock, and exits with 1 if any `shown` entry changed what a program does.
`gain` times each such entry on the wall clock, so it needs a machine that is doing nothing else.
"""

import argparse
import asyncio
import gc
import sys
import time
import traceback
from collections import Counter
from itertools import count
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1]))

import random_programs
import stepgap

SCALE = 0.1  # nodes then take 10 to 130 ms
REPEATS = 3


def safety(seed, programs):
    totals, with_shown, broken = Counter(), 0, []
    for number in range(seed, seed + programs):
        try:
            found = random_programs.check(number)
        except Exception:
            traceback.print_exc()
            broken.append(number)
            continue
        totals += found
        with_shown += any(key[1] in ("shown", "paused") for key in found)
    late = totals.pop("late", 0)
    print(f"{programs} programs from seed {seed}: {with_shown} had an entry to apply")
    for (kind, level), entries in sorted(totals.items()):
        print(f"{entries:6} {kind}, {level}")
    print(f"Shown entries that missed their promise on the virtual clock: {late}")
    print(f"Programs that were changed or raised: {len(broken)} {broken or ''}")
    return bool(broken)


def has_shown_entry(number):
    """Found on the virtual clock, so that no wall time goes to programs with nothing to apply."""
    with random_programs.virtual_time() as run:
        graph = random_programs.Program(number).graph
        runs = run(lambda: random_programs.recording(graph, [0]))
    return any(shown(stepgap.advise(runs, "pregel")))


def shown(advice):
    return (entry for entry in advice.entries if entry["patch"] and entry["safety"] == "shown")


async def gains(number):
    """For each shown entry: its kind, the seconds before, and the gains promised and measured."""
    graph = random_programs.Program(number, SCALE).graph
    await random_programs.outcome(graph, 0, sync=True)  # warms up, and does not sleep
    advice = stepgap.advise(await random_programs.recording(graph, [0] * REPEATS))
    for entry in shown(advice):
        graphs = graph, stepgap.apply(graph, entry)
        await random_programs.outcome(graphs[1], 0, sync=True)
        gc.collect()
        pairs = [[await random_programs.seconds(one, 0) for one in graphs] for _ in range(REPEATS)]
        before, after = map(median, zip(*pairs, strict=True))
        yield entry["kind"], before, entry["saved"], before - after


async def every(items):
    return [item async for item in items]


def gain(seed, seconds):
    errors, within, end = [], 0, time.monotonic() + seconds
    print("program  kind      before  promised  measured (ms)")
    for number in count(seed):
        if time.monotonic() > end:
            break
        if not has_shown_entry(number):
            continue
        for kind, before, promised, measured in asyncio.run(every(gains(number))):
            errors.append(measured - promised)
            within += (close := abs(errors[-1]) <= max(0.05 * promised, 0.01))
            times = "".join(f"{1000 * one:9.1f}" for one in (before, promised, measured))
            print(f"{number:7}  {kind:8}{times}{'' if close else '  missed'}")
    print(f"{within} of {len(errors)} gains are within 5% or 10 ms of the promise")
    if errors:
        middle, worst = 1000 * median(errors), 1000 * max(errors, key=abs)
        print(f"Measured less promised: median {middle:+.1f} ms, worst {worst:+.1f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["safety", "gain"])
    parser.add_argument("--seed", type=int, default=1_000_000, help="of the first program")
    parser.add_argument("--programs", type=int, default=1000, help="for safety")
    parser.add_argument("--seconds", type=float, default=150, help="for gain")
    given = parser.parse_args()
    if given.what == "safety":
        sys.exit(safety(given.seed, given.programs))
    gain(given.seed, given.seconds)
