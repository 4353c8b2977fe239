"""The event loop's threads, on which plain functions run.

A server has one event loop, so runs that overlap share one pool of them.
"""

from collections.abc import Callable

from stepgap.kernel.clock import Clock
from stepgap.kernel.pools import Pool

Request = tuple[int, float]  # the task, and when it asked


class Threads:
    """One segment's use of the pool. `start(request)` is called when a request has its thread."""

    __slots__ = ("_clock", "_held", "_own_release", "_pool", "_start", "_waiting")

    def __init__(self, size: int, clock: Clock, start: Callable[[Request], None]):
        self._clock, self._start = clock, start
        self._pool = clock.share("threads", Pool(size), self._give_up)
        self._waiting: dict[Request, None] = {}
        self._held, self._own_release = 0, False

    def request(self, task: int) -> None:
        """Take a thread for `task`, or queue for one."""
        request = task, self._clock.now
        if self._pool.free > 0:
            self._pool.free -= 1
            self._held += 1
            self._start(request)
        else:
            self._waiting[request] = None
            self._clock.count_waits(1)
            self._pool.queue.append((self._granted, request))

    def _granted(self, request: Request) -> None:
        del self._waiting[request]
        self._held += 1
        if self._own_release:
            self._start(request)
        else:  # another run freed it, so this run's clock has to catch up first
            self._clock.wake(self._start, request)
        self._clock.count_waits(-1)

    def release(self) -> None:
        """Give one thread back, to whichever run has waited longest."""
        self._held -= 1
        self._own_release = True
        self._pool.release()
        self._own_release = False

    def withdraw(self, chosen: Callable[[int], bool]) -> list[int]:
        """Take the `chosen` ones of this run's waiting tasks out of the queue, and list them."""
        requests = [request for request in self._waiting if chosen(request[0])]
        for request in requests:
            del self._waiting[request]
            self._pool.queue.remove((self._granted, request))
            self._clock.count_waits(-1)
        return [task for task, _ in requests]

    def _give_up(self) -> None:
        """The segment is over. A cancelled function's thread is counted as free from here."""
        self.withdraw(lambda _: True)
        while self._held:
            self.release()
