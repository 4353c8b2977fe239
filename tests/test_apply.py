"""A change made on the user's own graph keeps all that the graph did, or is refused."""

import asyncio
import json
import operator
from collections import Counter
from typing import Annotated, TypedDict

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.tools import tool
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_store, get_stream_writer
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.runtime import get_runtime
from langgraph.store.memory import InMemoryStore
from langgraph.types import CachePolicy, Command, RetryPolicy, Send, interrupt
from pydantic import BaseModel

import stepgap
from patched import EDGES, State, classic, logs, played, slow, wired
from random_programs import printed
from stepgap.engines.langgraph import releases

FLOW = {"A": {"time": 1}, "B": {"time": 3}, "C": {"time": 1, "after": "A"}}
FLOW |= {"E": {"after": ["B", "C"]}}
START_STATE = {"log": ["question"], "cost": 100}


@pytest.fixture(scope="module")
def entry():
    """Group A and C."""
    return next(e for e in stepgap.advise({"nodes": FLOW}, "pregel").entries if "groups" in e)


@pytest.fixture(params=["invoke", "ainvoke"])
def call(request):
    if request.param == "invoke":
        return lambda graph, *given, **named: graph.invoke(*given, **named)
    return lambda graph, *given, **named: asyncio.run(graph.ainvoke(*given, **named))


def thread():
    return {"configurable": {"thread_id": "1"}}


@pytest.mark.parametrize("how", [stepgap.apply, printed])
def test_a_group_hands_over_only_its_own_updates(entry, call, how):
    graph = classic().compile()
    drawn = graph.get_graph().to_json()
    state = call(how(graph, json.loads(json.dumps(entry))), START_STATE)
    assert state == {"log": ["question", "A", "C", "B", "E"], "cost": 104}
    assert call(graph, START_STATE)["log"] == ["question", "A", "B", "C", "E"]
    assert graph.get_graph().to_json() == graph.builder.compile().get_graph().to_json() == drawn


def test_members_see_reducers_as_they_were_and_may_write_one_key_in_turn(entry, call):
    class Odd(TypedDict):
        wrapped: Annotated[list, lambda old, new: [*old, new]]
        in_place: Annotated[list, operator.iadd]
        most: Annotated[int, lambda old, new: new if not old else max(old, new)]
        plain: list

    def a(_):
        return {"wrapped": "a", "in_place": ["a"], "most": -7, "plain": ["a"]}

    def c(state):
        return {"plain": [*state["plain"], state["wrapped"], state["most"]]}

    graph = wired({"A": a, "C": c, "B": lambda _: None, "E": lambda _: None}, EDGES, Odd).compile()
    state = call(stepgap.apply(graph, entry), {"wrapped": "q", "in_place": ["q"], "most": -5})
    assert (state["plain"], state["in_place"]) == (["a", ["q", "a"], -5], ["q", "a"])


@pytest.mark.parametrize("how", [stepgap.apply, printed])
def test_a_message_keeps_its_id_on_its_way_out_of_a_group(entry, call, how):
    """As a sub-agent does, C returns the messages that it was given along with its own."""
    nodes = dict.fromkeys("BE", lambda _: None) | {"A": lambda _: {"messages": ("user", "a")}}
    nodes["C"] = lambda state: {"messages": [*state["messages"], ("ai", "c")]}
    graph = how(wired(nodes, EDGES, MessagesState).compile(), entry)
    assert [one.content for one in call(graph, {"messages": ["q"]})["messages"]] == [*"qac"]


def test_a_pydantic_state_and_a_private_key(entry, call):
    class Model(BaseModel):
        log: Annotated[list, operator.add] = []
        size: int = 2

    class Private(TypedDict):
        secret: int

    def c(state: Private):
        return {"log": [state["secret"]]}

    nodes = {"A": lambda state: {"secret": state.size * 2}, "C": c, "B": logs("B"), "E": logs("E")}
    assert call(stepgap.apply(wired(nodes, EDGES, Model).compile(), entry), {})["log"][0] == 4


@pytest.mark.parametrize("rounds", [1, 5])
def test_loops_sends_and_commands_stay(entry, call, rounds):
    def c(state):
        done = state.get("x", 0) + 1 >= rounds
        update = {"log": ["C"], "x": state.get("x", 0) + 1}
        return Command(update=update, goto=[Send("S", {})] * 2 if done else "C")

    builder = wired({"A": logs("A"), "B": logs("B"), "C": c, "S": logs("S")}, EDGES[:3])
    state = call(stepgap.apply(builder.add_node("E", logs("E")).compile(), entry), {})
    assert Counter(state["log"]) == {"A": 1, "B": 1, "C": rounds, "S": 2}


