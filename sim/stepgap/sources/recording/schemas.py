"""What a graph's state declares: the keys that a node is given, and what their reducers do."""

import dataclasses
import operator
from typing import Any

from pydantic import BaseModel

from stepgap.engines.langgraph import internals
from stepgap.scenario.access import OTHERS
from stepgap.sources.recording.code import harmless, plain, returns
from stepgap.sources.recording.code.scopes import Form, Known, Unseen
from stepgap.sources.recording.code.uses import Uses

_ADDING = (operator.add, operator.iadd, operator.concat, operator.iconcat, max, min)


class Keys:
    """The keys of one builder's state, as each of its input schemas sees them."""

    def __init__(self, builder: Any):
        self._builder = builder
        channels = builder.channels | builder.managed
        self._levels = {key: _levels(channel) for key, channel in channels.items()}
        needed = [_required(spec.input_schema) for spec in builder.nodes.values()]
        # No node can run without these, so they came with the input.
        self.always_needed = set.intersection(*needed) if needed else set()

    def of(self, schema: Any) -> dict[str, float]:
        """A schema's keys, each with its levels of plain data."""
        return {key: self._levels[key] for key in self._builder.schemas[schema]}

    def read(self, by_code: set[str], schema: Any) -> set[str]:
        """All that a node or a router needs, of which its code names only some.

        Its input cannot be made without the required fields, and a validator may read any field.
        """
        builder = self._builder
        keys, reads = {*builder.schemas[schema]}, by_code | (_required(schema) - self.always_needed)
        if isinstance(schema, type) and harmless.runs_code(schema):
            reads.add(OTHERS)
        if OTHERS in reads and keys < {*builder.schemas[builder.state_schema]}:
            return keys
        return reads & {OTHERS, *keys}


def _required(schema: Any) -> set[str]:
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        return {key for key, field in schema.model_fields.items() if field.is_required()}
    fields = dataclasses.fields(schema) if dataclasses.is_dataclass(schema) else ()
    return {f.name for f in fields if f.default is f.default_factory is dataclasses.MISSING}


def _levels(channel: Any) -> float:
    if internals.adds_messages(channel):
        return plain.ALL
    return plain.of_type(getattr(channel, "typ", None))  # a managed value has none


def is_impure(channel: Any) -> bool:
    """Whether a key's reducer may do more than make a value from its two arguments."""
    reducer = _own_reducer(channel)
    if not reducer or getattr(reducer, "__module__", None) == "_operator":
        return False
    uses, _ = _read(channel)
    return uses.effects or uses.varies


def may_replace(channel: Any) -> bool:
    """Whether updates in another order may give more than the same items in another order."""
    if not (reducer := _own_reducer(channel)):
        return False
    if reducer in (operator.or_, operator.ior):
        return not isinstance(channel.value, set | bool)  # in a dict, the later value wins
    return not returns.only_appends(_read(channel)[1])


def _own_reducer(channel: Any) -> Any:
    """None if the key has no reducer, or one that is known only to add."""
    reducer = getattr(channel, "operator", None)
    return None if reducer in _ADDING or internals.adds_messages(channel) else reducer


def _read(channel: Any) -> tuple[Uses, list[Form]]:
    """What a key's reducer may do, and what it may return."""
    uses, value = Uses({}), Known(Unseen(_levels(channel)))
    return uses, uses.call(channel.operator, [[value], [value]])
