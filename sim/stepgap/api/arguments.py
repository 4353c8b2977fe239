"""Checks on what a program passes in. The command line's parser has made them already."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral

from stepgap.engines.configuring import Spec
from stepgap.engines.ideal.scheduler import Scheduler
from stepgap.errors import InputError
from stepgap.text import quote


def check(seed: object = None, settings: object = None, **counts: object) -> None:
    """Refuse a count below 1, a seed that is not whole, or settings that are not a dict."""
    for name, count in counts.items():
        if count is not None and (not isinstance(count, Integral) or int(count) < 1):
            raise InputError(f"{name} cannot be {quote(count)}", "give a whole number of 1 or more")
    if seed is not None and not isinstance(seed, Integral):
        raise InputError(f"seed cannot be {quote(seed)}", "give a whole number")
    if not isinstance(settings or {}, Mapping):
        raise InputError(f"settings cannot be {quote(settings)}", 'give a dict: {"workers": 4}')


def engine_specs(engines: object, default: Sequence[str]) -> list[Spec]:
    """The engines as a list, even if one was given bare."""
    if isinstance(engines, str) or not isinstance(engines, Iterable):
        engines = [engines] if engines else []
    specs = [*engines]
    if not all(isinstance(spec, Spec) for spec in specs):
        fix = 'write it like "ready:workers=4", or stepgap.Scheduler("mine", order=function)'
        raise InputError("each engine must be text or a stepgap.Scheduler", fix)
    return specs or [*default]


def changes(what_if: object) -> tuple[str, ...]:
    """What-ifs as texts, even if one was given bare."""
    given = [what_if] if isinstance(what_if, str) else what_if or []
    if isinstance(given, Iterable) and not isinstance(given, Mapping):
        texts = [*given]
        if all(isinstance(text, str) for text in texts):
            return tuple(dict.fromkeys(text.strip() for text in texts))
    raise InputError(f"what_if cannot be {quote(what_if)}", 'give texts: ["answer.time=-20%"]')


def labels(engines: object) -> list[str]:
    """What results call these engines."""
    return [spec if isinstance(spec, str) else spec.name for spec in engine_specs(engines, ())]


def schedulers(given: object) -> list[Scheduler]:
    """Users' schedulers as a list. The names of engines may stand among them, and are left out."""
    return [spec for spec in engine_specs(given, ()) if isinstance(spec, Scheduler)]
