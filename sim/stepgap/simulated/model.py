"""The one simulator. As it stands it is `ready`; other engines override single rules of it.

A task is *decided* when each of its inputs has completed or been skipped, and the release policy
says when it is *queued*. It *starts* when a worker is free, and gives the worker back when it
*finishes*. The run's single dispatcher then *handles* it: a failed attempt is queued again, and
anything else is *complete*. A group takes no worker: it *opens* when queued, and *closes* with its
last task.

After a pause or a crash the run opens again, and passes over the tasks that were *saved*.

Each attempt is one SimPy event with a callback, which is several times faster than a process for
each worker. State lives in plain lists, indexed by the rows of the draws.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf

from stepgap.columns import ticks
from stepgap.legs import Legs
from stepgap.runtime import collector_off
from stepgap.scenario.attempts import COMPLETES, Outcome
from stepgap.scenario.draws import Draws
from stepgap.scenario.settings import Settings
from stepgap.simulated.inputs import Inputs
from stepgap.simulated.overheads import Overheads
from stepgap.simulated.parts import Clock, Consumer, Dispatcher, Job, Pool
from stepgap.simulated.release import WhenReady
from stepgap.simulated.resources import Claims, pools
from stepgap.trace import NAN, Events, Log, Span, Trace

Saved = dict[int, list[tuple[int, int]]]  # for each group, its completed tasks with their steps


@dataclass(frozen=True)
class Setup:
    settings: Settings
    policy: type[WhenReady]
    without: frozenset[str]  # rules left out, to find what they cost
    overheads: Overheads


class Model:
    # Python reads an attribute more slowly once an object has over 30, unless they are slots.
    __slots__ = (
        "busy", "chunks_count", "claims", "clock", "consumer", "delivery", "dispatch", "dispatcher",
        "dispatches", "done", "draws", "first", "inputs", "legs", "log", "logs_nodes", "nodes",
        "parent", "persist", "policy", "pool", "resources", "restarts", "row", "saved", "settings",
        "snapshot", "streams", "time", "turns", "without",
    )  # fmt: skip

    def __init__(self, draws: Draws, setup: Setup):
        self.draws, self.without = draws, setup.without
        self.settings = settings = setup.settings
        self.policy, self.inputs, self.log = setup.policy(draws), Inputs(draws), Log(draws)
        self.log.picked = self.log.start
        self.nodes, self.first = draws.nodes, self.inputs.first
        self.time, self.parent = draws.time.tolist(), draws.parent.tolist()
        self.clock = Clock()
        self.resources = pools(settings)
        self.busy = [0] * len(draws)  # a group's tasks that are queued and not yet complete

        self.dispatch, self.delivery = ticks(settings.dispatch), ticks(settings.delivery)
        self.persist = ticks(settings.persist or 0)
        self.logs_nodes = settings.persist is not None  # a write at each start and finish
        self.dispatches = bool(self.dispatch) or self.logs_nodes
        self.streams = (
            bool(self.dispatch or self.persist or self.delivery) or draws.scenario.visible
        )
        # A chunk that nothing spends time on is gone at once, so only the first tells anything.
        self.chunks_count = bool(self.dispatch or self.persist or self.delivery)
        self.restarts = settings.crash is not None or draws.scenario.pauses

    def lengthen_settings(self, late: float) -> None:
        """On a real machine, the time of a write, a layer's call or a read runs a little over."""
        times = (self.dispatch, self.persist, self.delivery)
        self.dispatch, self.persist, self.delivery = (time and time + late for time in times)

    def simulate(self) -> Trace:
        """One run at a time. For runs that overlap, see traffic.py."""
        with collector_off():
            for run in range(len(self.draws.runs)):
                self.admit(run)
                while self.log.finish[run] is NAN:
                    self.start_leg()
                    self.end_leg(self.clock.run(self.legs.deadline))
        return self.trace()

    def trace(self) -> Trace:
        return replace(self.log.trace(), events=self.log.events)

    # A run, leg by leg.

    def admit(self, run: int) -> None:
        self.row = run
        self.legs = Legs(self.log, run, self.settings.crash)
        self.saved: Saved = {}
        self.snapshot: Saved = {}  # what the last pause saved

    def start_leg(self) -> None:
        self.prepare(self.legs.start)
        self.submit()

    def end_leg(self, busy: bool) -> float:
        """The run has ended, is still `busy` at its crash, or has paused. Returns when it stops."""
        log, legs, run = self.log, self.legs, self.row
        if self.streams:
            log.events.append(Events(run, self.consumer.made, self.consumer.taken))
        if (stopped := log.finish[run]) is NAN:
            stopped = inf if busy else max(self.suspend(), self.consumer.free)
            if stopped > legs.deadline:
                legs.crashed(stopped := legs.deadline)
                self.saved = self.recover(self.snapshot)
            else:
                legs.resume(stopped)
                self.snapshot = self.saved | self.done
                self.saved = dict(self.snapshot)
        if self.claims:
            self.claims.give_up(log.finish)
        return stopped

    def prepare(self, now: float) -> None:
        """Make what does not outlive a process."""
        self.clock.reset(now)
        self.pool = Pool(self.settings.workers or inf)
        self.turns: dict[int, Pool] = {}  # for each map with a `parallel`
        self.dispatcher = Dispatcher(self.clock)
        self.consumer = Consumer(self.delivery)
        self.done: Saved = {}
        self.claims = Claims(self.clock, self.resources) if self.resources else None

    def submit(self) -> None:
        self.open(self.row)

    def recover(self, snapshot: Saved) -> Saved:
        """What a crash leaves saved."""
        return self.saved | self.done if self.logs_nodes else dict(snapshot)

    def suspend(self) -> float:
        """When a pausing run has stopped. It is called once nothing is left to happen."""
        return self.clock.now

    def end(self, outcome: Outcome) -> None:
        """Return to the caller, once it has read every event."""
        now = self.clock.now
        if self.consumer.free > now:
            self.log.spans["delivery"].append(Span(self.row, now, self.consumer.free))
            self.clock.after(self.consumer.free - now, self.end, outcome)
        elif self.log.finish[self.row] is NAN:
            self.log.finish[self.row], self.log.outcome[self.row] = now, outcome
            self.clock.stop()

    # A task.

    def enqueue(self, task: int) -> None:
        log = self.log
        if log.queued[task] is NAN or log.again(task):
            log.queued[task] = self.clock.now
        self.request(task)

    def request(self, task: int) -> None:
        if self.first[task] < 0:
            self.pool.request(self.begin, task)
        elif turns := self.turns.get(self.parent[task]):
            turns.request(self.open, task)
        else:
            self.open(task)

    def begin(self, task: int, waited: bool = False) -> None:
        """It has a worker, and keeps it while it waits for any resource."""
        log, time, claims = self.log, self.time[task], self.claims
        if self.streams and not waited:
            self.started(task)
        if claims and not waited and not claims.take(task, self.draws.uses[task], self.granted):
            return
        if task in self.draws.attempts:
            time, log.outcome[task], *_ = self.legs.attempt(task)
        log.start[task] = now = self.clock.now
        log.finish[task] = now + time
        if self.streams and self.nodes[task].spec.stream and not log.outcome[task]:
            for offset in self.draws.chunks(task, time)[: None if self.chunks_count else 1]:
                self.clock.after(offset, self.chunk, task)
        if claims and task in claims.held:
            self.clock.after(time, claims.release, task)
        self.clock.after(time, self.finished, task)

    def granted(self, task: int) -> None:
        self.log.picked[task] = self.clock.now
        self.begin(task, waited=True)

    def started(self, task: int) -> None:
        if self.logs_nodes:
            self.dispatcher.post(self.write())

    def chunk(self, task: int) -> None:
        self.consumer.made.append(self.clock.now)
        if self.dispatches:
            self.dispatcher.post(self.pass_on(task))
        else:
            self.show(task)

    def pass_on(self, task: int) -> Job:
        yield self.dispatch
        self.show(task)

    def show(self, task: int) -> None:
        read = self.consumer.send(self.clock.now)
        if self.nodes[task].spec.answer:
            self.log.read(self.row, task, read)

    def finished(self, task: int) -> None:
        self.pool.release()
        if self.streams and self.log.outcome[task] <= COMPLETES:
            self.consumer.made.append(self.clock.now)
        if self.dispatches:
            self.dispatcher.post(self.handling(task))
        else:
            self.handle(task)

    def handling(self, task: int) -> Job:
        yield self.dispatch
        completes = self.log.outcome[task] <= COMPLETES
        self.handle(task)
        if self.logs_nodes:
            yield from self.write()
            if completes and self.restarts:
                self.keep(task, 0)

    def write(self) -> Iterator[float]:
        now = self.clock.now
        self.log.spans["write"].append(Span(self.row, now, now + self.persist))
        yield self.persist

    def handle(self, task: int) -> None:
        self.log.handled[task] = self.clock.now
        if outcome := self.log.outcome[task]:
            attempt = self.legs.attempt(task)
            if outcome == Outcome.RETRY:
                self.legs.retry(task)
                return self.retry(task, attempt.wait)
            if outcome == Outcome.PAUSED:
                self.legs.paused[task] = attempt.wait
                return self.pause(task)
            if outcome == Outcome.FATAL:
                self.legs.retried.pop(task, None)
                return self.fail(task)
        if self.legs.retried:
            self.legs.retried.pop(task, None)
        if self.streams:
            self.show(task)
        return self.complete(task)

    def retry(self, task: int, wait: float) -> None:
        self.log.rest[task] = wait
        self.clock.after(wait, self.enqueue, task)

    def pause(self, task: int) -> None:
        """Running tasks finish, and no other starts."""
        self.pool.halt()

    def fail(self, task: int) -> None:
        self.log.cut(self.row, self.clock.now, Outcome.CANCELLED)
        self.log.finish[self.row], self.log.outcome[self.row] = self.clock.now, Outcome.FATAL
        self.clock.stop()

    def complete(self, task: int) -> None:
        group = self.parent[task]
        if self.restarts:
            self.remember(task)
        self.busy[group] = busy = self.busy[group] - 1
        if (tasks := self.policy.release(group, self.inputs.decide(task), busy)) or not busy:
            self.proceed(group, tasks)

    def remember(self, task: int) -> None:
        if not self.logs_nodes:
            self.keep(task, self.policy.step.get(self.parent[task], 0))
        elif self.first[task] >= 0:
            self.dispatcher.post(self.keeping(task))  # after the write of its last task

    def keeping(self, group: int) -> Job:
        yield 0
        self.keep(group, 0)

    def keep(self, task: int, step: int) -> None:
        self.done[self.parent[task]].append((task, step))
        if self.log.finish[task] is not NAN:  # or else it is a group that is running again
            self.forget(task)

    def forget(self, group: int) -> None:
        """What is inside a saved group must not pass for a later run of it."""
        if self.done.pop(group, None) is not None:
            for child in self.draws.children(group):
                self.forget(child)

    # A group.

    def open(self, group: int) -> None:
        self.log.opened(group, self.clock.now)
        if parallel := self.parallel(group):
            self.turns[group] = Pool(parallel)
        self.begin_inside(group)

    def begin_inside(self, group: int) -> None:
        if tasks := self.first_tasks(group):
            self.launch(group, tasks)
        else:
            self.clock.after(0, self.close, group)  # not at once: a chain of these would recurse

    def parallel(self, group: int) -> int | None:
        return None if "parallel" in self.without else self.nodes[group].spec.parallel

    def first_tasks(self, group: int) -> Sequence[int]:
        """The tasks that `group` starts with, or goes on with."""
        self.busy[group] = 0
        self.policy.open(group)
        tasks = self.policy.release(group, self.inputs.roots(group), 0)
        if not self.restarts:
            return tasks
        self.done[group] = list(self.saved.pop(group, ()))
        saved = Counter(task for task, _ in self.done[group])
        due, left, busy = list(tasks), [], len(tasks)
        for task in due:  # grows as saved tasks release others
            if saved[task]:
                saved[task] -= 1
                due += (more := self.policy.release(group, self.inputs.decide(task), busy - 1))
                busy += len(more) - 1
            else:
                left.append(task)
        return left

    def proceed(self, group: int, tasks: Sequence[int]) -> None:
        if tasks:
            self.launch(group, tasks)
        elif not self.busy[group]:
            self.close(group)

    def launch(self, group: int, tasks: Sequence[int]) -> None:
        self.busy[group] += len(tasks)
        for task in tasks:
            self.enqueue(task)

    def close(self, group: int) -> None:
        if group != self.row:
            self.log.finish[group] = self.log.handled[group] = self.clock.now
            if turns := self.turns.get(self.parent[group]):
                turns.release()
            self.complete(group)
        elif self.dispatcher.busy:
            self.dispatcher.post(self.ending(Outcome.OK))
        else:
            self.end(Outcome.OK)

    def ending(self, outcome: Outcome) -> Job:
        yield 0
        self.end(outcome)
