"""Recording someone's own LangGraph run."""

import asyncio
import contextlib
import time

import numpy as np
import pytest
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import NodeTimeoutError
from langgraph.graph import START
from langgraph.types import CachePolicy, Command, RetryPolicy, interrupt

import stepgap
import user_graphs
from dify_files import SECRET
from helpers import latency
from stepgap.analysis.causes import CAUSES
from stepgap.runtime import heap_set_aside
from user_graphs import build, start, work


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


def edges(run):
    return {node.path: sorted(s.name for s in node.inputs) for node in run.scenario.nodes[1:]}


@pytest.mark.parametrize("call", CALLS)
def test_3s_vs_4s(call, tmp_path):
    run = recorded(user_graphs.classic(0.4), call)
    assert edges(run) == {"Q": [], "A": ["Q"], "B": ["Q"], "C": ["A"], "E": ["B", "C"]}
    tried = run.attempts.set_index("node")
    took = tried.finish - tried.start
    assert (took[["A", "B", "C"]] >= [0.4, 1.2, 0.4]).all()
    assert tried.barrier["C"] == pytest.approx(tried.finish["B"] - tried.finish["A"])
    assert "at the barrier for B" in run.findings["recorded"][0]
    run.save(path := tmp_path / "flow.yaml")
    saved = min(took["C"], took["B"] - took["A"])
    assert latency(path, "pregel") - latency(path, "ready") == pytest.approx(saved, abs=0.001)
    assert "may rely on the barrier" in stepgap.compare(path, ["ready"]).notes[0]


@pytest.mark.parametrize("call", ["invoke", "ainvoke"])
@pytest.mark.parametrize(
    ("graph", "expected"),
    [
        (
            user_graphs.tool_loop,
            {
                "agent #1": [],
                "tools #1": ["agent #1"],
                "agent #2": ["tools #1"],
                "tools #2": ["agent #2"],
                "agent #3": ["tools #2"],
            },
        ),
        (
            user_graphs.map_reduce,
            {
                "long": [],
                "short": [],
                "item #1": ["long"],
                "item #2": ["short"],
                "item #3": ["short"],
                "check": ["item #1", "item #2", "item #3"],
                "total": ["check", "item #1", "item #2", "item #3"],
            },
        ),
        (
            user_graphs.flaky,
            {
                "call": [],
                "other": [],
                "late": ["other"],
                "twice #1": ["call"],
                "twice #2": ["late"],
            },
        ),
    ],
)
def test_edges_are_those_that_the_run_took(graph, expected, call):
    assert edges(recorded(graph(0.01), call)) == expected


@pytest.mark.parametrize("call", ["invoke", "ainvoke"])
def test_subgraphs_and_commands(call):
    found = edges(recorded(user_graphs.nested(0.03), call))
    assert (
        found.items()
        >= {"inner/c": ["a"], "handoff": ["jump"], "handoff/leave": [], "last": ["handoff"]}.items()
    )
    assert found["wrapper/graph"][0].startswith("own code")


@pytest.mark.parametrize(
    ("graph", "units"),  # the longest sleep of each step
    [
        (user_graphs.classic, 3 + 1),
        (user_graphs.tool_loop, 1 + 0.5 + 1 + 0.5 + 1),
        (user_graphs.map_reduce, 2 + 1 + 1 + 1),
        (user_graphs.nested, 3 + 1 + 1 + 1),
        (user_graphs.flaky, (0.5 + 0.5 + 1 + 1 + 1.5) + 1 + 1),
    ],
)
def test_a_replay_takes_about_as_long_and_leaks_nothing(graph, units):
    # A hiccup of the machine can only lengthen the recorded run, so it breaks neither bound.
    run = recorded(graph(0.1))
    assert units * 0.1 <= latency(run, "langgraph-sim") <= 1.1 * run.summary.p50[0]
    assert np.allclose(run.runs[["work", *CAUSES[1:]]].sum(axis=1), run.runs.latency)
    assert SECRET not in repr(run) + run.scenario.to_yaml() + str(run.to_dict())


