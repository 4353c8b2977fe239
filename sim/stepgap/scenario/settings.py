"""Settings: how an engine is configured, as opposed to what the workflow does."""

import os
from typing import Annotated, ClassVar, Literal

from pydantic import PlainValidator

from stepgap.scenario import values
from stepgap.scenario.validation import Strict

Seconds = Annotated[float, PlainValidator(values.seconds)]
Cap = Annotated[int | None, PlainValidator(values.cap)]


class Settings(Strict):
    example: ClassVar = "{workers: 4}"
    synonyms: ClassVar = {"max_concurrency": "workers", "max_workers": "workers"}

    workers: Cap = None
    dispatch: Seconds = 0.0
    scale: Annotated[float, PlainValidator(values.positive)] = 1.0
    mode: Literal["async", "sync"] = "async"
    clock: Literal["wall", "virtual"] = "wall"

    def given(self) -> dict[str, object]:
        """The settings that were written down, without the defaults."""
        return {key: value for key, value in self if key in self.model_fields_set}

    def slots(self) -> int | None:
        """Tasks at once: `workers`, or else in sync mode the size of Python's thread pool."""
        if self.workers is None and self.mode == "sync":
            return min(32, (getattr(os, "process_cpu_count", os.cpu_count)() or 1) + 4)
        return self.workers
