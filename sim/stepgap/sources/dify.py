"""A Dify export (DSL). Only ids, types, titles, edges and scheduling options are read.

Everything else may be a prompt or a key, so no message here quotes a value. Options are numbered
for the same reason: a classifier's class names are prompts.
"""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from stepgap.errors import InputError, Place
from stepgap.scenario import values
from stepgap.scenario.graph import MAX_NESTING, Scenario
from stepgap.sources import assumptions, names
from stepgap.sources.lenient import mapping, mappings, text
from stepgap.text import listed, plural

_CONTAINERS = ("iteration", "loop")
_CHOOSERS = {"if-else": "case", "question-classifier": "class", "human-input": "action"}
_STRATEGIES = {"fail-branch": "branch", "default-value": "continue"}
_NODES: Place = ("workflow", "graph", "nodes")
_AGAIN = "export the app from Dify again"


@dataclass(eq=False)
class _Node:
    """A node of the export, with what is learnt about it on the way to a scenario."""

    id: str
    type: str
    title: str
    data: dict[str, Any]
    at: Place
    owners: list[str]  # the containers that it says it is in
    parent: "_Node | None" = None
    name: str = ""
    edges: list[tuple[str, "_Node"]] = field(default_factory=list)  # handle, target
    inputs: list[tuple["_Node", str]] = field(default_factory=list)
    options: dict[str, tuple[str, int]] = field(default_factory=dict)


def matches(data: Any) -> bool:
    """Whether a parsed file looks like a Dify export."""
    if not isinstance(data, dict) or "schemaVersion" in data:
        return False
    signs = {"app", "workflow", "model_config", "rag_pipeline"} & data.keys()
    # An export that lost its indentation has `nodes` at the top, and its prompts among the keys.
    return len(signs) > 1 if "nodes" in data else bool(signs)


def convert(data: dict[str, Any], name: str) -> Scenario:
    """The scenario for an export's workflow. Nodes that can never run are left out."""
    graph = mapping(mapping(data.get("workflow")).get("graph"))
    if not (nodes := _read_nodes(graph)):
        raise InputError(
            "this Dify app has no workflow graph: chat, agent and completion apps have none",
            "export a Workflow or a Chatflow app",
        )
    remarks = _connect(nodes, mappings(graph.get("edges")))
    members = defaultdict(list)
    for node in nodes.values():
        members[node.parent].append(node)
    kept = _reachable(members, None, depth=0)
    kept_set = set(kept)
    if lost := [n.title for n in nodes.values() if n not in kept_set and not _is_marker(n)]:
        remarks.insert(
            0, f"Left out, because no edge from the start leads there: {listed(lost, 50)}."
        )
    for node in kept:
        node.options = _options(node)
        for handle, target in node.edges:
            target.inputs.append((node, handle))
    # A container's start marker is its own entry, unless it is one input among several.
    kept = [n for n in kept if not _is_marker(n) or any(len(t.inputs) > 1 for _, t in n.edges)]
    for node, unique in zip(kept, names.unique([node.title for node in kept]), strict=True):
        node.name = unique

    specs: dict[_Node | None, dict[str, Any]] = defaultdict(dict)
    filled = {node.parent for node in kept}
    for node in kept:
        spec = _container(node, members[node]) if node in filled else _task(node)
        after = [_input(source, handle) for source, handle in node.inputs if source.name]
        head = {"id": node.id} | ({"after": list(dict.fromkeys(after))} if after else {})
        specs[node.parent][node.name] = (
            head | spec | ({"nodes": specs[node]} if node in filled else {})
        )
    try:
        # The app's own name is free text, so the file's stands in.
        scenario = Scenario({"name": name, "source": "dify", "nodes": specs[None]})
    except InputError as error:
        culprit = next((node for node in reversed(kept) if node.name in error.at), None)
        error.at = culprit.at if culprit else ()
        raise
    scenario.remarks = remarks
    return scenario


def _true(value: Any) -> bool:
    return text(value).lower() in ("true", "yes", "on", "1")


