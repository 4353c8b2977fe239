"""Capacity against theory, and the CPU time of `capacity` and `advise` under load.

python tests/benchmarks/capacity.py speed [CASE...]    each command against one compare
python tests/benchmarks/capacity.py coverage [SEEDS]   how often the interval holds the truth
"""

import json
import math
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import stepgap

SERVE = {"nodes": {"serve": {"time": {"exponential": 1}}}}
RAG = {
    "nodes": {
        "plan": {"time": {"p50": "600ms", "p95": "1.5s"}, "uses": "llm"},
        "search": {"time": {"p50": "300ms", "p95": "1s"}, "after": "plan", "uses": "index"},
        "rank": {"time": "200ms", "after": "search"},
        "profile": {"time": {"exponential": "700ms"}, "after": "plan"},
        "answer": {"time": {"p50": "2s", "p95": "5s"}, "after": ["rank", "profile"], "uses": "llm"},
    }
}
QUOTA = {
    "nodes": {
        "draft": {
            "time": {"p50": 2, "p95": 5},
            "uses": "llm",
            "tokens": {"p50": 1500, "p95": 4000},
        },
        "check": {"time": {"exponential": "400ms"}, "after": "draft"},
    }
}
SERVICE = {  # that of docs/capacity.md
    "nodes": {
        "plan": {"time": {"p50": "800ms", "p95": "2s"}, "uses": "llm", "tokens": 800},
        "answer": {
            "time": {"p50": "2s", "p95": "5s"},
            "after": "plan",
            "uses": "llm",
            "tokens": {"p50": 1500, "p95": 4000},
        },
    },
    "settings": {
        "think": "30s",
        "resources": {"llm": {"requests": "500/min", "tokens": "400000/min"}},
    },
}
# The scenario, the engine, its settings and the P95 target.
CASES = {
    "mm1": (SERVE, "ready", "rate=0.6,slots=1", "10s"),
    "service": (SERVICE, "ready", "rate=2,slots=9", "7s"),
    "support": ("support-agent", "langgraph-sim", "rate=1.5,slots=8", "9s"),
    "rag": (RAG, "langgraph-sim", "rate=3,slots=20,resources.llm=12,resources.index=3", "9s"),
    "pools": (RAG, "ready", "rate=2,resources.llm=10,resources.index=2", "8s"),
    "quota": (QUOTA, "dify-sim", "rate=2,slots=16,resources.llm.tokens=300000/min", "8s"),
    "users": ("unbalanced-branches", "pregel", "users=40,think=20s,slots=10", "12s"),
}


def cpu_seconds(*words):
    """The CPU time of one command, with its start-up."""

    def spent():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = spent()
    subprocess.run([sys.executable, "-m", "stepgap", *words], check=True, capture_output=True)
    return spent() - before


def speed(*names):
    print("| Case | `compare`, 20,000 runs | `capacity` | `advise` |\n|---|--:|--:|--:|")
    for name in names or CASES:
        scenario, engine, settings, p95 = CASES[name]
        with tempfile.TemporaryDirectory() as folder:
            if isinstance(scenario, dict):
                (file := Path(folder, "case.json")).write_text(json.dumps(scenario))
                scenario = str(file)
            case = [scenario, "-e", engine, "--set", settings]
            compare = cpu_seconds("compare", *case, "--runs", "20000")
            others = cpu_seconds("capacity", *case, "--p95", p95), cpu_seconds("advise", *case)
        cells = " | ".join(f"{own:.1f} s ({own / compare:.1f}x)" for own in others)
        print(f"| {name} | {compare:.1f} s | {cells} |", flush=True)


def coverage(seeds="20"):
    """In an M/M/1 queue with a mean service of 1 s, the P95 is ln(20) / (1 - rate)."""
    print("| P95 target | True rate | Mean error | Worst | Intervals that hold it |")
    print("|---|--:|--:|--:|--:|")
    for target in (10, 40):
        true, settings = 1 - math.log(20) / target, {"slots": 1}
        found = [
            stepgap.capacity(SERVE, ["ready"], p95=target, seed=seed, settings=settings).answers[0]
            for seed in range(int(seeds))
        ]
        errors = np.array([one.rate / true - 1 for one in found])
        held = sum(one.interval[0] <= true <= one.interval[1] for one in found)
        figures = f"{errors.mean():+.1%} | {abs(errors).max():.1%} | {held} of {seeds}"
        print(f"| {target} s | {true:.3f} | {figures} |", flush=True)


if __name__ == "__main__":
    {"speed": speed, "coverage": coverage}[sys.argv[1]](*sys.argv[2:])
