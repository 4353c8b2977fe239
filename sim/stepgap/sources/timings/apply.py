"""Put what logs measured into a scenario: times, failure rates, branch odds and item counts."""

import copy
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stepgap.errors import InputError
from stepgap.scenario import values
from stepgap.scenario.graph import Node, Scenario
from stepgap.sources import names
from stepgap.sources.timings.log import Execution, LoggedRun
from stepgap.text import listed, plural, typed_time

Ran = dict[Node, list[Execution]]  # what one run executed


def apply(scenario: Scenario, logs: dict[Path, list[LoggedRun]]) -> Scenario:
    ids = {e.id for logged in logs.values() for run in logged for e in run.executions}
    matcher, runs = _Matcher(scenario, ids), []
    for path, logged in logs.items():
        runs += (own := [(run, matcher.match(run)) for run in logged])
        if not any(ran for _, ran in own):
            missed = listed(
                list(dict.fromkeys(e.title for run in logged for e in run.executions if e.title))
            )
            error = InputError(
                f"none of its nodes is in the scenario: {missed}", "use the scenario's names or ids"
            )
            error.source = str(path)
            raise error
    whole = [(run, ran) for run, ran in runs if run.one_run and not run.failed]

    everything: Ran = defaultdict(list)
    for _, ran in runs:
        for node, executions in ran.items():
            everything[node] += executions

    data, untimed = copy.deepcopy(scenario.data), []
    for node, spec in _specs(scenario.root, data):
        if node.children:
            found = _count(node, whole)
        else:
            found = _work(node, spec, everything.get(node, [])) | _odds(node, whole)
            if "time" not in found and "time" in node.spec.assumed:
                untimed.append(node.title)
        spec.update(found)
        spec.pop("assumed", None)
        if left := [key for key in node.spec.assumed if key not in found]:
            spec["assumed"] = left

    try:
        result = Scenario(data, scenario.name)
    except InputError as error:
        error.source = ", ".join(map(str, logs))
        raise
    counted = sum(map(len, everything.values()))
    of_runs = f" of {plural(count, 'run')}" if (count := sum(r.one_run for r, _ in runs)) else ""
    result.remarks = [
        *scenario.remarks,
        f"Measured from {plural(counted, 'node execution')}{of_runs}.",
    ]
    # Only names of ours: a row with no time may be the rest of a prompt that broke its line.
    blank = dict.fromkeys(filter(matcher.knows, dict.fromkeys(t for r, _ in runs for t in r.blank)))
    blank |= {n.title: None for n, own in everything.items() if any(e.seconds is None for e in own)}
    for what, titles in (
        ("In the timings, but matching no node", list(matcher.unknown)),
        ("Not used, because several nodes have the title; give their ids", list(matcher.ambiguous)),
        ("Listed with no time, at least once", list(blank)),
        ("Not in the timings, so still assumed", untimed),
    ):
        if titles:
            result.remarks.append(f"{what}: {listed(titles, 50)}.")
    result.logged = [
        (run.seconds, max(run.seconds - _node_time(scenario.root, ran), 0))
        for run, ran in whole
        if run.seconds is not None and ran
    ]
    return result


