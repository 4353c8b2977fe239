"""Engines with steps save their state between steps: one checkpoint a step, in each group.

sync    the next step waits for the write
async   writes queue up in the background, and the group waits for them before it returns
exit    one write, when the run returns or pauses
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from stepgap.scenario.draws import Draws
from stepgap.simulated.model import Model, Saved, Setup
from stepgap.simulated.parts import Pool
from stepgap.trace import NAN, Span


@dataclass(slots=True)
class Frame:
    """One open group."""

    group: int
    pool: Pool | None = None  # the slots that its writes take, if they take any
    cap: int | None = None  # how many that is
    changed: bool = False  # since it was last saved
    unwritten: int = 0
    free: float = 0.0  # when the writes that hold a slot will be done
    then: Callable[[], None] | None = None  # what waits for them


class Stepped(Model):
    __slots__ = ("frames", "saves", "saves_steps", "written")

    opening_writes = 0  # before a group's first step

    def __init__(self, draws: Draws, setup: Setup):
        super().__init__(draws, setup)
        settings = setup.settings
        self.logs_nodes, self.dispatches = False, bool(self.dispatch)
        self.saves = settings.saver(draws.scenario.pauses) is not None
        self.saves_steps = self.saves and settings.durability != "exit"
        self.written: dict[int, int] = {}  # checkpoints of each group; they outlive a crash

    def prepare(self, now: float) -> None:
        super().prepare(now)
        self.frames: dict[int, Frame] = {}

    def begin_inside(self, group: int) -> None:
        if self.saves and self.nodes[group].has_steps:
            self.enter(Frame(group))
        else:
            super().begin_inside(group)

    def enter(self, frame: Frame) -> None:
        group = frame.group
        self.frames[group] = frame
        if group not in self.saved:
            self.written[group] = 0
        tasks = self.first_tasks(group)
        steps_done = self.policy.step.get(group, 1) - 1
        self.checkpoint(frame, self.opening_writes + steps_done - self.written[group], tasks)

    def proceed(self, group: int, tasks: Sequence[int]) -> None:
        if self.busy[group] or group not in self.frames:
            super().proceed(group, tasks)
        else:
            self.checkpoint(self.frames[group], 1, tasks)

    def checkpoint(self, frame: Frame, writes: int, tasks: Sequence[int]) -> None:
        """Save the state, and go on to `tasks`."""
        if self.saves_steps:
            for _ in range(writes):
                self.save(frame)
        elif self.saves and writes > 0:
            frame.changed = True
            self.written[frame.group] += writes  # as good as written, for the next leg
        if self.settings.durability == "sync":
            self.when_saved(frame, lambda: self.next_step(frame, tasks))
        else:
            self.next_step(frame, tasks)

    def next_step(self, frame: Frame, tasks: Sequence[int]) -> None:
        if tasks:
            self.launch(frame.group, tasks)
            return
        if frame.changed and frame.group == self.row:
            self.save(frame)
        # Never at once, or a chain of empty groups would recurse.
        self.when_saved(frame, lambda: self.clock.after(0, self.close, frame.group))

    def launch(self, group: int, tasks: Sequence[int]) -> None:
        self.busy[group] += len(tasks)
        steps, step = self.log.step, self.policy.step.get(group, NAN)
        for task in tasks:
            self.enqueue(task)
            steps[task] = step

    def save(self, frame: Frame) -> None:
        frame.unwritten += 1
        if frame.pool:
            frame.pool.request(self._write, frame)
        else:
            self._write(frame)

    def _write(self, frame: Frame) -> None:
        start = max(self.clock.now, frame.free)
        frame.free = self.write_ends(start)
        self.log.spans["persist"].append(Span(frame.group, start, frame.free))
        self.clock.after(frame.free - self.clock.now, self._written, frame)

    def write_ends(self, start: float) -> float:
        return start + self.persist

    def _written(self, frame: Frame) -> None:
        self.written[frame.group] += self.saves_steps
        frame.unwritten -= 1
        if frame.pool:
            frame.pool.release()
        if frame.then and not frame.unwritten:
            then, frame.then = frame.then, None
            then()

    def when_saved(self, frame: Frame, then: Callable[[], None]) -> None:
        if frame.unwritten:
            frame.then = then
        else:
            then()

    def pause(self, task: int) -> None:
        """Its step never ends, so its siblings finish and their successors wait."""

    def suspend(self) -> float:
        now = self.clock.now
        if self.saves_steps:
            return now
        self.log.spans["persist"].append(Span(self.row, now, now + self.persist))
        return now + self.persist

    def recover(self, snapshot: Saved) -> Saved:
        """Each group's last checkpoint, and the tasks that had finished in the step after it."""
        if not self.saves_steps:
            return dict(snapshot)
        done, saved = self.saved | self.done, {}
        groups = [self.row]
        for group in groups:  # grows with the groups that can be found again
            if group not in done:
                continue
            step = (
                self.written.get(group, 0) - self.opening_writes + 1
                if self.nodes[group].has_steps
                else 1
            )
            if step >= 0:
                saved[group] = [entry for entry in done[group] if entry[1] <= step]
                groups += [t for t in self.draws.children(group) if self.log.step[t] == step]
        return saved
