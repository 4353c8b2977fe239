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
from stepgap.analysis.timeline import Timeline
from stepgap.benchmark.study import RANKS, Run, Study, StudyCell, StudyGroup
from stepgap.errors import InputError
from stepgap.reporting import reading, wording
from stepgap.reporting.charts import accuracy, differences, graph, lanes, latency, load, timeline
from stepgap.statistics import FASTER, SAME, SLOWER, TOO_FEW
from stepgap.text import listed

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
    return footer(study, cells, [*reading.settings(group), *group.unfair])


def _name(group: StudyGroup) -> str:
    return group.title + wording.caveat(reading.assumed(group), [])


def _run(group: StudyGroup, which: Run) -> tuple[int, str, str]:
    """Its number, what a title calls it, and what a footer says of it."""
    run = group.run(which)
    if not group.random:
        return run, "a run", ""
    if which not in RANKS:
        return run, f"run {run}", ""
    name = "the median run" if which == "median" else "the P95 run"
    return run, name, f"Run {run} is {name} of {group.slowest().label}. "


def timelines(study: Study, group: StudyGroup, which: Run, engines: Engines = None) -> Figure:
    run, name, note = _run(group, which)
    cells = group.pick(engines) if engines else reading.distinct(group, run)[:MAX_PANELS]
    found = {c.label: _ungrouped(one, c, group) for c in cells if (one := c.timeline(run))}
    if not found:
        raise Nothing(f"run {run} was not kept on these engines", "run them again")
    about = _about(study, group, [cell for cell in cells if cell.label in found])
    caveat = wording.caveat(reading.assumed(group), group.unfair)
    return timeline.timeline(group.title, found, note + about, caveat, name)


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
    run, _, note = _run(group, which)
    (cell,) = group.pick([engine]) if engine else [reading.most_queued(group, run)]
    if not (one := cell.timeline(run)):
        raise Nothing(f"run {run} was not kept on {cell.label}", "pick an earlier run")
    return lanes.lanes(group.title, cell.label, one, note + _about(study, group, [cell]))


def causes(study: Study, group: StudyGroup, engines: Engines = None) -> Figure:
    cells = group.pick(engines) if engines else reading.distinct(group)[: 2 * MAX_SERIES]
    most = max(cell.figures["runs"] for cell in cells)
    # The mean of a few random runs, beside that of thousands, would show luck as a difference.
    cells = [c for c in cells if engines or not group.random or c.figures["runs"] * 2 > most]
    rows = {cell.label: cell.figures for cell in cells}
    return latency.causes(_name(group), rows, _about(study, group, cells))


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
    if not (
        loaded := [group for group in groups if any(c.engine.settings.rate for c in group.cells)]
    ):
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
