"""One piece of advice, with its evidence."""

from dataclasses import dataclass

from stepgap.advice.trials import Change, Gain
from stepgap.advice.verifying import Verified


@dataclass(frozen=True)
class Entry:
    """A change, what it saves in simulation, and whether further runs bore that out."""

    change: Change
    gain: Gain
    confirmed: Gain | None = None  # on fresh draws; only the best has it
    verified: Verified | None = None
