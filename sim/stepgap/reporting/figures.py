"""Each chart from the values that were gathered for it, with its title and its footer."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from stepgap import calibration
from stepgap.analysis.figures import shows
from stepgap.analysis.timeline import Timeline
from stepgap.benchmark import reading
from stepgap.benchmark.study import RANKS, Study, StudyCell, StudyGroup
from stepgap.benchmark.views import GraphView, RunView
from stepgap.engines import GRAPHON_WORKERS
from stepgap.errors import InputError
from stepgap.reporting import wording
from stepgap.reporting.charts import accuracy, differences, graph, lanes, latency, load, timeline
from stepgap.reporting.sentences import fairness
from stepgap.scenario.settings import Settings, typed
from stepgap.statistics import FASTER, SAME, SLOWER, TOO_FEW
from stepgap.text import fit, listed, plural, printable

MAX_SERIES = 8
Engines = Sequence[str] | None


class Nothing(InputError):
    """These results have nothing for this chart to show."""


def footer(study: Study, cells: Sequence[StudyCell], notes: Sequence[str] = ()) -> str:
    """The run counts, seed and versions behind a chart of these cells, and then the `notes`."""
    counts: dict[str, set[int]] = {}
    for cell in cells:
        counts.setdefault(cell.label, set()).add(cell.figures["runs"])
    runs = [
        f"{min(n):,}{f' to {max(n):,}' * (len(n) > 1)} on {label}" for label, n in counts.items()
    ]
    used = {"stepgap", *(cell.engine.name for cell in cells)}
    versions = wording.versions({k: v for k, v in study.about["versions"].items() if k in used})
    about = [f"Seed {study.about['seed']}", versions, *calibration.named(c.engine for c in cells)]
    return " ".join([f"Runs: {listed(runs, MAX_SERIES)}.", f"{'; '.join(about)}.", *notes])


def settings(group: StudyGroup) -> list[str]:
    """A sentence on those in force that neither the group's title nor a label shows."""
    plain = dict(Settings())
    pairs = (
        printable(f"{key}={typed(value)}")
        for cell in group.cells
        for key, value in cell.engine.own_settings().items()
        if value != plain[key] and key not in group.varied
        if not wording.in_label(key, cell.engine, cell.spec)
        if not (key == "workers" and cell.engine.family == "graphon" and value == GRAPHON_WORKERS)
    )
    return [f"Settings: {text}."] if (text := ", ".join(dict.fromkeys(pairs))) else []


def _about(study: Study, group: StudyGroup, cells: Sequence[StudyCell]) -> str:
    return footer(study, cells, [*settings(group), *map(fairness.sentence, group.unfair)])


def _name(group: StudyGroup) -> str:
    return fit(group.title, 40) + fairness.caveat(reading.assumed(group), group.unfair)


def _run_name(view: RunView) -> str:
    """What a title calls the run."""
    which, slowest = view.which, view.slowest
    if not view.group.random:
        return "a run"
    if which not in RANKS or (which == "p95" and not shows(slowest.figures, "p95")):
        return f"run {view.number}"
    whose = f"{slowest.label}'s" if view.among[1:] else "the"
    return f"{whose} {'median' if which == 'median' else 'P95'} run"


def timelines(study: Study, view: RunView) -> Figure:
    """One run, in a panel for each engine."""
    group, cells = view.group, [*view.timelines]
    if not cells:
        raise Nothing(f"run {view.number} was not kept on these engines", "run them again")
    found = {cell.label: _ungrouped(run, cell, group) for cell, run in view.timelines.items()}
    left = [
        f"{c.label} (overloaded)" if c.figures["overloaded"] else c.label for c in view.left_out
    ]
    notes = [f"Run {view.number}."] if group.random else []
    if left:
        notes.append(f"Not shown: {listed(left)}.")
    caveat = fairness.caveat(reading.assumed(group), group.unfair)
    if any(cell.figures["overloaded"] for cell in cells):
        caveat += ", in a queue that only grows"
    about = " ".join([*notes, _about(study, group, cells)])
    return timeline.timeline(group.title, found, about, caveat, _run_name(view))


def _ungrouped(run: Timeline, cell: StudyCell, group: StudyGroup) -> Timeline:
    """A grouped variant's nodes go by their plain names, so that they share the others' rows."""
    plain = {node.name for node in group.cells[0].scenario().nodes}
    added = [node for node in cell.scenario().nodes if node.name not in plain]
    if not added:
        return run
    names = "|".join(re.escape(text) for node in added for text in (node.name, node.label))
    drop = partial(re.compile(f"(?<![^/])(?:{names})/").sub, "")
    bars = [
        replace(b, node=drop(b.node), label=drop(b.label), family=drop(b.family)) for b in run.bars
    ]
    return replace(run, bars=bars)


def workers(study: Study, view: RunView) -> Figure:
    """One run on one engine, in a lane for each worker."""
    group, (cell,) = view.group, view.among
    if not (run := view.timelines.get(cell)):
        raise Nothing(f"run {view.number} was not kept on {cell.label}", "pick an earlier run")
    note = f"This is {_run_name(view)}. " if group.random else ""
    return lanes.lanes(group.title, cell.label, run, note + _about(study, group, [cell]))


