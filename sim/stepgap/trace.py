"""The trace: what an engine did with a batch of draws, in the same columns for every engine."""

from dataclasses import dataclass

from stepgap.columns import Floats
from stepgap.scenario.draws import Draws


@dataclass
class Trace:
    """One entry a row of `draws`, in ticks since its run was submitted.

    A moment that an engine does not have or does not expose is NaN, as is all of a skipped task.
    """

    draws: Draws
    queued: Floats  # the scheduler released it
    picked: Floats  # a worker was free for it
    start: Floats
    finish: Floats
    handled: Floats  # the dispatcher was done with its completion
    step: Floats  # its superstep or batch, counted within its group
