"""Graphon 0.6 and 0.7: pools that grow and shrink, and threads that poll.

The dispatcher resizes the pool once a *turn*: before each event, and when a read times out.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from stepgap.simulated.graphon import POLL, Graphon, Site
from stepgap.simulated.parts import Clock, Dispatcher, Job, Pool
from stepgap.trace import NAN

_IDLE, _RETIRE, _JOIN = 200_000.0, 5_000_000.0, 2_000_000.0


@dataclass(eq=False, slots=True)
class _Worker:
    picked: float  # when it last took a task
    since: float  # when it last found the queue empty
    task: Any = None
    due: bool = False  # its next look at the queue is scheduled


class _ElasticPool(Pool):
    """Idle workers block on the queue, as in 0.6."""

    backlog = 3  # it grows while more tasks than this are waiting

    def __init__(self, model: "OldGraphon", nodes: int):
        super().__init__(0)
        self.clock, self.log, self.poll = model.clock, model.log, POLL + model.costs.oversleep
        self.lag = model.costs.worker
        self.most = model.settings.workers or 10**9
        self.least = min(model.settings.min_workers, self.most, len(model.draws))
        self.workers: dict[_Worker, None] = {}  # in the order that they were added
        self.earliest_pickup = self.clock.now  # no worker's last one was before this
        self.idle: deque[_Worker] = deque()
        self.held: dict[Any, _Worker] = {}
        self.halted = False
        for _ in range(min(self.least + (nodes >= 10) + (nodes >= 50), self.most)):
            self._add()

    def _add(self) -> None:
        self.workers[worker := _Worker(self.clock.now, self.clock.now)] = None
        self.look(worker)

    def request(self, action: Callable[[Any], None], on: Any) -> None:
        self.queue.append((action, on))
        if self.idle:
            self.look(self.idle.popleft())

    def look(self, worker: _Worker) -> None:
        worker.task, worker.due, worker.since = None, False, self.clock.now
        if worker not in self.workers:
            return
        if self.queue and not self.halted:
            action, worker.task = self.queue.popleft()
            worker.picked, self.held[worker.task] = self.clock.now, worker
            action(worker.task)
        else:
            self.idle.append(worker)

    def release(self, on: Any = None) -> None:
        self.look(worker := self.held.pop(on))
        worker.since += self.lag

    def halt(self) -> None:
        self.halted = True

    def next_look(self, worker: _Worker) -> float:
        """How long until an idle worker's wait times out."""
        waited = self.clock.now - worker.since
        return self.poll - (waited % self.poll if waited > 0 else waited)

    def waiting(self) -> int:
        return len(self.queue)

    def unsettled(self) -> bool:
        grows = self.waiting() > self.backlog and len(self.workers) < self.most
        return not self.halted and (grows or len(self.workers) > self.least)

    def turn(self) -> float:
        """Add or remove a worker. Returns how long the dispatcher blocks on joining it."""
        if not self.unsettled():
            return 0
        count, depth = len(self.workers), len(self.queue)
        spare = count > max(self.least, depth // 2, 1) and self._spare(depth)
        if self.waiting() > self.backlog and count < self.most:
            self._add()
        if not spare:
            return 0
        del self.workers[spare]
        if spare in self.idle:
            self.idle.remove(spare)
        return self.join(spare)

    def _spare(self, depth: int) -> _Worker | None:
        """The worker to retire. Looking at them all on every turn would be quadratic."""
        now, workers = self.clock.now, self.workers
        if now - self.earliest_pickup < _RETIRE:
            return None
        spare = next((w for w in workers if now - w.picked >= _RETIRE and self.looks_idle(w)), None)
        if not spare:
            self.earliest_pickup = min(worker.picked for worker in workers)
        if not (spare and depth):
            return spare
        resting = sum(self.looks_idle(w) and now - w.picked > _IDLE for w in workers)
        active = len(self.held) if self.backlog == 0 else len(workers) - resting
        return spare if depth <= active or resting > active else None

    def looks_idle(self, worker: _Worker) -> bool:
        return True  # judged by its last pickup alone, even while it works

    def join(self, worker: _Worker) -> float:
        if worker.task is None:
            return self.next_look(worker)
        finish = self.log.finish[worker.task] if isinstance(worker.task, int) else self.clock.now
        return min(_JOIN, max(finish - self.clock.now, 0)) if finish is not NAN else _JOIN


class _PollingPool(_ElasticPool):
    """Idle workers sleep between looks at the queue, as in 0.7."""

    backlog = 0

    def request(self, action: Callable[[Any], None], on: Any) -> None:
        self.queue.append((action, on))
        self._summon()

    def _summon(self) -> None:
        if sleepers := [worker for worker in self.idle if not worker.due]:
            worker = min(sleepers, key=self.next_look)
            worker.due = True
            self.clock.after(self.next_look(worker), self._wake, worker)

    def _wake(self, worker: _Worker) -> None:
        if worker in self.idle:
            self.idle.remove(worker)
            self.look(worker)
        elif self.queue:  # it was retired in the meantime
            self._summon()

    def waiting(self) -> int:
        return len(self.queue) - len(self.idle)

    def looks_idle(self, worker: _Worker) -> bool:
        return worker.task is None

    def join(self, worker: _Worker) -> float:
        return 0


class _TurningDispatcher(Dispatcher):
    def __init__(self, clock: Clock, pool: _ElasticPool, naps: bool):
        super().__init__(clock)
        self.pool, self.naps = pool, naps
        self.cycle = pool.poll * (2 if naps else 1)
        self.since = self.last_event = clock.now  # the first is when its current read began
        self.turned = False
        self.spell = 0  # counts idle spells, so that a timer from an earlier one does nothing

    def wake(self, job: Job) -> None:
        self.jobs.append(job)
        self.spell += 1
        phase = (self.clock.now - self.since) % self.cycle
        napping = self.naps and phase > self.pool.poll and not self.pool.halted
        self.turned = not napping
        self.clock.after(self.cycle - phase if napping else 0, self.work, iter(()))

    def next_job(self) -> Job | None:
        if not self.turned:
            self.turned = True
            return self._turn()
        if self.jobs:
            self.turned, self.last_event = False, self.clock.now
            return self.jobs.popleft()
        self.busy, self.since = False, self.clock.now
        # Long after the last event, with each worker past its time, no turn can change anything.
        quiet = _RETIRE + (_JOIN + self.cycle) * len(self.pool.workers)
        if self.pool.unsettled() and self.clock.now - self.last_event < quiet:
            self.clock.after(self.cycle, self._time_out, self.spell)
        return None

    def _turn(self) -> Job:
        yield self.pool.turn()

    def _time_out(self, spell: int) -> None:
        if spell == self.spell:
            self.busy, self.turned = True, False
            self.work(iter(()))


class OldGraphon(Graphon):
    """0.7."""

    pool_type: type[_ElasticPool] = _PollingPool
    naps = False

    @cached_property
    def graph_size(self) -> int:
        """Every node of the config counts, in containers too. A plain group is two."""
        nodes = self.draws.scenario.nodes
        return len(nodes) + sum(node.kind == "group" for node in nodes[1:])

    def new_site(self) -> Site:
        pool = self.pool_type(self, self.graph_size)
        return Site(pool, _TurningDispatcher(self.clock, pool, self.naps))

    def start_engine(self, run: int) -> None:
        self.top = self.new_site()
        self.pool, self.dispatcher = self.top.pool, self.top.dispatcher
        super().start_engine(run)


class OldestGraphon(OldGraphon):
    """0.6. A container holds its worker, and each item is a child engine with its own threads."""

    pool_type = _ElasticPool
    naps = True

    def prepare(self, now: float) -> None:
        super().prepare(now)
        self.children: dict[int, Site] = {}
        self.held_back: dict[Site, list[Job]] = {}  # a parallel item's events, until it ends

    def inner_site(self, group: int) -> Site:
        while group != self.row and group not in self.children:
            group = self.parent[group]
        return self.children.get(group, self.top)

    def site(self, task: int) -> Site:
        return self.inner_site(self.parent[task])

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
        def job() -> Job:
            OldGraphon.show(self, task)
            yield 0

        if (site := self.site(task)) is self.top:
            super().show(task)
        else:
            self.pass_up(site, job())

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
        assert isinstance(pool, _ElasticPool)
        pool.halt()
        # The child engine returns once each of its workers' reads has timed out.
        yield max(map(pool.next_look, pool.workers))
        for job in self.held_back.pop(site, ()):
            self.dispatcher.post(job)
        yield from super().end_item(item)

    def pause(self, task: int) -> None:
        for site in (self.top, *self.children.values()):
            site.pool.halt()
