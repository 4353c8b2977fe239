"""Why the slow runs are slow, as values. `slow` makes them. Times are in seconds.

Each cause sets a figure of the slow runs that show it (`slow`) against that of the median runs
(`usual`). Both are means.
"""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Subject:
    """What a cause is about: a model, a tool, a node's own code, or all middleware together."""

    what: Literal["model", "tool", "node", "middleware"]
    name: str  # empty for middleware
    nodes: tuple[str, ...] = ()  # where a model or tool was called, the costliest first


@dataclass(frozen=True)
class Effect:
    """How much a cause accounts for."""

    runs: int  # the slow runs that show it
    seconds: float  # that it adds to one of them
    share: float  # of the time by which they exceed the median runs


@dataclass(frozen=True)
class Slower:
    """Each call, or each pass through a node, takes longer. The figures are the time of one."""

    subject: Subject
    slow: float
    usual: float
    effect: Effect
    kind: Literal["slower"] = "slower"


@dataclass(frozen=True)
class More:
    """There are more calls, or a node has more items. The figures are how many in a run."""

    subject: Subject
    slow: float
    usual: float
    effect: Effect
    kind: Literal["more"] = "more"


@dataclass(frozen=True)
class Rounds:
    """A loop goes round more often. The figures are the passes through `node`."""

    graph: str | None  # the subgraph or sub-agent; None for the program itself
    node: str
    slow: float
    usual: float
    effect: Effect
    kind: Literal["rounds"] = "rounds"


@dataclass(frozen=True)
class Retries:
    """A node or a call fails, and may be tried again. The figures are the failures in a run."""

    subject: Subject
    slow: float
    usual: float
    waiting: float  # the share of the added time that goes to waits before a retry
    effect: Effect
    kind: Literal["retries"] = "retries"


@dataclass(frozen=True)
class Route:
    """The runs go through nodes that median runs seldom or never reach."""

    nodes: tuple[str, ...]  # the costliest first
    mostly: Subject | None  # the model or tool that takes over half of that time
    effect: Effect
    kind: Literal["route"] = "route"


@dataclass(frozen=True)
class Waits:
    """The runs wait longer, for a person or between nodes. The figures are that time in a run."""

    cause: Literal["person", "between"]
    before: str | None  # the node in front of which over half of the added time lies
    slow: float
    usual: float
    effect: Effect
    kind: Literal["waits"] = "waits"


Cause = Slower | More | Rounds | Retries | Route | Waits


@dataclass(frozen=True)
class TooFew:
    """Too few runs succeeded to tell the slow ones from chance."""

    runs: int
    needed: int
    kind: Literal["too_few"] = "too_few"


@dataclass(frozen=True)
class Alike:
    """The slowest runs take hardly longer than the median ones, so there is nothing to explain."""

    runs: int
    slow_runs: int
    slow: float
    usual: float
    kind: Literal["alike"] = "alike"


@dataclass(frozen=True)
class Contrast:
    """The slowest runs against the median ones. `causes` is empty if none stands out."""

    runs: int  # that succeeded
    slow_runs: int
    slow: float
    usual: float
    causes: tuple[Cause, ...]  # the one that accounts for most first
    traces: tuple[str, ...]  # the ids of the very slowest, to open in the tracing tool
    leads: tuple[Cause, ...] = ()  # seen in several slow runs, but that may be chance
    kind: Literal["contrast"] = "contrast"


SlowRuns = TooFew | Alike | Contrast
