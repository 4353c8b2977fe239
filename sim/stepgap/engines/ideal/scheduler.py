"""Schedulers that users write: a function for who goes next, one for what may queue, or both."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

from stepgap.engines.ideal.paths import ExpectedPaths
from stepgap.errors import InputError
from stepgap.kernel.inputs import Inputs
from stepgap.kernel.release import Release, WhenReady
from stepgap.kernel.run import Run
from stepgap.kernel.trace import Period
from stepgap.text import quote


@dataclass(frozen=True, eq=False, slots=True)
class Task:
    """What a scheduler may know of a task. That is never its drawn time. Times are in seconds."""

    name: str  # its node's
    path: str  # the same inside its groups, as in `documents/embed`
    mean_time: float  # with its retries and pause; for a group, that of its longest path
    path_to_end: float  # the longest expected path from its start to the end of the run
    level: int  # the longest chain of inputs behind it, within its group
    successors: int  # how many nodes wait for it
    uses: str | None  # its resource


OrderFunction = Callable[[Task], Any]
ReleaseFunction = Callable[[list[Task], int], Iterable[Task]]


@dataclass(frozen=True, eq=False)
class Scheduler:
    """A scheduler of your own, to pass wherever an engine's name goes. It has no overhead.

    Both functions must give the same answer to the same question, since runs are simulated more
    than once to find what each rule costs.

    Args:
        name: What tables and charts call it.
        order: Who gets a free worker. `fifo`, `critical`, or a function from a queued `Task` to a
            key. The lowest key goes first, and ties go in turn. If it is not given, the setting
            `order` decides.
        release: When a task may join the queue. The rule of `ready`, `pregel` or `batch`, or a
            function `(waiting, busy)` that returns the tasks to queue now. `waiting` are the tasks
            of one group whose inputs are decided, oldest first, and `busy` counts those of the
            group that are queued or running. It is asked again whenever one of those completes.
        about: A sentence on what it does, for results and reports.
        settings: Settings of its own, such as `{"workers": 2}`.
    """

    name: str
    _: KW_ONLY
    order: Literal["fifo", "critical"] | OrderFunction | None = None
    release: Literal["ready", "pregel", "batch"] | ReleaseFunction = "ready"
    about: str = ""
    settings: Mapping[str, object] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise InputError("a scheduler needs a name", 'write Scheduler("mine", order=...)')
        choices = {"order": ("fifo", "critical"), "release": ("ready", "pregel", "batch")}
        for key, names in choices.items():
            value = getattr(self, key)
            if not (callable(value) or value in names or (key, value) == ("order", None)):
                cause = f"{quote(self.name)}: {key} cannot be {quote(value)}"
                raise InputError(cause, f"give a function, or one of: {', '.join(names)}")
        if not isinstance(self.about, str) or not isinstance(self.settings, Mapping):
            fix = 'write them like about="Quick tasks first.", settings={"workers": 2}'
            raise InputError(f"{quote(self.name)}: about must be text, and settings a dict", fix)


def absent(*_: object) -> Any:
    """Stands in for a function of a scheduler that was read from a folder."""
    fix = "give it again, as in stepgap.results(folder, schedulers=[mine])"
    raise InputError("a folder does not hold a scheduler's functions", fix)


def _describe(paths: ExpectedPaths, run: Run, task: int) -> Task:
    """A row of the draws as a user's function sees it. An item goes by its map's name."""
    node = run.batch.nodes[task]
    return Task(
        node.names[-1],
        node.path,
        paths.mean_time(node),
        paths.to_the_end(task),
        node.level,
        len(node.successors),
        node.spec.uses,
    )


@contextmanager
def _asking(name: str) -> Iterator[None]:
    """Around a user's function. Let loose, its StopIteration could pass for the end of the runs."""
    try:
        yield
    except StopIteration as error:
        cause = f"a function of {quote(name)} called next() on something empty"
        raise InputError(cause, "give next() a default, as in next(found, None)") from error


def _orderly(key: Any) -> bool:
    """Whether a key has a place in an order. NaN has none, even inside a tuple."""
    return all(map(_orderly, key)) if isinstance(key, tuple | list) else bool(key <= key)


class UsersOrder:
    """Gives each queued task the key that a user's function returns for it."""

    def __init__(self, name: str, key: OrderFunction, paths: ExpectedPaths):
        self._name, self._key, self._paths = name, key, paths
        self._last: Any = None

    def __call__(self, run: Run, task: int) -> Any:
        with _asking(self._name):
            key = self._key(_describe(self._paths, run, task))
        try:  # here, and not deep inside a heap, where NaN would even pass unseen
            if _orderly(key):
                if self._last is not None:
                    min(key, self._last)  # raises if they are of different kinds
                self._last = key
                return key
        except (TypeError, ValueError):
            pass
        cause = f"the order function of {quote(self._name)} gave keys that cannot be compared"
        raise InputError(cause, "return a number or a tuple of numbers, and never None or NaN")


class UsersRelease(Release):
    """Releases what a user's function says, and notes how long it held each task back."""

    __slots__ = ("_choose", "_name", "_paths", "_run", "_waiting")

    def __init__(self, name: str, choose: ReleaseFunction, paths: ExpectedPaths, run: Run):
        super().__init__()
        self._name, self._choose, self._paths, self._run = name, choose, paths, run
        self._waiting: dict[int, dict[Task, tuple[int, float]]] = {}  # each one's row, and since

    def open(self, group: int) -> None:
        """Start with no task waiting."""
        self._waiting[group] = {}

    def release(self, group: int, decided: list[int], busy: int) -> Sequence[int]:
        """Add the decided tasks to those waiting, and ask the function which may go."""
        run, waiting = self._run, self._waiting[group]
        for row in decided:
            waiting[_describe(self._paths, run, row)] = row, run.clock.now
        if not waiting:
            return ()
        released = []
        for task in self._chosen(waiting, busy):
            row, since = waiting.pop(task)
            released.append(row)
            if since < run.clock.now:
                run.stamps.periods["held"].append(Period(row, since, run.clock.now))
        return released

    def _chosen(self, waiting: Mapping[Task, object], busy: int) -> Iterable[Task]:
        with _asking(self._name):
            answer = self._choose(list(waiting), busy)
            chosen = list(answer) if isinstance(answer, Iterable) else [answer]
        if not all(isinstance(task, Task) and task in waiting for task in chosen):
            cause = f"the release function of {quote(self._name)} did not return waiting tasks"
            raise InputError(cause, "return a list of some of the tasks that it is given")
        if not chosen and not busy:
            cause = f"{quote(self._name)} released no task while none was running"
            raise InputError(cause, "when `busy` is 0, return at least one, or the run cannot end")
        if isinstance(answer, set | frozenset):  # whose order would change from run to run
            return [task for task in waiting if task in answer]
        return dict.fromkeys(chosen)

    def resume(self, group: int, inputs: Inputs, saved: Counter[int]) -> Sequence[int]:
        """Ask only about tasks that were not saved. It might hold one back, to be run again."""
        return self.release(group, sorted(WhenReady().resume(group, inputs, saved)), 0)
