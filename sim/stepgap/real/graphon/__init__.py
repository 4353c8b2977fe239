"""Real Graphon 0.8, on sleeping nodes, stamped through its public hooks."""

import logging
from functools import lru_cache

from stepgap.real.graphon import config
from stepgap.real.graphon.run import GraphonRun
from stepgap.real.run import Runner
from stepgap.scenario.draws import Draws
from stepgap.scenario.settings import Settings
from stepgap.trace import Trace


class GraphonRunner(Runner):
    def __init__(self, settings: Settings):
        super().__init__(settings)
        self._config = lru_cache(config.graph_config)

    def run(self, draws: Draws, settings: Settings) -> Trace:
        # Graphon logs every failure, and ours are on purpose.
        logger = logging.getLogger("graphon")
        level = logger.level
        logger.setLevel(logging.CRITICAL)
        try:
            return GraphonRun(draws, settings, self._config(draws.scenario, draws.scale)).trace()
        finally:
            logger.setLevel(level)
