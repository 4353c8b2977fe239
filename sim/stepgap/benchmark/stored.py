"""Read a result folder back. That of `compare` reads as a matrix with one group."""

import json
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from stepgap import calibration, folders
from stepgap.analysis import fairness
from stepgap.analysis.causes import CAUSES
from stepgap.analysis.results import MEASURES
from stepgap.benchmark import cells, pairs, store
from stepgap.engines import Engine
from stepgap.errors import InputError
from stepgap.scenario.graph import Scenario
from stepgap.scenario.settings import Settings
from stepgap.statistics import STATISTICS
from stepgap.text import quote

Record = dict[str, Any]


@dataclass(frozen=True, eq=False)
class StoredCell:
    engine: Engine
    scenario: Callable[[], Scenario]
    figures: Record  # its row of the summary
    runs: Callable[[], pd.DataFrame]
    attempts: Callable[[int], list[Record]]  # of one run; none, if only its draws are kept
    grouped: bool = False

    @property
    def label(self) -> str:
        return self.engine.label


@dataclass(frozen=True, eq=False)
class StoredGroup:
    scenario: str
    varied: dict[str, str]
    cells: list[StoredCell]
    differences: list[Record]
    unfair: list[str]
    load: dict[str, float] | None = None  # on the machine, before its real cells ran

    @property
    def title(self) -> str:
        settings = ", ".join(f"{key}={value}" for key, value in self.varied.items())
        return f"{self.scenario} ({settings})" if settings else self.scenario


@dataclass(frozen=True)
class Stored:
    folder: Path
    about: Record  # name, command, seed, versions; for a matrix, the machine too
    notes: dict[str, list[str]]  # for each scenario
    groups: list[StoredGroup]
    summary: pd.DataFrame
    differences: pd.DataFrame

    @cached_property
    def cells(self) -> list[StoredCell]:
        return [cell for group in self.groups for cell in group.cells]


def read(folder: Path) -> Stored:
    try:
        if folders.BENCHMARK.holds(folder):
            return _benchmark(folder)
        if folders.COMPARISON.holds(folder):
            return _comparison(folder)
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, pa.ArrowException) as error:
        what = (
            f"{Path(error.filename).name} is missing"
            if isinstance(error, FileNotFoundError) and error.filename
            else "a file was changed or damaged"
        )
        cause = f"the results in {quote(folder)} cannot be read: {what}"
        raise InputError(cause, "run the command that made them again") from None
    fix = "give the folder that `stepgap bench` or `stepgap compare --out` wrote"
    raise InputError(f"{quote(folder)} holds no stepgap results", fix)


def _engine(entry: Record, overheads: Any) -> Engine:
    settings = Settings.read(entry["settings"])
    return Engine(entry["engine"], entry["label"], settings, overheads=overheads)


def _benchmark(folder: Path) -> Stored:
    manifest = store.read_manifest(folder)
    if not manifest["complete"]:
        fix = "run the same `stepgap bench` again, and it goes on where it stopped"
        raise InputError(f"the matrix in {quote(folder)} is not finished", fix)
    summary, differences = (
        pd.read_parquet(folder / f"{n}.parquet") for n in ("summary", "differences")
    )
    overheads = calibration.overheads(manifest["calibration"])
    rows, compared = (iter(table.to_dict("records")) for table in (summary, differences))

    @cache
    def scenario(name: str, grouped: bool) -> Scenario:
        return Scenario(manifest["scenarios"][name]["grouped" if grouped else "scenario"], name)

    groups = []
    for group in manifest["groups"]:
        own = [
            StoredCell(
                _engine(cell, overheads),
                partial(scenario, group["scenario"], cell["grouped"]),
                {str(key): value for key, value in next(rows).items()},
                partial(_cell_runs, path := folder / store.CELLS / Path(cell["file"]).name),
                partial(_cell_attempts, path),
                cell["grouped"],
            )
            for cell in group["cells"]
        ]
        count = len(own) * (len(own) - 1) // 2 * len(STATISTICS)
        pairings: list[Any] = [next(compared) for _ in range(count)]
        groups.append(
            StoredGroup(
                group["scenario"], group["varied"], own, pairings, group["unfair"], group["load"]
            )
        )
    notes = {name: own["notes"] for name, own in manifest["scenarios"].items()}
    return Stored(folder, manifest, notes, groups, summary, differences)


def _cell_runs(path: Path) -> pd.DataFrame:
    table = cells.read(path)[0]
    runs: pd.DataFrame = table.select(
        [n for n in table.column_names if n != "attempts"]
    ).to_pandas()
    return runs


