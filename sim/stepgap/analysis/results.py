"""One engine's results over many runs."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from stepgap.analysis.gaps import CAUSES, Gaps
from stepgap.columns import SECOND, Floats
from stepgap.engines import Engine
from stepgap.scenario.draws import Dealer
from stepgap.trace import Trace

MEASURES = ("latency", "admission_wait", "queue_wait", "dispatcher_lag", "idle_gap", "first_output")
PERCENTILES = {"p50": 50, "p95": 95, "p99": 99}


class Result:
    """Measures, gathered a batch at a time.

    Real traces are kept. Simulated ones are made again when a table or chart asks for them,
    which gives the same trace and saves holding millions of rows.
    """

    def __init__(self, engine: Engine, dealer: Dealer):
        self.engine, self.dealer = engine, dealer
        self.runs = 0
        self.node_work = np.zeros(len(dealer.scenario.nodes))  # on critical paths, in ticks
        self._samples: dict[str, list[Floats]] = defaultdict(list)
        self._traces: list[Trace] = []

    def add(self, trace: Trace) -> None:
        draws, gaps = trace.draws, Gaps(trace)
        runs = len(draws.runs)
        on_path, waits = gaps.path()
        work = trace.finish[on_path] - trace.start[on_path]
        source, target = gaps.edges()
        samples = {
            "latency": (trace.finish - trace.queued)[:runs].copy(),
            "admission_wait": trace.start[:runs] - trace.queued[:runs],
            "queue_wait": (trace.start - trace.queued)[gaps.worked],
            "dispatcher_lag": (trace.handled - trace.finish)[gaps.worked],
            "idle_gap": trace.start[target] - trace.finish[source],
            "work": np.bincount(draws.run[on_path], work, runs),
            **dict(zip(CAUSES, waits.T, strict=True)),
        }
        for name, values in samples.items():
            self._samples[name].append(values)
        self.node_work += np.bincount(draws.node[on_path], work, len(self.node_work))
        self.runs += runs
        if self.engine.real:
            self._traces.append(trace)

    def seconds(self, measure: str) -> Floats:
        """Every sample of a measure. `work` and the causes are per run, on the critical path."""
        return np.concatenate(self._samples.get(measure) or [np.empty(0)]) / SECOND

    def statistics(self, measure: str) -> dict[str, float] | None:
        values = self.seconds(measure)
        if not len(values := values[np.isfinite(values)]):
            return None
        # Nearest rank: each percentile is a value that occurred, never one between two modes.
        ranked = np.percentile(values, list(PERCENTILES.values()), method="inverted_cdf")
        figures = [values.mean(), *ranked]
        return {key: _tidy(x) for key, x in zip(("mean", *PERCENTILES), figures, strict=True)}

    @cached_property
    def critical_path(self) -> dict[str, float]:
        """The mean seconds of work, and of each cause that took any time."""
        means = {part: _tidy(self.seconds(part).mean()) for part in ("work", *CAUSES)}
        return {part: mean for part, mean in means.items() if mean or part == "work"}

    def traces(self) -> Iterator[Trace]:
        if self.engine.real:
            return iter(self._traces)
        return map(self.engine.runner(), self.dealer.batches(self.runs))

    def trace(self, run: int) -> Trace:
        """The trace of one run alone."""
        if self.engine.real:
            return self._traces[run]
        return self.engine.runner()(self.dealer.deal(range(run, run + 1)))


def _tidy(seconds: float) -> float:
    """Drop the float noise of a mean, so that 0.3 prints as 0.3."""
    return round(float(seconds), 12)
