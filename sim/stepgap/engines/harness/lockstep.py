"""A pool of threads that follows an event loop's clock, as Python's own cannot.

The loop stands still while one of these threads runs, and each thread hands control back when it
sleeps or ends. So only one runs at a time, in an order that is the same on every run.
"""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any


class LockstepThreads:
    """So many threads, handed to functions first come, first served."""

    def __init__(self, loop: asyncio.AbstractEventLoop, size: int):
        self._loop, self._free = loop, size
        self._queue: deque[tuple[Future[Any], Callable[[], Any]]] = deque()
        self._handed_back = threading.Semaphore(0)
        self._asleep: list[threading.Event] = []
        self.closed = False

    def submit(self, function: Callable[[], Any]) -> Future[Any]:
        """From the loop: call a function on a thread, once one is free."""
        future: Future[Any] = Future()
        self._queue.append((future, function))
        self._start_queued()
        return future

    def _start_queued(self) -> None:
        while self._free and self._queue:
            future, function = self._queue.popleft()
            if future.set_running_or_notify_cancel():
                self._free -= 1
                threading.Thread(target=self._call, args=(future, function), daemon=True).start()
                self._handed_back.acquire()

    def _call(self, future: Future[Any], function: Callable[[], Any]) -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)
        finally:
            self._free += 1
            self._handed_back.release()

    def sleep(self, seconds: float) -> None:
        """From a thread: sleep on the loop's clock, and wake in the turn that a coroutine would."""
        wake = threading.Event()
        self._loop.call_later(seconds, self._loop.call_soon, self._resume, wake)
        self._hand_back(wake)

    def wait_for(self, future: Future[None]) -> None:
        """From a thread: sleep until a future is done."""
        wake = threading.Event()
        asyncio.wrap_future(future, loop=self._loop).add_done_callback(lambda _: self._resume(wake))
        self._hand_back(wake)

    def _hand_back(self, wake: threading.Event) -> None:
        self._asleep.append(wake)
        self._handed_back.release()
        wake.wait()

    def _resume(self, wake: threading.Event) -> None:
        self._asleep.remove(wake)
        wake.set()
        self._handed_back.acquire()
        self._start_queued()

    def close(self) -> None:
        """Start nothing more, and wake every thread. Each must then see `closed`, and end."""
        self.closed = True
        self._queue.clear()
        while self._asleep:
            self._resume(self._asleep[0])
