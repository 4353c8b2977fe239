"""Recording someone's own LangGraph runs: their shapes, how they end, and keeping them."""

import asyncio
import contextlib
import contextvars
import gzip
import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import START
from langgraph.types import CachePolicy, Command, RetryPolicy, Send, interrupt
from msgspec.json import encode as json_of

import stepgap
import user_graphs
from dify_files import SECRET
from helpers import latency
from stepgap.analysis.causes import CAUSES
from stepgap.engines.langgraph import releases
from user_graphs import CALLS, build, counting, recorded, start, work


def edges(run, tmp_path):
    """Those of the scenario that one run is saved as."""
    run.save(tmp_path / "flow.yaml")
    nodes = stepgap.load(tmp_path / "flow.yaml").nodes[1:]
    return {node.path: sorted(source.name for source in node.inputs) for node in nodes}


def sizes(run):
    return [len(one.tasks) for one in stepgap.load(run).runs]


@pytest.mark.parametrize("call", CALLS)
def test_3s_vs_4s(call, tmp_path):
    run = recorded(user_graphs.classic(0.4), call)
    assert edges(run, tmp_path) == {"Q": [], "A": ["Q"], "B": ["Q"], "C": ["A"], "E": ["B", "C"]}
    tried = run.attempts.set_index("node")
    took = tried.finish - tried.start
    assert (took[["A", "B", "C"]] >= [0.4, 1.2, 0.4]).all()
    assert tried.barrier["C"] == pytest.approx(tried.finish["B"] - tried.finish["A"])
    assert any("at the barrier for B" in finding for finding in run.findings["recorded"])
    path, saved = tmp_path / "flow.yaml", min(took["C"], took["B"] - took["A"])
    assert latency(path, "pregel") - latency(path, "ready") == pytest.approx(saved, abs=0.001)
    assert "may rely on the barrier" in stepgap.compare(path, ["ready"]).notes[0]
    assert stepgap.advise(path).to_dict()["engine"] == "langgraph-sim"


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
def test_edges_are_those_that_the_run_took(graph, expected, call, tmp_path):
    assert edges(recorded(graph(0.01), call), tmp_path) == expected


@pytest.mark.parametrize("call", ["invoke", "ainvoke"])
def test_subgraphs_and_commands(call, tmp_path):
    found = edges(recorded(user_graphs.nested(0.03), call), tmp_path)
    assert (
        found.items()
        >= {"inner/c": ["a"], "handoff": ["jump"], "handoff/leave": [], "last": ["handoff"]}.items()
    )
    assert found["wrapper/LangGraph"][0].startswith("own code")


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


def test_retries(tmp_path):
    run = recorded(user_graphs.flaky(0.04))
    assert list(run.attempts.query("node == 'call'").status) == ["failed", "failed", "ok"]
    assert run.attempts.retry.sum() >= 0.06
    run.save(tmp_path / "flow.yaml")
    assert stepgap.load(tmp_path / "flow.yaml").root.spec.nodes["call"].fail.first == 2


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


def test_an_interrupt_and_its_resume_are_one_run():
    nodes = {"ask": lambda state: {"log": [interrupt(SECRET)]}, "send": work(0)}
    graph = build(nodes, [(START, "ask"), ("ask", "send")]).compile(checkpointer=InMemorySaver())
    one, other = ({"configurable": {"thread_id": name}} for name in "12")
    with stepgap.record() as run:
        graph.invoke(start(), one)
        graph.invoke(start(), other)
        time.sleep(0.1)
        graph.invoke(Command(resume="yes"), one)
        graph.invoke(Command(resume="yes"), other)
    tried = run.attempts.query("run == 0")
    assert [*zip(tried.node, tried.status, strict=True)] == [
        ("ask", "paused"),
        ("ask", "ok"),
        ("send", "ok"),
    ]
    assert list(run.runs.pause >= 0.1) == [True, True]


def test_a_breakpoint_is_a_pause_and_a_new_question_is_a_new_run():
    graph = build({"a": work(0), "b": work(0)}, [(START, "a"), ("a", "b")])
    graph = graph.compile(checkpointer=InMemorySaver(), interrupt_before=["b"])
    with stepgap.record() as run:
        for state in (start(), None, start(), None, start()):
            graph.invoke(state, {"configurable": {"thread_id": "1"}})
    assert sizes(run) == [2, 2]
    assert any("1 run still waiting for a person" in note for note in run.notes)


