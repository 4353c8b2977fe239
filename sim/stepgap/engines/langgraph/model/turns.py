"""Which of LangGraph's nodes asks first, when several want a resource at one instant.

The rule: the one that is the fewest *turns* of the event loop away. A turn runs every callback
that is ready, in order, and what those wake runs in the next. Turns take no time, so only a
resource can tell them apart, and only a scenario with one pays for counting them.

    g: {nodes: {x: {uses: llm}}}      turn 1: g starts     turn 2: x asks
    z: {uses: llm}                    turn 1: z asks, and is served first

Sync mode has threads and no event loop. A thread keeps the interpreter until it blocks, so there
the first by name asks first, however deep it is.

The counts below were read from the real engine's event loop. The differential test holds them.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from stepgap.engines.langgraph.model.interpreter import OPENING_WRITES, Database, Interpreter
from stepgap.kernel.checkpoints import Checkpoints, Durability, Frame, NextStep
from stepgap.kernel.pools import Pool
from stepgap.kernel.run import Run
from stepgap.kernel.timers import Action

# Until a write, or a task that is not inline, asks for its slot. From Python 3.12 on, LangGraph
# starts these eagerly.
SUBMIT = 1 if sys.version_info < (3, 12) else 0
WAKE = 1  # until whoever waits for a slot, a write or a task hears that it is free or done
CALL = 1  # from a task's start to its node's first line
RETURN = 4  # from a node's last line to its task's end
THREAD = 2  # more, if that line ran on a thread
ROUTE = 10  # for a map or a loop to route its input to its items
EXIT = 5  # from a subgraph's last step and write to its return


class OrderKeeping(Interpreter):
    """An interpreter on which overhead takes time, but does not reorder an instant."""

    __slots__ = ()

    def spend(self, cost: float, action: Action, on: object) -> None:
        """Occupy the interpreter and go straight on. What takes time waits for it later."""
        super().spend(cost, lambda _: None, None)
        action(on)

    def when_free(self, action: Action, on: object) -> None:
        """Call `action(on)` after the overhead spent so far, and after all that is due by then."""
        self.clock.after(max(self.free - self.clock.now, 0), action, on)


class EventLoop:
    """Counts the turns of async mode."""

    __slots__ = ("_interpreter",)

    def __init__(self, interpreter: OrderKeeping):
        self._interpreter = interpreter

    def later(self, turns: int, action: Action, on: object) -> None:
        """Call `action(on)` in so many turns. A turn waits for the engine's code ahead of it."""
        if turns:
            self._interpreter.when_free(self._turn, (turns - 1, action, on))
        else:
            action(on)

    def _turn(self, call: tuple[int, Action, object]) -> None:
        (turns, action, on), clock = call, self._interpreter.clock
        if self._interpreter.free <= clock.now and not clock.more_due():
            turns = 0  # nothing could overtake it
        self.later(turns, action, on)


class LoopSlots(Pool):
    """A graph's slots, where asking for one and hearing that one is free each take turns."""

    __slots__ = ("_loop",)

    def __init__(self, size: float, loop: EventLoop):
        super().__init__(size)
        self._loop = loop

    def request(self, action: Action, on: Any) -> None:
        """Ask for a slot once the task or write has been submitted."""
        self._loop.later(SUBMIT, lambda _: Pool.request(self, action, on), None)

    def release(self, on: Any = None) -> None:
        """Give a slot back. The first waiter takes it in the next turn."""
        if self.queue:
            self._loop.later(WAKE, *self.queue.popleft())
        else:
            self.free += 1


class OrderedCheckpoints(Checkpoints):
    """Checkpoints whose writes wait for the overhead ahead of them, and take any `loop`'s turns."""

    __slots__ = ("_instant", "_interpreter", "_loop")

    def __init__(
        self,
        run: Run,
        durability: Durability | None,
        database: Database,
        interpreter: OrderKeeping,
        loop: EventLoop | None,
    ):
        super().__init__(run, durability, database, OPENING_WRITES)
        self._interpreter, self._loop, self._instant = interpreter, loop, database.instant

    def after_step(
        self, frame: Frame, tasks: Sequence[int], then: NextStep, writes: int = 1
    ) -> None:
        """As for any step, but a map or a loop routes its input between its first two writes."""
        run, group, go_on = self._run, frame.group, super().after_step
        routes = run.batch.nodes[group].spec.count and run.release.step.get(group) == 1
        if self._loop and routes and writes > 0:
            if self.each_step and writes > 1:
                self.save(frame)
                writes -= 1
            self._loop.later(ROUTE, lambda _: go_on(frame, tasks, then, writes), None)
        else:
            go_on(frame, tasks, then, writes)

    def _write(self, frame: Frame) -> None:
        if self._loop and self._instant:
            self._written(frame)  # it never yields
        else:
            frame.free = max(frame.free, self._interpreter.free)
            super()._write(frame)

    def when_saved(self, frame: Frame, then: Callable[[], None]) -> None:
        """A graph that has to wait for its writes wakes a turn after the last."""
        if (loop := self._loop) and frame.unwritten:
            super().when_saved(frame, lambda: loop.later(WAKE, lambda _: then(), None))
        else:
            super().when_saved(frame, then)
