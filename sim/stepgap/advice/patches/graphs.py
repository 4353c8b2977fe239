"""The rewirings on a compiled graph. A patch prints these functions as they stand.

Each returns a new graph, and leaves the one that it is given as it was. stepgap never calls them
from here: it runs the printed text.
"""

import operator
from copy import copy
from dataclasses import replace
from typing import Any, TypedDict

from langchain_core.runnables import RunnableLambda
from langgraph.channels import BinaryOperatorAggregate, LastValue
from langgraph.config import get_config
from langgraph.graph import StateGraph
from langgraph.runtime import get_runtime
from langgraph.types import Command

from stepgap.advice.patches.edges import START, joined_edges, parallel_edges, split_edges
from stepgap.engines.langgraph.internals import (
    CHANGED,
    EXIT,
    OWN,
    KeepWrites,
    check_private_names,
    stream_through,
)


def edges_of(graph: Any) -> Any:
    """Plain edges and list edges, each as (sources, target)."""
    return {((s,), target) for s, target in graph.builder.edges} | graph.builder.waiting_edges


def builder_of(graph: Any, names: Any, edges: Any) -> Any:
    """A new builder with the graph's state, these of its nodes, their routers, and these edges."""
    old = graph.builder
    new = StateGraph(old.state_schema, old.context_schema)
    for key in ("input_schema", "output_schema", "schemas", "channels", "managed"):
        setattr(new, key, copy(getattr(old, key)))
    new.branches.update({name: old.branches[name] for name in names if name in old.branches})
    new.nodes = {name: copy(spec) for name, spec in old.nodes.items() if name in names}
    new.edges = {(sources[0], target) for sources, target in edges if len(sources) == 1}
    new.waiting_edges = {edge for edge in edges if len(edge[0]) > 1}
    wiring = sorted(edges), sorted(names)  # a cached result holds the edges that it took
    for spec in new.nodes.values():
        if own := spec.cache_policy:
            spec.cache_policy = replace(own, key_func=lambda s, p=own: f"{wiring, p.key_func(s)}")
    return new


def rebuilt(graph: Any, builder: Any, names: Any) -> Any:
    """Compile with the graph's checkpointer, store, cache and config, and these breakpoints."""
    new, wired = copy(graph), builder.compile()
    for key in ("builder", "nodes", "channels", "trigger_to_nodes"):
        setattr(new, key, getattr(wired, key))
    for key in ("interrupt_before_nodes", "interrupt_after_nodes"):
        stops = getattr(graph, key)
        setattr(new, key, [n for n in names if n != START and (stops == "*" or n in stops)])
    return new


def group(graph: Any, name: str, members: list[str], at_once: bool = False) -> Any:
    """Run the members as one node, with steps of their own. It returns only their updates."""
    check_private_names(graph)
    old, others = graph.builder, [node for node in graph.nodes if node not in members]
    outer_edges, inner_edges = split_edges(edges_of(graph), name, members, at_once)
    keys = TypedDict("Keys", dict.fromkeys([*old.channels, OWN], Any))  # type: ignore[misc]
    reducers = {k: c.operator for k, c in old.channels.items() if hasattr(c, "operator")}

    inner = builder_of(graph, members, inner_edges)
    routers = [router for own in inner.branches.values() for router in own.values()]
    exits = {to for router in routers for to in (router.ends or {}).values()}
    exits |= {to for node in members for to in old.nodes[node].ends or ()}
    for node in exits.intersection(others):
        inner.add_node(node, lambda _: None)  # never runs: the parent takes the way out
    for key, reducer in (reducers | {OWN: operator.add}).items():
        inner.channels[key] = BinaryOperatorAggregate(Any, reducer)  # starts as its input is
    inner.schemas[keys] = inner.channels
    inner.input_schema = inner.output_schema = keys
    subgraph = rebuilt(graph, inner, members)
    subgraph.name, subgraph.checkpointer, subgraph.config = name, None, None
    subgraph.output_channels = [*graph.stream_channels_list, OWN]
    for node in members:
        subgraph.nodes[node].writers.append(KeepWrites(old.channels, members))

    def call(how: Any, state: Any) -> Any:
        state = {k: copy(v) if k in reducers else v for k, v in state.items()}  # some work in place
        return how(state | {OWN: []}, stream_through(get_config()), context=get_runtime().context)

    def result(state: Any) -> Any:
        if not state[OWN]:
            raise RuntimeError(CHANGED)
        writes = [write for of_one_task in state[OWN] for write in of_one_task]
        last = {key: at for at, (key, _) in enumerate(writes)}
        update = [
            (key, value)
            for at, (key, value) in enumerate(writes)
            if key != EXIT and (at == last[key] or not isinstance(old.channels[key], LastValue))
        ]
        return Command(update=update, goto=[value for key, value in writes if key == EXIT])

    async def arun(state: Any) -> Any:
        return result(await call(subgraph.ainvoke, state))

    node = RunnableLambda(lambda state: result(call(subgraph.invoke, state)), arun, "group")
    node.deps = [subgraph]  # for get_state() and get_graph() to find
    outer = builder_of(graph, others, outer_edges)
    outer.schemas[keys] = old.channels
    outer.add_node(name, node, input_schema=keys, destinations=tuple(exits - {*members}))
    return rebuilt(graph, outer, others)


def together(graph: Any, row: list[str]) -> Any:
    """Start these nodes, which now run in a row, at once."""
    builder = builder_of(graph, graph.nodes, parallel_edges(edges_of(graph), row))
    return rebuilt(graph, builder, graph.nodes)


def join(graph: Any, node: str, inputs: list[str], defer: bool = False) -> Any:
    """Run a node once for these inputs: by a list edge, or by waiting until nothing else runs."""
    builder = builder_of(graph, graph.nodes, joined_edges(edges_of(graph), node, inputs, not defer))
    builder.nodes[node].defer |= defer
    return rebuilt(graph, builder, graph.nodes)


def inside(graph: Any, path: list[str], rewiring: Any, *arguments: Any, **flags: bool) -> Any:
    """Make a rewiring in the subgraph that these node names lead to."""
    if not path:
        return rewiring(graph, *arguments, **flags)
    builder = builder_of(graph, graph.nodes, edges_of(graph))
    spec = builder.nodes[path[0]]
    spec.runnable = inside(spec.runnable, path[1:], rewiring, *arguments, **flags)
    return rebuilt(graph, builder, graph.nodes)


def limit(graph: Any, tasks: int) -> Any:
    """Let so many tasks run at once, also where a call's own config asks for fewer."""

    def change(config: Any, options: Any) -> Any:
        own = config.get("max_concurrency") or 0
        return config | {"max_concurrency": max(own, tasks)}, options

    return with_calls(graph, change)


def durability(graph: Any, mode: str) -> Any:
    """Write checkpoints in this mode, whichever a call names."""
    return with_calls(graph, lambda config, options: (config, options | {"durability": mode}))


def with_calls(graph: Any, change: Any) -> Any:
    """A copy on which `change` gives each call's config and options. `invoke` calls `stream`."""

    class Patched(type(graph)):  # type: ignore[misc]
        def stream(self, input: Any, config: Any = None, **options: Any) -> Any:
            config, options = change(config or {}, options)
            return super().stream(input, config, **options)

        def astream(self, input: Any, config: Any = None, **options: Any) -> Any:
            config, options = change(config or {}, options)
            return super().astream(input, config, **options)

    new = copy(graph)
    new.__class__ = Patched
    return new