def _cell_attempts(path: Path, run: int) -> list[Record]:
    table = cells.read(path, ["attempts"])[0]
    return table["attempts"][run].as_py() if table.num_columns else []


def _comparison(folder: Path) -> Stored:
    summary = json.loads((folder / "summary.json").read_bytes())
    if summary["format"] > folders.COMPARISON_FORMAT:
        raise InputError(f"{quote(folder)} was written by a newer stepgap", "upgrade stepgap")
    name, notes = summary["scenario"], summary["notes"]
    scenario = Scenario(json.loads((folder / "scenario.json").read_bytes()), name)
    overheads = calibration.overheads(summary.get("calibration"))
    table = _read_csv(folder / "runs.csv")
    measured, runs = [], []
    for entry in summary["engines"]:
        engine = _engine(entry, overheads)
        runs.append(own := table[table.engine == engine.label].reset_index(drop=True))
        if len(own) != entry["runs"]:
            raise ValueError
        lead = f"{fairness.WORK_DIFFERS} on {engine.label}: "
        miscounts = [note.removeprefix(lead) for note in notes if note.startswith(lead)]
        conduct = fairness.Conduct(np.inf, True, miscounts)
        latency = own.sort_values("run").latency.to_numpy(float)
        figures = _figures(entry, latency, engine.sampling(scenario))
        measured.append(pairs.Measured(fairness.Side(engine, scenario, conduct), figures, latency))
    # The folder keeps the notes, and not the traces that they were drawn from.
    unfair = [note for note in notes if fairness.is_difference(note)]
    titles = {note.partition(":")[0] for note in unfair}

    def between(sides: Sequence[fairness.Side]) -> list[str]:
        return [note for note in fairness.differences(sides) if note.partition(":")[0] in titles]

    rows, differences = pairs.rows(name, {}, measured, between)
    stored = [
        StoredCell(
            one.side.engine,
            lambda: scenario,
            row,
            partial(own.drop, columns="engine"),
            partial(_csv_attempts, folder, one.label),
        )
        for one, row, own in zip(measured, rows, runs, strict=True)
    ]
    about = {key: summary[key] for key in ("seed", "versions")}
    about |= {
        "name": name,
        "notes": [],
        "command": _command(summary, [cell.engine for cell in stored]),
    }
    return Stored(
        folder,
        about,
        {name: [note for note in notes if note not in unfair]},
        [StoredGroup(name, {}, stored, differences, unfair)],
        pd.DataFrame(rows),
        pd.DataFrame(differences, columns=None if differences else pairs.NO_DIFFERENCES),
    )


def _figures(entry: Record, latency: Any, sampling: Any) -> Record:
    load, path = entry.get("load") or {}, entry["critical_path"]
    figures = {key: entry[key] for key in ("runs", "failed", "assumed_share")}
    figures |= {
        f"{measure}_{key}": (own or {}).get(key, np.nan)
        for measure in MEASURES[1:]
        for own in [entry.get(measure)]
        for key in STATISTICS
    }
    figures |= {
        f"path_{part}": path.get(part, 0.0 if path else np.nan) for part in ("work", *CAUSES[1:])
    }
    figures |= {
        "overloaded": load.get("overloaded", False),
        "throughput": load.get("throughput", np.nan),
        "use": max(load.get("use", {}).values(), default=np.nan),
        "outliers": 0,
    }
    return figures | cells.intervals(latency[: 0 if figures["overloaded"] else None], sampling)


def _read_csv(path: Path, **options: Any) -> Any:
    """Names such as `NA` and `007` stay as they are."""
    text = {"engine": str, "node": str}
    return pd.read_csv(path, dtype=text, keep_default_na=False, na_values=[""], **options)


def _csv_attempts(folder: Path, label: str, run: int) -> list[Record]:
    with _read_csv(folder / "attempts.csv", chunksize=200_000) as pieces:
        own = pd.concat(p[(p.engine == label) & (p.run == run)] for p in pieces)
    own["node"] = own.node.str.replace(r"^'(?=\s*[=+@-])", "", regex=True)
    rows: list[Any] = own.to_dict("records")
    return rows


def _command(summary: Record, engines: list[Engine]) -> str:
    words = ["stepgap", "compare", "scenario.json", "--seed", str(summary["seed"])]
    counts = {e.real: entry["runs"] for e, entry in zip(engines, summary["engines"], strict=True)}
    for real, runs in sorted(counts.items()):
        words += ["--real-runs" if real else "--runs", str(runs)]
    for engine in engines:
        words += [
            "-e",
            engine.name if engine.label == "recorded" else engine.label.partition(" #")[0],
        ]
    return shlex.join(words)
