"""Seconds that real Graphon 0.6.0, 0.7.0 and 0.8.0 took, in single runs, to within 10 ms."""

import stepgap


def chain(count, time):
    return {f"c{i}": {"time": time, "after": [f"c{i - 1}"] * (i > 0)} for i in range(count)}


def fan_out(count, time):
    return {f"f{i}": {"time": time} for i in range(count)}


def flaky(time):
    return {"time": time, "fail": {"first": 1}, "retry": {"attempts": 2, "wait": "1s"}}


CLASSIC = stepgap.load("3s-vs-4s").data["nodes"]
STREAM = {"A": {"time": 0.4, "stream": {"chunks": 40}}, "B": {"after": "A"}}
ITERATION = {"M": {"map": {"items": 20, "parallel": 10}, "nodes": {"A": {"time": 0.5}}}}
LIBRARY = {"min_workers": 1, "workers": 5}  # Graphon's defaults; the rest ran on 3 to 10

CASES = {
    "3s-vs-4s": (CLASSIC, {}, (3.007, 3.305, 3.005)),
    "3s-vs-4s, defaults": (CLASSIC, LIBRARY, (5.012, 3.305, 3.004)),
    "chain": (chain(10, 0.05), {}, (0.51, 1.25, 0.51)),
    "chain beside a retry": (chain(10, 0.05) | {"R": flaky(0.12)}, {}, (1.48, 1.90, 1.48)),
    "three retries": ({name: flaky(0.05) for name in "ABC"}, {}, (3.11, 3.31, 3.11)),
    "slow layer": (STREAM, {"dispatch": "50ms"}, (2.51, 2.61, 2.51)),
    "fan-out of 6": (fan_out(6, 0.5), {}, (1.00, 0.70, 0.51)),
    "fan-out of 20, defaults": (fan_out(20, 0.5), LIBRARY, (2.01, 2.21, 2.01)),
    "iteration, defaults": (ITERATION, LIBRARY, (1.23, 2.51, 2.02)),
    "loop": ({"L": {"loop": 5, "nodes": {"A": {"time": 0.05}}}}, {}, (0.77, 1.11, 0.26)),
}
VERSIONS = ("0.6", "0.7", "0.8")


def predicted(case):
    nodes, settings, _ = CASES[case]
    engines = [f"graphon-sim:version={version}" for version in VERSIONS]
    return list(stepgap.compare({"nodes": nodes}, engines, settings=settings).summary.p50)
