"""Shared resources, such as a model provider's limit. A task holds one for each attempt."""

from collections.abc import Callable

from stepgap.scenario.settings import Settings
from stepgap.simulated.parts import Clock, Pool

Then = Callable[[int], None]


def pools(settings: Settings) -> dict[str | None, Pool]:
    return {name: Pool(limit) for name, limit in settings.resources.items() if limit}


class Claims:
    """What one leg of a run holds, and what it waits for."""

    def __init__(self, clock: Clock, resources: dict[str | None, Pool]):
        self.clock, self.resources = clock, resources
        self.held: dict[int, Pool] = {}
        self.waiting: dict[int, tuple[Pool, Then]] = {}

    def __contains__(self, task: int) -> bool:
        return task in self.held or task in self.waiting

    def take(self, task: int, name: str | None, then: Then) -> bool:
        """True if `task` can start now. If not, `then` is called when it can."""
        if not (pool := self.resources.get(name)):
            return True
        if pool.free:
            pool.free -= 1
            self.held[task] = pool
            return True
        self.waiting[task] = pool, then
        self.clock.hold(1)
        pool.request(self._grant, task)
        return False

    def _grant(self, task: int) -> None:
        self.held[task], then = self.waiting.pop(task)
        self.clock.soon(lambda _: then(task) if task in self.held else None, task)
        self.clock.hold(-1)

    def release(self, task: int) -> None:
        """Give back what `task` holds, or stop waiting for it."""
        if pool := self.held.pop(task, None):
            pool.release()
        elif task in self.waiting:
            self.waiting.pop(task)[0].queue.remove((self._grant, task))
            self.clock.hold(-1)

    def give_up(self, finish: list[float]) -> None:
        """The leg is over. A task that runs on after a failure keeps its hold until `finish`."""
        for task in [*self.waiting]:
            self.release(task)
        for task, pool in self.held.items():
            self.clock.outlive(finish[task], pool.release)
        self.held.clear()
