"""What older releases of LangGraph lack. The real engine runs whichever one is installed."""

import re
from importlib.metadata import version

from stepgap.errors import InputError

TIMEOUTS = (1, 2)  # the first release in which a node can have a `timeout`


def installed() -> tuple[int, ...]:
    """The installed release, such as (1, 3)."""
    return tuple(map(int, re.findall(r"\d+", version("langgraph"))[:2]))


def require(release: tuple[int, int], feature: str) -> None:
    """Raise InputError if the installed LangGraph is older than the release with this feature."""
    if installed() < release:
        needed, found = ".".join(map(str, release)), version("langgraph")
        cause = f"{feature} needs LangGraph {needed} or later, and {found} is installed"
        raise InputError(cause, "run it on langgraph-sim instead, or upgrade langgraph")
