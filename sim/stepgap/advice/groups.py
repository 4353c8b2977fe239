"""Escape the barrier with as few subgraphs as will do."""

from collections.abc import Callable, Iterator
from itertools import combinations

from stepgap.advice import edits, shapes, wiring
from stepgap.advice.shapes import Members
from stepgap.advice.trials import Change, Setup, Trials, good_enough
from stepgap.text import duration, listed, plural

SEARCH_TASKS = 250_000
FEWEST_TRIALS = 24

Choice = tuple[Members, ...]

_PRICE = (
    "The outer graph sees each group as one task, so its checkpoints are coarser and a group's "
    "results show only when it ends. Streams and state show the nodes inside only with "
    "subgraphs=True."
)


def changes(trials: Trials) -> Iterator[Change]:
    base = trials.base
    # With joins as people write them, a group would change which nodes run.
    if not base.engine.stepped or base.engine.settings.join != "resolved":
        return
    groups, finished = _choose(trials)
    if not groups:
        return
    grouped = base.on(edits.wrapped(base.scenario, groups))
    names = edits.group_names(base.scenario, groups)
    details = {
        "groups": {name: [node.path for node in members] for members, name in names.items()},
        "wiring": wiring.source(grouped.scenario, {*names.values()}),
    }
    price = [_PRICE, _past_the_cap(trials, grouped), _redrawn(base, groups)]
    price += ["The graph is large, so fewer groups may do."] * (not finished)
    yield Change("group", _sentence(groups), grouped, " ".join(filter(None, price)), details)


def _choose(trials: Trials) -> tuple[Choice, bool]:
    """The groups, and whether the search ended within its budget."""
    scenario = trials.base.scenario
    if not (candidates := tuple(shapes.candidates(scenario))):
        return (), True
    renamed = edits.unique_names(scenario)  # so that every trial has the same draws
    scores: dict[Choice, float] = {}

    def score(choice: Choice) -> float:
        if choice not in scores:
            scores[choice] = trials.score(trials.base.on(edits.wrapped(scenario, choice, renamed)))
        return scores[choice]

    budget = max(FEWEST_TRIALS, trials.affordable(SEARCH_TASKS, trials.screen_runs))
    plain, finished = score(()), True
    if 2 ** len(candidates) <= min(budget, 64):
        for size in range(1, len(candidates) + 1):
            for choice in combinations(candidates, size):
                score(choice)
    else:
        _prune(candidates, score, lambda: len(scores) < budget)
        finished = len(scores) < budget
    goal = good_enough(plain, min(scores.values()))
    best = min((c for c in scores if scores[c] <= goal), key=lambda c: (len(c), scores[c]))
    return best if trials.promising(scores[best], plain) else (), finished


def _prune(kept: Choice, score: Callable[[Choice], float], go_on: Callable[[], bool]) -> None:
    """Start from every group, and drop those that are not missed: by halves, then one by one.

    Adding groups one at a time would not work: often none gains until its neighbours are there.
    """
    best, stride = score(kept), len(kept)
    while kept:
        stride, before = max(1, stride // 2), kept
        for first in range(0, len(before), stride):
            if not go_on():
                return
            dropped = before[first : first + stride]
            fewer = tuple(members for members in kept if members not in dropped)
            if fewer and score(fewer) <= good_enough(score(()), best):
                kept, best = fewer, min(best, score(fewer))
        if stride == 1 and kept == before:
            return


def _sentence(groups: Choice) -> str:
    def names(members: Members) -> str:
        return listed([node.label for node in members], 4)

    def place(members: Members) -> str:
        graph = members[0].parent
        return f" in {listed([graph.title])}" if graph and graph.title else ""

    if len(groups) == 1:
        return f"Group {names(groups[0])}{place(groups[0])} as a subgraph."
    shown = "; ".join(f"{names(members)}{place(members)}" for members in groups[:3])
    more = f"; and {len(groups) - 3:,} more" * (len(groups) > 3)
    return f"Group nodes as {plural(len(groups), 'subgraph')}: {shown}{more}."


def _past_the_cap(trials: Trials, grouped: Setup) -> str:
    """LangGraph caps each graph apart, so groups can gain by running more at once."""
    base, model = trials.base, grouped.engine.model()
    if model.family != "langgraph" or not (cap := model.settings.cap()):
        return ""
    before, after = (int(r.values("most_at_once").max()) for r in trials.results(base, grouped))
    if after <= max(cap, before):
        return ""
    free = [trials.score(setup.changed(workers=10**9), trials.runs) for setup in (base, grouped)]
    left = (
        f"about {duration(free[0] - free[1])}" if trials.promising(free[1], free[0]) else "nothing"
    )
    return (
        f"The cap of {cap:,} applies to each graph apart, so up to {after:,} nodes now run at "
        f"once, and gain comes from that: with no cap, these groups would save {left}."
    )


def _redrawn(base: Setup, groups: Choice) -> str:
    moved = {node.names for members in groups for node in members}
    names = [
        node.title
        for node in edits.namesakes(base.scenario)
        if node.spec.random
        and any(node.names[: end + 1] in moved for end in range(len(node.names)))
    ]
    return (
        f"Nodes that share a name draw by path, so {listed(names, 3)} drew anew, which widens the "
        "interval. Give them names of their own to avoid that."
    ) * bool(names)
