"""Read a result folder back, of `bench` or of `compare`."""

import json
import shlex
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from stepgap import calibration, folders
from stepgap.analysis import fairness, figures
from stepgap.analysis.causes import CAUSES
from stepgap.analysis.findings import Finding
from stepgap.analysis.inequalities import Inequality, StoredText
from stepgap.analysis.notes import Note, Say
from stepgap.analysis.timeline import Timeline
from stepgap.analysis.values import from_data
from stepgap.benchmark import cells, earlier, pairs, store, study
from stepgap.benchmark.study import Study, StudyCell, StudyGroup
from stepgap.columns import Floats, Record
from stepgap.engines import Engine
from stepgap.errors import InputError
from stepgap.scenario.dealer import Dealer
from stepgap.scenario.graph import Scenario
from stepgap.scenario.settings import Settings
from stepgap.simulated.overheads import Overheads
from stepgap.statistics import STATISTICS, describe
from stepgap.text import quote


def check(folder: Path) -> None:
    """Raise an InputError unless the folder holds results."""
    if not any(layout.holds(folder) for layout in folders.LAYOUTS):
        fix = "give the folder that `stepgap bench` or `stepgap compare --out` wrote"
        raise InputError(f"{quote(folder)} holds no stepgap results", fix)


def read(folder: Path, say: Say) -> Study:
    """Open a folder's results. Real timelines and a matrix's runs are read when asked for."""
    check(folder)
    try:
        return _benchmark(folder) if folders.BENCHMARK.holds(folder) else _comparison(folder, say)
    except InputError as error:
        error.source = error.source or str(folder)
        raise
    except (OSError, ValueError, LookupError, TypeError, StopIteration, pa.ArrowException) as error:
        missing = isinstance(error, FileNotFoundError) and error.filename
        what = f"{Path(missing).name} is missing" if missing else "a file was changed or damaged"
        cause = f"the results in {quote(folder)} cannot be read: {what}"
        raise InputError(cause, "run the command that made them again") from None


def _engine(entry: Record, overheads: Overheads) -> Engine:
    settings = Settings.read(entry["settings"])
    return Engine(entry["engine"], entry["label"], settings, overheads=overheads)


def _typed(annotation: Any, holder: Record, key: str) -> list[Any]:
    """The values beside the sentences under `key`. A sentence with no known one stands alone."""
    values: list[Any] = [StoredText(text) for text in holder[key]]
    for place, data in enumerate(holder.get(f"typed_{key}", ())):
        with suppress(ValueError):  # a later stepgap may have more kinds
            values[place] = from_data(annotation, data)
    return values


