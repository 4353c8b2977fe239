"""Graphon 0.6 and 0.7, where they differ from 0.8. Their threads are in elastic.py."""

from stepgap.scenario.draws import Draws
from stepgap.simulated.elastic import ElasticPool, PollingPool, TurningDispatcher
from stepgap.simulated.graphon import Graphon, Site
from stepgap.simulated.model import Setup
from stepgap.simulated.parts import NOTHING, Job


class OldGraphon(Graphon):
    """0.7."""

    __slots__ = ("graph_size",)

    pool_type: type[ElasticPool] = PollingPool
    naps = False

    def __init__(self, draws: Draws, setup: Setup):
        super().__init__(draws, setup)
        # Every node of the config counts, in containers too. A plain group is two.
        nodes = draws.scenario.nodes
        self.graph_size = len(nodes) + sum(node.kind == "group" for node in nodes[1:])

    def new_site(self) -> Site:
        pool = self.pool_type(self, self.graph_size)
        return Site(pool, TurningDispatcher(self, pool, self.naps))

    def start_engine(self, run: int) -> None:
        self.top = self.new_site()
        self.pool, self.dispatcher = self.top.pool, self.top.dispatcher
        super().start_engine(run)

    def started(self, task: int) -> None:
        super().started(task)
        if not self.layered:
            self.site(task).dispatcher.post(NOTHING)  # the event still makes it take a turn

    def requeue(self, task: int) -> None:
        self.enqueue(task)
        dispatcher = self.site(task).dispatcher
        assert isinstance(dispatcher, TurningDispatcher)
        dispatcher.look_again()


class OldestGraphon(OldGraphon):
    """0.6. A container holds its worker, and each item is a child engine with its own threads."""

    __slots__ = ("children", "held_back")

    pool_type = ElasticPool
    naps = True

    def __init__(self, draws: Draws, setup: Setup):
        super().__init__(draws, setup)
        self.layered |= any(node.spec.count for node in draws.scenario.nodes)  # see `emit`

    def prepare(self, now: float) -> None:
        super().prepare(now)
        self.children: dict[int, Site] = {}
        self.held_back: dict[Site, list[Job]] = {}  # a parallel item's events, until it ends

    def inner_site(self, group: int) -> Site:
        while group != self.row and group not in self.children:
            group = self.parent[group]
        return self.children.get(group, self.top)

    def site(self, task: int) -> Site:
        return self.inner_site(self.parent[task]) if self.children else self.top

    def holds_worker(self, group: int) -> bool:
        return self.nodes[group].kind != "group"

    def request(self, task: int) -> None:
        if self.nodes[task].spec.count:
            self.site(task).pool.request(self.pick_up, task)
        else:
            super().request(task)

    def emit(self, site: Site, events: int, write: bool = False) -> Job:
        """Layers are on the outermost engine, to which a child's events are passed on."""
        job = super().emit(self.top, events, write)
        if site is self.top:
            yield from job
        elif events:
            self.pass_up(site, job)

    def show(self, task: int) -> None:
        if self.children and (site := self.site(task)) is not self.top:
            self.pass_up(site, self.showing(task))
        else:
            super().show(task)

    def showing(self, task: int) -> Job:
        super().show(task)
        yield 0

    def pass_up(self, site: Site, job: Job) -> None:
        if site in self.held_back:
            self.held_back[site].append(job)
        else:
            self.dispatcher.post(job)

    def start_items(self, group: int) -> None:
        self.containers[group].asking = False
        self.feed(group)

    def feed(self, group: int) -> None:
        container = self.containers[group]
        if group in self.failed or not (container.waiting or container.active):
            if not container.active:
                self.stamp_finish(group)
                self.site(group).dispatcher.post(self.conclude(group))
            return
        for item in self.next_items(container):
            self.children[item] = site = self.new_site()
            if self.legs.paused:
                site.pool.halt()
            if container.parallel > 1 and self.nodes[group].kind == "map":
                self.held_back[site] = []
            self.dispatcher.post(super().emit(self.top, 1))
            self.clock.after(self.costs.run + self.costs.frame, self.open, item)

    def conclude(self, group: int) -> Job:
        if self.holds_worker(group):
            self.site(group).pool.release(group)
        return super().conclude(group)

    def end_item(self, item: int) -> Job:
        site = self.children[item]
        pool = site.pool
        assert isinstance(pool, ElasticPool)
        pool.halt()
        # The child engine returns once each of its workers' reads has timed out.
        yield max(map(pool.next_look, pool.workers))
        for job in self.held_back.pop(site, ()):
            self.dispatcher.post(job)
        yield from super().end_item(item)

    def pause(self, task: int) -> None:
        for site in (self.top, *self.children.values()):
            site.pool.halt()