@pytest.mark.skipif(releases.installed() < releases.TIMEOUTS, reason="it has no time-outs")
def test_time_outs_are_failed_attempts():
    async def slow(state):
        await asyncio.sleep(30)

    graph = build({}, [(START, "slow")])
    graph.add_node(
        slow,
        timeout=0.02,
        retry_policy=RetryPolicy(0.01, max_attempts=2, jitter=False, retry_on=Exception),
    )
    with pytest.raises(Exception, match="time"), stepgap.record() as run:
        CALLS["ainvoke"](graph.compile())
    assert list(run.attempts.status) == ["failed", "failed"]


def test_a_caught_failure_replays_as_a_success():
    inner = build({"bad": lambda state: 1 / 0}, [(START, "bad")]).compile()

    def careful(state):
        with contextlib.suppress(ZeroDivisionError):
            inner.invoke(state)

    run = recorded(build({"careful": careful}, [(START, "careful")]).compile())
    assert list(stepgap.compare(run, ["ready", "langgraph-sim"]).summary.failed) == [0, 0]


def test_a_cache_hit_keeps_the_order(tmp_path):
    graph = build({"p": lambda state: None, "b": work(0)}, [(START, "p"), ("p", "a"), ("a", "b")])
    graph = graph.add_node("a", work(0), cache_policy=CachePolicy()).compile(cache=InMemoryCache())
    graph.invoke(start())
    assert edges(recorded(graph), tmp_path) == {"p": [], "b": ["p"]}


def test_a_slow_entry_router_and_a_slow_reader(tmp_path):
    graph = build({"a": work(0), "b": work(0)}, [("a", "b")])
    graph = graph.add_conditional_edges(START, lambda state: time.sleep(0.05) or "a").compile()
    with stepgap.record() as run:
        for _ in graph.stream(start()):
            time.sleep(0.1)
    assert edges(run, tmp_path)["a"] == ["__start__"]
    assert latency(run, "langgraph-sim") >= 0.25 > latency(run, "ready")


def test_a_cancelled_run_is_no_success():
    graph = build({"a": work(0), "b": work(30)}, [(START, "a"), ("a", "b")]).compile()
    with pytest.raises(TimeoutError), stepgap.record() as run:
        asyncio.run(asyncio.wait_for(graph.ainvoke(start()), 0.3))
    assert (run.summary.runs[0], run.summary.failed[0]) == (1, 1)
    with stepgap.record() as run:
        next(half_read := graph.stream(start()))
    half_read.close()
    assert run.summary.failed[0] == 1


def test_the_functional_apis_tasks_are_seen(tmp_path):
    @task
    async def write(seconds):
        await asyncio.sleep(seconds)

    @entrypoint()
    async def flow(_):
        await asyncio.gather(write(0.05), write(0.1))
        await write(0.05)

    with stepgap.record() as run:
        asyncio.run(flow.ainvoke(1))
    assert sum("write" in node for node in run.attempts.node) == 3
    assert 0.15 <= latency(run, "ready") <= run.summary.p50[0]


def test_functional_tasks_are_seen_on_both_sides_of_a_pause():
    nap = task(name="nap")(lambda seconds: time.sleep(seconds))

    @entrypoint(checkpointer=InMemorySaver())
    def flow(_):
        nap(0.05).result()
        interrupt(SECRET)
        nap(0.05).result()

    with stepgap.record() as run:
        flow.invoke(1, config := {"configurable": {"thread_id": "1"}})
        time.sleep(0.2)
        flow.invoke(Command(resume=True), config)
    assert sum("nap" in node for node in set(run.attempts.node)) == 2
    assert 0.3 <= latency(run, "ready") <= run.summary.p50[0]


def test_a_replay_puts_no_barrier_between_functional_tasks():
    @task
    async def nap(seconds):
        await asyncio.sleep(seconds)

    async def in_turn():
        await nap(0.05)
        await asyncio.gather(nap(0.1), nap(0.2))
        await nap(0.05)

    @entrypoint()
    async def flow(_):
        await asyncio.gather(nap(0.5), in_turn())
        await nap(0.05)

    with stepgap.record() as run:
        asyncio.run(flow.ainvoke(1))
    assert sum("nap" in node for node in run.attempts.node) == 6
    assert 0.55 <= latency(run, "ready") == latency(run, "pregel") <= run.summary.p50[0]


