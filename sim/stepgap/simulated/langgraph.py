"""LangGraph's own rules, on top of supersteps and checkpoints.

Each graph has slots of its own, which its tasks, subgraphs and writes all take. A retry waits in
its slot. A pause or a failure ends its graph, which then ends as a task of the graph around it.
"""

from collections.abc import Callable, Sequence
from math import inf
from typing import Any

from stepgap.scenario.attempts import COMPLETES, Outcome
from stepgap.scenario.draws import Draws
from stepgap.simulated import overheads
from stepgap.simulated.inputs import Triggers
from stepgap.simulated.model import Setup
from stepgap.simulated.parts import Pool
from stepgap.simulated.resources import pools
from stepgap.simulated.stepped import Frame, Stepped
from stepgap.trace import NAN, Span, Trace

_DEEP = 8  # to enter every graph at once, from this nesting on, would overflow the stack


class LangGraph(Stepped):
    __slots__ = (
        "active", "costs", "database_free", "holding", "inline", "interpreter_free", "name_order",
        "past_cap", "reading_until", "stopping", "threads",
    )  # fmt: skip

    opening_writes = 2  # the input, and the step that routes it

    def __new__(cls, draws: Draws | None = None, setup: Setup | None = None) -> "LangGraph":
        """With a limited resource, the order within an instant matters: see turns.py.

        `copy` calls this with no arguments.
        """
        if setup and pools(setup.settings):
            from stepgap.simulated.turns import DepthFirst, TurnByTurn

            return super().__new__(TurnByTurn if setup.settings.mode == "async" else DepthFirst)
        return super().__new__(cls)

    def __init__(self, draws: Draws, setup: Setup):
        super().__init__(draws, setup)
        settings = setup.settings
        saver = settings.saver(draws.scenario.pauses)
        self.costs = setup.overheads.of_langgraph(settings, saver)
        self.lengthen_settings(self.costs.late)
        self.threads = setup.overheads.threads
        self.streams = bool(self.delivery) or draws.scenario.visible
        self.chunks_count = bool(self.delivery or self.costs.chunk)
        by_name = sorted(draws.scenario.nodes, key=lambda node: node.name)
        ranks = {node.name: rank for rank, node in enumerate(by_name)}
        self.name_order = draws.lookup([ranks[node.name] for node in draws.scenario.nodes]).tolist()
        self.log.picked = [NAN] * len(draws)
        if settings.join != "resolved":
            self.inputs = Triggers(draws, lists=settings.join == "list")

    def trace(self) -> Trace:
        trace = super().trace()
        trace.handled[:] = NAN  # there is no dispatcher
        if not self.streams:
            trace.events = None
        return trace

    def prepare(self, now: float) -> None:
        super().prepare(now)
        self.holding: dict[int, Pool] = {}  # the tasks that have a slot, and whose
        self.inline: set[int] = set()
        self.past_cap: set[int] = set()
        self.active: set[int] = set()  # the groups that have been entered and have not stopped
        self.stopping: dict[int, Outcome] = {}  # the graphs that will not reach another step
        self.interpreter_free = self.database_free = self.reading_until = now

    def spend(self, cost: float, action: Callable[[Any], None], on: Any) -> None:
        """The engine's own code runs on one interpreter, a piece at a time."""
        if cost:
            if (idle := (now := self.clock.now) - self.interpreter_free) > 0:
                cost += self.costs.nap + self.costs.wake * (idle > overheads.COLD)
            else:
                cost -= idle
            self.interpreter_free = now + cost
            self.clock.after(cost, action, on)
        else:
            action(on)

    def use_database(self, cost: float) -> float:
        """All graphs share SQLite's one connection. Returns when this use is over."""
        self.database_free = max(self.database_free, self.clock.now) + cost
        return self.database_free

    def enter(self, frame: Frame) -> None:
        if self.saves_steps:  # the step that routes the input has a task too
            self.use_database(self.costs.task_write)
        super().enter(frame)

    def write_ends(self, start: float) -> float:
        return (
            max(start + self.costs.checkpoint, self.use_database(self.costs.checkpoint))
            + self.persist
        )

    # Slots.

    def open(self, group: int) -> None:
        self.active.add(group)
        if self.nodes[group].has_steps:
            self.log.opened(group, self.clock.now)
            slots = self.settings.cap(self.parallel(group), self.threads)
            frame = Frame(group, Pool(slots or inf), slots)
            if self.costs.graph or len(self.nodes[group].names) < _DEEP:
                self.spend(self.costs.graph, self.enter, frame)
            else:
                self.clock.after(0, self.enter, frame)
        else:
            super().open(group)

    def launch(self, group: int, tasks: Sequence[int]) -> None:
        # A step of one task runs inline, with no slot, unless the graph must watch its stream.
        watching = self.streams and group == self.row
        if len(tasks) == 1 and not watching and self.policy.step:
            self.inline.add(tasks[0])
        tasks = sorted(tasks, key=self.name_order.__getitem__)
        # The first few can be kept from their slots only by writes, which is then the cause.
        if (frame := self.frames.get(group)) and frame.cap:
            self.past_cap.update(tasks[frame.cap :])
        super().launch(group, tasks)

    def request(self, task: int) -> None:
        if task in self.inline or not (frame := self.frames.get(self.parent[task])):
            self.inline.discard(task)
            self.run_task(task)
        else:
            assert frame.pool
            frame.pool.request(self.take_slot, task)

    def take_slot(self, task: int) -> None:
        pool = self.frames[self.parent[task]].pool
        assert pool
        self.holding[task] = pool
        if task in self.past_cap:
            self.past_cap.remove(task)
            if self.log.start[task] is NAN:
                self.log.picked[task] = self.clock.now
        self.spend(self.costs.task, self.run_task, task)

    def run_task(self, task: int) -> None:
        if (
            self.stopping
            and self.stopping.get(self.parent[task], 0) > Outcome.PAUSED
            and self.cancels
        ):
            self.leave(task, Outcome.CANCELLED)
        elif self.first[task] < 0:
            self.begin(task)
        else:
            self.open(task)

    def vacate(self, task: int) -> None:
        if pool := self.holding.pop(task, None):
            pool.release()

    def finished(self, task: int) -> None:
        if self.stopping and (
            self.log.outcome[task] == Outcome.CANCELLED or self.log.start[task] is NAN
        ):
            return
        if self.streams and self.log.outcome[task] <= COMPLETES:
            self.consumer.made.append(self.clock.now)
        self.handle(task)

    def chunk(self, task: int) -> None:
        if self.log.outcome[task] != Outcome.CANCELLED:
            self.interpreter_free = max(self.interpreter_free, self.clock.now) + self.costs.chunk
            super().chunk(task)

    def retry(self, task: int, wait: float) -> None:
        self.log.rest[task] = wait
        self.clock.after(wait, self.try_again, task)

    def try_again(self, task: int) -> None:
        if task in self.legs.retried:
            self.inline.add(task)  # it has kept any slot that it had
            self.enqueue(task)

    def complete(self, task: int) -> None:
        self.vacate(task)
        if self.saves_steps and self.parent[task] in self.frames:
            self.use_database(self.costs.task_write)
        Stepped.complete(self, task)

    def remember(self, task: int) -> None:
        """A task's result is saved by a write of its own, which queues for a slot too."""
        group = self.parent[task]
        step = self.policy.step.get(group, 0)
        if not (frame := self.frames.get(group)):
            return  # its item is saved for it
        if not self.saves_steps:
            self.keep(task, step)
            return

        def store(pool: Pool) -> None:
            self.keep(task, step)
            self.clock.after(0, pool.release, None)

        assert frame.pool
        frame.pool.request(store, frame.pool)

    # Between steps.

    def proceed(self, group: int, tasks: Sequence[int]) -> None:
        if group in self.stopping:
            self.stop_when_idle(group)
        elif self.streams and not self.busy[group] and group in self.frames:
            self.when_read(group, lambda _: Stepped.proceed(self, group, tasks))
        else:
            Stepped.proceed(self, group, tasks)

    def when_read(self, group: int, then: Callable[[None], None]) -> None:
        """The outermost graph is the caller's generator: it stands still while the caller reads."""
        now, free = self.clock.now, self.consumer.free
        if group == self.row and free > now:
            if free > self.reading_until:  # or else it is noted already
                self.log.spans["delivery"].append(Span(group, now, free))
                self.reading_until = free
            self.clock.after(free - now, lambda _: self.when_read(group, then), None)
        else:
            then(None)

    def next_step(self, frame: Frame, tasks: Sequence[int]) -> None:
        self.spend(self.costs.step // (1 if tasks else 2), self.take_step, (frame, tasks))

    def take_step(self, step: tuple[Frame, Sequence[int]]) -> None:
        if (group := step[0].group) in self.stopping:
            self.stop_when_idle(group)
        else:
            Stepped.next_step(self, *step)

    # Pauses and failures.

    @property
    def cancels(self) -> bool:
        """Whether a failure cancels the siblings that are running. Threads cannot be."""
        return self.settings.mode == "async"

    def pause(self, task: int) -> None:
        self.leave(task, Outcome.PAUSED)

    def fail(self, task: int) -> None:
        self.leave(task, Outcome.FATAL)

    def leave(self, task: int, outcome: Outcome) -> None:
        """`task` ends without completing, so its graph cannot go on."""
        group = self.parent[task]
        first_failure = outcome == Outcome.FATAL and self.stopping.get(group, 0) <= Outcome.PAUSED
        self.vacate(task)  # its slot is taken before anyone hears of a failure
        self.stopping[group] = max(outcome, self.stopping.get(group, outcome))
        if first_failure:
            self.drop_waiting(group)
        self.busy[group] -= 1
        if first_failure and self.cancels and self.busy[group]:
            self.when_read(group, lambda _: self.cancel(group))
        else:
            self.stop_when_idle(group)

    def drop_waiting(self, group: int) -> None:
        if (frame := self.frames.get(group)) and frame.pool:
            queue = list(frame.pool.queue)
            frame.pool.queue.clear()
            frame.pool.queue.extend(entry for entry in queue if entry[0] != self.take_slot)
            self.busy[group] -= len(queue) - len(frame.pool.queue)

    def cancel(self, group: int) -> None:
        log, now = self.log, self.clock.now
        for task in self.draws.children(group):
            if self.first[task] >= 0:
                if task in self.active and log.finish[task] is NAN:
                    self.cancel_graph(task)
            elif log.finish[task] >= now and log.handled[task] is NAN:
                log.finish[task], log.outcome[task] = now, Outcome.CANCELLED
                if log.start[task] == now:
                    log.start[task] = NAN  # it had done nothing yet
                self.cancelled(task)
            elif self.legs.retried.pop(task, None) or (self.claims and task in self.claims):
                self.cancelled(task)

    def cancelled(self, task: int) -> None:
        if self.claims:
            self.claims.release(task)
        self.leave(task, Outcome.CANCELLED)

    def cancel_graph(self, group: int) -> None:
        if (frame := self.frames.get(group)) and frame.then:
            frame.then, self.stopping[group] = None, Outcome.CANCELLED
            self.stopped(group)
        elif self.stopping.get(group, 0) <= Outcome.PAUSED:
            self.stopping[group], had_tasks = Outcome.CANCELLED, self.busy[group]
            self.drop_waiting(group)
            if self.busy[group]:
                self.cancel(group)
            elif had_tasks:
                self.stop_when_idle(group)

    def close(self, group: int) -> None:
        if group in self.stopping:
            self.stopped(group)
        else:
            super().close(group)

    def stop_when_idle(self, group: int) -> None:
        if self.busy[group]:
            return
        if not (frame := self.frames.get(group)) or self.stopping[group] == Outcome.CANCELLED:
            self.stopped(group)  # a cancelled graph gives up on its writes
            return

        def flush(_: None) -> None:
            # With durability=exit every graph on the way out saves, unless nothing has changed.
            if frame.changed:
                self.save(frame)
            self.when_saved(frame, lambda: self.stopped(group))

        self.when_read(group, flush)

    def stopped(self, group: int) -> None:
        outcome = self.stopping[group]
        self.active.discard(group)
        if outcome != Outcome.PAUSED:
            if group == self.row:
                self.end(outcome)
                return
            self.log.finish[group], self.log.outcome[group] = self.clock.now, outcome
        if group != self.row:
            self.leave(group, outcome)

    def suspend(self) -> float:
        return self.clock.now
