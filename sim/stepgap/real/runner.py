"""Runs draws on a real engine: one at a time, or overlapping under load."""

import time
import tracemalloc
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from stepgap.columns import SECOND
from stepgap.real.limits import Arrival, Shared
from stepgap.real.run import Run
from stepgap.runtime import heap_set_aside, result_of
from stepgap.scenario.dealer import Dealer
from stepgap.scenario.draws import Draws
from stepgap.scenario.settings import Settings
from stepgap.trace import NAN, Trace

_LEAD = 0.1  # seconds before its arrival that a run's engine is set up


class Runner(ABC):
    """Before the first run on the wall clock, it warms the engine up."""

    def __init__(self, settings: Settings):
        self.settings = settings
        self._warm, self._memory = settings.clock == "virtual", NAN

    @abstractmethod
    def build(self, draws: Draws, settings: Settings, folder: Path) -> Run:
        """`folder` is for any files that the run needs."""

    @abstractmethod
    def quiet(self) -> AbstractContextManager[None]:
        """Keep the engine from printing or sending anything."""

    def traces(self, dealer: Dealer, runs: range) -> list[Trace]:
        """A trace for each run. Under load, `runs` must be all of them."""
        self.warm_up(dealer)
        draws = [dealer.deal(range(run, run + 1)) for run in runs]
        if rate := self.settings.rate:
            traces = self._under_load(draws, (dealer.arrivals(len(runs), rate) / SECOND).tolist())
        else:
            traces = [self._alone(one, self.settings) for one in draws]
        traces[0].memory[0], self._memory = self._memory, NAN
        return traces

    @contextmanager
    def _folder(self) -> Iterator[Path]:
        with self.quiet(), TemporaryDirectory(prefix="stepgap-") as folder:
            yield Path(folder)

    def _alone(self, draws: Draws, settings: Settings) -> Trace:
        with self._folder() as folder, heap_set_aside():
            began = time.perf_counter()
            run = self.build(draws, settings, folder)
            trace = run.trace()
            trace.build[0] = round((run.began - began) * SECOND)
            del run  # so that it is collected now
        return trace

    def _under_load(self, draws: list[Draws], arrivals: list[float]) -> list[Trace]:
        """Each run has a thread and an engine of its own, as a task of a worker queue would."""
        with self._folder() as folder, ThreadPoolExecutor(len(draws), "stepgap") as threads:
            runs = [self.build(one, self.settings, folder) for one in draws]
            try:
                with heap_set_aside():
                    return self._submit(runs, arrivals, threads)
            finally:
                for run in runs:
                    run.abandon()

    def _submit(self, runs: list[Run], arrivals: list[float], threads: Executor) -> list[Trace]:
        shared, started = Shared(self.settings), []
        origin, cpu = time.perf_counter() + _LEAD - arrivals[0], time.process_time()
        for run, arrival in zip(runs, arrivals, strict=True):
            run.shared, run.arrival = shared, Arrival(origin + arrival)
            time.sleep(max(0, origin + arrival - _LEAD - time.perf_counter()))
            started.append(threads.submit(run.trace))
        traces = [result_of(future) for future in started]
        for trace in traces:  # runs overlap, so each gets an even share
            trace.cpu[0] = round((time.process_time() - cpu) * SECOND / len(traces))
        return traces

    def warm_up(self, dealer: Dealer) -> None:
        if not self._warm:
            self._warm, self._memory = True, self._peak_heap(dealer.deal(range(1)))

    def _peak_heap(self, draws: Draws) -> float:
        """From an untimed pass, after one that loads the engine: tracing the heap slows it."""
        saves = self.settings.persist is not None or self.settings.crash is not None
        free = {"persist": 0.0 if saves else None, "crash": None, "dispatch": 0.0, "delivery": 0.0}
        instant, settings = draws.instant(), self.settings.model_copy(update=free)
        self._alone(instant, settings)
        if tracemalloc.is_tracing():
            return NAN  # someone else's
        tracemalloc.start()
        try:
            return float(self._alone(instant, settings).memory[0])
        finally:
            tracemalloc.stop()
