"""Graphon 0.8's own rules, on top of dependency-ready scheduling.

Workers post events to the one dispatcher, where layers see each of them. For a completion it
emits an event for each edge settled, queues the successors, and only then emits Succeeded. It
sleeps a retry's interval itself. Entry nodes, exit nodes and containers take no time, but each is
a *chore*: it queues for a worker like any task.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf

from stepgap import wiring
from stepgap.scenario.attempts import COMPLETES, Outcome
from stepgap.scenario.draws import Draws
from stepgap.simulated import overheads
from stepgap.simulated.model import Model, Setup
from stepgap.simulated.parts import Dispatcher, Job, Pool
from stepgap.trace import NAN, Span

POLL = 100_000.0  # the timeout of the dispatcher's read


@dataclass(eq=False, slots=True)
class Site:
    """One engine instance."""

    pool: Pool
    dispatcher: Dispatcher


@dataclass(slots=True)
class _Container:
    parallel: float
    waiting: deque[int] = field(default_factory=deque)  # items with no frame yet
    active: int = 0
    asking: bool = False  # on its way through a worker, to ask for more frames


class Graphon(Model):
    __slots__ = (
        "active", "containers", "costs", "deferred", "edges", "failed", "layer_writes", "layered",
        "restoring", "top",
    )  # fmt: skip

    def __init__(self, draws: Draws, setup: Setup):
        super().__init__(draws, setup)
        settings = setup.settings
        self.costs = setup.overheads.of_graphon(settings)
        self.lengthen_settings(self.costs.late)
        self.layer_writes, self.logs_nodes = self.logs_nodes, False  # they are no snapshot
        self.streams = self.chunks_count = True
        self.layered = bool(self.dispatch) or self.layer_writes  # or emitting an event is free
        self.restoring: list[int] | None = None
        self.deferred: dict[int, int] = {}  # each task's place in the last snapshot's queue
        self.log.picked = [NAN] * len(draws)
        self.edges = [len(wiring.out_edges(n)) for n in draws.scenario.nodes if self.dispatch]

    def prepare(self, now: float) -> None:
        super().prepare(now)
        self.top = Site(self.pool, self.dispatcher)
        self.active = now  # when a task last started or was handled
        self.containers: dict[int, _Container] = {}
        self.failed: set[int] = set()  # the groups that have a failure in them

    def site(self, task: int) -> Site:
        """The engine that runs `task`."""
        return self.top

    def submit(self) -> None:
        self.clock.after(self.costs.run + self.dispatch, self.start_engine, self.row)

    def start_engine(self, run: int) -> None:
        if run not in self.saved:
            self.open(run)
            return
        # A snapshot keeps its queue: the nodes that paused, and then those that were waiting.
        self.restoring = []
        self.open(run)
        tasks, self.restoring = self.restoring, None
        for task in sorted(tasks, key=lambda task: self.deferred.get(task, inf)):
            self.request(task)

    # Events.

    def emit(self, site: Site, events: int, write: bool = False) -> Job:
        yield events * self.dispatch
        if write and self.layer_writes:
            yield from self.write()

    def chore(
        self, site: Site, owner: int, job: Job, first: Callable[[], None] | None = None
    ) -> None:
        queued = self.clock.now

        def run(token: object) -> None:
            if self.clock.now > queued:
                self.log.spans["queue"].append(Span(owner, queued, self.clock.now))
            if first:
                first()
            site.dispatcher.post(job)
            self.clock.after(0, site.pool.release, token)

        site.pool.request(run, job)

    # Tasks.

    def request(self, task: int) -> None:
        kind, site = self.nodes[task].kind, self.site(task)
        if self.restoring is not None and kind != "item" and task not in self.saved:
            self.restoring.append(task)
        elif kind == "task":
            site.pool.request(self.begin, task)
        elif kind == "item":
            self.request_item(task)
        elif task in self.saved:
            self.open(task)
        else:
            site.pool.request(self.pick_up, task)

    def started(self, task: int) -> None:
        self.log.picked[task] = self.active = self.clock.now
        if self.layered:
            self.site(task).dispatcher.post(self.announce(task, task not in self.legs.retried))

    def announce(self, task: int, emitted: bool) -> Job:
        yield from self.emit(self.site(task), emitted, write=emitted)

    def chunk(self, task: int) -> None:
        self.consumer.made.append(self.clock.now)
        self.site(task).dispatcher.post(self.pass_on(task))

    def pass_on(self, task: int) -> Job:
        yield self.costs.chunk
        self.show(task)  # the consumer gets an event before the layers do
        if self.layered:
            yield from self.emit(self.site(task), 1)

    def finished(self, task: int) -> None:
        site = self.site(task)
        if self.log.outcome[task] <= COMPLETES:
            self.consumer.made.append(self.clock.now)
        site.dispatcher.post(self.handle_on(site, task))
        site.pool.release(task)

    def handle_on(self, site: Site, task: int) -> Job:
        outcome = self.log.outcome[task]
        costs, cold = self.costs, self.clock.now - self.active > overheads.COLD
        yield costs.task + costs.nap * (self.time[task] > 0) + costs.wake * cold
        self.active = self.clock.now
        if outcome <= COMPLETES:
            if self.legs.retried:
                self.legs.retried.pop(task, None)
            yield from self.settle(site, task)
            return
        if outcome == Outcome.RETRY:
            self.log.rest[task] = wait = 1000.0 * wiring.retry_milliseconds(
                self.nodes[task], self.draws.scale
            )
            yield 0 if "stall" in self.without else wait
            reached = self.clock.now + self.dispatch - wait * ("stall" not in self.without)
            yield from self.emit(site, 1, write=True)
            self.handle(task)
            self.log.handled[task] = reached
        else:
            if outcome == Outcome.PAUSED:
                self.handle(task)
            yield from self.emit(site, 1, write=outcome == Outcome.FATAL)
            if outcome == Outcome.FATAL:
                self.handle(task)

    def settle(self, site: Site, task: int) -> Job:
        group, log = self.parent[task], self.log
        decided = self.inputs.decide(task)
        log.handled[task] = self.clock.now + (self.dispatch if site is self.top else 0)
        if self.dispatch:
            settled = [self.nodes[source] for source in self.inputs.settled]
            edges = sum(self.edges[node.index] for node in settled)
            yield from self.emit(site, edges + sum(map(wiring.inner_edges, settled[1:])))
        if self.restarts:
            self.remember(task)
        self.busy[group] = busy = self.busy[group] - 1
        if decided or not busy:
            self.proceed(group, decided)
        if self.first[task] < 0:
            self.show(task)
        if self.layered:
            yield from self.emit(site, 1, write=True)

    def retry(self, task: int, wait: float) -> None:
        self.clock.after(self.log.rest[task] if "stall" in self.without else 0, self.requeue, task)

    def requeue(self, task: int) -> None:
        self.enqueue(task)

    # Groups and containers.

    def pick_up(self, group: int) -> None:
        if self.log.start[group] is NAN:
            self.log.picked[group] = self.log.start[group] = self.clock.now
        site = self.site(group)
        site.dispatcher.post(
            self.entry(group) if self.nodes[group].kind == "group" else self.unroll(group)
        )
        if not self.holds_worker(group):
            self.clock.after(0, site.pool.release, group)

    def holds_worker(self, group: int) -> bool:
        return False

    def open(self, group: int) -> None:
        """Start a run or an item, or go on with any group from a snapshot."""
        self.log.opened(group, self.clock.now)
        if group in self.saved:
            self.unfold(group)
        else:
            self.chore(self.inner_site(group), group, self.entry(group))

    def inner_site(self, group: int) -> Site:
        return self.top

    def entry(self, group: int) -> Job:
        site, node = self.inner_site(group), self.nodes[group]
        seen = node.kind != "item"  # an item's start node emits nothing of its own
        if self.layered:
            yield from self.emit(site, seen, write=seen)
        yield self.costs.task
        if self.layered:
            yield from self.emit(site, len(wiring.entry_edges(node)))
        self.unfold(group)
        if self.layered:
            yield from self.emit(site, seen, write=seen)

    def unroll(self, group: int) -> Job:
        site = self.site(group)
        yield from self.emit(site, 2, write=True)  # Started, and the container's own
        if self.inputs.count[group]:
            self.unfold(group)
        else:
            self.log.finish[group] = self.clock.now
            yield from self.conclude(group)

    def unfold(self, group: int) -> None:
        if self.nodes[group].spec.count:
            self.containers[group] = _Container(self.parallel(group) or inf, asking=True)
        tasks = self.first_tasks(group)
        self.proceed(group, tasks)
        if tasks and self.nodes[group].spec.count:
            self.start_items(group)

    def request_item(self, item: int) -> None:
        self.containers[self.parent[item]].waiting.append(item)

    def start_items(self, group: int) -> None:
        container = self.containers[group]
        items = self.next_items(container)
        self.dispatcher.post(
            self.build_frames(group, items, self.nodes[group].kind == "map"), next=True
        )

    def next_items(self, container: _Container) -> list[int]:
        count = int(min(container.parallel - container.active, len(container.waiting)))
        container.active += count
        container.asking = True
        items = [container.waiting.popleft() for _ in range(count)]
        for item in items:
            self.log.picked[item] = self.clock.now
        return items

    def build_frames(self, group: int, items: list[int], announced: bool = True) -> Job:
        yield from self.emit(self.top, len(items) * announced)
        for item in items:
            yield self.costs.frame
            self.open(item)
        self.containers[group].asking = False
        self.feed(group)

    def feed(self, group: int) -> None:
        container = self.containers[group]
        if container.asking:
            return
        if group in self.failed or not (container.waiting or container.active):
            if not container.active:
                container.asking = True
                self.chore(self.top, group, self.conclude(group), lambda: self.stamp_finish(group))
        elif container.waiting and container.active < container.parallel:
            self.chore(self.top, group, self.build_frames(group, self.next_items(container)))

    def stamp_finish(self, group: int) -> None:
        self.log.finish[group] = self.clock.now

    def conclude(self, group: int) -> Job:
        """A container's last event, or an exit node's first, and then its completion."""
        site = self.site(group)
        yield from self.emit(site, 1, write=self.nodes[group].kind == "group")
        yield self.costs.task
        if group in self.failed:
            yield from self.emit(site, 1, write=True)
            self.log.outcome[group] = Outcome.FATAL
            self.fail(group)
        else:
            yield from self.settle(site, group)

    def close(self, group: int) -> None:
        kind = self.nodes[group].kind
        if group == self.row:
            self.dispatcher.post(self.ending(Outcome.OK))
        elif kind == "item":
            self.inner_site(group).dispatcher.post(self.end_item(group), next=True)
        elif kind != "group":
            self.containers[group].asking = False
            self.feed(group)
        elif group in self.failed:
            self.fail(group)
        else:
            self.chore(
                self.site(group), group, self.conclude(group), lambda: self.stamp_finish(group)
            )

    def end_item(self, item: int) -> Job:
        yield 0
        self.stamp_finish(item)
        self.log.handled[item] = self.clock.now
        group = self.parent[item]
        self.containers[group].active -= 1
        if item in self.failed:
            self.failed.add(group)
            self.log.outcome[item] = Outcome.FATAL
        else:
            if self.restarts:
                self.remember(item)
            self.launch(group, self.inputs.decide(item))
        self.feed(group)

    # Pauses and failures.

    def fail(self, task: int) -> None:
        """Inside an item, the other branches run on. Anywhere else, the run ends now."""
        frame = group = self.parent[task]
        while frame != self.row and self.nodes[frame].kind != "item":
            frame = self.parent[frame]
        if frame == self.row:
            self.pool.halt()
            self.dispatcher.post(self.ending(Outcome.FATAL))
        else:
            self.failed.add(group)
            self.busy[group] -= 1
            self.proceed(group, ())

    def ending(self, outcome: Outcome) -> Job:
        yield self.dispatch
        self.end(outcome)

    def suspend(self) -> float:
        """The dispatcher stops at the first read that times out with every worker idle."""
        first, *later = self.legs.paused
        waiting = [task for _, task in self.pool.queue]
        self.deferred = {task: place for place, task in enumerate([first, *waiting, *later])}
        return self.clock.now + POLL + self.dispatch
