"""LangGraph's own settings."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import BeforeValidator

from stepgap.engines.overheads import THREADS
from stepgap.engines.settings import Settings
from stepgap.kernel.checkpoints import Durability
from stepgap.scenario.fields import Cap, Seconds, Switch
from stepgap.scenario.graph import Node

Checkpointer = Literal["memory", "sqlite"]


def _none(value: object) -> object:
    return None if value == "none" else value


class LangGraphSettings(Settings):
    """The settings of real LangGraph and of its model. docs/engines.md says what each means."""

    durability: Durability = "async"
    checkpointer: Annotated[Checkpointer | None, BeforeValidator(_none)] = None
    mode: Literal["async", "sync"] = "async"
    clock: Literal["wall", "virtual"] = "wall"
    join: Literal["resolved", "list", "edges"] = "resolved"
    overhead: Switch = True
    per_step: Seconds = 0.0  # more overhead, such as a tracer's
    threads: Cap = None  # in Python's default pool; None for as many as this machine gives it

    def cap(self, parallel: int | None = None, threads: int = THREADS) -> int | None:
        """Tasks at once in one graph. Sync mode with no cap has Python's pool of `threads`."""
        caps = [cap for cap in (self.workers, parallel) if cap]
        if not caps and self.mode == "sync":
            return self.threads or threads
        return min(caps, default=None)

    def loop_threads(self, nodes: Iterable[Node], threads: int = THREADS) -> int | None:
        """The size of the event loop's pool, if any of these nodes runs on it. No cap widens it."""
        if self.mode == "async" and any(node.spec.plain for node in nodes):
            return self.threads or threads
        return None

    def saver(self, pauses: bool) -> Checkpointer | None:
        """The checkpointer in use: the one named, or else memory if anything needs one."""
        if self.checkpointer:
            return self.checkpointer
        return "memory" if self.needs_saving(pauses) or self.durability != "async" else None

    @property
    def needs_threads(self) -> str:
        """The setting that rules the virtual clock out, if there is one."""
        causes = {
            "mode=sync": self.mode == "sync",
            "checkpointer=sqlite": self.checkpointer == "sqlite",
            "a rate": self.rate is not None,
            "users": self.users is not None,
        }
        return next((what for what, holds in causes.items() if holds), "")
