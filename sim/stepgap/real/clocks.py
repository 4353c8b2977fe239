"""The two clocks that a real run is timed on."""

import asyncio
import selectors
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from stepgap.columns import SECOND

T = TypeVar("T")


class Stopped(BaseException):
    """Raised in a sleeping node to end the run. No engine's retry catches a BaseException."""


class WallClock:
    """Times one run, and can cut every sleep in it short."""

    def __init__(self) -> None:
        self._origin = 0
        self._stopping = threading.Event()
        self._cancel: Callable[[], object] = lambda: None

    def reset(self) -> None:
        self._origin = time.perf_counter_ns()

    def now(self) -> float:
        return (time.perf_counter_ns() - self._origin) // 1000

    def sleep(self, ticks: float) -> None:
        if self._stopping.wait(ticks / SECOND) if ticks > 0 else self._stopping.is_set():
            raise Stopped

    async def asleep(self, ticks: float) -> None:
        if ticks > 0:
            await asyncio.sleep(ticks / SECOND)

    def run(self, job: Callable[[], T]) -> T:
        """Run `job` on a thread of its own, and stop it if the caller is interrupted.

        A new thread has no running event loop and none of the caller's context, so the run is
        the same in a notebook or inside someone's traced code.
        """
        with ThreadPoolExecutor(1, "stepgap") as pool:
            try:
                return pool.submit(job).result()
            finally:
                self._stopping.set()
                with suppress(RuntimeError):  # its loop has closed already
                    self._cancel()

    def drive(self, main: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Run a coroutine on a new event loop. Call it inside `run`."""
        with asyncio.Runner(loop_factory=self._new_loop) as runner:
            loop = runner.get_loop()
            task = loop.create_task(main())
            self._cancel = lambda: loop.call_soon_threadsafe(task.cancel)
            if self._stopping.is_set():
                task.cancel()
            return loop.run_until_complete(task)

    def _new_loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.new_event_loop()


class VirtualClock(WallClock):
    """The clock of an event loop that jumps to its next timer: code takes no time at all."""

    def reset(self) -> None:
        """The loop is new, so its clock starts at 0."""

    def now(self) -> float:
        return self._loop.selector.ticks

    def _new_loop(self) -> asyncio.AbstractEventLoop:
        self._loop = _JumpingLoop()
        return self._loop


# The looptime package does this too, but its pytest plugin breaks every test run in an environment
# without pytest-asyncio, so depending on it would break our users' own tests.
class _JumpingSelector(selectors.DefaultSelector):
    ticks = 0

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        events = super().select(None if timeout is None else 0)
        if timeout and not events:
            self.ticks += round(timeout * SECOND)
        return events


class _JumpingLoop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        self.selector = _JumpingSelector()
        super().__init__(self.selector)
        self._clock_resolution = 0.5 / SECOND  # timers within half a tick of now are due

    def time(self) -> float:
        return self.selector.ticks / SECOND