def _whole(node: _Node, holder: dict[str, Any], key: str, default: int) -> int:
    if not text(holder.get(key)):
        return default
    with suppress(InputError):
        return round(values.number(holder[key]))
    raise InputError(f"its {key} is not a number of 0 or more", "correct it in Dify", at=node.at)


def _read_nodes(graph: dict[str, Any]) -> dict[str, _Node]:
    nodes: dict[str, _Node] = {}
    for place, raw in enumerate(mappings(graph.get("nodes"))):
        data, shape, at = mapping(raw.get("data")), text(raw.get("type")), (*_NODES, place)
        if "custom-note" in (shape, data.get("type")):
            continue
        kind = text(data.get("type")) or shape.removeprefix("custom-")
        known = kind in assumptions.TIMES or kind in assumptions.INSTANT
        title = names.tidy(text(data.get("title"))) or (kind if known else "node")
        claims = [
            raw.get("parentId"),
            *(data.get(k) for k in ("container_id", "iteration_id", "loop_id")),
        ]
        node = _Node(text(raw.get("id")), kind, title, data, at, [*filter(None, map(text, claims))])
        if not node.id or node.id in nodes:
            raise InputError("a node's id is missing or repeated", _AGAIN, at=at)
        nodes[node.id] = node

    containers = {id: node for id, node in nodes.items() if node.type in _CONTAINERS}
    for node in nodes.values():
        owners = [containers[id] for id in node.owners if id in containers]
        # A node can name both a loop and an iteration. The inner one names the other.
        inner = (owner for owner in owners if not any(owner.id in other.owners for other in owners))
        node.parent = next(inner, None)
    for container in containers.values():
        if start := nodes.get(text(container.data.get("start_node_id"))):
            start.parent = start.parent or container
    return nodes


def _connect(nodes: dict[str, _Node], edges: list[dict[str, Any]]) -> list[str]:
    ends = [(nodes.get(text(e.get("source"))), nodes.get(text(e.get("target"))), e) for e in edges]
    sound = 0
    for source, target, edge in ends:
        if source and target and source.parent is target.parent:
            source.edges.append((text(edge.get("sourceHandle")) or "source", target))
            sound += 1
    if sound == len(edges):
        return []
    return [
        f"Left out: {plural(len(edges) - sound, 'edge')} to a missing node or another container."
    ]


def _is_marker(node: _Node) -> bool:
    return node.type in ("iteration-start", "loop-start") and node.parent is not None


def _roots(siblings: list[_Node], container: _Node | None) -> list[_Node]:
    """Dify runs one root. If none is declared, those with no input will do."""
    tests = (
        lambda n: container and n.id == text(container.data.get("start_node_id")),
        lambda n: _is_marker(n) or (not container and n.type == "start"),
        lambda n: (
            _true(n.data.get("isIterationStart"))
            if container
            else n.type.startswith(("trigger-", "datasource"))
        ),
    )
    for test in tests:
        if root := next(filter(test, siblings), None):
            return [root]
    targets = {target for node in siblings for _, target in node.edges}
    return [node for node in siblings if node not in targets] or siblings[:1]


def _reachable(
    members: dict[_Node | None, list[_Node]], container: _Node | None, depth: int
) -> list[_Node]:
    """In an order that reads like the flow: each node after its inputs, and before its inside."""
    if container and depth > MAX_NESTING:
        raise InputError(
            f"containers nest over {MAX_NESTING} deep", "flatten them", at=container.at
        )
    found = dict.fromkeys(queue := _roots(members.get(container, []), container), 0)
    for node in queue:
        for _, target in node.edges:
            if target not in found:
                queue.append(target)
            found[target] = found.get(target, 0) + 1
    order = [node for node, inputs in found.items() if not inputs]
    for node in order:
        for _, target in node.edges:
            found[target] -= 1
            if not found[target]:
                order.append(target)
    order += [node for node, inputs in found.items() if inputs]  # a cycle, which is refused later
    return [
        n
        for node in order
        for n in (node, *(_reachable(members, node, depth + 1) if node in members else ()))
    ]


