"""Persistence by step: each group saves a checkpoint after each of its steps.

Durability says who waits for it:

    sync    the next step does
    async   writes queue up in the background, and the group waits for them before it returns
    exit    there is one write, when the run returns or pauses
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from stepgap.kernel.pools import Pool
from stepgap.kernel.run import Run
from stepgap.kernel.saved import Completed
from stepgap.kernel.trace import Period

Durability = Literal["sync", "async", "exit"]


@dataclass(slots=True)
class Frame:
    """The checkpoints of one open group."""

    group: int
    pool: Pool | None = None  # the slots that its writes take, if they take any
    changed: bool = False  # since it was last saved
    unwritten: int = 0
    free: float = 0.0  # when the writes that hold a slot will be done
    then: Callable[[], None] | None = None  # what waits for them


NextStep = Callable[[Frame, Sequence[int]], None]  # with no task if the group has no step left


class Store(Protocol):
    """Where checkpoints are written."""

    def write(self, start: float) -> float:
        """Write one checkpoint from `start`. Returns when it is written."""


@dataclass(frozen=True)
class FixedTime:
    """A store in which every write takes the same time, however many are under way."""

    time: float

    def write(self, start: float) -> float:
        """Returns when a write that begins at `start` is over."""
        return start + self.time


class Checkpoints:
    """Writes the checkpoints of one run, and knows which tasks they would bring back."""

    __slots__ = ("_durability", "_opening_writes", "_run", "_store", "each_step", "frames")

    def __init__(
        self, run: Run, durability: Durability | None, store: Store, opening_writes: int = 0
    ):
        """With no `durability` it writes nothing. `opening_writes` precede a group's first step."""
        self._run, self._durability, self._store = run, durability, store
        self._opening_writes = opening_writes
        self.each_step = durability in ("sync", "async")
        self.frames: dict[int, Frame] = {}

    def enter(self, frame: Frame, then: NextStep) -> None:
        """Open a group, write what it has not saved yet, and call `then` with its first tasks."""
        run, group = self._run, frame.group
        self.frames[group] = frame
        if group not in run.saved.restored:
            run.saved.checkpoints[group] = 0
        tasks = run.first_tasks(group)
        due = self._opening_writes + run.release.step.get(group, 1) - 1
        self.after_step(frame, tasks, then, due - run.saved.checkpoints[group])

    def after_step(
        self, frame: Frame, tasks: Sequence[int], then: NextStep, writes: int = 1
    ) -> None:
        """Save a group's state, and call `then` when the step with `tasks` may start."""
        if self.each_step:
            for _ in range(writes):
                self.save(frame)
        elif self._durability and writes > 0:
            frame.changed = True
            self._run.saved.checkpoints[frame.group] += writes  # as good as written, for a resume
        if self._durability == "sync":
            self.when_saved(frame, lambda: then(frame, tasks))
        else:
            then(frame, tasks)

    def leave(self, frame: Frame, close: Callable[[int], None]) -> None:
        """Call `close` with a group that has no step left, once its writes are over."""
        if frame.changed and frame.group == self._run.row:
            self.save(frame)
        # Never at once, or a chain of empty groups would recurse.
        self.when_saved(frame, lambda: self._run.clock.after(0, close, frame.group))

    def save(self, frame: Frame) -> None:
        """Queue one write."""
        frame.unwritten += 1
        if frame.pool:
            frame.pool.request(self._write, frame)
        else:
            self._write(frame)

    def _write(self, frame: Frame) -> None:
        clock = self._run.clock
        start = max(clock.now, frame.free)
        frame.free = self._store.write(start)
        self._run.stamps.periods["persist"].append(Period(frame.group, start, frame.free))
        clock.after(frame.free - clock.now, self._written, frame)

    def _written(self, frame: Frame) -> None:
        if self.each_step:
            self._run.saved.checkpoints[frame.group] += 1
        frame.unwritten -= 1
        if frame.pool:
            frame.pool.release()
        if frame.then and not frame.unwritten:
            then, frame.then = frame.then, None
            then()

    def when_saved(self, frame: Frame, then: Callable[[], None]) -> None:
        """Call `then` once the group's queued writes are over."""
        if frame.unwritten:
            frame.then = then
        else:
            then()

    def save_at_pause(self) -> float:
        """Make the one write that durability `exit` puts off. Returns when all is saved."""
        run = self._run
        if self.each_step:
            return run.clock.now
        written = self._store.write(run.clock.now)
        run.stamps.periods["persist"].append(Period(run.row, run.clock.now, written))
        return written

    def recover(self) -> Completed | None:
        """After a crash: each group's last checkpoint, and the finished tasks of its next step."""
        if not self.each_step:
            return None
        run, completed = self._run, self._run.saved.everything()
        kept, groups = {}, [run.row]
        for group in groups:  # grows with the groups that can be found again
            if group not in completed:
                continue
            step = 1
            if run.batch.nodes[group].has_steps:
                step += run.saved.checkpoints.get(group, 0) - self._opening_writes
            if step >= 0:
                kept[group] = [entry for entry in completed[group] if entry[1] <= step]
                groups += [t for t in run.batch.draws.children(group) if run.stamps.step[t] == step]
        return kept
