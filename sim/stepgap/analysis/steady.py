"""The time by which the usual step of some observed runs exceeds its model's.

A tracer's callbacks, or slower cores than the model was calibrated on, delay every step a little.
A stall delays a few steps a lot. The median over all steps sees the first and not the second, which
therefore stays unexplained.
"""

import numpy as np

from stepgap.analysis.statistics import percentile
from stepgap.columns import Floats
from stepgap.kernel.trace import Trace

MOST = 5000  # ticks. Tracers were measured at up to 2 ms; far more has some other cause
PROBE = 1000
_FEWEST_STEPS = 20


def steady_delay(seen: Trace, model: Trace, probed: Trace) -> float:
    """The ticks to add to each step, or 0 if the runs show no such delay or one over `MOST`.

    All three traces are of the same runs. `probed` is the model with `PROBE` added to each step,
    which shows how many steps lie in front of each task.
    """
    own = _idle_before(model)
    steps = (_idle_before(probed) - own) / PROBE
    excess = _idle_before(seen) - own
    counted = (steps > 0.5) & np.isfinite(excess)
    if counted.sum() < _FEWEST_STEPS:
        return 0.0
    (delay,) = percentile(excess[counted] / steps[counted], [50])
    return delay if 0 < delay <= MOST else 0.0


def _idle_before(trace: Trace) -> Floats:
    """For each row that does work, the time since the latest finish in its run. Otherwise NaN."""
    draws = trace.draws
    work = np.flatnonzero(~draws.group[trace.task])
    # Lay the runs end to end, so that one search serves them all. Each begins with a finish.
    begins = np.arange(len(draws.runs)) * (np.nanmax(trace.finish) + 1)
    offset = begins[draws.run[trace.task[work]]]
    start, finish = trace.start[work] + offset, trace.finish[work] + offset
    finishes = np.sort([*begins, *finish])
    # An attempt that takes no time must not be taken to follow itself.
    latest = finishes[np.searchsorted(finishes, start, side="right") - 1 - (finish == start)]
    idle = np.full(len(draws), np.nan)
    rows, first = np.unique(trace.task[work], return_index=True)
    idle[rows] = (start - latest)[first]
    return idle