def _benchmark(folder: Path) -> Study:
    manifest = store.read_manifest(folder)
    if not manifest["complete"]:
        fix = "run the same `stepgap bench` again, and it goes on where it stopped"
        raise InputError("the matrix is not finished", fix)
    tables = [pd.read_parquet(folder / f"{name}.parquet") for name in ("summary", "differences")]
    rows: Any
    compared: Any
    rows, compared = (iter(table.to_dict("records")) for table in tables)

    overheads = calibration.restored(manifest.get("overheads"))

    @cache
    def scenario(name: str, grouped: bool) -> Scenario:
        return Scenario(manifest["scenarios"][name]["grouped" if grouped else "scenario"], name)

    def cell(name: str, entry: Record, engine: Engine, group: list[Engine]) -> StudyCell:
        path = _cell_path(folder, entry)
        return StudyCell(
            engine,
            entry.get("spec") or earlier.matrix_spec(engine, group),
            partial(scenario, name, entry["grouped"]),
            manifest["seed"],
            next(rows),
            partial(_cell_runs, path),
            partial(_cell_column, path),
            lambda run: Timeline.read(json.loads(_cell_column(path, cells.TIMELINE)[run])),
            grouped=entry["grouped"],
        )

    groups = []
    for group in manifest["groups"]:
        engines = [_engine(entry, overheads) for entry in group["cells"]]
        own = [
            cell(group["scenario"], entry, engine, engines)
            for entry, engine in zip(group["cells"], engines, strict=True)
        ]
        pairings = [next(compared) for _ in range(len(own) * (len(own) - 1) // 2 * len(STATISTICS))]
        about = (_unfair(folder, group, own), group["load"])
        groups.append(StudyGroup(group["scenario"], group["varied"], own, pairings, *about))
    notes = {name: _typed(Note, own, "notes") for name, own in manifest["scenarios"].items()}
    return Study(manifest, _typed(Note, manifest, "notes"), notes, groups, *tables)


def _unfair(folder: Path, group: Record, own: list[StudyCell]) -> list[Inequality]:
    """What differs in a group of a matrix. 0.2.0 kept the grounds for it only in the cells."""
    if "typed_unfair" in group:
        return list(from_data(list[Inequality], group["typed_unfair"]))
    if not group["unfair"]:
        return []
    kept = (cells.read(_cell_path(folder, entry), [])[1]["conduct"] for entry in group["cells"])
    sides = [
        fairness.Side(cell.engine, cell.scenario(), earlier.cell_conduct(conduct))
        for cell, conduct in zip(own, kept, strict=True)
    ]
    return fairness.differences(sides)


def _cell_path(folder: Path, entry: Record) -> Path:
    return folder / store.CELLS / Path(entry["file"]).name


def _cell_runs(path: Path) -> pd.DataFrame:
    runs: pd.DataFrame = cells.read(path)[0].to_pandas()
    return runs.drop(columns=cells.TIMELINE, errors="ignore")


def _cell_column(path: Path, name: str) -> Any:
    return cells.read(path, [name])[0][name].to_numpy()


def _comparison(folder: Path, say: Say) -> Study:
    summary = json.loads((folder / "summary.json").read_bytes())
    if summary["format"] > folders.COMPARISON_FORMAT:
        raise InputError("it was written by a newer stepgap", "upgrade stepgap")
    entries, notes = summary["engines"], _typed(Note, summary, "notes")
    scenario = Scenario(json.loads((folder / "scenario.json").read_bytes()), summary["scenario"])
    runs = _checked_runs(folder / "runs.csv", entries)
    overheads = calibration.restored(summary.get("overheads"))
    engines = [_engine(entry, overheads) for entry in entries]
    if typed := "typed_notes" in summary:
        conducts = [from_data(fairness.Conduct, entry["conduct"]) for entry in entries]
    else:
        dealers = [Dealer(scenario, summary["seed"], e.settings.scale) for e in engines]
        conducts = earlier.conducts(folder / "attempts.csv", engines, dealers, runs)
    sides = [fairness.Side(e, scenario, own) for e, own in zip(engines, conducts, strict=True)]
    if not typed:
        notes += fairness.differences(sides)

    specs = [
        entry["spec"] if "spec" in entry else earlier.comparison_spec(engine, scenario)
        for entry, engine in zip(entries, engines, strict=True)
    ]
    findings = [_typed(Finding, entry, "findings") for entry in entries]

    def column(number: int, name: str) -> Floats:
        return np.asarray(runs[number][name], float)

    def measured(number: int) -> pairs.Measured:
        engine, latency = engines[number], column(number, "latency")
        row = figures.with_intervals(entries[number], latency, engine.sampling(scenario))
        return pairs.Measured(sides[number], row, latency)

    def cell(number: int, row: Record) -> StudyCell:
        return StudyCell(
            engines[number],
            specs[number],
            lambda: scenario,
            summary["seed"],
            row,
            partial(runs[number].drop, columns="engine"),
            partial(column, number),
            partial(_recorded, folder / "timelines.json", engines[number].label),
            findings[number].copy,
        )

    about = {key: summary[key] for key in ("seed", "versions")}
    about |= {
        "name": summary["scenario"],
        "command": _command(summary, engines, specs),
        "command_language": "sh",
    }
    compared = [*map(measured, range(len(entries)))]
    return study.of_one_group(about, compared, cell, notes, say)


def _checked_runs(path: Path, entries: list[Record]) -> list[pd.DataFrame]:
    """Each engine's runs. People open this file in spreadsheets, which save what they show."""
    try:
        table = pd.read_csv(path, dtype={"engine": str}).sort_values("run", kind="stable")
        runs = [table[table["engine"] == own["label"]].reset_index(drop=True) for own in entries]
        if all(map(_agree, runs, entries)):
            return runs
        cause = "its rows or numbers are no longer those of summary.json"
    except (ValueError, LookupError, TypeError):
        cause = "it no longer has the comma-separated columns that stepgap wrote"
    fix = "if a spreadsheet saved it, restore the original, or run `stepgap compare` again"
    error = InputError(cause, fix)
    error.source = str(path)
    raise error


def _agree(runs: pd.DataFrame, entry: Record) -> bool:
    latency, ended = (np.asarray(runs[name], float) for name in ("latency", "ended"))
    parts, succeeded = runs[["work", *CAUSES[1:]]].astype(float), np.isfinite(latency)
    if (len(runs), int((~succeeded).sum())) != (entry["runs"], entry["failed"]):
        return False
    checks = [(runs["failed"].astype(float), ~succeeded), (latency[succeeded], ended[succeeded])]
    checks.append((parts.sum(axis=1)[succeeded], ended[succeeded]))
    if stored := entry["latency"]:
        checks += [(stored[key], own) for key, own in describe(latency[succeeded]).items()]
    checks += [(parts[key][succeeded].mean(), own) for key, own in entry["critical_path"].items()]
    return all(np.allclose(one, other, rtol=1e-12, atol=1e-8) for one, other in checks)


def _recorded(path: Path, label: str, run: int) -> Timeline | None:
    try:
        return Timeline.read(json.loads(path.read_bytes())[label][run])
    except (OSError, ValueError, LookupError, TypeError):
        return None


def _command(summary: Record, engines: list[Engine], specs: list[str | None]) -> str:
    words = ["stepgap", "compare", "scenario.json", "--seed", str(summary["seed"])]
    counts = {e.real: entry["runs"] for e, entry in zip(engines, summary["engines"], strict=True)}
    for real, runs in sorted(counts.items()):
        words += ["--real-runs" if real else "--runs", str(runs)]
    for engine, spec in zip(engines, specs, strict=True):
        words += ["-e", spec or engine.name]
    return f"# In the folder of these results:\n{shlex.join(words)}{calibration.option(engines)}"
