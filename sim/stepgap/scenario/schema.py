"""The keys of a scenario file, and what each may hold."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, PlainValidator, model_validator

from stepgap.errors import InputError
from stepgap.scenario import distributions, values
from stepgap.scenario.distributions import Distribution
from stepgap.scenario.settings import Settings
from stepgap.scenario.validation import Strict
from stepgap.text import quote


def _listed(data: Any) -> Any:
    return [] if data is None else data if isinstance(data, list | tuple) else [data]


def _named(data: Any) -> Any:
    """Tidy a mapping's keys into names, which must not make two of them one."""
    if not isinstance(data, dict) or not data:
        raise InputError(
            f"expected one or more names, found {quote(data or None)}",
            "indent a 'name: ...' line under it for each, with no leading dash",
        )
    named = {}
    for key, value in data.items():
        if (name := values.name(key)) in named:
            raise InputError(f"{quote(name)} is repeated", "rename or remove one", at=(key,))
        named[name] = value
    return named


def _options(data: Any) -> Any:
    """A bare list gives equal weights. Sorting keeps the draws free of the order as typed."""
    if isinstance(data, list | tuple):
        data = {values.name(option): 1 for option in data}
    return dict(sorted(_named(data).items()))


def _text(data: Any) -> str | None:
    return None if data in (None, "") else values.name(data)


Name = Annotated[str, PlainValidator(values.name)]
Text = Annotated[str | None, PlainValidator(_text)]
Number = Annotated[float, PlainValidator(values.number)]
Time = Annotated[Distribution, PlainValidator(lambda v: distributions.parse(v, values.seconds))]


class NodeSpec(Strict):
    example: ClassVar = "{time: 1s, after: A}"
    synonyms: ClassVar = {
        **dict.fromkeys(("duration", "latency", "runtime", "p50", "p95"), "time"),
        **dict.fromkeys(("depends_on", "deps", "needs", "requires", "parents", "inputs"), "after"),
        **dict.fromkeys(("name", "title"), "label"),
    }

    time: Time = distributions.fixed(0.0)
    after: Annotated[tuple[Name, ...], BeforeValidator(_listed)] = ()
    choose: Annotated[dict[str, Number] | None, BeforeValidator(_options)] = None
    label: Text = None
    id: Text = None
    nodes: Annotated[dict[str, "NodeSpec"] | None, BeforeValidator(_named)] = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.choose is not None and not any(self.choose.values()):
            raise InputError("every weight is 0", "give an option a weight above 0", at=("choose",))
        if self.nodes:
            for key in ("time", "choose"):
                if key in self.model_fields_set:
                    fix = "move it to a node inside or after the group"
                    raise InputError(f"a group cannot have {quote(key)}", fix, at=(key,))
        return self


class ScenarioSpec(Strict):
    example: ClassVar = "'nodes:', then one indented line a node, such as 'A: {time: 1s}'"

    name: Text = None
    nodes: Annotated[dict[str, NodeSpec], BeforeValidator(_named)]
    settings: Settings = Settings()
