"""The blueprint of a compiled graph: from its builder, its nodes' code, and what runs showed."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, get_args, get_origin

from langgraph.channels import BinaryOperatorAggregate, LastValue
from langgraph.graph.state import CompiledStateGraph

from stepgap.engines.langgraph import internals
from stepgap.scenario.access import OTHERS, Access, combined
from stepgap.sources.recording.code import returns
from stepgap.sources.recording.code.returns import Ways
from stepgap.sources.recording.code.scopes import STATE, UNKNOWN, Form, Known, scope_of
from stepgap.sources.recording.code.uses import Uses
from stepgap.workload.blueprint import START, Blueprint, Part, Way


@dataclass
class Did:
    """What one node was seen to do, in any of its passes."""

    ways: set[Way] = field(default_factory=set)  # its plain edges are among the routes
    writes: set[str] = field(default_factory=set)
    interrupted: bool = False
    overwrote: bool = False
    stopped: bool = False  # a call of its graph named it as a breakpoint
    left: bool = False  # it returned a Command for the parent graph


class Blueprints:
    """Reads each graph once. Fill `did`, by a builder's `id` and a node's name, first."""

    def __init__(self) -> None:
        self.did: dict[tuple[int, str], Did] = defaultdict(Did)
        self._read: dict[object, Blueprint] = {}

    def of(self, graph: Any) -> Blueprint | None:
        """None for anything but a compiled StateGraph whose state has keys."""
        if not (isinstance(graph, CompiledStateGraph) and internals.has_keys(graph.builder)):
            return None
        key = id(graph.builder), *graph.interrupt_before_nodes, None, *graph.interrupt_after_nodes
        if key not in self._read:
            self._read[key] = self._blueprint(graph)
        return self._read[key]

    def _blueprint(self, graph: Any) -> Blueprint:
        builder = graph.builder
        edges = {((source,), target) for source, target in builder.edges} | builder.waiting_edges
        usual = (LastValue, BinaryOperatorAggregate)
        stepwise = [key for key, channel in builder.channels.items() if type(channel) not in usual]
        parts = {name: self._part(graph, name) for name in (START, *builder.nodes)}
        stepwise = sorted([*stepwise, *builder.managed])
        impure = sorted(key for key, channel in builder.channels.items() if _is_impure(channel))
        return Blueprint(parts, tuple(sorted(edges)), tuple(stepwise), tuple(impure))

    def _part(self, graph: Any, name: str) -> Part:
        builder, did = graph.builder, self.did[id(graph.builder), name]
        spec = builder.nodes.get(name)
        schema = spec.input_schema if spec else builder.state_schema
        inside = spec and self.of(spec.runnable)
        uses, writes = Uses(builder.schemas[schema]), set[str]()
        ways: Ways = {Way()}
        if inside:
            writes, ways = _subgraph(spec.runnable, inside, uses)
        elif spec:
            results = _results(spec.runnable, uses)
            writes, ways = returns.written(results), returns.node_ways(results)
            ways = _declared(ways, spec.ends or ())
        reads = _bounded(uses.reads, schema, builder)
        for router in builder.branches.get(name, {}).values():
            own = Uses(builder.schemas[router.input_schema or schema])
            ways = returns.all_of([ways, _router(router, own)])
            reads |= _bounded(own.reads, router.input_schema or schema, builder)
            uses.effects |= own.effects
            uses.places |= own.places

        plain = {target for source, target in builder.edges if source == name}
        seen = {_without(way, plain) for way in did.ways}
        read = {_without(way, plain) for way in ways if way}
        # If it did what its code was not read to do, the reading cannot be trusted.
        if not did.writes <= writes:
            writes |= {OTHERS, *did.writes}
        writes &= {OTHERS, *builder.channels}
        handled = bool(getattr(spec, "error_handler_node", None))
        reducers = [key for key, channel in builder.channels.items() if _adds(channel)]
        stops = graph.interrupt_before_nodes, graph.interrupt_after_nodes
        return Part(
            tuple(sorted({_within(way, builder.nodes) for way in read | seen})) or (Way(),),
            None not in ways and seen <= read and not handled,
            Access(frozenset(reads), frozenset(writes), uses.effects, frozenset(reducers)),
            deferred=bool(spec and spec.defer),
            interrupts=uses.interrupts or did.interrupted,
            breakpoint=did.stopped or (bool(spec) and any(s == "*" or name in s for s in stops)),
            stopped=did.stopped,
            handled=handled,
            overwrites=uses.overwrites or did.overwrote,
            inside=inside,
            places=tuple(sorted(uses.places)),
            leaves=uses.leaves or did.left,
        )


def _adds(channel: Any) -> bool:
    return hasattr(channel, "operator") or hasattr(channel, "reducer")


def _is_impure(channel: Any) -> bool:
    """Whether a key's reducer may do more than make a value from its two arguments."""
    reducer = getattr(channel, "operator", None)
    if not reducer or internals.adds_messages(channel) or reducer in (max, min):
        return False
    if getattr(reducer, "__module__", None) == "_operator":
        return False
    uses = Uses(())
    _returned(reducer, [], uses)
    return uses.effects or uses.varies


