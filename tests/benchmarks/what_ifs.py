"""What-ifs against the same change really made, on five LangGraph programs. Run it alone.

    python tests/benchmarks/what_ifs.py [RUNS]

Each program is recorded, and then changed and run again on the same inputs. Its models and tools
sleep for times that depend only on the input. The error is that of the predicted mean latency.
The default of 15 runs takes about two and a half minutes.
"""

import asyncio
import random
import sys
import time
from contextlib import nullcontext
from contextvars import ContextVar
from typing import TypedDict

import numpy as np
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool
from langgraph.graph import END, START, StateGraph
from langgraph.types import RetryPolicy, Send

import stepgap

RUN = ContextVar("run")


class State(TypedDict, total=False):
    round: int
    item: int


def dice(*key):
    return random.Random(repr((RUN.get(), key)))


async def sleep(seconds, *key):
    await asyncio.sleep(seconds * dice(*key).lognormvariate(0, 0.3))


def work(name, seconds):
    async def node(state):
        await sleep(seconds, name, state.get("round"), state.get("item"))

    return node


class Model(BaseChatModel):
    model_name: str
    seconds: float
    _llm_type = "sleeping"

    def _generate(self, *args, **more):
        raise NotImplementedError

    async def _agenerate(self, messages, *args, **more):
        await sleep(self.seconds, messages[0].content)
        return ChatResult(generations=[ChatGeneration(message=AIMessage(""))])


def tool(name, seconds):
    async def call(query: str):
        await sleep(seconds, name, query)

    return StructuredTool.from_function(coroutine=call, name=name, description=name)


def graph(nodes, *edges):
    built = StateGraph(State)
    for name, node in nodes.items():
        built.add_node(name, node)
    for edge in edges:
        built.add_edge(*edge)
    return built


def branches(change=None):
    """A chain beside a slow node."""
    nodes = {name: work(name, s) for name, s in {"A": 0.1, "B": 0.3, "C": 0.2, "E": 0.1}.items()}
    if change == "group=A+C":
        inner = graph({name: nodes.pop(name) for name in "AC"}, (START, "A"), ("A", "C"))
        nodes["G"] = inner.compile()
        return graph(nodes, (START, "G"), (START, "B"), (["G", "B"], "E"))
    if change == "B.time=50ms":
        nodes["B"] = lambda state: time.sleep(0.05)
    return graph(nodes, (START, "A"), (START, "B"), ("A", "C"), (["B", "C"], "E"))


def steps(change=None):
    """Independent nodes in a row, of which one often fails twice."""
    tries = {}

    async def fetch(state):
        await sleep(0.05, "fetch")
        tries[RUN.get()] = tries.get(RUN.get(), 0) + 1
        if tries[RUN.get()] <= 2 and dice("fails").random() < 0.3:
            raise ConnectionError

    wait = {"initial_interval": 0.15}
    if change == "fetch.wait=20ms":
        wait = {"initial_interval": 0.02, "backoff_factor": 1}
    names = ["tone", "topic", "facts"]
    built = graph({name: work(name, 0.12) for name in (*names, "write")})
    built.add_node(fetch, retry_policy=RetryPolicy(jitter=False, **wait)).add_edge(START, "fetch")
    if change == "together=tone+topic+facts":
        for name in names:
            built.add_edge("fetch", name)
        return built.add_edge(names, "write")
    for edge in zip(["fetch", *names], [*names, "write"], strict=True):
        built.add_edge(*edge)
    return built


def research(change=None):
    """One node that calls three tools in a row, and one that calls a model."""
    tools = [tool("web", 0.075 if change == "web.time=-50%" else 0.15)]
    tools += [tool("wiki", 0.1), tool("news", 0.12)]
    model = Model(model_name="writer", seconds=0.2)

    async def search(state):
        if change == "together=search":
            await asyncio.gather(*(one.ainvoke("q") for one in tools))
            return
        for one in tools:
            await one.ainvoke("q")

    async def write(state):
        await model.ainvoke("write")

    return graph({"search": search, "write": write}, (START, "search"), ("search", "write"))


def agent(change=None):
    """A model and a tool in a cycle, and then an answer."""
    model = Model(model_name="planner", seconds=0.08 if change == "planner.time=-20%" else 0.1)
    most, look = 2 if change == "act.loop=2" else 99, tool("look", 0.06)

    def done(state):
        return state.get("round", 0) >= min(dice("rounds").randint(1, 5), most)

    async def think(state):
        await model.ainvoke("answer" if done(state) else f"round {state.get('round')}")

    async def act(state):
        await look.ainvoke(str(state.get("round")))
        return {"round": state.get("round", 0) + 1}

    built = graph({"think": think, "act": act}, (START, "think"), ("act", "think"))
    return built.add_conditional_edges("think", lambda s: END if done(s) else "act", ["act", END])


def fan_out(change=None):
    """Sends to one node, and a summary."""
    turns = asyncio.Semaphore(3) if change == "grade.parallel=3" else nullcontext()

    async def grade(state):
        async with turns:
            await sleep(0.18 if change == "grade.time=+50%" else 0.12, state["item"])

    def items(state):
        return [Send("grade", {"item": n}) for n in range(dice("items").randint(4, 9))]

    nodes = {"split": work("split", 0.1), "grade": grade, "sum": work("sum", 0.15)}
    built = graph(nodes, (START, "split"), ("grade", "sum"))
    return built.add_conditional_edges("split", items, ["grade"])


CHANGES = {
    branches: ["group=A+C", "B.time=50ms"],
    steps: ["together=tone+topic+facts", "fetch.wait=20ms"],
    research: ["together=search", "web.time=-50%"],
    agent: ["act.loop=2", "planner.time=-20%"],
    fan_out: ["grade.parallel=3", "grade.time=+50%"],
}


async def recorded(built, runs):
    compiled = built.compile()
    RUN.set(-1)
    await compiled.ainvoke({})  # to warm up
    with stepgap.record() as recording:
        for number in range(runs):
            RUN.set(number)
            await compiled.ainvoke({})
    return recording


def main(runs):
    print(f"{'program':10}{'change':27}{'before':>8}{'predicted':>11}{'real':>8}  error, worst run")
    errors = []
    for program, changes in CHANGES.items():
        before = asyncio.run(recorded(program(), runs))
        for change in changes:
            twin = stepgap.compare(before, ["langgraph-sim"], what_if=[change]).results[1]
            predicted = twin.values("latency")
            real = asyncio.run(recorded(program(change), runs)).runs.latency.to_numpy()
            errors.append(predicted.mean() / real.mean() - 1)
            means = before.runs.latency.mean(), predicted.mean(), real.mean()
            print(
                f"{program.__name__:10}{change:27}{means[0]:8.3f}{means[1]:11.3f}{means[2]:8.3f}"
                f"  {errors[-1]:+.2%}, {np.abs(predicted / real - 1).max():.1%}"
            )
    print(f"Mean error {np.abs(errors).mean():.2%}, worst {np.abs(errors).max():.2%}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 15)
