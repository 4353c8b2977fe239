"""Real Graphon 0.8, on sleeping nodes, stamped through its public hooks."""

from contextlib import AbstractContextManager
from functools import lru_cache
from pathlib import Path

from stepgap.real.graphon import config
from stepgap.real.graphon.run import GraphonRun
from stepgap.real.run import Run
from stepgap.real.runner import Runner
from stepgap.runtime import silenced
from stepgap.scenario.draws import Draws
from stepgap.scenario.settings import Settings


class GraphonRunner(Runner):
    def __init__(self, settings: Settings):
        super().__init__(settings)
        self._config = lru_cache(config.graph_config)

    def build(self, draws: Draws, settings: Settings, folder: Path) -> Run:
        return GraphonRun(draws, settings, self._config(draws.scenario, draws.scale))

    def quiet(self) -> AbstractContextManager[None]:
        return silenced("graphon")  # it logs every failure, and ours are on purpose
