"""A scenario as Graphon's graph config. An id is a role and a node's index: `in:4`."""

from typing import Any

from stepgap.engines.graphon import wiring
from stepgap.engines.graphon.real.responses import RESULT, role_of
from stepgap.scenario.graph import Node

_STRATEGIES = {"stop": None, "continue": "default-value", "branch": "fail-branch"}
_DEFAULTS = [{"key": key, "type": "string", "value": value} for key, value in RESULT.items()]


def graph_config(root: Node, scale: float) -> dict[str, Any]:
    """The nodes and edges that Graphon is given for the graph under `root`."""
    nodes: list[dict[str, Any]] = []
    edges: list[dict[str, Any]] = []
    options: dict[str, Any]

    def add(role: str, node: Node, **data: Any) -> None:
        inside = node if role == "in" else node.parent
        while inside and inside.kind != "item":
            inside = inside.parent
        container = (
            f"{inside.parent.kind}:{inside.parent.index}" if inside and inside.parent else ""
        )
        nodes.append({"id": f"{role}:{node.index}", "data": {"container_id": container, **data}})

    def connect(source: str, handle: str, target: Node | None, group: Node | None) -> None:
        assert group
        head = f"{_roles(target)[0]}:{target.index}" if target else f"out:{group.index}"
        edges.append(
            {"id": f"e{len(edges)}", "source": source, "target": head, "sourceHandle": handle}
        )

    for node in root.walk():
        spec, own = node.spec, f"{node.kind}:{node.index}"
        if node.kind == "task":
            retries = spec.retry.attempts - 1 if spec.retry else 0
            interval = wiring.retry_milliseconds(node, scale)
            retry = {
                "retry_enabled": bool(retries),
                "max_retries": retries,
                "retry_interval": interval,
            }
            add(
                role_of(node),
                node,
                type="stepgap-task",
                retry_config=retry,
                error_strategy=_STRATEGIES[spec.on_error],
                **({"default_value": _DEFAULTS} if spec.on_error == "continue" else {}),
            )
        elif spec.map:
            # Graphon's own default is 10; no `parallel` means no cap.
            options = {"is_parallel": True, "parallel_nums": spec.map.parallel or 2**31}
            selectors = {"iterator_selector": [own, "items"], "output_selector": [own, "none"]}
            add(
                "map",
                node,
                type="iteration",
                start_node_id=f"in:{node.index + 1}",
                **options,
                **selectors,
            )
        elif spec.loop:
            options = {"loop_count": 1, "break_conditions": [], "logical_operator": "and"}
            add("loop", node, type="loop", start_node_id=f"in:{node.index + 1}", **options)
        elif node is not root or not wiring.own_start(root):
            starts = {"map": "iteration-start", "loop": "loop-start"}
            add(
                "in",
                node,
                type=starts[node.parent.kind]
                if node.parent and node.kind == "item"
                else "stepgap-entry",
            )
            for first in wiring.entry_edges(node):
                connect(f"in:{node.index}", wiring.PLAIN, first, node)
            if node.kind == "group" and node.parent:
                add("out", node, type="stepgap-exit")
        for handle, target in wiring.out_edges(node):
            connect(f"{_roles(node)[1]}:{node.index}", handle, target, node.parent)
    return {"nodes": nodes, "edges": edges}


def root_id(root: Node) -> str:
    """The node that Graphon starts at."""
    return f"task:{start.index}" if (start := wiring.own_start(root)) else "in:0"


def _roles(node: Node) -> tuple[str, str]:
    """The roles that its edges come into and go out of."""
    return ("in", "out") if node.kind == "group" else (role_of(node), role_of(node))
