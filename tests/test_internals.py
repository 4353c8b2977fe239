"""What stepgap relies on in SimPy, LangGraph and Graphon that they do not promise to keep.

If one of these fails after an upgrade, mend the one module that its message names.
"""

import asyncio
import inspect
import operator
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, TypedDict

import pytest
import simpy
from langchain_core.callbacks import BaseCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send

import stepgap
from helpers import needs_graphon
from stepgap.engines.langgraph import internals
from stepgap.kernel.timers import Timer

SIMPY = "SimPy's insides have changed: mend kernel/timers.py"
LANGGRAPH = "LangGraph's insides have changed: mend engines/langgraph/internals.py"
GRAPHON = "Graphon's insides have changed: mend engines/graphon/real/internals.py"


def test_simpy_runs_a_bare_timer():
    env, rung, timer = simpy.Environment(), [], Timer()
    timer.callbacks = [lambda _: rung.append(env.now)]
    env.schedule(timer, delay=3)
    try:
        env.run()
    except AttributeError as error:
        pytest.fail(f"{SIMPY} ({error})")
    assert rung == [3], SIMPY


class State(TypedDict, total=False):
    done: Annotated[int, operator.add]
    step: Annotated[int, internals.read_when_queued(lambda step: step)]


def joined(**nodes):
    """A and B, then a list edge to E, which sends two tasks to S."""
    graph = StateGraph(State)
    for name in "ABES":
        graph.add_node(name, nodes.get(name, lambda _: {"done": 1}))
    graph.add_edge(START, "A").add_edge(START, "B").add_edge(["A", "B"], "E")
    return graph.add_conditional_edges("E", lambda _: [Send("S", {}), Send("S", {})]).compile()


class Watcher(BaseCallbackHandler):
    """Reads `what(caller)` at each start, while LangGraph's own code is still at that point."""

    raise_error = run_inline = True

    def __init__(self, what):
        self.what, self.starts = what, []

    def on_chain_start(self, *_, name=None, metadata=None, **__):
        try:
            self.starts.append((name, metadata, self.what(name, internals.Caller.of_callback())))
        except (LookupError, AttributeError, TypeError) as error:
            pytest.fail(f"{LANGGRAPH} ({error!r})")


def watched(graph, what, config=None, **options):
    graph.invoke(
        {"done": 0}, {"callbacks": [watcher := Watcher(what)], **(config or {})}, **options
    )
    return watcher.starts


def test_langgraph_shows_a_callback_its_graph():
    graph = joined().copy({"checkpointer": (saver := InMemorySaver())})
    config = {"max_concurrency": 3, "configurable": {"thread_id": 7}}

    def what(_, caller):
        return caller.graph and (caller.graph, caller.graph_call(), caller.checkpointer, caller)

    (_, _, (found, call, its_saver, caller)), *others = watched(
        graph, what, config, durability="exit", interrupt_before=["S"]
    )
    assert (found, its_saver) == (graph, saver), LANGGRAPH
    assert (call.sync, call.cap, call.durability) == (True, 3, "exit"), LANGGRAPH
    assert call.joins == ((("A", "B"), "E"),), LANGGRAPH
    assert internals.saved_as(next(saver.list(None)).config) in caller.saves_as, LANGGRAPH
    assert caller.at_breakpoint, LANGGRAPH
    assert not any(seen for _, _, seen in others), LANGGRAPH


def test_langgraph_shows_a_callback_each_tasks_edges():
    graph = joined(A=lambda _: Command(goto="S"))
    starts = watched(graph, lambda name, caller: name in "ABES" and caller.writes)
    tasks = [start for start in starts if start[0] in "ABES"]
    targets = {name: internals.targets(writes) for name, _, writes in tasks}
    expected = {"A": (["S"], []), "B": ([], []), "E": ([], ["S", "S"]), "S": ([], [])}
    assert targets == expected, LANGGRAPH
    sent = {internals.send_index(about["langgraph_path"]) for _, about, _ in tasks}
    assert sent == {None, 0, 1}, LANGGRAPH


def test_langgraphs_builder_tells_the_kinds_of_node_apart():
    async def coroutine(_):
        return {}

    graph = StateGraph(State).add_node(coroutine, defer=True).add_node("inner", joined())
    kinds = map(internals.node_kind, graph.add_node("plain", lambda _: {}).nodes.values())
    assert [*kinds] == [(True, False, False), (False, True, False), (False, False, True)], LANGGRAPH


def test_a_threads_frames_show_which_node_it_is_in():
    found = []

    async def node(_):
        found.append(internals.running_namespace(threading.get_ident()))
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(3))
        found.append(internals.default_threads(asyncio.get_running_loop()))

    asyncio.run(joined(B=node).ainvoke({"done": 0}))
    assert (found[0].partition(":")[0], found[1]) == ("B", 3), LANGGRAPH


def test_langgraph_reads_a_managed_value_for_each_step():
    steps = []
    joined(**dict.fromkeys("AE", lambda state: steps.append(state["step"]))).invoke({"done": 0})
    assert steps == [1, 2], LANGGRAPH


def test_a_list_edge_can_be_made_to_checkpoint_a_copy():
    graph = joined().builder.add_node("D", lambda _: {}, defer=True).add_edge(["A", "B"], "D")
    internals.mend_list_edges(graph := graph.compile())
    edges = [graph.channels[f"join:A+B:{node}"] for node in "ED"]
    saved = [edge.checkpoint() for edge in edges]
    for edge in edges:
        edge.update(["A"])
    assert saved == [set(), (set(), False)], LANGGRAPH
    assert [edge.checkpoint() for edge in edges] == [{"A"}, ({"A"}, False)], LANGGRAPH


@needs_graphon
def test_graphon_still_has_the_methods_that_nodes_hook():
    from graphon.nodes.base.node import Node
    from graphon.nodes.iteration.iteration_node import IterationNode
    from graphon.nodes.loop.loop_node import LoopNode

    assert "_run" in vars(Node), GRAPHON
    for container in (IterationNode, LoopNode):
        assert "_resume_container_events" in vars(container), GRAPHON
        parameters = inspect.signature(container._resume_container_events).parameters
        assert [*parameters] == ["self", "result"], GRAPHON


@pytest.mark.parametrize(
    ("private", "home"),
    [
        (r"\b_ok\b|StopSimulation", "kernel/timers.py"),
        # Traces carry `__pregel_push` as data, and are read without LangGraph.
        (r"__pregel_(?!push)|_getframe|_current_frames", "engines/langgraph/internals.py"),
        (r"NamedBarrierValue|ManagedValue|branch:to:\"", "engines/langgraph/internals.py"),
        (r"def _run\(self|\._run\(|_resume_container", "engines/graphon/real/internals.py"),
    ],
)
def test_each_librarys_private_names_stand_in_one_module(private, home):
    package = Path(stepgap.__file__).parent
    found = [p for p in package.rglob("*.py") if re.search(private, p.read_text("utf-8"))]
    assert found == [package / home]