class _Matcher:
    def __init__(self, scenario: Scenario, logged_ids: set[str]):
        self.logged_ids = logged_ids
        self.by_id: dict[str, list[Node]] = defaultdict(list)
        self.by_name: list[dict[str, list[Node]]] = [defaultdict(list) for _ in range(4)]
        for node in (node for node in scenario.nodes if node.name):
            self.by_id[node.spec.id or ""].append(node)
            spellings = (node.path, node.name, node.label, names.title_of(node.name))
            for index, spelling in zip(self.by_name, spellings, strict=True):
                index[_folded(spelling)].append(node)
        self.settled: dict[tuple[str, str], list[Node]] = {}
        self.unknown: dict[str, None] = {}
        self.ambiguous: dict[str, None] = {}

    def knows(self, name: str) -> bool:
        return name in self.by_id or any(_folded(name) in index for index in self.by_name)

    def _find(self, execution: Execution) -> list[Node]:
        if execution.around:
            return self._search(execution)
        if (key := (execution.id, execution.title)) not in self.settled:
            self.settled[key] = self._search(execution)
        return self.settled[key]

    def _search(self, execution: Execution) -> list[Node]:
        # A recording gives each pass of a cycle the same id, and all of them take its times.
        if nodes := self.by_id.get(execution.id or execution.title or "?"):
            return _by_surroundings(nodes, execution)
        title = _folded(execution.title)
        nodes = next((index[title] for index in self.by_name if title in index), [])
        if execution.id and _folded(execution.id.removeprefix("'")) != title:
            # Another node of that title, such as one since deleted, if ours is in the log too.
            nodes = [
                node for node in nodes if not node.spec.id or node.spec.id not in self.logged_ids
            ]
        nodes = _by_surroundings(nodes, execution)
        if len(nodes) > 1:
            nodes = [node for node in nodes if execution.title in (node.name, node.path)] or nodes
        if len(nodes) > 1:
            self.ambiguous[execution.title] = None
        return nodes if len(nodes) == 1 else []

    def match(self, run: LoggedRun) -> Ran:
        found = {execution: self._find(execution) for execution in run.executions}
        holders = {execution.around for execution in run.executions}
        ran: Ran = defaultdict(list)
        for execution in run.executions:
            if task := execution.around and _task_around(execution, found):
                if task.first_chunk is None and execution.first_chunk is not None:
                    task.first_chunk = (
                        execution.first_chunk + (execution.start or 0) - (task.start or 0)
                    )
                continue
            for node in found[execution]:
                ran[node].append(execution)
            is_run = execution.around is None and execution in holders
            if not found[execution] and not is_run and execution.title not in self.ambiguous:
                self.unknown[execution.title or execution.id] = None
        self.unknown.pop("", None)
        return ran


def _task_around(execution: Execution, found: dict[Execution, list[Node]]) -> Execution | None:
    """The node's span that this one is inside, as a model call is."""
    tasks = (span for span in _outer(execution) if any(not node.children for node in found[span]))
    return next(tasks, None)


def _by_surroundings(nodes: list[Node], execution: Execution) -> list[Node]:
    """Of nodes that share a name, those whose groups are named by the spans around this one."""
    around = {_folded(span.title) for span in _outer(execution)}
    scores = [
        sum(_folded(names.title_of(name)) in around for name in node.names[:-1]) for node in nodes
    ]
    best = max(scores, default=0)
    return [node for node, score in zip(nodes, scores, strict=True) if score == best]


def _folded(title: str) -> str:
    return names.tidy(title).casefold()


def _outer(execution: Execution) -> Iterator[Execution]:
    for _ in range(100):  # a log may be circular
        if not execution.around:
            return
        yield (execution := execution.around)


def _specs(group: Node, data: dict[str, Any]) -> Iterator[tuple[Node, dict[str, Any]]]:
    """Each node, with the part of the scenario's data that it was read from."""
    inside = group.children[0] if group.spec.count else group
    data["nodes"] = {values.name(name): dict(spec or {}) for name, spec in data["nodes"].items()}
    for node in inside.children:
        yield node, data["nodes"][node.name]
        if node.children:
            yield from _specs(node, data["nodes"][node.name])


