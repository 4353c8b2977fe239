"""Resources: limits that runs share, such as a model provider's. An attempt holds one."""

from collections import deque
from collections.abc import Callable, Mapping
from enum import Enum, auto
from typing import Protocol

from stepgap.kernel.clock import Clock

Grant = Callable[[int], None]  # called with the task that may now start


class Reply(Enum):
    """What a resource says to a task that asks for it."""

    GO = auto()
    WAIT = auto()
    REFUSED = auto()  # the attempt fails at once


class Resource(Protocol):
    """Something that an attempt must get before it starts."""

    def ask(self, task: int, grant: Grant) -> Reply:
        """Reply to a task. After WAIT, call `grant(task)` when its turn comes."""

    def withdraw(self, task: int, grant: Grant) -> None:
        """Forget a task that was told to wait, and no longer does."""

    def release(self, _: object = None) -> None:
        """Take back what one attempt held."""


Resources = Mapping[str | None, Resource]  # by the name that a node `uses`


class AtOnce:
    """A resource that serves so many attempts at once. The others wait their turn."""

    def __init__(self, limit: int):
        self._free = limit
        self._queue: deque[tuple[int, Grant]] = deque()

    def ask(self, task: int, grant: Grant) -> Reply:
        """Let the task go if there is room, and else queue it."""
        if self._free:
            self._free -= 1
            return Reply.GO
        self._queue.append((task, grant))
        return Reply.WAIT

    def withdraw(self, task: int, grant: Grant) -> None:
        """Take the task out of the queue."""
        self._queue.remove((task, grant))

    def release(self, _: object = None) -> None:
        """Pass one attempt's place on to the first task in the queue."""
        if self._queue:
            task, grant = self._queue.popleft()
            grant(task)
        else:
            self._free += 1


class Claims:
    """The resources that the tasks of one run hold, and those that they wait for."""

    def __init__(self, clock: Clock, resources: Resources):
        self.clock, self.resources = clock, resources
        self.held: dict[int, Resource] = {}
        self.waiting: dict[int, tuple[Resource, Grant]] = {}

    def __contains__(self, task: int) -> bool:
        return task in self.held or task in self.waiting

    def take(self, task: int, name: str | None, then: Grant) -> Reply:
        """Ask for the named resource. After WAIT, `then(task)` is called once the task has it."""
        if not (resource := self.resources.get(name)):
            return Reply.GO
        reply = resource.ask(task, self._grant)
        if reply is Reply.GO:
            self.held[task] = resource
        elif reply is Reply.WAIT:
            self.waiting[task] = resource, then
            self.clock.count_waits(1)
        return reply

    def _grant(self, task: int) -> None:
        self.held[task], then = self.waiting.pop(task)
        # It may be cancelled before the clock gets to it.
        self.clock.wake(lambda _: then(task) if task in self.held else None, task)
        self.clock.count_waits(-1)

    def release(self, task: int) -> None:
        """Give back what `task` holds, or stop waiting for it."""
        if resource := self.held.pop(task, None):
            resource.release()
        elif task in self.waiting:
            self.waiting.pop(task)[0].withdraw(task, self._grant)
            self.clock.count_waits(-1)

    def give_up(self, finish: list[float]) -> None:
        """Let go of everything. A task that runs on after a failure holds on until its `finish`."""
        for task in [*self.waiting]:
            self.release(task)
        for task, resource in self.held.items():
            self.clock.after_the_run(finish[task], resource.release)
        self.held.clear()
