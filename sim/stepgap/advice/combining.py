"""What the best few changes save together. Gains do not add up, so they are simulated at once."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from stepgap.advice import assessing, edits, safety
from stepgap.advice.actions import Speeding, Together
from stepgap.advice.entry import Entry
from stepgap.advice.patches.attaching import with_deferred
from stepgap.advice.trials import LEAST_GAIN, Change, Gain, Setup, Trials
from stepgap.errors import InputError

MOST_MADE = 3
MOST_TRIED = 5


@dataclass(frozen=True)
class Combined:
    """The gain of several entries at once. They go by their `numbers`, counted from 1."""

    numbers: tuple[int, ...]
    gain: Gain


def best_few(trials: Trials, entries: Sequence[Entry]) -> Combined | None:
    """From the top, add each entry that still gains. None if no two beat the better of them."""
    base, made = trials.base, dict[int, Change]()
    usable = {
        number: entry.change
        for number, entry in enumerate(entries[:MOST_TRIED], 1)
        if entry.gain.real and not assessing.is_a_guess(entry.change)
    }
    if len(usable) < 2:
        return None
    setup, score = base, trials.base_score
    for number, change in usable.items():
        if len(made) == MOST_MADE or any(_overlap(base, change, one) for one in made.values()):
            continue
        if not (more := _all_of(base, [*made.values(), change]) if made else change.setup):
            continue
        if trials.promising(own := trials.score(more), score) or not made:
            made[number], setup, score = change, more, own
    if len(made) < 2:
        return None
    gain = trials.gain(setup)
    alone = min(entries[number - 1].gain.after for number in made)
    better = gain.real and gain.after < alone - LEAST_GAIN * gain.before
    return Combined(tuple(made), gain) if better else None


def _all_of(base: Setup, changes: Sequence[Change]) -> Setup | None:
    """None if they cannot all be made, or if together they would let a node see other data."""
    # A mended join changes the runs themselves, so the other changes are made to those.
    start = next((one.setup.scenario for one in changes if one.kind == "join"), base.scenario)
    settings = {key: value for one in changes for key, value in _settings(base, one).items()}
    try:
        scenario = edits.edited(start, (edit for one in changes for edit in one.edits))
        (engine := base.engine.changed(**settings)).model().check()
    except InputError:
        return None
    if groups := [paths for one in changes for paths in one.details.get("groups", {}).values()]:
        nodes = {node.path: node for node in scenario.nodes}
        scenario = edits.wrapped(scenario, [tuple(nodes[path] for path in own) for own in groups])
    rewired = sum(one.kind in ("together", "group") for one in changes) > 1
    if rewired and safety.between(start, scenario, base.traits.barrier).conflicts:
        return None
    rewirings = [rewiring for one in changes for rewiring in one.rewirings]
    return Setup(with_deferred(scenario, rewirings), engine)


def _settings(base: Setup, change: Change) -> dict[str, object]:
    """Those that a change gives the engine."""
    old, new = base.engine.settings.given(), change.setup.engine.settings.given()
    return {key: value for key, value in new.items() if key not in old or old[key] != value}


def _overlap(base: Setup, one: Change, other: Change) -> bool:
    """Whether they are two ways to change one thing, or would count the same time twice."""
    if isinstance(one.action, Speeding) and isinstance(other.action, Speeding):
        return bool(one.action.call) != bool(other.action.call)
    return not _touched(base, one).isdisjoint(_touched(base, other))


def _touched(base: Setup, change: Change) -> set[Hashable]:
    """The settings that it sets, and what it changes of which nodes."""
    details, action = change.details, change.action
    moved = [path for paths in details.get("groups", {}).values() for path in paths]
    if isinstance(action, Together) and action.what == "nodes":
        moved += action.all_paths
    touched: set[Hashable] = {*_settings(base, change)}
    touched |= {("edges", path) for path in moved}
    touched |= {("parallel", path) for path in details.get("maps", ())}
    if change.kind in ("retry", "timeout", "join"):
        touched.add((change.kind, details.get("node")))
    return touched
