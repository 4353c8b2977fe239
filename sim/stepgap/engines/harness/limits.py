"""What real runs share: slots and resources, across threads and event loops."""

import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from math import inf

from stepgap.engines.settings import Settings
from stepgap.kernel.providers import Providers

Ticket = Future[None]


class Limit:
    """A first-come, first-served semaphore whose waits can be awaited or cancelled."""

    def __init__(self, size: float):
        self._free, self._lock = size, threading.Lock()
        self._queue: deque[Ticket] = deque()

    @contextmanager
    def ticket(self) -> Iterator[Ticket]:
        """The ticket is done once it is this caller's turn."""
        ticket: Ticket = Future()
        with self._lock:
            self._queue.append(ticket)
            self._hand_out()
        try:
            yield ticket
        finally:
            with self._lock:
                self._free += not ticket.cancel()
                self._hand_out()

    def _hand_out(self) -> None:
        while self._free and self._queue:
            if (ticket := self._queue.popleft()).set_running_or_notify_cancel():
                self._free -= 1
                ticket.set_result(None)


class Shared:
    """The slots and the resources of runs that overlap."""

    def __init__(self, settings: Settings):
        self.slots = Limit(settings.slots or inf)
        self.providers = Providers(limits := settings.resources.limits())
        self.resources: dict[str | None, Limit] = {
            name: Limit(own.places) for name, own in limits.items() if own.places
        }
