"""All that the model needs to know of a release of Graphon and of how it is run."""

from dataclasses import dataclass
from math import inf

from stepgap.engines.graphon.model.elastic import Scaling
from stepgap.engines.graphon.settings import Version


@dataclass(frozen=True)
class Deployment:
    """A release of Graphon, as its host sets it up."""

    version: Version
    pool: Scaling  # only its `most` applies to a fixed pool
    item_pool: Scaling  # of the engine that 0.6 starts for each item
    naps: bool  # whether the dispatcher sleeps after a read has timed out
    gevent: bool
    max_steps: float = inf  # the node starts after which a run is aborted
    max_time: float = inf  # and the ticks
