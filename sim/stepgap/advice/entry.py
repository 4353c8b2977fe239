"""One piece of advice, with its evidence."""

from dataclasses import dataclass

from stepgap.advice.trials import Change, Gain
from stepgap.advice.verifying import Verified


@dataclass(frozen=True)
class Entry:
    change: Change
    gain: Gain
    confirmed: Gain | None = None  # on fresh draws; only the best has it
    verified: Verified | None = None