def _options(node: _Node) -> dict[str, tuple[str, int]]:
    """For each handle of a chooser, its option's name and assumed weight."""
    if node.type not in _CHOOSERS:
        return {}
    data, word = node.data, _CHOOSERS[node.type]
    entries = mappings(data.get("cases") or data.get("classes") or data.get("user_actions"))
    handles = [text(entry.get("case_id") or entry.get("id")) for entry in entries]
    if node.type == "if-else":
        handles = [*(handles or ["true"]), "false"]
    wired = [handle for handle, _ in node.edges if handle != "fail-branch" or not _branches(node)]
    # A wired handle that no case declares is kept and never taken, as is a form's time-out.
    options = {}
    for number, handle in enumerate(dict.fromkeys([*handles, *wired]), 1):
        name = {"true": "true", "false": "false", "__timeout": "timeout"}.get(
            handle, f"{word}{number}"
        )
        options[handle] = name, int(handle in handles or not handles)
    return options


def _branches(node: _Node) -> bool:
    return node.data.get("error_strategy") == "fail-branch" and node.type not in _CONTAINERS


def _input(source: _Node, handle: str) -> str:
    if handle == "fail-branch" and _branches(source):
        return f"{source.name}.failed"
    return f"{source.name}.{source.options[handle][0]}" if source.options else source.name


def _container(node: _Node, inside: list[_Node]) -> dict[str, Any]:
    if node.type == "iteration":
        parallel = (
            max(1, _whole(node, node.data, "parallel_nums", 10))
            if _true(node.data.get("is_parallel"))
            else 1
        )
        return {"map": {"items": assumptions.ITEMS, "parallel": parallel}, "assumed": ["map"]}
    limit = _whole(node, node.data, "loop_count", assumptions.ROUNDS)
    breaks = node.data.get("break_conditions") or any(other.type == "loop-end" for other in inside)
    if breaks or "loop_count" not in node.data:
        return {"loop": min(limit, assumptions.ROUNDS), "assumed": ["loop"]}
    return {"loop": limit}


def _task(node: _Node) -> dict[str, Any]:
    guesses: dict[str, Any] = {}
    facts: dict[str, Any] = {}
    if node.type not in assumptions.INSTANT:
        guesses["time"] = assumptions.TIMES.get(node.type, assumptions.UNKNOWN_TIME)
    if options := node.options:
        (guesses if len(options) > 1 else facts)["choose"] = dict(options.values())
    if node.type == "human-input":
        guesses["pause"] = assumptions.PERSON

    retry = mapping(node.data.get("retry_config"))
    if _true(retry.get("retry_enabled")) and (retries := _whole(node, retry, "max_retries", 0)):
        facts["retry"] = {
            "attempts": retries + 1,
            "wait": f"{_whole(node, retry, 'retry_interval', 0)}ms",
        }
    if strategy := node.type not in _CONTAINERS and _STRATEGIES.get(
        text(node.data.get("error_strategy"))
    ):
        facts["on_error"] = strategy
    elif "time" in guesses and node.parent and _tolerates_failures(node.parent):
        facts["on_error"] = "branch"  # to nowhere: the rest of the item is skipped
    if "retry" in facts or "on_error" in facts:
        guesses["fail"] = 0

    if streams := node.type == "llm" and any(_shows(target, node) for _, target in node.edges):
        guesses["stream"] = assumptions.STREAM
    if streams or node.type in ("answer", "end"):
        facts["answer"] = True
    return guesses | facts | ({"assumed": list(guesses)} if guesses else {})


def _tolerates_failures(container: _Node) -> bool:
    mode = text(container.data.get("error_handle_mode"))
    return container.type == "iteration" and mode not in ("", "terminated")


def _shows(answer: _Node, llm: _Node) -> bool:
    """Whether `answer` opens with that model's text, which Dify then streams as it comes."""
    first = re.search(r"\{\{#(.+?)#\}\}", text(answer.data.get("answer")))
    return answer.type == "answer" and first is not None and first[1] == f"{llm.id}.text"
