"""Small graphs to patch, and advice on their recordings, which are made on a virtual clock."""

import asyncio
import operator
from typing import Annotated, TypedDict

from langgraph.graph import START, StateGraph

import stepgap
from random_programs import virtual_time

# A -> C beside B, then E
EDGES = [(START, "A"), (START, "B"), ("A", "C"), (["B", "C"], "E")]


class State(TypedDict, total=False):
    log: Annotated[list, operator.add]
    cost: Annotated[int, operator.add]
    need: int
    x: int


def logs(name):
    return lambda _: {"log": [name], "cost": 1}


def slow(name, seconds, node=None):
    node = node or logs(name)

    async def run(state):
        await asyncio.sleep(seconds)
        return node(state)

    return run


def wired(nodes, edges, state=State):
    builder = StateGraph(state)
    for name, node in nodes.items():
        builder.add_node(name, node)
    for edge in edges:
        builder.add_edge(*edge)
    return builder


def timed(times, edges, **own):
    return wired({name: slow(name, time, own.get(name)) for name, time in times.items()}, edges)


def classic(**own):
    return wired({name: logs(name) for name in "ABCE"} | own, EDGES)


def recorded(graph, *inputs, **options):
    async def main():
        with stepgap.record() as runs:
            for state in inputs or [{}]:
                await graph.ainvoke(state, **options)
        return runs

    with virtual_time() as run:
        return run(main)


def advised(graph, kind, *inputs):
    entries = stepgap.advise(recorded(graph, *inputs), "pregel").entries
    return [entry for entry in entries if entry["kind"] == kind]


def played(graph, state, config=None):
    """The nodes that ran, sorted, and the seconds."""

    async def main():
        began = asyncio.get_running_loop().time()
        log = (await graph.ainvoke(state, config))["log"]
        return sorted(log), round(asyncio.get_running_loop().time() - began, 6)

    with virtual_time() as run:
        return run(main)
