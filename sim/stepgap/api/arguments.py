"""Checks on what a program passes in. The command line's parser has made them already."""

from collections.abc import Mapping, Sequence
from numbers import Integral

from stepgap.errors import InputError
from stepgap.text import quote


def check(seed: object = None, settings: object = None, **counts: object) -> None:
    for name, count in counts.items():
        if count is not None and (not isinstance(count, Integral) or int(count) < 1):
            raise InputError(f"{name} cannot be {quote(count)}", "give a whole number of 1 or more")
    if seed is not None and not isinstance(seed, Integral):
        raise InputError(f"seed cannot be {quote(seed)}", "give a whole number")
    if not isinstance(settings or {}, Mapping):
        raise InputError(f"settings cannot be {quote(settings)}", 'give a dict: {"workers": 4}')


def engine_specs(engines: Sequence[str] | None, default: Sequence[str]) -> list[str]:
    specs = [engines] if isinstance(engines, str) else list(engines or default)
    if not all(isinstance(spec, str) for spec in specs):
        raise InputError("each engine must be text", 'write it like "ready:workers=4"')
    return specs
