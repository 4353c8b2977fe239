"""The one place that touches a private name of SimPy: an event's `_ok`.

SimPy's own `Timeout` builds an event that a process could wait for. The kernel has no processes,
and with `Timeout` it is over a tenth slower. Everything else uses SimPy's public interface.
"""

from collections.abc import Callable
from typing import Any

from simpy import Event
from simpy.events import NORMAL, EventPriority

Action = Callable[[Any], None]

# Of the events that are due at one instant, those with a higher number come later.
END_OF_INSTANT, CRASH = EventPriority(NORMAL + 1), EventPriority(NORMAL + 2)


class Timer(Event):
    """An event that stands for the call `action(on)` at `time`. Whoever makes it fills it in."""

    __slots__ = ("action", "callbacks", "on", "time")
    __init__ = object.__init__
    _ok = True  # or SimPy would take it for a failure that nobody handled

    time: float
    action: Action
    on: Any
