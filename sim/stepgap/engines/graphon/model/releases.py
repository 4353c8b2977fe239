"""Puts the model of each Graphon release together from its parts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from math import inf

from stepgap.columns import ticks
from stepgap.engines.graphon import wiring
from stepgap.engines.graphon.costs import Costs
from stepgap.engines.graphon.model.containers import (
    ChildEngineContainer,
    Container,
    SharedPoolContainer,
)
from stepgap.engines.graphon.model.elastic import (
    BlockingPool,
    ElasticPool,
    PollingPool,
    TurningDispatcher,
)
from stepgap.engines.graphon.model.executor import GraphonExecutor, Parts
from stepgap.engines.graphon.model.instance import Threads
from stepgap.engines.graphon.settings import GraphonSettings, Version
from stepgap.engines.overheads import slowed
from stepgap.kernel.batch import Batch
from stepgap.kernel.dispatcher import Dispatcher
from stepgap.kernel.pools import Pool
from stepgap.kernel.run import Run, Simulation
from stepgap.scenario.graph import Node
from stepgap.workload.draws import Draws


@dataclass(frozen=True)
class _Release:
    """The parts in which one release differs from the others."""

    elastic_pool: type[ElasticPool] | None  # None for a pool of a fixed size
    dispatcher_naps: bool
    container: type[Container]


_RELEASES: dict[Version, _Release] = {
    "0.6": _Release(BlockingPool, True, ChildEngineContainer),
    "0.7": _Release(PollingPool, False, SharedPoolContainer),
    "0.8": _Release(None, False, SharedPoolContainer),
}


def simulation(
    draws: Draws, settings: GraphonSettings, costs: Costs, *, limits_items: bool, stalls: bool
) -> Simulation:
    """A batch on the model. `limits_items` and `stalls` are off only to price those rules."""
    release, nodes = _RELEASES[settings.version], draws.shapes.nodes
    dispatch = slowed(ticks(settings.dispatch), costs.late)
    write = None if settings.persist is None else slowed(ticks(settings.persist), costs.late)
    child_engines = release.container is ChildEngineContainer and any(n.spec.count for n in nodes)
    parts = Parts(
        _threads(release, settings, costs),
        release.container,
        costs,
        dispatch,
        write,
        stalls,
        emits=bool(dispatch) or write is not None or child_engines,
        edges={node: len(wiring.out_edges(node)) for node in nodes} if dispatch else {},
    )
    batch = Batch(
        draws,
        crash=settings.crash,
        delivery=slowed(ticks(settings.delivery), costs.late),
        streams=True,
        every_chunk=True,
        filtered=True,
        limits_items=limits_items,
    )
    return Simulation(batch, partial(GraphonExecutor, parts))


def _threads(
    release: _Release, settings: GraphonSettings, costs: Costs
) -> Callable[[Run], Threads]:
    if not (elastic_pool := release.elastic_pool):
        workers = settings.workers or inf
        return lambda run: (Pool(workers), Dispatcher(run.clock))
    most, size = settings.workers or 10**9, cache(_config_size)

    def threads(run: Run) -> Threads:
        least = min(settings.min_workers, most, len(run.batch.draws))
        pool = elastic_pool(run, costs, least, most, size(run.batch.nodes[run.row]))
        return pool, TurningDispatcher(run, pool, release.dispatcher_naps)

    return threads


def _config_size(root: Node) -> int:
    """The nodes in Graphon's config, in containers too. A plain group is an entry and an exit."""
    return sum(2 if node.kind == "group" and node.parent else 1 for node in root.walk())