def test_retries():
    run = recorded(user_graphs.flaky(0.04))
    assert list(run.attempts.query("node == 'call'").status) == ["failed", "failed", "ok"]
    assert run.attempts.retry.sum() >= 0.06
    assert run.scenario.data["nodes"]["call"]["fail"] == {"first": 2}


def test_a_cap_shows_as_queue_and_is_replayed():
    graph = build({name: work(0.1) for name in "ab"}, [(START, "a"), (START, "b")]).compile()
    with stepgap.record() as run:
        graph.invoke(start(), {"max_concurrency": 1})
    assert run.summary.queue[0] >= 0.1
    assert latency(run, "ready") >= 0.2


def test_the_users_exception_passes_and_the_failed_run_is_kept():
    def bad(state):
        raise KeyError(SECRET)

    with pytest.raises(KeyError), stepgap.record() as run:
        build({"bad": bad}, [(START, "bad")]).compile().invoke(start())
    assert run.findings["recorded"] == ["1 of 1 run failed, at bad."]


def test_an_interrupt_and_its_resume_in_one_block():
    nodes = {"ask": lambda state: {"log": [interrupt(SECRET)]}, "send": work(0)}
    graph = build(nodes, [(START, "ask"), ("ask", "send")]).compile(checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "1"}}
    with stepgap.record() as run:
        graph.invoke(start(), config)
        graph.invoke(Command(resume="yes"), config)
    steps = [node for node in run.attempts.node if "own code" not in node]
    assert steps == ["graph #1/ask", "graph #2/ask", "graph #2/send"]


def test_time_outs_are_failed_attempts():
    async def slow(state):
        await asyncio.sleep(30)

    graph = build({}, [(START, "slow")])
    graph.add_node(
        slow,
        timeout=0.02,
        retry_policy=RetryPolicy(0.01, max_attempts=2, jitter=False, retry_on=Exception),
    )
    with pytest.raises(NodeTimeoutError), stepgap.record() as run:
        CALLS["ainvoke"](graph.compile())
    assert list(run.attempts.status) == ["failed", "failed"]


def test_a_caught_failure_replays_as_a_success():
    inner = build({"bad": lambda state: 1 / 0}, [(START, "bad")]).compile()

    def careful(state):
        with contextlib.suppress(ZeroDivisionError):
            inner.invoke(state)

    run = recorded(build({"careful": careful}, [(START, "careful")]).compile())
    assert list(stepgap.compare(run, ["ready", "langgraph-sim"]).summary.failed) == [0, 0]


def test_a_cache_hit_keeps_the_order():
    graph = build({"p": lambda state: None, "b": work(0)}, [(START, "p"), ("p", "a"), ("a", "b")])
    graph = graph.add_node("a", work(0), cache_policy=CachePolicy()).compile(cache=InMemoryCache())
    graph.invoke(start())
    assert edges(recorded(graph)) == {"p": [], "b": ["p"]}


def test_a_slow_entry_router_and_a_slow_reader():
    graph = build({"a": work(0), "b": work(0)}, [("a", "b")])
    graph = graph.add_conditional_edges(START, lambda state: time.sleep(0.05) or "a").compile()
    with stepgap.record() as run:
        for _ in graph.stream(start()):
            time.sleep(0.1)
    assert edges(run)["a"] == ["__start__"]
    assert "outside any node" in run.notes[-1]


def test_staggered_calls_meet_no_barrier():
    graph = build({"a": work(0.2)}, [(START, "a")]).compile()

    async def call(delay):
        await asyncio.sleep(delay)
        await graph.ainvoke(start())

    async def both():
        async with stepgap.record() as run:
            await asyncio.gather(call(0), call(0.1))
        return run

    run = asyncio.run(both())
    assert latency(run, "pregel") == latency(run, "ready")


def test_only_the_block_is_recorded():
    graph = user_graphs.classic(0)
    with stepgap.record() as run:
        pass
    graph.invoke(start())
    with pytest.raises(stepgap.InputError, match="no LangGraph node"):
        print(run)
