"""Something that could run at once, before it has been simulated."""

from dataclasses import dataclass

from stepgap.advice.actions import Drawback, Together
from stepgap.advice.edits import Edit

AT_ONCE = (Drawback("more_at_once"), Drawback("start_despite_failure"))


@dataclass(frozen=True)
class Plan:
    """What the user would do, the edits that simulate it, and roughly the seconds that it saves."""

    action: Together
    edits: tuple[Edit, ...]
    seconds: float
    price: tuple[Drawback, ...] = AT_ONCE