def test_staggered_calls_in_a_node_meet_no_barrier():
    inner = build({"a": work(0.2)}, [(START, "a")]).compile()

    async def call(delay):
        await asyncio.sleep(delay)
        await inner.ainvoke(start())

    async def both(state):
        await asyncio.gather(call(0), call(0.1))

    run = recorded(build({"both": both}, [(START, "both")]).compile(), "ainvoke")
    assert 0.29 <= latency(run, "ready") == latency(run, "pregel") <= run.summary.p50[0]


def test_calls_to_models_and_tools_are_kept_by_name():
    usage = {"input_tokens": 7, "output_tokens": 2, "total_tokens": 9}
    model = GenericFakeChatModel(messages=iter([AIMessage(SECRET, usage_metadata=usage)]))
    asking = build({"ask": lambda state: model.invoke(SECRET) and None}, [(START, "ask")])

    def calls(graph):
        (run,) = stepgap.load(recorded(graph)).runs
        made = [call for one in run.walk() for call in one.attempts[0].calls]
        return [(call.kind, call.name, call.input_tokens, call.output_tokens) for call in made]

    assert calls(asking.compile()) == [("model", "GenericFakeChatModel", 7, 2)]
    assert calls(user_graphs.tool_loop(0)) == [("tool", "search", None, None)] * 2


# Many runs.


def test_each_call_is_a_run_with_a_shape_of_its_own():
    graph, needs = counting(0.005), [2] * 16 + [10] * 4
    with stepgap.record() as run:
        for need in needs:
            graph.invoke({"need": need})
    assert sizes(run) == needs
    assert run.summary.runs[0] == 20
    replayed = stepgap.compare(run, ["ready"]).runs.latency
    assert (replayed >= np.multiply(needs, 0.005)).all()
    assert (replayed <= run.runs.latency).all()


def test_calls_at_once_are_runs_of_their_own():
    graph = counting(0.01)

    async def all_at_once():
        async with stepgap.record() as run:
            await asyncio.gather(*(graph.ainvoke({"need": need}) for need in (3, 1, 2)))
        return run

    assert sorted(sizes(asyncio.run(all_at_once()))) == [1, 2, 3]


def test_blocks_at_once_each_keep_their_own_and_can_be_pooled():
    graph = counting(0.01)

    async def request(need):
        async with stepgap.record() as run:
            await graph.ainvoke({"need": need})
        return run

    async def server():
        return await asyncio.gather(request(3), request(1))

    with ThreadPoolExecutor(2) as pool:
        runs = [run for both in pool.map(asyncio.run, [server(), server()]) for run in both]
    assert [*map(sizes, runs)] == [[3], [1], [3], [1]]
    assert sorted(sizes(runs)) == [1, 1, 3, 3]
    assert stepgap.compare(runs[0], ["ready"], timings=runs).summary.runs[0] == 4


def test_an_outer_block_sees_what_inner_ones_do():
    graph, inner = counting(0), []

    def node(state):
        with stepgap.record() as own:
            graph.invoke({"need": 3})
        inner.append(own)

    with stepgap.record() as outer:
        graph.invoke({"need": 1})
        with stepgap.record() as middle:
            graph.invoke({"need": 2})
    assert (sizes(outer), sizes(middle)) == ([1, 2], [2])
    (whole,) = stepgap.load(recorded(build({"n": node}, [(START, "n")]).compile())).runs
    assert [one.name for one in whole.walk()].count("agent") == 3
    assert sizes(inner[0]) == [3]


def test_different_graphs_are_not_pooled():
    graph = counting(0)
    with stepgap.record() as run:
        user_graphs.classic(0).invoke(start())
        graph.invoke({"need": 1})
        counting(0).invoke({"need": 2})  # built again, but the same
    assert sizes(run) == [1, 2]
    assert any("Other graphs are left out" in note for note in run.notes)


@pytest.mark.parametrize("name", ["runs.json.gz", "runs.json"])
def test_many_runs_are_saved_and_read_back(tmp_path, cli, name):
    graph = counting(0.002)
    with stepgap.record() as run:
        for need in (1, 4, 2):
            graph.invoke({"need": need, "log": [SECRET]})
    run.save(path := tmp_path / name)
    assert json_of(stepgap.load(path).runs) == json_of(stepgap.load(run).runs)
    assert list(stepgap.compare(path, ["recorded"]).runs.latency) == list(run.runs.latency)
    assert json.loads(cli("compare", path, "--json")[1])["engines"][0]["runs"] == 3
    raw = path.read_bytes()
    assert SECRET.encode() not in (gzip.decompress(raw) if name.endswith("gz") else raw)


