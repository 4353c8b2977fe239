"""The types of single values in our file formats, each read as people type it."""

from typing import Annotated

from pydantic import PlainValidator

from stepgap.scenario import values

Seconds = Annotated[float, PlainValidator(values.seconds)]
MaybeSeconds = Annotated[float | None, PlainValidator(values.seconds_or_none)]
Switch = Annotated[bool, PlainValidator(values.switch)]
Cap = Annotated[int | None, PlainValidator(values.cap)]
