"""Arrivals on the wall clock, for real runs under load."""

import time
from concurrent.futures import Future
from heapq import heapify, heappop, heappush
from math import inf, nan
from queue import Empty, SimpleQueue

from stepgap.columns import SECOND
from stepgap.kernel.trace import Trace
from stepgap.workload.arrivals import Arrivals

_LEAD = 0.1  # seconds from the start to the first arrival, in which engines are set up
_LONGEST_WAIT = 0.2  # seconds; a longer one would keep Ctrl-C waiting on some systems


class Arrival:
    """When a run under load is due. Its latency counts from then, however late it starts.

    A run's engine is set up before that is known, since a user may ask again at any moment.
    """

    def __init__(self) -> None:
        self.known: Future[None] = Future()  # done once `due` is set
        self.due = nan  # on time.perf_counter

    def set(self, due: float) -> None:
        """Let the run go at `due`, unless it has been stopped."""
        self.due = due
        if self.known.set_running_or_notify_cancel():
            self.known.set_result(None)

    def since(self) -> float:
        """The ticks since it was due."""
        return float(round((time.perf_counter() - self.due) * SECOND))


class Timetable:
    """Follows the same `Arrivals` as the simulator does, and hears of real runs as they end."""

    def __init__(self, arrivals: Arrivals):
        self._arrivals, self._coming = arrivals, [*arrivals.first()]
        heapify(self._coming)
        self._origin = time.perf_counter() + _LEAD - self._coming[0] / SECOND
        self._ended: SimpleQueue[tuple[int, Future[Trace]]] = SimpleQueue()
        self.times: list[float] = []  # of the arrivals so far, in ticks

    def watch(self, run: int, trace: Future[Trace]) -> None:
        """Hear of this run's end, after which its user may ask again."""
        trace.add_done_callback(lambda done: self._ended.put((run, done)))

    def next_due(self, early: float) -> float:
        """Wait until `early` seconds before the next arrival, and give it on time.perf_counter."""
        while True:
            due = self._origin + self._coming[0] / SECOND if self._coming else inf
            left = due - early - time.perf_counter()
            try:
                run, trace = self._ended.get(timeout=min(max(left, 0), _LONGEST_WAIT))
            except Empty:
                if left <= _LONGEST_WAIT:
                    break
            else:
                took = trace.result().finish[0]  # or raise what the run raised
                self._expect(self._arrivals.after_end(run, self.times[run] + took))
        self.times.append(heappop(self._coming))
        self._expect(self._arrivals.after_arrival(len(self.times) - 1))
        return due

    def _expect(self, arrival: float | None) -> None:
        if arrival is not None:
            heappush(self._coming, arrival)
