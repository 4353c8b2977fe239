"""The saved calibration: what the real engines take on this machine, for the models to use."""

import os
import platform
from collections.abc import Iterable
from dataclasses import asdict, fields, replace
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any

from platformdirs import user_config_path
from pydantic import PlainValidator

from stepgap.engines.engine import Engine
from stepgap.engines.overheads import Overheads
from stepgap.engines.registry import REAL
from stepgap.errors import InputError, suggest
from stepgap.scenario import values
from stepgap.scenario.document import document
from stepgap.scenario.validation import Schema
from stepgap.text import printable, quote

FORMAT = 1
VARIABLE = "STEPGAP_CALIBRATION"

Choice = str | os.PathLike[str] | None

_FAMILIES = {engine.family: engine for engine in REAL.values()}
BUILT_IN = Overheads.built_in({name: one.built_in_costs for name, one in _FAMILIES.items()})


class _Measured(Schema):
    """One engine's part of the file."""

    measured: str
    version: str
    python: str
    costs: dict[str, dict[str, Annotated[float, PlainValidator(values.number)]]]

    def is_current(self, engine: str) -> bool:
        """Whether it was measured on this Python and on the version of `engine` in use here.

        That is the installed one or, with none, any patch of the release that the model follows.
        """
        try:
            same = self.version == metadata.version(engine)
        except metadata.PackageNotFoundError:
            same = _minor(self.version) == _FAMILIES[engine].modelled
        return same and _minor(self.python) == _minor(platform.python_version())


def _minor(version: str) -> str:
    return ".".join(version.split(".")[:2])


class _File(Schema):
    """A calibration file."""

    format: Annotated[int, PlainValidator(values.whole)]
    engines: dict[str, _Measured]


def default_path() -> Path:
    """Where `calibrate` saves, and where the models look."""
    return Path(os.environ.get(VARIABLE) or user_config_path("stepgap") / "calibration.json")


def load(choice: Choice = None) -> Overheads:
    """A file's overheads, or the built-in ones. By default, what `calibrate` saved, if it has.

    An engine's part that was measured on other versions is applied only from a chosen file.
    Either way, the name of that engine's overheads says so.
    """
    path = default_path() if choice is None else Path(choice)
    if str(path) == "built-in" or (choice is None and not path.exists()):
        return BUILT_IN
    try:
        with document(path, foreign=lambda _: False) as data:
            if not isinstance(data, dict) or values.whole(data.get("format", FORMAT)) <= FORMAT:
                return _overheads(data, chosen=choice is not None)
    except InputError as error:
        error.fix = _FIX
        raise
    newer = InputError("it was saved by a newer stepgap", "upgrade stepgap")
    newer.source = str(path)
    raise newer


_FIX = "run `stepgap calibrate` again, or use --calibration built-in"


def _overheads(data: Any, chosen: bool) -> Overheads:
    found = BUILT_IN
    for name, own in _File.read(data).engines.items():
        if name not in _FAMILIES:
            raise InputError(f"unknown engine {quote(name)}", suggest(name, _FAMILIES))
        costs = dict(found.costs[name])
        for variant in own.costs.keys() - costs.keys():
            raise InputError(f"unknown variant {quote(variant)}", suggest(variant, costs))
        measured = {key: _costs(costs[key], own.costs[key]) for key in own.costs}
        versions = f"{name} {own.version}, Python {own.python}"
        if own.is_current(name):
            title, costs = f"{own.measured} ({versions})", costs | measured
        elif chosen:
            title, costs = f"{own.measured} (from other versions: {versions})", costs | measured
        else:
            title = (
                f"built-in (the saved one is from other versions: {versions}; "
                "run `stepgap calibrate` again, or name its file with --calibration)"
            )
        names = {**found.names, name: printable(title)}
        found = replace(found, names=names, costs={**found.costs, name: costs})
    return found


def _costs(built_in: Any, measured: dict[str, float]) -> Any:
    """Whole microseconds, as every time in a model is."""
    known: list[str] = [field.name for field in fields(built_in)]
    for key in measured.keys() - {*known}:
        raise InputError(f"unknown cost {quote(key)}", suggest(key, known))
    return replace(built_in, **{key: float(round(cost)) for key, cost in measured.items()})


def kept(used: Overheads | None) -> dict[str, Any]:
    """What a result holds of the overheads, so that its runs can be simulated again."""
    used = used or BUILT_IN
    costs = {name: {key: asdict(c) for key, c in own.items()} for name, own in used.costs.items()}
    return {"names": used.names, "costs": costs, "threads": used.threads}


def restored(data: dict[str, Any] | None) -> Overheads:
    """The overheads that a result was made with, from what `kept` gave."""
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
    return [f"calibration {', '.join(filter(None, names))}"] if any(names) else []


def option(engines: Iterable[Engine]) -> str:
    """What a command needs to get the built-in overheads again, if these engines have them."""
    built_in = [engine.costs == engine.built_in_costs for engine in engines if engine.calibration]
    return " --calibration built-in" if built_in and all(built_in) else ""