def test_an_interrupt_inside_loses_and_repeats_nothing(entry, call):
    ran = []
    nodes = {"A": lambda _: ran.append("A") or {"cost": 1}, "C": lambda _: {"log": [interrupt(1)]}}
    graph = stepgap.apply(classic(**nodes).compile(checkpointer=InMemorySaver()), entry)
    assert [one.value for one in call(graph, START_STATE, thread())["__interrupt__"]] == [1]
    (task,) = (t for t in graph.get_state(thread(), subgraphs=True).tasks if t.interrupts)
    assert task.state.next == ("C",)
    state = call(graph, Command(resume="yes"), thread())
    assert (state, ran) == ({"log": ["question", "yes", "B", "E"], "cost": 103}, ["A"])


def test_breakpoints_still_stop(entry, call):
    ran = []
    nodes = {name: lambda _, name=name: ran.append(name) for name in "ACE"}
    stops = {"interrupt_before": ["C", "E"], "checkpointer": InMemorySaver()}
    graph = stepgap.apply(classic(**nodes).compile(**stops), entry)
    for given, expected in ((START_STATE, "A"), (None, "AC"), (None, "ACE")):
        call(graph, given, thread())
        assert "".join(ran) == expected


def test_retries_caches_config_context_and_the_store(entry, call):
    tries = Counter()

    def a(_, config):
        tries["A"] += 1
        own = config["configurable"]["user"], get_runtime().context["plan"]
        return {"log": [*own, get_store().get(("n",), "k").value["v"]]}

    def c(_):
        tries["C"] += 1
        if tries["C"] == 1:
            raise ConnectionError

    builder = wired({"B": logs("B"), "E": logs("E")}, [])
    builder.add_node("A", a, cache_policy=CachePolicy(key_func=lambda _: "same"))
    builder.add_node("C", c, retry_policy=RetryPolicy(initial_interval=0, jitter=False))
    for edge in EDGES:
        builder.add_edge(*edge)
    (store := InMemoryStore()).put(("n",), "k", {"v": "kept"})
    old = builder.compile(cache=InMemoryCache(), store=store).with_config(user="ada")
    new = stepgap.apply(old, entry)
    for graph in (new, new, old, new):  # neither may be served the other's edges
        state = call(graph, {}, context={"plan": "pro"})
        assert sorted(state["log"]) == ["B", "E", "ada", "kept", "pro"]
    assert tries == {"A": 2, "C": 5}


@pytest.mark.parametrize("subgraphs", [False, True])
def test_tokens_and_custom_events_stream_as_before(entry, subgraphs):
    def c(_):
        get_stream_writer()("halfway")
        return {"messages": [FakeListChatModel(responses=["hi"]).invoke("?")]}

    nodes = dict.fromkeys("ABE", lambda _: None) | {"C": c}
    graph = stepgap.apply(wired(nodes, EDGES, MessagesState).compile(), entry)
    options = {"stream_mode": ["custom", "messages"], "subgraphs": subgraphs}

    async def drained():
        return [chunk async for chunk in graph.astream({"messages": []}, **options)]

    for chunks in ([*graph.stream({"messages": []}, **options)], asyncio.run(drained())):
        custom, *tokens = (chunk[-1] for chunk in chunks)
        said = [(token.content, about["langgraph_node"]) for token, about in tokens]
        assert (custom, said) == ("halfway", [("h", "C"), ("i", "C")])


def test_the_updates_and_states_inside_a_group_stream_as_a_subgraphs_do(entry):
    graph = stepgap.apply(classic(C=lambda _: None).compile(), entry)
    chunks = graph.stream(START_STATE, stream_mode=["updates", "values"], subgraphs=True)
    assert [data for namespace, _, data in chunks if namespace] == [
        START_STATE,
        {"A": {"log": ["A"], "cost": 1}},
        after := {"log": ["question", "A"], "cost": 101},
        {"C": None},
        after,
    ]


@pytest.mark.skipif(releases.installed() < (1, 2), reason="older ones have neither")
def test_tool_events_and_typed_results_are_as_before(entry):
    class Model(BaseModel):
        log: Annotated[list, operator.add] = []

    @tool
    def look(text: str) -> str:
        """Gives it back."""
        return text

    nodes = dict.fromkeys("ABE", lambda _: None) | {"C": lambda _: {"log": [look.invoke("x")]}}
    graph = stepgap.apply(wired(nodes, EDGES, Model).compile(), entry)
    events = [one["event"] for one in graph.stream({}, stream_mode="tools")]
    assert events == ["tool-started", "tool-finished"]
    assert graph.invoke({}, version="v2").value == Model(log=["x"])


@pytest.mark.parametrize(
    ("name", "other"),
    [
        ('"branch:to:"', '"route:"'),
        ('"__pregel_read"', '"__read"'),
        ('"__pregel_stream"', '"__stream"'),
        ('"subgraphs"', '"nested"'),
        (".args[-1].writes,", ".args[-1].writes.copy(),"),
    ],
)
def test_a_patch_fails_loudly_where_langgraphs_private_names_are_not_its_own(entry, name, other):
    with pytest.raises(RuntimeError, match="private names"):
        printed(classic().compile(), {"patch": entry["patch"].replace(name, other)}).invoke({})


