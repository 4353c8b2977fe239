"""How much of a result rests on guesses, and what a log says of the same workflow."""

from collections import Counter
from typing import Any

import numpy as np

from stepgap.analysis.results import Result
from stepgap.scenario.graph import Scenario
from stepgap.statistics import describe
from stepgap.text import duration, listed, plural

_NOUNS = {
    "time": "node time",
    "choose": "branch weighting",
    "map": "item count",
    "loop": "loop count",
    "fail": "failure rate",
    "stream": "stream",
    "pause": "pause",
}


def guesses(scenario: Scenario) -> Counter[str]:
    return Counter(key for node in scenario.nodes for key in set(node.spec.assumed))


def assumed_share(result: Result) -> float:
    """The share of the work and pauses on the critical path whose length or number is a guess."""
    nodes = result.dealer.scenario.nodes
    repeats: dict[Any, bool] = {None: False}
    for node in nodes:  # parents come first
        repeats[node] = repeats[node.parent] or bool({"map", "loop"} & {*node.spec.assumed})
    guessed = result.node_work[
        [repeats[node] or "time" in node.spec.assumed for node in nodes]
    ].sum()
    people = result.mean("person") * (result.runs - result.failed)
    total = result.node_work.sum() + people
    guessed += people * any("pause" in node.spec.assumed for node in nodes)
    return round(float(guessed / total), 6) if total else 0.0


def logged(scenario: Scenario) -> dict[str, Any] | None:
    if not scenario.logged:
        return None
    latency, no_node = np.array(scenario.logged).T
    return {"runs": len(latency), "latency": describe(latency, 6), "no_node": describe(no_node, 6)}


def notes(scenario: Scenario, results: list[Result]) -> list[str]:
    found = []
    if counts := guesses(scenario):
        what = [plural(counts[key], noun) for key, noun in _NOUNS.items() if counts[key]]
        share = max(map(assumed_share, results))
        found.append(
            f"Assumed, not measured: {listed(what, 7)}. {share:.0%} of the time on the "
            "critical path rests on them. Measure with --timings."
        )
    if log := logged(scenario):
        means = [
            f"{r.engine.label} {duration(s['mean'])}"
            for r in results
            if (s := r.statistics("latency"))
        ]
        found.append(
            f"The log's {plural(log['runs'], 'whole run')} took "
            f"{duration(log['latency']['mean'])} on average, of which "
            f"{duration(log['no_node']['mean'])} belongs to no node. "
            f"Predicted: {', '.join(means) or 'nothing'}."
        )
    return [*found, *about(scenario)]


def about(scenario: Scenario) -> list[str]:
    return [*scenario.notes, *scenario.remarks]
