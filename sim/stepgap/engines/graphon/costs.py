"""What Graphon itself takes. `stepgap calibrate` measures these, and the model spends them."""

from dataclasses import dataclass, replace

THREADS = "threads"  # the one variant that is calibrated
_TIMER = 500


@dataclass(frozen=True)
class Costs:
    """Graphon's overheads, in microseconds."""

    run: float = 0
    task: float = 0  # on the dispatcher, for each completion
    chunk: float = 0
    nap: float = 0  # after a node that slept at all
    wake: float = 0  # and more after a long sleep
    late: float = 0  # added to each write, layer call or read that a setting makes slow
    frame: float = 0  # to build the graph of one item
    oversleep: float = 1  # a timed wait always ends a little late
    worker: float = 0  # how much later a worker polls for each task that it has run

    def under_gevent(self) -> "Costs":
        """gevent's timers count whole milliseconds on any machine, so its waits end later."""
        return replace(self, nap=self.nap + _TIMER, oversleep=self.oversleep + _TIMER, worker=0)


# Those of one machine, for whoever has not calibrated. docs/method.md says which.
BUILT_IN = {THREADS: Costs(1350, 190, 28, 60, 360, 125, frame=465, oversleep=150, worker=500)}
