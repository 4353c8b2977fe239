"""How well a program's refusals are predicted: python tests/benchmarks/rate_limits.py [RUNS]

Records a LangGraph program that calls the real `openai` SDK with no limit, and predicts it at 70%
and 110% of one. Then runs it, at the same arrivals, against a server on this machine that has that
limit. It takes about three minutes, and needs the machine to itself.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import limited_api

COUNT, PERIOD = 8, 0.2  # a bucket so small that it refuses some requests at 70% too


def main(runs=1400):
    recording = limited_api.recorded(runs, rate=20)
    print(f"{runs:,} runs, limit {COUNT}/{PERIOD}s. Each pair is predicted, then real.")
    print("| Load | P95 | Error | Requests refused | Error | Runs failed |")
    print("|---|---|---|---|---|---|")
    for use in (0.7, 1.1):
        model, real = limited_api.predicted_and_real(recording, COUNT, PERIOD, use)
        print(
            f"| {use:.0%} | {model.p95:.2f} s, {real.p95:.2f} s | {model.p95 / real.p95 - 1:+.1%} "
            f"| {model.refused:.1%}, {real.refused:.1%} "
            f"| {100 * (model.refused - real.refused):+.1f} points "
            f"| {model.failed:.1%}, {real.failed:.1%} |",
            flush=True,
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
