"""How much of a result rests on guesses, and what a log says of the same workflow."""

from collections import Counter
from typing import Any

import numpy as np

from stepgap.analysis.notes import Assumed, Logged, Note, Remark, ScenarioNote
from stepgap.analysis.results import Result
from stepgap.analysis.statistics import describe
from stepgap.scenario.graph import Scenario


def guesses(scenario: Scenario) -> Counter[str]:
    """How many nodes have an assumed value, by key."""
    return Counter(key for node in scenario.nodes for key in set(node.spec.assumed))


def assumed_share(result: Result) -> float:
    """The share of the work and pauses on the critical path whose length or number is a guess."""
    nodes = result.workload.shapes.nodes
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
    """The statistics of the whole runs in a timing log, if it had any."""
    if not scenario.logged:
        return None
    latency, no_node = np.array(scenario.logged).T
    return {"runs": len(latency), "latency": describe(latency, 6), "no_node": describe(no_node, 6)}


def notes(scenario: Scenario, results: list[Result]) -> list[Note]:
    """What these results rest on, and then all that came with the scenario."""
    found: list[Note] = []
    if counts := guesses(scenario):
        found.append(Assumed(tuple(sorted(counts.items())), max(map(assumed_share, results))))
    if log := logged(scenario):
        means = tuple(
            (result.engine.label, figures["mean"])
            for result in results
            if (figures := result.statistics("latency"))
        )
        found.append(Logged(log["runs"], log["latency"]["mean"], log["no_node"]["mean"], means))
    return [*found, *about(scenario)]


def about(scenario: Scenario) -> list[Note]:
    """The scenario's own notes, and the remarks on its import."""
    return [*map(ScenarioNote, scenario.notes), *map(Remark, scenario.remarks)]
