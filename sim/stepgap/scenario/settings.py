"""Settings: how an engine is configured, as opposed to what the workflow does."""

import os
from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, PlainValidator

from stepgap.scenario import values
from stepgap.scenario.validation import Strict

Seconds = Annotated[float, PlainValidator(values.seconds)]
MaybeSeconds = Annotated[float | None, PlainValidator(values.seconds_or_none)]
Switch = Annotated[bool, PlainValidator(values.switch)]
Cap = Annotated[int | None, PlainValidator(values.cap)]


def _none(value: object) -> object:
    return None if value == "none" else value


def _version(value: object) -> object:
    """0.8, "0.8" and 0.8.0 are one release."""
    return str(value).removeprefix("v").removesuffix(".0")


class Settings(Strict):
    example: ClassVar = "{workers: 4}"
    synonyms: ClassVar = {"max_concurrency": "workers", "max_workers": "workers"}

    workers: Cap = None
    min_workers: Annotated[int, PlainValidator(lambda value: values.whole(value, 1))] = 3
    version: Annotated[Literal["0.6", "0.7", "0.8"], BeforeValidator(_version)] = "0.8"
    dispatch: Seconds = 0.0
    persist: MaybeSeconds = None
    durability: Literal["sync", "async", "exit"] = "async"
    checkpointer: Annotated[Literal["memory", "sqlite"] | None, BeforeValidator(_none)] = None
    mode: Literal["async", "sync"] = "async"
    clock: Literal["wall", "virtual"] = "wall"
    join: Literal["resolved", "list", "edges"] = "resolved"
    crash: MaybeSeconds = None
    delivery: Seconds = 0.0
    scale: Annotated[float, PlainValidator(values.positive)] = 1.0
    overhead: Switch = True

    def given(self) -> dict[str, object]:
        """The settings that were written down, without the defaults."""
        return {key: value for key, value in self if key in self.model_fields_set}

    def cap(self, parallel: int | None = None) -> int | None:
        """Tasks at once in one LangGraph graph. Sync mode with no cap has Python's thread pool."""
        caps = [cap for cap in (self.workers, parallel) if cap]
        if not caps and self.mode == "sync":
            return min(32, (getattr(os, "process_cpu_count", os.cpu_count)() or 1) + 4)
        return min(caps, default=None)

    def saver(self, pauses: bool) -> str | None:
        """The checkpointer in use: the one named, or else memory if anything needs one."""
        needed = pauses or self.persist is not None or self.crash is not None
        return self.checkpointer or ("memory" if needed or self.durability != "async" else None)
