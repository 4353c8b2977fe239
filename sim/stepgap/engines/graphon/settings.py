"""Graphon's own settings."""

from typing import Annotated, Literal, Self, cast

from pydantic import PlainValidator

from stepgap.engines.settings import Settings
from stepgap.scenario import values
from stepgap.scenario.fields import Cap, Seconds, Switch

Version = Literal["0.6", "0.7", "0.8"]
NEWEST: Version = "0.8"  # and the only one that can be run for real


class GraphonSettings(Settings):
    """The settings of real Graphon and of its model. docs/engines.md says what each means."""

    workers: Cap = 10
    min_workers: Annotated[int, PlainValidator(lambda value: values.whole(value, 1))] = 3
    version: str = NEWEST  # it is read, along with those of Dify, in dify/releases.py
    dispatch: Seconds = 0.0
    overhead: Switch = True
    gevent: Switch = False

    @property
    def graphon(self) -> Version:
        """The release of Graphon that `version` stands for."""
        return cast(Version, self.version)

    def instant(self) -> Self:
        """The same with nothing that takes time, to warm the real engine up."""
        return super().instant().model_copy(update={"dispatch": 0.0})
