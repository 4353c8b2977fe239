"""Runs that an engine aborted for going past one of its limits, with no node at fault."""

from collections import Counter

import numpy as np

from stepgap.columns import ticks
from stepgap.engines.traits import Traits
from stepgap.kernel.trace import Trace
from stepgap.workload.attempts import Outcome


def count(trace: Trace, traits: Traits) -> Counter[str]:
    """How many runs of a batch went past each limit, by its setting."""
    draws, runs = trace.draws, len(trace.draws.runs)
    aborted = np.isnan(trace.latency)
    at_fault = trace.task[(trace.outcome == Outcome.FATAL) & ~draws.group[trace.task]]
    aborted[draws.run[at_fault]] = False
    began = trace.start[:runs].copy()
    for restart in trace.restarts:  # the limits start afresh
        began[restart.run] = restart.time
    late = trace.finish[:runs] - began > (ticks(traits.max_time) if traits.max_time else np.inf)
    return +Counter(max_steps=int((aborted & ~late).sum()), max_time=int((aborted & late).sum()))
