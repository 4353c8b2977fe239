"""What stepgap relies on in SimPy, LangGraph and Graphon that they do not promise to keep.

If one of these fails after an upgrade, mend the one module that its message names.
"""

import inspect
import operator
import re
from pathlib import Path
from typing import Annotated, TypedDict

import pytest
import simpy
from langchain_core.callbacks import BaseCallbackHandler
from langgraph.graph import START, StateGraph
from langgraph.types import Send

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
    raise_error = True

    def __init__(self):
        self.starts = []

    def on_chain_start(self, *_, name=None, metadata=None, **__):
        self.starts.append((name, metadata, internals.Caller.of_callback()))


def watched(graph, **config):
    graph.invoke({"done": 0}, {"callbacks": [watcher := Watcher()], **config})
    return watcher.starts


def test_langgraph_shows_a_callback_its_graph():
    _, _, caller = watched(graph := joined(), max_concurrency=3)[0]
    assert (caller.graph, caller.sync, caller.max_concurrency) == (graph, True, 3), LANGGRAPH


def test_langgraph_shows_a_callback_each_tasks_edges():
    tasks = [start for start in watched(joined()) if start[0] in "ABES"]
    try:
        written = {name: [channel for channel, _ in caller.writes] for name, _, caller in tasks}
    except (LookupError, AttributeError) as error:
        pytest.fail(f"{LANGGRAPH} ({error!r})")
    assert [*filter(None, map(internals.joined_nodes, written["A"]))] == [{"A", "B"}], LANGGRAPH
    sent = [(name, internals.send_index(about["langgraph_path"])) for name, about, _ in tasks]
    assert {*sent} == {("A", None), ("B", None), ("E", None), ("S", 0), ("S", 1)}, LANGGRAPH


def test_langgraph_writes_a_failure_to_its_error_channel_and_names_its_handler():
    graph = StateGraph(State).add_node("A", lambda _: 1 / 0, error_handler=lambda _: {})
    starts = {name: caller for name, _, caller in watched(graph.add_edge(START, "A").compile())}
    assert internals.ERROR_HANDLER + "A" in starts, LANGGRAPH
    assert internals.ERROR in dict(starts["A"].writes), LANGGRAPH


def test_langgraph_reads_a_managed_value_for_each_step():
    steps = []
    joined(**dict.fromkeys("AE", lambda state: steps.append(state["step"]))).invoke({"done": 0})
    assert steps == [1, 2], LANGGRAPH


def test_a_list_edge_can_be_made_to_checkpoint_a_copy():
    internals.mend_list_edges(graph := joined())
    (edge,) = (one for name, one in graph.channels.items() if internals.joined_nodes(name))
    saved = edge.checkpoint()
    edge.update(["A"])
    assert (saved, edge.checkpoint()) == (set(), {"A"}), LANGGRAPH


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
        (r"__pregel_|_getframe|NamedBarrierValue|ManagedValue", "engines/langgraph/internals.py"),
        (r"def _run\(self|\._run\(|_resume_container", "engines/graphon/real/internals.py"),
    ],
)
def test_each_librarys_private_names_stand_in_one_module(private, home):
    package = Path(stepgap.__file__).parent
    found = [p for p in package.rglob("*.py") if re.search(private, p.read_text("utf-8"))]
    assert found == [package / home]