def test_two_patches_do_not_share_cached_edges(entry):
    builder = wired({name: logs(name) for name in "BCE"}, [])
    builder.add_node("A", logs("A"), cache_policy=CachePolicy())
    for edge in EDGES:
        builder.add_edge(*edge)
    graph = builder.compile(cache=InMemoryCache())
    row = entry | {"rewirings": [{"function": "together", "arguments": [["A", "C"]]}]}
    for one in (row, entry, row):
        assert sorted(stepgap.apply(graph, one).invoke({"x": 1})["log"]) == [*"ABCE"]


def test_names_stay_text():
    q, a, c, b = "Q'\"", "a\\", "{c}", "x') or exit() #"
    nodes = {q: {"choose": {"long": 1, "short": 0}}, "X": {"after": f"{q}.short"}}
    nodes |= {a: {"time": 1, "after": f"{q}.long"}, c: {"time": 1, "after": a}}
    nodes |= {b: {"time": 3, "after": f"{q}.long"}}
    found = next(e for e in stepgap.advise({"nodes": nodes}, "pregel").entries if "groups" in e)
    builder = wired({name: logs(name) for name in nodes}, [(START, q), (a, c)])
    builder.add_conditional_edges(q, lambda state: [a, b] if state["cost"] > 1 else "X")
    graph = printed(builder.compile(), found)
    assert graph.invoke({"cost": 1})["log"] == [q, a, c, b]
    assert graph.invoke({"cost": 0})["log"] == [q, "X"]


def test_a_graph_that_the_entry_does_not_fit_is_refused(entry):
    twice = wired({name: logs(name) for name in "ABCE"}, [*EDGES[:3], ("B", "E"), ("C", "E")])
    sent = wired({name: logs(name) for name in "ABCE"}, EDGES[1:])
    sent.add_conditional_edges(START, lambda _: [Send("A", {}), Send("A", {})])
    other = StateGraph(State).add_node("Z", logs("Z")).add_edge(START, "Z").add_edge("Z", END)
    for graph, why in (
        (twice.compile(), "E would run more or less often"),
        (sent.compile(), "A is started by Send"),
        (classic(C=lambda state: {"x": state["cost"]}).compile(), "C reads cost, which B writes"),
        (other.compile(), "no node named A"),
        (other, "not a compiled StateGraph"),
    ):
        with pytest.raises(stepgap.InputError, match=why):
            stepgap.apply(graph, entry)


def test_an_entry_is_data_and_never_code(entry):
    graph = classic().compile()
    assert stepgap.apply(graph, entry | {"patch": "raise SystemExit"}).invoke({})["cost"] == 4
    faster = stepgap.advise({"nodes": {"A": {"time": 1}}}, "pregel").entries[0]
    for bad, why in (
        (entry | {"rewirings": [{"function": "exit", "arguments": []}]}, "damaged"),
        (entry | {"rewirings": [{"function": "group", "arguments": ["G", [], False]}]}, "damaged"),
        (faster, "not to the graph"),
        ("group", "not an entry"),
    ):
        with pytest.raises(stepgap.InputError, match=why):
            stepgap.apply(graph, bad)


def test_a_higher_cap_is_set_on_the_graph():
    nodes = {name: {"time": 1} for name in "ABCE"}
    entries = stepgap.advise({"nodes": nodes}, "pregel:workers=1").entries
    raised = next(entry for entry in entries if entry["kind"] == "setting")
    nodes = {name: slow(name, 1) for name in "ABCE"}
    old = wired(nodes, [(START, name) for name in nodes]).compile()
    new = printed(old, raised)
    for cap, graph, seconds in ((1, old, 4), (1, new, 1), (None, new, 1)):
        assert played(graph, {}, {"max_concurrency": cap}) == ([*"ABCE"], seconds)


def test_a_looser_durability_is_set_on_the_graph(entry, call):
    engine = "langgraph-sim:durability=sync,persist=1s"
    entries = stepgap.advise({"nodes": FLOW}, engine).entries
    looser = next(one for one in entries if "durability(graph, 'exit')" in (one["patch"] or ""))
    old = classic().compile(checkpointer=InMemorySaver())
    new = stepgap.apply(stepgap.apply(old, looser), entry)
    # The input, the start and three steps; or only the end.
    for name, graph, checkpoints in (("old", old, 5), ("new", new, 1)):
        config = {"configurable": {"thread_id": name}}
        assert call(graph, START_STATE, config, durability="sync")["cost"] == 104
        assert len([*graph.get_state_history(config)]) == checkpoints


def test_the_command_writes_the_patch(cli, tmp_path):
    code, out, _ = cli("advise", "3s-vs-4s", "-e", "pregel", "--patch", tmp_path / "patch.py")
    assert (code, "graph = group(graph, 'A', ['A', 'C'])" in out) == (0, True)
    (first, *_) = stepgap.advise("3s-vs-4s", "pregel").entries
    assert (tmp_path / "patch.py").read_text() == first["patch"]
