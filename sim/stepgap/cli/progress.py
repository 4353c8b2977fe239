"""Say what is about to run, and show a bar while it does. All of it goes to stderr."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, TaskID, TextColumn
from rich.progress import Progress as Bars

from stepgap.reporting.terminal import console
from stepgap.running import LONG_SECONDS, Job, Progress
from stepgap.text import plural


@contextmanager
def progress_bar() -> Iterator[Progress]:
    out = console(stderr=True)
    # A refresh thread would share the interpreter with a real engine while it is being timed.
    bars = Bars(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        console=out,
        auto_refresh=False,
        transient=True,
        disable=not out.is_terminal,
    )
    tasks: list[TaskID] = []

    def report(jobs: Sequence[Job], done: Sequence[int]) -> None:
        if not tasks:
            out.print(_announce(jobs), soft_wrap=True)
            tasks.extend(bars.add_task(job.engine.label, total=job.runs) for job in jobs)
        for task, runs in zip(tasks, done, strict=True):
            bars.update(task, completed=runs)
        bars.refresh()

    with bars:
        yield report


def _announce(jobs: Sequence[Job]) -> str:
    text = "Running " + ", ".join(f"{job.engine.label} ({plural(job.runs, 'run')})" for job in jobs)
    if (seconds := sum(job.seconds for job in jobs)) >= 1:
        text += f": about {seconds:,.0f} s"
    if seconds > LONG_SECONDS:
        text += ". To answer sooner, use --real-runs, --set scale=0.1 or --set clock=virtual"
    return f"{text}."