def _work(node: Node, spec: dict[str, Any], executions: list[Execution]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    timed = [e for e in executions if e.seconds is not None]
    clean = [e for e in timed if not e.failed and not e.after_retries]
    never_succeeded = all(e.failed for e in executions)
    # A form's elapsed time is the person's.
    if samples := [typed_time(e.seconds or 0) for e in (timed if never_succeeded else clean)]:
        found["pause" if node.spec.pause else "time"] = (
            samples[0] if len(set(samples)) == 1 else {"samples": samples}
        )
    outcomes = [e.failed for e in executions if e.failed is not None]
    if any(outcomes) or (outcomes and node.spec.fail):
        found["fail"] = round(sum(outcomes) / len(outcomes), 4)
    if node.spec.stream and (firsts := [e.first_chunk for e in clean if e.first_chunk is not None]):
        spec["stream"] = spec["stream"] | {"first": typed_time(statistics.median(firsts))}
    return found


def _odds(node: Node, runs: list[tuple[LoggedRun, Ran]]) -> dict[str, Any]:
    """A log does not say which option was taken, but the successors that ran do."""
    if not (options := node.spec.choose):
        return {}
    routed = {
        target: handles
        for target in node.successors
        if (handles := target.inputs[node]) is not None
    }
    # In a log that may leave nodes out, a node that never shows is no evidence.
    all_shown = all(any(_executions(target, ran) for _, ran in runs) for target in routed)
    leads = {o: {t for t, handles in routed.items() if o in handles} for o in options}
    counts = dict.fromkeys(options, 0.0)
    for run, ran in runs:
        own = [e for e in ran.get(node, ()) if not e.retried]
        items = Counter(execution.item for execution in own)
        if not (run.complete or all_shown):
            continue
        shown = {
            target: {_prefix(e.item, own) for e in _executions(target, ran)} for target in routed
        }
        for execution in own:
            if items[execution.item] > 1 or (execution.failed and node.spec.on_error == "branch"):
                continue
            followed = {target for target in routed if execution.item in shown[target]}
            only_from_here = {target for target in followed if len(target.inputs) == 1}
            fits = [o for o in options if only_from_here <= leads[o] <= followed]
            fits = [o for o in fits if options[o]] or fits
            for option in fits:
                counts[option] += 1 / len(fits)
    if not any(counts.values()):
        return {}
    return {"choose": {o: int(n) if n.is_integer() else round(n, 3) for o, n in counts.items()}}


def _prefix(item: tuple[str, ...], choosers: list[Execution]) -> tuple[str, ...]:
    """Drop the indexes of containers that the chooser is not in."""
    depth = choosers[0].item if choosers else ()
    return tuple(index if outer else "" for index, outer in zip(item, depth, strict=False))


def _executions(node: Node, ran: Ran) -> list[Execution]:
    """Its own, or else those that show that it ran."""
    return ran.get(node) or [e for child in node.children for e in _executions(child, ran)]


def _instances(node: Node, ran: Ran) -> float:
    """How often a node, or the item of a map, ran in one run."""
    own = sum(not execution.retried for execution in ran.get(node, ()))
    if node.kind == "item" or (node.kind == "group" and not own):
        return max(_instances(child, ran) for child in node.children) if node.parent else 1
    return own


def _count(node: Node, runs: list[tuple[LoggedRun, Ran]]) -> dict[str, Any]:
    if not node.spec.count or not node.parent:
        return {}
    counts = []
    # No inner record means no items only in a log that has such records.
    shows_inside = any(_instances(node.children[0], ran) for _, ran in runs)
    for run, ran in runs:
        items = _instances(node.children[0], ran)
        entered = _instances(node, ran) or _instances(node.parent, ran)
        if entered and items:
            counts.append(round(items / entered))
        elif stated := [e.items for e in ran.get(node, ()) if e.items is not None]:
            counts += stated
        elif (
            run.complete and shows_inside and node in ran and not _executions(node.children[0], ran)
        ):
            counts.append(0)
    if not counts:
        return {}
    count = counts[0] if len(set(counts)) == 1 else {"samples": counts}
    parallel = node.spec.parallel
    return (
        {"map": {"items": count} | ({"parallel": parallel} if parallel else {})}
        if node.spec.map
        else {"loop": count}
    )


def _node_time(root: Node, ran: Ran) -> float:
    """How much of a run some node was running. With no fine clock, its longest path stands in."""
    tasks = [execution for node, own in ran.items() if not node.children for execution in own]
    if all(execution.start is not None for execution in tasks):
        total = reached = 0.0
        for start, seconds in sorted((e.start or 0, e.seconds or 0) for e in tasks):
            total += max(start + seconds - max(start, reached), 0)
            reached = max(reached, start + seconds)
        return total
    finish: dict[Node, float] = {}
    for node in sorted(root.children, key=lambda node: node.level):
        own = [e.seconds or 0 for e in ran.get(node, ())]
        if not own and node.children:
            items: dict[tuple[str, ...], float] = defaultdict(float)
            for execution in _executions(node, ran):
                items[execution.item] += execution.seconds or 0
            at_once = (node.spec.parallel or len(items)) if node.spec.map else 1
            own = [sum(items.values()) / max(at_once, 1), *items.values()]
        finish[node] = max((finish[source] for source in node.inputs), default=0) + max(
            own, default=0
        )
    return max(finish.values())
