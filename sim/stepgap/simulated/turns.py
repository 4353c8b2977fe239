"""Which of LangGraph's nodes asks first, when several want a resource at one instant.

The rule: the one that is the fewest *turns* of the event loop away. A turn runs every callback
that is ready, in order, and what those wake runs in the next. Turns take no time, so only a
resource can tell them apart, and only a scenario with one pays for counting them.

    g: {nodes: {x: {uses: llm}}}      turn 1: g starts     turn 2: x asks
    z: {uses: llm}                    turn 1: z asks, and is served first

The counts below were read from the real engine's event loop. The differential test holds them.
Sync mode has threads and no event loop, so there the first by name asks first, however deep.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from stepgap.simulated.langgraph import LangGraph
from stepgap.simulated.parts import Pool
from stepgap.simulated.stepped import Frame

# Until a write, or a task that is not inline, asks for its slot. From Python 3.12 on, LangGraph
# starts these eagerly.
SUBMIT = 1 if sys.version_info < (3, 12) else 0
WAKE = 1  # until whoever waits for a slot, a write or a task hears that it is free or done
CALL = 1  # from a task's start to its node's first line
RETURN = 4  # from a node's last line to its task's end
ROUTE = 10  # for a map or a loop to route its input to its items
EXIT = 5  # from a subgraph's last step and write to its return

Action = Callable[[Any], None]


class Slots(Pool):
    """A graph's slots. A waiter takes one in the turn after it is given back."""

    __slots__ = ("later",)

    def __init__(self, size: float, later: Callable[[int, Action, Any], None]):
        super().__init__(size)
        self.later = later

    def release(self, on: Any = None) -> None:
        """Give a slot back."""
        if self.queue:
            self.later(WAKE, *self.queue.popleft())
        else:
            self.free += 1


class Ordered(LangGraph):
    """LangGraph's model, in which overhead takes time but does not reorder an instant."""

    __slots__ = ()

    def spend(self, cost: float, action: Action, on: Any) -> None:
        """Occupy the interpreter and go straight on. What takes time waits for it later."""
        super().spend(cost, lambda _: None, None)
        action(on)

    def when_free(self, action: Action, on: Any) -> None:
        """Call `action(on)` after the overhead spent so far, and after all that is due by then."""
        self.clock.after(max(self.interpreter_free - self.clock.now, 0), action, on)

    def _write(self, frame: Frame) -> None:
        frame.free = max(frame.free, self.interpreter_free)
        super()._write(frame)


class DepthFirst(Ordered):
    """Sync mode: a thread keeps the interpreter until it blocks, so it gets to its node first."""

    __slots__ = ()

    def run_task(self, task: int) -> None:
        """Enter a group at once. A node waits for the overhead that led to it."""
        if self.first[task] < 0:
            self.when_free(super().run_task, task)
        else:
            super().run_task(task)

    def close(self, group: int) -> None:
        """Return from a graph, after the overhead of its last step."""
        self.when_free(super().close, group)


class TurnByTurn(Ordered):
    """Async mode: each action is put off by the turns that the real engine takes."""

    __slots__ = ()

    def later(self, turns: int, action: Action, on: Any) -> None:
        """Call `action(on)` in so many turns. A turn waits for the engine's code ahead of it."""
        if turns:
            self.when_free(self._turn, (turns - 1, action, on))
        else:
            action(on)

    def _turn(self, call: tuple[int, Action, Any]) -> None:
        turns, action, on = call
        if self.interpreter_free <= self.clock.now and not self.clock.more_due():
            turns = 0  # nothing could overtake it
        self.later(turns, action, on)

    # A task.

    def request(self, task: int) -> None:
        """Ask for a slot."""
        submitted = task not in self.inline and self.parent[task] in self.frames
        self.later(SUBMIT if submitted else 0, super().request, task)

    def run_task(self, task: int) -> None:
        """Call the node. An item that is just one node has made that call already."""
        called = self.parent[task] in self.frames or task in self.legs.retried
        self.later(CALL if called else 0, super().run_task, task)

    def retry(self, task: int, wait: float) -> None:
        """The wait starts once the error has left the node."""
        self.later(RETURN, lambda _: LangGraph.retry(self, task, wait), None)

    def complete(self, task: int) -> None:
        """The node has returned. Its task ends later."""
        if self.parent[task] not in self.frames:
            super().complete(task)
        elif self.first[task] < 0 and self.log.start[task] == self.clock.now:
            self.later(RETURN - 1, self._end_task, task)  # its timer of no length took a turn
        else:
            self.later(RETURN, self._end_task, task)

    def _end_task(self, task: int) -> None:
        """Free the slot, save the result, and tell the graph: a turn apart, unless inline."""
        wake = WAKE if task in self.holding else 0
        self.vacate(task)

        def commit(_: None) -> None:
            if self.saves_steps:
                self._save_result(task, self.policy.step.get(self.parent[task], 0))
            self.later(wake, lambda _: LangGraph.complete(self, task), None)

        self.later(wake, commit, None)

    def _save_result(self, task: int, step: int) -> None:
        pool = self.frames[self.parent[task]].pool
        assert pool

        def store(_: None) -> None:
            if self.restarts:
                self.keep(task, step)
            pool.release()

        self.later(SUBMIT, lambda _: pool.request(store, None), None)

    def remember(self, task: int) -> None:
        """Keep a result that has no write of its own."""
        if not self.saves_steps:
            super().remember(task)

    # A graph.

    def enter(self, frame: Frame) -> None:
        """Start a graph."""
        assert frame.pool
        frame.pool = Slots(frame.pool.free, self.later)
        super().enter(frame)

    def checkpoint(self, frame: Frame, writes: int, tasks: Sequence[int]) -> None:
        """A map or a loop routes its input between its first two writes."""
        group, go_on = frame.group, super().checkpoint
        if writes > 0 and self.nodes[group].spec.count and self.policy.step.get(group) == 1:
            if self.saves_steps and writes > 1:
                self.save(frame)
                writes -= 1
            self.later(ROUTE, lambda _: go_on(frame, writes, tasks), None)
        else:
            go_on(frame, writes, tasks)

    def save(self, frame: Frame) -> None:
        """Submit a write."""
        pool = frame.pool
        assert pool
        frame.unwritten += 1
        self.later(SUBMIT, lambda _: pool.request(self._write, frame), None)

    def _write(self, frame: Frame) -> None:
        if self.persist or self.costs.checkpoint:
            super()._write(frame)
        else:
            self._written(frame)  # it never yields

    def when_saved(self, frame: Frame, then: Callable[[], None]) -> None:
        """A graph that has to wait for its writes wakes a turn after the last."""
        turns = WAKE if frame.unwritten else 0
        super().when_saved(frame, lambda: self.later(turns, lambda _: then(), None))

    def close(self, group: int) -> None:
        """Return from a graph. `next_step` has taken one of the turns."""
        self.later(EXIT - 1 if group in self.frames else 0, super().close, group)
