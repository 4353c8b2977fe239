"""Changes to how the engine is set up, each with what it gives up."""

from collections.abc import Iterator

from stepgap.advice import limits
from stepgap.advice.actions import Declared, Switching
from stepgap.advice.trials import Change, Trials


def changes(trials: Trials) -> Iterator[Change]:
    """The raised limits and the engine's switches that look like gaining anything."""
    yield from limits.changes(trials)
    base = trials.base
    for switch in base.engine.switches(base.scenario):
        setup = base.changed(**switch.settings)
        if trials.promising(trials.score(setup)):
            action = Switching(switch.name, switch.parameter, switch.instruction)
            details = {"settings": dict(switch.settings)}
            yield Change("setting", action, setup, (Declared(switch.price),), details)
