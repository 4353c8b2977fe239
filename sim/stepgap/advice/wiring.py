"""LangGraph code for the graphs that grouping changes. Users' text enters only through repr()."""

import re
from collections import defaultdict
from collections.abc import Iterator

from stepgap.advice.conditions import Conditions
from stepgap.advice.edits import free_name
from stepgap.scenario.graph import Node, Scenario

_HEAD = """\
# nodes: your function or compiled subgraph for each name. routers: for each node that branches,
# a function from the state to its option. outputs: for each new group, a TypedDict of just the
# keys that it writes; without one it writes every key back, and clashes with its neighbours.
from langgraph.graph import START, StateGraph"""


def source(scenario: Scenario, new: set[str]) -> str:
    """One function for each graph that holds any of the `new` groups."""
    hosts = [
        graph
        for graph in scenario.nodes
        if graph.name not in new and any(child.name in new for child in graph.children)
    ]
    functions = [_HEAD]
    for number, host in enumerate(hosts, 1):
        name = f"build_inner_{number}" if host.parent else "build"
        body = [f"# The inside of {_key(host, new)!r}."] if host.parent else []
        body += [*_graph(host, "graph", new), "return graph"]
        lines = [f"def {name}(State, nodes, routers, outputs):", *body]
        functions.append("\n    ".join(lines))
    return "\n\n\n".join(functions) + "\n"


def _key(node: Node, new: set[str]) -> str:
    """Its path before grouping."""
    return "/".join(name for name in node.names if name not in new)


def _graph(graph: Node, variable: str, new: set[str]) -> Iterator[str]:
    taken = {"__start__", "__end__", "__interrupt__"}
    names = {node: free_name(re.sub("[:|]", "_", node.name), taken) for node in graph.children}
    inner = {node: f"group_{node.index}" for node in graph.children if node.name in new}
    for node, own in inner.items():
        yield from _graph(node, own, new)
    output = f", output_schema=outputs.get({graph.name!r})" if graph.name in new else ""
    yield f"{variable} = StateGraph(State{output})"
    for node, name in names.items():
        action = f"{inner[node]}.compile()" if node in inner else f"nodes[{_key(node, new)!r}]"
        defer = ", defer=True" if node.spec.defer else ""
        yield f"{variable}.add_node({name!r}, {action}{defer})"
    when = Conditions(graph)
    for node in graph.children:
        yield from _edges_into(node, variable, names, when)
        if routes := _routes(node, names):
            router = f"lambda state: {routes!r}[routers[{_key(node, new)!r}](state)]"
            yield f"{variable}.add_conditional_edges({names[node]!r}, {router})"


def _edges_into(
    node: Node, variable: str, names: dict[Node, str], when: Conditions
) -> Iterator[str]:
    """A list edge never fires if a source is skipped, so each branch gets its own."""
    if not node.inputs:
        yield f"{variable}.add_edge(START, {names[node]!r})"
    together, routed = defaultdict(list), 0
    for source, handles in node.inputs.items():
        if handles is None:
            together[when.runs(source)].append(names[source])
        else:
            routed += 1
    if len(together) + routed > 1:
        yield f"# {names[node]!r} runs for each branch that reaches it: guard it if several can."
    for sources in together.values():
        yield f"{variable}.add_edge({sources if sources[1:] else sources[0]!r}, {names[node]!r})"


def _routes(node: Node, names: dict[Node, str]) -> dict[str, list[str]]:
    routes = {
        handle or "ok": [names[to] for to in node.successors if handle in (to.inputs[node] or ())]
        for handle in node.spec.handles
    }
    return routes if any(routes.values()) else {}