def causes(study: Study, group: StudyGroup, engines: Engines = None) -> Figure:
    """Where the time goes on each engine's mean critical path."""
    cells = group.pick(engines) if engines else reading.distinct(group)[: 2 * MAX_SERIES]
    counts = {cell.figures["runs"] for cell in cells}
    rows, note = {cell.label: cell.figures for cell in cells}, ""
    if group.random and len(counts) > 1:
        rows, note = (
            reading.on_shared_runs(cells),
            f"Of the {plural(min(counts), 'run')} that all made. ",
        )
    return latency.causes(_name(group), rows, note + _about(study, group, cells))


def ecdf(study: Study, group: StudyGroup, engines: Engines = None) -> Figure:
    """The share of runs that are done by each time, on each engine."""
    cells = group.pick(engines)[:MAX_SERIES]
    series = {cell.label: (cell.figures, cell.column("latency")) for cell in cells}
    return latency.ecdf(_name(group), series, _about(study, group, cells))


def workflow(view: GraphView) -> Figure:
    """The graph, shaded by what runs waited for."""
    cell, nodes = view.cell, view.nodes
    about = f"From {nodes.runs:,} simulated runs, seed {cell.seed}." if view.random else ""
    return graph.graph(cell.scenario(), nodes.shares, cell.label, cell.engine.settings.scale, about)


def _cases(
    groups: Sequence[StudyGroup], engine: str | None, baseline: str | None
) -> list[reading.Pairing]:
    for label in filter(None, (engine, baseline)):
        next((g for g in groups if label in (c.label for c in g.cells)), groups[0]).pick([label])
    cases = [case for group in groups for case in reading.pairings(group, baseline)]
    if not (cases := [case for case in cases if engine in (None, case.row["engine"])]):
        raise Nothing(
            "there is no pair of engines to compare", "run two or more, and name the later one"
        )
    return cases


def paired(
    study: Study,
    groups: Sequence[StudyGroup],
    engine: str | None = None,
    baseline: str | None = None,
) -> Figure:
    """The paired difference of each case, with its interval."""
    cases = _cases(groups, engine, baseline)
    judged = [
        case
        for case in cases
        if case.row["verdict"] in (FASTER, SLOWER, SAME, TOO_FEW) and case.row["ratio"] > 0
    ]
    # A label holds only what tells its case from the others.
    parts = [
        (c.group.scenario, c.group.setting, c.row["engine"], f"vs {c.row['baseline']}")
        for c in judged
    ]
    differs = [len({*column}) > 1 for column in zip(*parts, strict=True)]
    rows = [
        (", ".join(filter(None, compress(own, differs))) or own[2], case.row)
        for own, case in zip(parts, judged, strict=True)
    ]
    if not rows:
        raise Nothing(
            "no pair can be compared fairly", "see `unfair` and `verdict` in the differences"
        )
    about = footer(study, [cell for case in cases for cell in case.cells])
    left = f"Left out, with no fair ratio: {plural(len(cases) - len(judged), 'case')}. "
    about = left * (len(judged) < len(cases)) + about
    return differences.intervals("" if differs[0] else parts[0][0], rows, about)


def winners(
    study: Study,
    groups: Sequence[StudyGroup],
    engine: str | None = None,
    baseline: str | None = None,
) -> Figure:
    """Across run the pairs, or for one pair the last varied setting, if every group has it."""
    cases = _cases(groups, engine, baseline)
    key = next(reversed(groups[0].varied), None)
    if key and all(key in g.varied for g in groups) and len({case.pair for case in cases}) == 1:
        cells = {(_without(case.group, key), case.group.varied[key]): case.row for case in cases}
    else:
        cells, key = {(case.group.title, case.pair): case.row for case in cases}, ""
    about = footer(study, [cell for case in cases for cell in case.cells])
    return differences.winners(differences.Grid(cells, key), about)


def _without(group: StudyGroup, key: str) -> str:
    others = ", ".join(f"{name}={value}" for name, value in group.varied.items() if name != key)
    return f"{group.scenario} ({others})" if others else group.scenario


def against_load(study: Study, groups: Sequence[StudyGroup], engines: Engines = None) -> Figure:
    """One scenario's figures against its arrival rate."""
    if not (loaded := [group for group in groups if group.loaded]):
        raise Nothing(
            "nothing here ran under load", "vary the rate, as in 'vary: {rate: [1, 2, 4]}'"
        )
    if len(names := dict.fromkeys(group.scenario for group in loaded)) > 1:
        raise InputError("several scenarios ran under load", f"name one: {listed([*names])}")
    series = dict([*reading.by_rate(loaded, engines).items()][:MAX_SERIES])
    cells = [cell for group in loaded for cell in group.pick(engines)]
    return load.against_rate(loaded[0].scenario, series, footer(study, cells, settings(loaded[0])))


def model_against_real(study: Study, groups: Sequence[StudyGroup]) -> Figure:
    """The error of each model that ran beside its real engine."""
    cases: list[Any] = [case for group in groups for case in reading.model_errors(group)]
    if not cases:
        raise Nothing("no real engine ran beside its model", "run both, or use stepgap.validate()")
    cells = [
        cell
        for group in groups
        for cell in group.cells
        if cell.engine.family in ("langgraph", "graphon")
    ]
    about = f"The mean of each cell, on the draws that both ran. {footer(study, cells)}"
    return accuracy.model_against_real(pd.DataFrame(cases), about)
