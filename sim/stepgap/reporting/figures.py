"""Each chart from the values that were gathered for it, with its title and its footer."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from stepgap.analysis.evidence import guesses
from stepgap.analysis.figures import first_output, shows
from stepgap.analysis.statistics import FASTER, SAME, SLOWER, TOO_FEW
from stepgap.analysis.timeline import Timeline
from stepgap.benchmark import reading
from stepgap.benchmark.study import RANKS, Combination, Study, StudyCell
from stepgap.benchmark.views import GraphView, RunView, how_to_get
from stepgap.columns import Record
from stepgap.engines import calibration
from stepgap.engines.settings import typed
from stepgap.errors import InputError
from stepgap.reporting import wording
from stepgap.reporting.charts import accuracy, differences, graph, lanes, latency, load, timeline
from stepgap.reporting.charts.latency import LATENCY, Measure
from stepgap.reporting.sentences import fairness
from stepgap.text import fit, listed, plural, printable
from stepgap.workload.observed import Observed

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
        f"{min(n):,} to {max(n):,} on {label}" if len(n) > 1 else f"{min(n):,} on {label}"
        for label, n in counts.items()
    ]
    used = {"stepgap", *(cell.engine.name for cell in cells)}
    versions = wording.versions({k: v for k, v in study.about["versions"].items() if k in used})
    about = [f"Seed {study.about['seed']}", versions, *calibration.named(c.engine for c in cells)]
    return " ".join([f"Runs: {listed(runs, MAX_SERIES)}.", f"{'; '.join(about)}.", *notes])


def settings(combination: Combination) -> list[str]:
    """A sentence on the settings in force that neither the title nor an engine's label shows."""
    pairs = (
        printable(f"{key}={typed(value)}")
        for cell in combination.cells
        for key, value in cell.engine.own_settings().items()
        if value != cell.engine.settings.default(key) and key not in combination.varied
        if not cell.engine.shows(key)
    )
    return [f"Settings: {text}."] if (text := ", ".join(dict.fromkeys(pairs))) else []


def _about(study: Study, combination: Combination, cells: Sequence[StudyCell]) -> str:
    return footer(
        study, cells, [*settings(combination), *map(fairness.sentence, combination.unfair)]
    )


def _name(combination: Combination, measure: Measure = LATENCY) -> str:
    assumed = reading.assumed(combination)
    if measure is not LATENCY:
        assumed |= "stream" in guesses(combination.cells[0].scenario())
    return fit(combination.title, 40) + fairness.caveat(assumed, combination.unfair)


def _run_name(view: RunView) -> str:
    """What a title calls the run."""
    which, slowest = view.which, view.slowest
    if not view.combination.random:
        return "a run"
    if which not in RANKS or (which == "p95" and not shows(slowest.figures, "p95")):
        return f"run {view.number}"
    whose = f"{slowest.label}'s" if view.among[1:] and not slowest.engine.recorded else "the"
    return f"{whose} {'median' if which == 'median' else 'P95'} run"


def timelines(study: Study, view: RunView) -> Figure:
    """One run, in a panel for each engine."""
    combination, cells = view.combination, [*view.timelines]
    if not cells:
        raise Nothing(f"run {view.number} was not kept on these engines", how_to_get(view.left_out))
    found = {cell.label: _ungrouped(run, cell, combination) for cell, run in view.timelines.items()}
    left = [
        f"{c.label} (overloaded)" if c.figures["overloaded"] else c.label for c in view.left_out
    ]
    notes = [f"Run {view.number}."] if combination.random else []
    if left:
        notes.append(f"Not shown: {listed(left)}.")
    caveat = fairness.caveat(reading.assumed(combination), combination.unfair)
    if any(cell.figures["overloaded"] for cell in cells):
        caveat += ", in a queue that only grows"
    about = " ".join([*notes, _about(study, combination, cells)])
    return timeline.timeline(combination.title, found, about, caveat, _run_name(view))


def _ungrouped(run: Timeline, cell: StudyCell, combination: Combination) -> Timeline:
    """A grouped variant's nodes go by their plain names, so that they share the others' rows."""
    plain = {node.name for node in combination.cells[0].scenario().nodes}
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
    combination, (cell,) = view.combination, view.among
    if not (run := view.timelines.get(cell)):
        raise Nothing(f"run {view.number} was not kept on {cell.label}", how_to_get([cell]))
    note = f"This is {_run_name(view)}. " if combination.random else ""
    return lanes.lanes(
        combination.title, cell.label, run, note + _about(study, combination, [cell])
    )


def causes(
    study: Study, combination: Combination, engines: Engines = None, measure: Measure = LATENCY
) -> Figure:
    """Where the time goes in each engine's mean run: to its end, or to its first output."""
    cells = (
        combination.pick(engines) if engines else reading.distinct(combination)[: 2 * MAX_SERIES]
    )
    counts = {cell.figures["runs"] for cell in cells}
    rows, note = {cell.label: cell.figures for cell in cells}, ""
    if combination.random and len(counts) > 1:
        rows, note = (
            reading.on_shared_runs(cells),
            f"Of the {plural(min(counts), 'run')} that all made. ",
        )
    if measure is not LATENCY:
        rows = _on_first_output(rows)
        if not any(row["path_work"] >= 0 for row in rows.values()):
            raise Nothing("these results do not say what first output waited for", "run them again")
    about = note + _about(study, combination, cells)
    return latency.causes(_name(combination, measure), rows, about, measure)


