"""LangGraph graphs as people write them. Each node sleeps so many `unit`s."""

import asyncio
import operator
import time
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, RetryPolicy, Send

import stepgap
from dify_files import SECRET
from stepgap.runtime import heap_set_aside


class State(TypedDict):
    log: Annotated[list, operator.add]


def work(seconds, result=None):
    """A node for both `invoke` and `ainvoke`."""

    def run(state):
        time.sleep(seconds)
        return result or {"log": [SECRET]}

    async def arun(state):
        await asyncio.sleep(seconds)
        return result or {"log": [SECRET]}

    return RunnableLambda(run, arun)


def build(nodes, edges):
    graph = StateGraph(State)
    for name, node in nodes.items():
        graph.add_node(name, node)
    for source, target in edges:
        graph.add_edge(source, target)
    return graph


def classic(unit):
    nodes = {
        "Q": work(0),
        "A": work(unit),
        "B": work(3 * unit),
        "C": work(unit),
        "X": work(unit),
        "E": work(0),
    }
    graph = build(nodes, [(START, "Q"), ("A", "C"), (["B", "C"], "E"), ("X", "E")])
    paths = {"one": "A", "other": "B", "quick": "X"}
    return graph.add_conditional_edges("Q", lambda state: ["one", "other"], paths).compile()


def tool_loop(unit):
    @tool
    def search(query: str) -> str:
        """Looks something up."""
        time.sleep(unit / 2)
        return SECRET

    def agent(state):
        time.sleep(unit)
        turn = len(state["messages"])
        calls = [{"name": "search", "args": {"query": SECRET}, "id": str(turn)}] * (turn < 4)
        return {"messages": [AIMessage(SECRET, tool_calls=calls)]}

    graph = StateGraph(MessagesState).add_node(agent).add_node("tools", ToolNode([search]))
    return (
        graph.add_edge(START, "agent")
        .add_conditional_edges("agent", tools_condition)
        .add_edge("tools", "agent")
        .compile()
    )


def map_reduce(unit):
    nodes = {"short": work(unit), "long": work(2 * unit), "item": work(unit), "check": work(unit)}
    graph = build(nodes, [(START, "short"), (START, "long"), ("item", "check"), ("item", "total")])
    graph.add_node("total", work(unit), defer=True)
    graph.add_conditional_edges("short", lambda state: [Send("item", state)] * 2)
    return graph.add_conditional_edges("long", lambda state: [Send("item", state)]).compile()


def nested(unit):
    inner = build({"a": work(unit), "c": work(unit)}, [(START, "a"), ("a", "c")]).compile()
    leave = work(unit, Command(goto="last", graph=Command.PARENT))
    handoff = build({"leave": leave}, [(START, "leave")]).compile()

    def wrapper(state):
        time.sleep(unit)
        return inner.invoke(state)

    nodes = {"inner": inner, "wrapper": wrapper, "jump": work(unit, Command(goto="handoff"))}
    nodes |= {"handoff": handoff, "last": work(unit)}
    return build(
        nodes, [(START, "inner"), (START, "wrapper"), ("inner", "jump"), ("last", END)]
    ).compile()


def flaky(unit):
    tries = []

    def call(state):
        tries.append(None)
        time.sleep(unit * len(tries) / 2)
        if len(tries) % 3:
            raise ConnectionError(SECRET)

    graph = build(
        {"other": work(unit), "twice": work(unit), "late": work(unit)},
        [(START, "call"), (START, "other")],
    )
    graph.add_node(call, retry_policy=RetryPolicy(initial_interval=unit / 2, jitter=False))
    return (
        graph.add_edge("other", "late")
        .add_edge("call", "twice")
        .add_edge("late", "twice")
        .compile()
    )


VARIED = [classic, tool_loop, map_reduce, nested, flaky]


def start():
    return {"log": [SECRET], "messages": [SECRET]}


class Count(State):
    need: int
    done: Annotated[int, operator.add]


def counting(unit):
    """One node, which runs as many times as the input's `need`."""
    agent = work(unit, {"done": 1})
    graph = StateGraph(Count).add_node("agent", agent).add_edge(START, "agent")
    return graph.add_conditional_edges(
        "agent", lambda state: "agent" if state["done"] < state["need"] else END, ["agent", END]
    ).compile()


async def _drain(stream):
    return [chunk async for chunk in stream]


CALLS = {
    "invoke": lambda graph: graph.invoke(start()),
    "stream": lambda graph: list(graph.stream(start())),
    "ainvoke": lambda graph: asyncio.run(graph.ainvoke(start())),
    "astream": lambda graph: asyncio.run(_drain(graph.astream(start(), stream_mode="messages"))),
}


def recorded(graph, call="invoke"):
    with heap_set_aside(), stepgap.record() as run:
        CALLS[call](graph)
    return run


def sizes(run):
    """How many tasks each recorded run has."""
    return [len(one.tasks) for one in stepgap.load(run).runs]
