"""Give each change its safety, and keep back those that would let a node see different data."""

from dataclasses import replace

from stepgap.advice import safety
from stepgap.advice.actions import Drawback, Grouping, Raising, Together
from stepgap.advice.edits import Parallel
from stepgap.advice.safety.verdicts import InTheWay, Overlap, Safety, Unjudged, UnknownData
from stepgap.advice.trials import Change, Setup, Trials
from stepgap.scenario.access import access_of

LARGE_GAIN = 0.1  # of the P95
WORTH_IN_DOUBT = 0.9  # of its gain: a safe change that does nearly as well comes first


def assessed(base: Setup, change: Change) -> Change:
    """With all that can be said of its safety. Those on edges and retries come with theirs."""
    if isinstance(change.action, Together | Grouping) or change.kind in ("timeout", "retry"):
        return change
    if not change.edits and (maps := change.details.get("maps")):
        change = replace(change, edits=tuple(Parallel(*pair) for pair in maps.items()))
    found = change.safety | _overlap(base, change.setup)
    if change.setup.scenario is not base.scenario:
        found |= safety.between(base.scenario, change.setup.scenario, base.traits.barrier)
    return _as_together(replace(change, safety=found))


def _overlap(base: Setup, changed: Setup) -> Safety:
    """A cap of one may be all that keeps two nodes' side effects apart."""
    if base.traits.cap != 1 or changed.traits.cap == 1:
        return Safety()
    tasks = (node for node in base.scenario.nodes if not node.children and node.spec.time.mean)
    risky = tuple(node.title for node in tasks if access_of(node).effects)
    return Safety((Overlap(risky),) if risky else ())


def _as_together(change: Change) -> Change:
    """Raising a map's limit from one is more than a setting: its items stop taking turns."""
    if not isinstance(change.action, Raising) or change.action.limits[1:]:
        return change
    (limit,) = change.action.limits
    if limit.node is None or limit.before != 1:
        return change
    action = Together("items", (limit.node,), (change.details["node"],), at_once=int(limit.after))
    # Items that are shown to be safe rely on no order.
    shown = change.safety.level == "shown"
    price = tuple(one for one in change.price if not shown or one != Drawback("items_out_of_order"))
    return replace(change, kind="together", action=action, price=price)


def is_a_guess(change: Change) -> bool:
    """Whether it drops an edge though nothing is known of what flows along it, as with traces.

    Most such edges are needed, so it is ranked last.
    """
    asked = change.safety.questions if change.kind == "together" else ()
    unknown = (one for one in asked if isinstance(one, UnknownData))
    return any(not one.keys for one in unknown) or any(isinstance(one, Unjudged) for one in asked)


def advisable(trials: Trials, changes: list[Change]) -> tuple[list[Change], list[InTheWay]]:
    """The changes with no conflict; and for the best of the rest, what stands in its way."""
    kept = [change for change in changes if not change.safety.conflicts]
    if not (blocked := [change for change in changes if change.safety.conflicts]):
        return kept, []
    best = min(blocked, key=lambda change: trials.score(change.setup))
    gain = trials.gain(best.setup)
    if not gain.real or gain.saved.value < LARGE_GAIN * gain.before:
        return kept, []
    by_key = {one.key: one for one in reversed(best.safety.conflicts)}
    conflicts = tuple(by_key[key] for key in sorted(by_key))
    return kept, [InTheWay(best.action, conflicts, gain.saved.value, gain.before)]
