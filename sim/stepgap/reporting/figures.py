"""From results to each chart: which cells it shows, and what its footer says."""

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
from stepgap.benchmark.study import RANKS, Run, Study, StudyCell, StudyGroup
from stepgap.errors import InputError
from stepgap.reporting import reading, wording
from stepgap.reporting.charts import accuracy, differences, graph, lanes, latency, load, timeline
from stepgap.reporting.sentences import fairness
from stepgap.statistics import FASTER, SAME, SLOWER, TOO_FEW
from stepgap.text import fit, listed, plural

MAX_PANELS, MAX_SERIES = 4, 8
Engines = Sequence[str] | None


class Nothing(InputError):
    """These results have nothing for this chart to show."""


def footer(study: Study, cells: Sequence[StudyCell], notes: Sequence[str] = ()) -> str:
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


def _about(study: Study, group: StudyGroup, cells: Sequence[StudyCell]) -> str:
    return footer(study, cells, [*reading.settings(group), *map(fairness.sentence, group.unfair)])


def _name(group: StudyGroup) -> str:
    return fit(group.title, 40) + fairness.caveat(reading.assumed(group), group.unfair)


def _run(group: StudyGroup, which: Run, cells: Sequence[StudyCell]) -> tuple[int, StudyCell, str]:
    """Its number, the slowest engine, and what a title calls it."""
    run, slowest = group.run(which, cells)
    if not group.random:
        return run, slowest, "a run"
    if which not in RANKS or (which == "p95" and not shows(slowest.figures, "p95")):
        return run, slowest, f"run {run}"
    whose = f"{slowest.label}'s" if cells[1:] else "the"
    return run, slowest, f"{whose} {'median' if which == 'median' else 'P95'} run"


def timelines(study: Study, group: StudyGroup, which: Run, engines: Engines = None) -> Figure:
    cells = group.pick(engines) if engines else reading.distinct(group)
    stable = [cell for cell in cells if engines or not cell.figures["overloaded"]] or cells
    run, slowest, name = _run(group, which, stable)
    wanted = [c for c in dict.fromkeys([stable[0], slowest, *stable]) if run < c.figures["runs"]]
    shown = [cell for cell in stable if engines or cell in wanted[:MAX_PANELS]]
    found = {c.label: _ungrouped(one, c, group) for c in shown if (one := c.timeline(run))}
    if not found:
        raise Nothing(f"run {run} was not kept on these engines", "run them again")
    left = [
        c.label + " (overloaded)" * c.figures["overloaded"] for c in cells if c.label not in found
    ]
    notes = f"Run {run}. " * group.random + f"Not shown: {listed(left)}. " * bool(left)
    about = _about(study, group, [cell for cell in cells if cell.label in found])
    caveat = fairness.caveat(reading.assumed(group), group.unfair)
    caveat += ", in a queue that only grows" * any(c.figures["overloaded"] for c in shown)
    return timeline.timeline(group.title, found, notes + about, caveat, name)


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


def workers(study: Study, group: StudyGroup, which: Run, engine: str | None = None) -> Figure:
    (cell,) = group.pick([engine]) if engine else [reading.most_queued(reading.distinct(group))]
    run, _, name = _run(group, which, [cell])
    if not (one := cell.timeline(run)):
        raise Nothing(f"run {run} was not kept on {cell.label}", "pick an earlier run")
    note = f"This is {name}. " * group.random
    return lanes.lanes(group.title, cell.label, one, note + _about(study, group, [cell]))


def causes(study: Study, group: StudyGroup, engines: Engines = None) -> Figure:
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
    cells = group.pick(engines)[:MAX_SERIES]
    series = {cell.label: (cell.figures, cell.column("latency")) for cell in cells}
    return latency.ecdf(_name(group), series, _about(study, group, cells))


def workflow(study: Study, group: StudyGroup, engine: str | None = None) -> Figure:
    cell = group.pick((engine and [engine]) or None)[0]
    shares, runs = reading.holding(cell)
    about = f"From {runs:,} simulated runs, seed {cell.seed}." * group.random
    return graph.graph(cell.scenario(), shares, cell.label, cell.engine.settings.scale, about)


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
    if not (loaded := [group for group in groups if group.loaded]):
        raise Nothing(
            "nothing here ran under load", "vary the rate, as in 'vary: {rate: [1, 2, 4]}'"
        )
    if len(names := dict.fromkeys(group.scenario for group in loaded)) > 1:
        raise InputError("several scenarios ran under load", f"name one: {listed([*names])}")
    series = dict([*reading.by_rate(loaded, engines).items()][:MAX_SERIES])
    cells = [cell for group in loaded for cell in group.pick(engines)]
    return load.against_rate(
        loaded[0].scenario, series, footer(study, cells, reading.settings(loaded[0]))
    )


def model_against_real(study: Study, groups: Sequence[StudyGroup]) -> Figure:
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
