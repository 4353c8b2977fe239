"""What an engine offers to the fit: settings that might explain how some observed runs went."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Clues:
    """What the observed runs show of the engine that made them."""

    widest: int  # the most tasks that worked at once in a run
    widest_graph: int  # the most at once in any one graph, where a subgraph counts as one


@dataclass(frozen=True)
class Guess:
    """Settings to try, as a scenario file holds them."""

    settings: Mapping[str, object]
    solve: str | None = None  # one more setting, a time, which the fit finds by itself
    steady: bool = False  # that time is added to every step, and is read from the usual one
