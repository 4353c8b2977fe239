"""Simulate runs one at a time, so that none meets another."""

from stepgap.kernel.clock import Clock
from stepgap.kernel.resources import Resources
from stepgap.kernel.run import Run, Simulation
from stepgap.kernel.trace import Trace
from stepgap.runtime import collector_off


def simulate(simulation: Simulation, resources: Resources | None) -> Trace:
    """Take each run of a batch to its end, a segment at a time."""
    clock = Clock()
    with collector_off():
        for row in range(len(simulation.batch.draws.runs)):
            if resources:
                resources.reset()
            run = Run(simulation, row, resources)
            while not run.ended:
                clock.reset(run.state.start)
                run.start_segment(clock)
                run.end_segment(clock.run(run.state.deadline))
    return simulation.batch.trace()
