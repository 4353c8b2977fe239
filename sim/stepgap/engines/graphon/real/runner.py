"""Runs workloads on real Graphon."""

from contextlib import AbstractContextManager
from functools import lru_cache
from pathlib import Path

from stepgap.engines.graphon.real import config
from stepgap.engines.graphon.real.run import GraphonRun
from stepgap.engines.graphon.settings import GraphonSettings
from stepgap.engines.harness.run import RealRun
from stepgap.engines.harness.runner import Runner
from stepgap.runtime import silenced
from stepgap.workload.draws import Draws


class GraphonRunner(Runner[GraphonSettings]):
    """Makes a new engine for each run, from a graph config that runs of one shape share."""

    def __init__(self, settings: GraphonSettings):
        super().__init__(settings)
        self._config = lru_cache(config.graph_config)

    def build(self, draws: Draws, settings: GraphonSettings, folder: Path) -> RealRun:
        """Set a run up with its shape's config."""
        return GraphonRun(draws, settings, self._config(draws.nodes[0], draws.scale))

    def quiet(self) -> AbstractContextManager[None]:
        """Silence Graphon's log. It logs every failure, and ours are on purpose."""
        return silenced("graphon")
