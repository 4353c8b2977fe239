"""The saved calibration: what the real engines take on this machine, for the models to use."""

import os
from collections.abc import Iterable
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Annotated, Any, TypeVar

from platformdirs import user_config_path
from pydantic import PlainValidator

from stepgap.engines import Engine
from stepgap.errors import InputError, suggest
from stepgap.scenario import values
from stepgap.scenario.document import document
from stepgap.scenario.validation import Model
from stepgap.simulated.overheads import BUILT_IN, GraphonCosts, LangGraphCosts, Overheads
from stepgap.text import printable, quote

FORMAT = 1
VARIABLE = "STEPGAP_CALIBRATION"

Choice = str | os.PathLike[str] | None
Costs = TypeVar("Costs", LangGraphCosts, GraphonCosts)


class _Measured(Model):
    """One engine's part of the file."""

    measured: str
    version: str
    python: str
    costs: dict[str, dict[str, Annotated[float, PlainValidator(values.number)]]]


class _File(Model):
    format: Annotated[int, PlainValidator(values.whole)]
    engines: dict[str, _Measured]


def default_path() -> Path:
    return Path(os.environ.get(VARIABLE) or user_config_path("stepgap") / "calibration.json")


def load(choice: Choice = None) -> Overheads:
    """A file's overheads, or the built-in ones. By default, what `calibrate` saved, if it has."""
    path = default_path() if choice is None else Path(choice)
    if str(path) == "built-in" or (choice is None and not path.exists()):
        return BUILT_IN
    try:
        with document(path, foreign=lambda _: False) as data:
            return _overheads(data)
    except InputError as error:
        error.fix = error.fix if "newer" in error.cause else _FIX
        raise


_FIX = "run `stepgap calibrate` again, or use --calibration built-in"


def _overheads(data: Any) -> Overheads:
    if isinstance(data, dict) and values.whole(data.get("format", FORMAT)) > FORMAT:
        raise InputError("it was saved by a newer stepgap", "upgrade stepgap")
    found = BUILT_IN
    for name, own in _File.read(data).engines.items():
        title = printable(f"{own.measured} ({name} {own.version}, Python {own.python})")
        costs = found.costs.get(name, {})
        for variant in own.costs.keys() - costs.keys():
            raise InputError(f"unknown variant {quote(variant)}", suggest(variant, costs))
        measured = {key: _costs(costs[key], own.costs[key]) for key in own.costs}
        found = replace(
            found, names=found.names | {name: title}, costs=found.costs | {name: costs | measured}
        )
    return found


def _costs(built_in: Costs, measured: dict[str, float]) -> Costs:
    """Whole microseconds, as every time in a model is."""
    known: list[str] = [field.name for field in fields(built_in)]
    for key in measured.keys() - {*known}:
        raise InputError(f"unknown cost {quote(key)}", suggest(key, known))
    return replace(built_in, **{key: float(round(cost)) for key, cost in measured.items()})


def kept(used: Overheads) -> dict[str, Any]:
    """What a result holds of the overheads, so that its runs can be simulated again."""
    costs = {name: {key: asdict(c) for key, c in own.items()} for name, own in used.costs.items()}
    return {"names": used.names, "costs": costs, "threads": used.threads}


def restored(data: dict[str, Any] | None) -> Overheads:
    if data is None:
        return BUILT_IN
    costs = {
        name: {key: _costs(BUILT_IN.costs[name][key], own[key]) for key in own}
        for name, own in data["costs"].items()
    }
    return Overheads(data["names"], costs, data["threads"])


def named(engines: Iterable[Engine]) -> list[str]:
    """What a footer says of the calibrations that these engines use."""
    names = dict.fromkeys(engine.calibration for engine in engines)
    return [f"calibration {', '.join(filter(None, names))}"] * any(names)


def option(engines: Iterable[Engine]) -> str:
    """What a command needs to get the built-in overheads again, if these engines have them."""
    return " --calibration built-in" * (
        {engine.calibration for engine in engines} - {None} == {"built-in"}
    )
