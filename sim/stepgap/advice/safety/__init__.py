"""Whether a change would let any node see different data."""

from stepgap.advice.safety.comparing import between
from stepgap.advice.safety.verdicts import Safety

__all__ = ["Safety", "between"]