def _results(runnable: Any, uses: Uses) -> list[Form]:
    """What a node or a router may return. What it does meanwhile is added to `uses`."""
    functions = internals.functions_of(runnable) or [None]
    return [form for function in functions for form in _returned(function, [[STATE]], uses)]


def _returned(function: Any, arguments: list[list[Form]], uses: Uses) -> list[Form]:
    try:
        uses.add(scope := scope_of(function, arguments, {}))
        return scope.returned() if scope else [UNKNOWN]
    except Exception:  # the user's objects can do anything, even when only compared
        uses.add(None)
        return [UNKNOWN]


def _router(router: Any, uses: Uses) -> Ways:
    ways = returns.router_ways(_results(router.path, uses), router.ends)
    functions = internals.functions_of(router.path)
    hint = getattr(functions[0], "__annotations__", {}).get("return") if functions else None
    if None in ways and get_origin(hint) is Literal:
        return returns.router_ways(map(Known, get_args(hint)), router.ends)
    return _declared(ways, (router.ends or {}).values())


def _declared(ways: Ways, targets: Iterable[str]) -> Ways:
    """Where the code does not tell, it is at least meant to go to each of its declared targets."""
    if None not in ways:
        return ways
    return ways | ({Way.of([target]) for target in targets} or {Way()})


def _subgraph(graph: Any, inside: Blueprint, uses: Uses) -> tuple[set[str], Ways]:
    """A compiled graph as a node returns all of its output keys, even those it was only given."""
    builder, parts = graph.builder, inside.parts.values()
    given, returned = (builder.schemas[s] for s in (builder.input_schema, builder.output_schema))
    whole = combined(part.access for part in parts)
    uses.reads |= {key for key in {*whole.reads, *returned} if key in given or key == OTHERS}
    uses.effects = whole.effects
    uses.interrupts = any(part.interrupts or part.breakpoint for part in parts)
    # A node whose result is unknown may return a Command for the parent graph.
    known = all(part.ways_known for part in parts)
    return {*returned}, {Way()} if known else {Way(), None}


def _bounded(reads: set[str], schema: Any, builder: Any) -> set[str]:
    """Code can read no more than its input schema holds. A validator there may read all of it."""
    keys, decorators = {*builder.schemas[schema]}, getattr(schema, "__pydantic_decorators__", None)
    validated = decorators and (decorators.model_validators or decorators.field_validators)
    if validated or hasattr(schema, "__post_init__"):
        reads = reads | {OTHERS}
    if OTHERS in reads and keys < {*builder.schemas[builder.state_schema]}:
        return keys
    return reads & {OTHERS, *keys}


def _without(way: Way, targets: set[str]) -> Way:
    return way._replace(routes=tuple(name for name in way.routes if name not in targets))


def _within(way: Way, nodes: Any) -> Way:
    """Text that names no node may be the user's data, and is not kept."""
    return Way(*(tuple(name for name in names if name in nodes) for names in way))
