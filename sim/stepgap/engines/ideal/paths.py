"""How long a run is expected to go on from each task. It goes by means, never by draws."""

from itertools import count, takewhile
from math import ceil
from statistics import fmean

from stepgap.kernel.batch import Batch
from stepgap.scenario.distributions import Distribution
from stepgap.scenario.graph import Node
from stepgap.scenario.schema import MapSpec, NodeSpec

_MANY_WAVES = 20  # beyond this, the last wave is taken to be half full


class ExpectedPaths:
    """The longest expected path from each task of a batch to the end of its run, in seconds."""

    def __init__(self, batch: Batch):
        self._batch = batch
        self._time: dict[Node, float] = {}  # of a task, or of all that is inside a group
        self._rest: dict[Node, float] = {}  # from a node's finish to the end of its group
        self._after: dict[int, float] = {}  # from a group's finish to the end of the run
        for group in reversed(batch.draws.shapes.nodes):  # inner ones first
            self._measure(group)

    def mean_time(self, node: Node) -> float:
        """The expected time of a task with its retries, or of a group from start to end."""
        return self._time[node] * self._batch.draws.scale

    def to_the_end(self, task: int) -> float:
        """From the start of `task`."""
        node, scale = self._batch.nodes[task], self._batch.draws.scale
        # Rounded, so that paths that are equal on paper tie, whatever order they were summed in.
        return round((self._time[node] + self._after_row(task)) * scale, 9)

    def _after_row(self, row: int) -> float:
        batch = self._batch
        if (group := batch.parent[row]) < 0:
            return 0.0
        if group not in self._after:
            self._after[group] = self._after_row(group)
        node = batch.nodes[row]
        if rounds := batch.nodes[group].spec.loop:
            rounds_left = max(rounds.mean - 1 - (row - batch.first[group]), 0)
            return rounds_left * self._time[node] + self._after[group]
        return self._rest[node] + self._after[group]

    def _measure(self, node: Node) -> None:
        spec = node.spec
        for child in sorted(node.children, key=lambda child: -child.level):
            self._rest[child] = sum(
                chance * self._longest_after(child, handle)
                for handle, chance in _chances(child.spec).items()
            )
        # Whatever has inputs counts through them, by the odds of its being reached.
        firsts = (child for child in node.children if not child.inputs)
        inside = max((self._time[c] + self._rest[c] for c in firsts), default=None)
        if inside is None:
            self._time[node] = _mean_task_time(spec)
        elif spec.loop:
            self._time[node] = inside * spec.loop.mean
        elif spec.map:
            self._time[node] = inside * _mean_waves(spec.map)
        else:
            self._time[node] = inside

    def _longest_after(self, node: Node, handle: str) -> float:
        taken = (s for s in node.successors if handle in (s.inputs[node] or (handle,)))
        return max((self._time[s] + self._rest[s] for s in taken), default=0.0)


def _mean_task_time(spec: NodeSpec) -> float:
    """With its retries and their waits. A task that pauses runs again after the person answers."""
    attempt = _mean_attempt(spec.time, spec.timeout)
    paused = attempt + spec.pause.mean if spec.pause else 0.0
    failing = 0.0
    if spec.fail and (own := spec.fail.time):  # failed attempts take this time instead
        failures = spec.mean_attempts - 1 + spec.chance_of_failing
        failing = failures * (_mean_attempt(own, spec.timeout) - attempt)
    return paused + attempt * spec.mean_attempts + failing + spec.mean_retry_wait


def _mean_attempt(time: Distribution, timeout: float | None) -> float:
    return time.mean_up_to(timeout) if timeout else time.mean


def _mean_waves(spec: MapSpec) -> float:
    """How many times a map fills its limit, the last in part. With no limit, once or never."""
    items, width = spec.items, spec.parallel
    if not width:
        return items.chance_above(0.5)  # counts are rounded
    if items.kind in ("fixed", "samples"):
        return fmean(ceil(size / width) for size in items.values)
    if items.mean > _MANY_WAVES * width:
        return (items.mean + (width - 1) / 2) / width
    reached = (items.chance_above(wave * width + 0.5) for wave in count())
    return sum(takewhile(lambda chance: chance > 1e-6, reached))


def _chances(spec: NodeSpec) -> dict[str, float]:
    """The chance of each way in which a node can end."""
    weights = spec.choose or {"": 1.0}
    fails = spec.chance_of_failing if spec.on_error == "branch" else 0.0
    chances = {option: (1 - fails) * w / sum(weights.values()) for option, w in weights.items()}
    return chances | {"failed": fails} if fails else chances
