"""How close a replay is to its recording, and what recording costs. Run it alone on the machine."""

import asyncio
import statistics
import sys
import time
from contextlib import nullcontext
from itertools import pairwise
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import stepgap
import user_graphs

NODES = 200
CALLS = {
    "invoke": lambda graph: graph.invoke(user_graphs.start()),
    "ainvoke": lambda graph: asyncio.run(graph.ainvoke(user_graphs.start())),
}


def seconds(call, graph, context):
    began = time.perf_counter()
    with context():
        call(graph)
    return time.perf_counter() - began


async def nothing(state):
    return None


if __name__ == "__main__":
    for name, call in CALLS.items():
        names = [f"n{number}" for number in range(NODES)]
        node = nothing if name == "ainvoke" else lambda state: None
        chain = user_graphs.build(
            dict.fromkeys(names, node), pairwise(["__start__", *names])
        ).compile()
        extra = [
            seconds(call, chain, stepgap.record) - seconds(call, chain, nullcontext)
            for _ in range(21)
        ]
        print(f"{name}: recording adds {statistics.median(extra) / NODES * 1000:.3f} ms a node")
        for graph in user_graphs.VARIED:
            with stepgap.record() as run:
                call(graph(0.2))
            error = run.to_dict()["fit"]["p50_error"]  # before anything unexplained is added
            print(f"  {graph.__name__}: {run.summary.p50[0]:.3f} s, replayed {error:+.1%}")