def ecdf(
    study: Study, combination: Combination, engines: Engines = None, measure: Measure = LATENCY
) -> Figure:
    """The share of runs that are done, or have shown something, by each time on each engine."""
    cells = combination.pick(engines)[:MAX_SERIES]
    rows = {cell.label: cell.figures for cell in cells}
    rows = rows if measure is LATENCY else _on_first_output(rows)
    series = {
        cell.label: (
            rows[cell.label],
            np.where(np.isfinite(cell.column("latency")), cell.column(measure.column), np.nan),
        )
        for cell in cells
    }
    about = _about(study, combination, cells)
    return latency.ecdf(_name(combination, measure), series, about, measure)


def _on_first_output(rows: dict[str, Record]) -> dict[str, Record]:
    views = {label: first_output(row) for label, row in rows.items()}
    if all(np.isnan(view["p50"]) for view in views.values()):
        raise Nothing("no run has a first output", "give a node 'shows' or 'answer: true'")
    return views


def workflow(view: GraphView) -> Figure:
    """The graph, shaded by what runs waited for."""
    cell, nodes = view.cell, view.nodes
    about = f"From {nodes.runs:,} simulated runs, seed {cell.seed}." if view.random else ""
    if isinstance(cell.scenario(), Observed):
        about = f"From {plural(nodes.runs, 'observed run' if cell.engine.recorded else 'replay')}."
    return graph.graph(cell.scenario(), nodes.shares, cell.label, cell.engine.settings.scale, about)


def _cases(
    combinations: Sequence[Combination], engine: str | None, baseline: str | None
) -> list[reading.Pairing]:
    for label in filter(None, (engine, baseline)):
        next(
            (
                combination
                for combination in combinations
                if label in (c.label for c in combination.cells)
            ),
            combinations[0],
        ).pick([label])
    cases = [
        case for combination in combinations for case in reading.pairings(combination, baseline)
    ]
    if not (cases := [case for case in cases if engine in (None, case.row["engine"])]):
        raise Nothing(
            "there is no pair of engines to compare", "run two or more, and name the later one"
        )
    return cases


def paired(
    study: Study,
    combinations: Sequence[Combination],
    engine: str | None = None,
    baseline: str | None = None,
) -> Figure:
    """The paired difference of each case, with its interval."""
    cases = _cases(combinations, engine, baseline)
    judged = [
        case
        for case in cases
        if case.row["verdict"] in (FASTER, SLOWER, SAME, TOO_FEW) and case.row["ratio"] > 0
    ]
    # A label holds only what tells its case from the others.
    parts = [
        (c.combination.scenario, c.combination.setting, c.row["engine"], f"vs {c.row['baseline']}")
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
    if left_out := len(cases) - len(judged):
        about = f"Left out, with no fair ratio: {plural(left_out, 'case')}. {about}"
    return differences.intervals("" if differs[0] else parts[0][0], rows, about)


def winners(
    study: Study,
    combinations: Sequence[Combination],
    engine: str | None = None,
    baseline: str | None = None,
) -> Figure:
    """Across run the pairs, or for one pair the last varied setting, if they all have it."""
    cases = _cases(combinations, engine, baseline)
    key = next(reversed(combinations[0].varied), None)
    if (
        key
        and all(key in combination.varied for combination in combinations)
        and len({case.pair for case in cases}) == 1
    ):
        cells = {
            (_without(case.combination, key), case.combination.varied[key]): case.row
            for case in cases
        }
    else:
        cells, key = {(case.combination.title, case.pair): case.row for case in cases}, ""
    about = footer(study, [cell for case in cases for cell in case.cells])
    return differences.winners(differences.Grid(cells, key), about)


def _without(combination: Combination, key: str) -> str:
    others = ", ".join(
        f"{name}={value}" for name, value in combination.varied.items() if name != key
    )
    return f"{combination.scenario} ({others})" if others else combination.scenario


def against_load(
    study: Study, combinations: Sequence[Combination], engines: Engines = None
) -> Figure:
    """One scenario's figures against its arrival rate, or its users."""
    if not (loaded := [combination for combination in combinations if combination.loaded]):
        raise Nothing(
            "nothing here ran under load", "vary the rate, as in 'vary: {rate: [1, 2, 4]}'"
        )
    if len(names := dict.fromkeys(combination.scenario for combination in loaded)) > 1:
        raise InputError("several scenarios ran under load", f"name one: {listed([*names])}")
    series = dict([*reading.by_load(loaded, engines).items()][:MAX_SERIES])
    cells = [cell for combination in loaded for cell in combination.pick(engines)]
    about = footer(study, cells, settings(loaded[0]))
    return load.against_load(loaded[0].scenario, reading.load_key(loaded), series, about)


def model_against_real(study: Study, combinations: Sequence[Combination]) -> Figure:
    """The error of each model that ran beside its real engine."""
    cases: list[Any] = [
        case for combination in combinations for case in reading.model_errors(combination)
    ]
    if not cases:
        raise Nothing("no real engine ran beside its model", "run both, or use stepgap.validate()")
    cells = [
        cell
        for combination in combinations
        for cell in combination.cells
        if cell.engine.kind != "ideal"
    ]
    about = f"The mean of each cell, on the draws that both ran. {footer(study, cells)}"
    return accuracy.model_against_real(pd.DataFrame(cases), about)