def test_a_table_of_runs_gives_a_recorded_cycle_each_runs_own_count(write):
    with stepgap.record() as run:
        counting(0).invoke({"need": 2})
    rows = [f"{number},agent,0.02\n" * need for number, need in enumerate([1, 2, 10])]
    table = write("run,node,duration\n" + "".join(rows), "runs.csv")
    replayed = stepgap.compare(run, ["ready"], timings=[table])
    assert list(replayed.runs.latency) == pytest.approx([0.02, 0.04, 0.2])


def test_a_sub_agents_span_does_not_land_on_its_inner_namesakes(write):
    inner = counting(0)
    graph = build({"agent": lambda state: inner.invoke({"need": 3}) and None}, [])
    graph.add_conditional_edges(START, lambda state: [Send("agent", {})] * 2)
    spans = [("root", None, "main", 0, 3)]
    for key in "AB":
        spans += [(key, "root", "agent", 0, 3), (f"{key}-graph", key, "helper", 0, 3)]
        spans += [(f"{key}{n}", f"{key}-graph", "agent", n, n + 1) for n in range(3)]
    rows = [
        {"traceId": "t", "id": id, "parentObservationId": parent, "name": name}
        | {"startTime": f"2026-01-01T00:00:0{a}Z", "endTime": f"2026-01-01T00:00:0{b}Z"}
        for id, parent, name, a, b in spans
    ]
    log = write(json.dumps({"data": rows}), "langfuse.json")
    replayed = stepgap.compare(recorded(graph.compile()), ["ready"], timings=[log])
    assert replayed.summary.p50[0] == pytest.approx(3, abs=0.1)
    assert not any("contradicts" in note for note in replayed.notes)


def test_only_the_block_is_recorded():
    graph = user_graphs.classic(0)
    with stepgap.record() as run, ThreadPoolExecutor(1) as pool:
        pool.submit(graph.invoke, start()).result()
        with pytest.raises(stepgap.InputError, match="has not ended"):
            print(run)
    graph.invoke(start())
    with pytest.raises(stepgap.InputError, match=r"(?s)no LangGraph node.*copy_context"):
        print(run)
    with stepgap.record() as run, ThreadPoolExecutor(1) as pool:
        pool.submit(contextvars.copy_context().run, graph.invoke, start()).result()
    assert sizes(run) == [5]


def test_each_entry_of_advice_on_one_run_holds_the_changed_scenario():
    entries = stepgap.advise(recorded(user_graphs.classic(0.2))).entries
    assert {"group", "node"} <= {entry["kind"] for entry in entries}
    for entry in entries:  # a scenario does not hold what was unexplained
        assert 0.8 < latency(entry["scenario"], "langgraph-sim") / entry["p95_after"] < 1.001
        assert latency(entry["scenario"], "ready") < entry["p95_before"] - 0.05


def test_a_recording_gives_traces_their_graph(tmp_path):
    graph = user_graphs.classic(0)
    steps = [("Q", 1, 0, 1), ("A", 2, 1, 2), ("B", 2, 1, 4), ("C", 3, 4, 5), ("E", 4, 5, 5)]
    at = "2026-01-01T00:00:0{}Z".format
    root = {"id": "root", "trace_id": "root", "run_type": "chain", "name": "LangGraph"}
    rows = [root | {"start_time": at(0), "end_time": at(5)}]
    for name, step, begin, end in steps:
        triggers = ["join:B+C:E"] if name == "E" else [f"branch:to:{name}"]
        about = {"langgraph_checkpoint_ns": f"{name}:1", "langgraph_step": step}
        about |= {"langgraph_node": name, "langgraph_triggers": triggers}
        own = {"id": name, "parent_run_id": "root", "name": name, "extra": {"metadata": about}}
        rows.append(root | own | {"start_time": at(begin), "end_time": at(end)})
    (path := tmp_path / "runs.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert latency(path, "ready") == 5  # C may have needed B
    assert latency(recorded(graph), "ready", timings=path) == 4


def test_a_call_that_runs_no_node_is_not_called_missing():
    graph = build({"a": work(0)}, [(START, "a")]).compile(checkpointer=InMemorySaver())
    graph.invoke(start(), config := {"configurable": {"thread_id": "1"}})
    with stepgap.record() as run:
        graph.invoke(None, config)  # it has ended already
    with pytest.raises(stepgap.InputError, match="a graph was called"):
        print(run)
