"""A cell's row of a matrix's summary."""

from dataclasses import asdict

import numpy as np

from stepgap.analysis import statistics
from stepgap.analysis.causes import CAUSES
from stepgap.analysis.evidence import assumed_share
from stepgap.analysis.output_waits import PARTS, PREFIX
from stepgap.analysis.results import MEASURES, Result, distinct_runs, observed_runs, sampling_of
from stepgap.analysis.statistics import Sampling
from stepgap.columns import Floats, Record
from stepgap.engines.engine import Engine
from stepgap.workload.shapes import Shapes


def entry(result: Result) -> Record:
    """A result's figures, as the JSON has them."""
    load = result.load
    return {
        "runs": result.runs,
        "failed": result.failed,
        "refused": result.refused,
        "assumed_share": assumed_share(result),
        **{measure: result.statistics(measure) for measure in MEASURES},
        "critical_path": result.critical_path,
        "first_output_path": result.output_path,
        "load": load and vars(load) | {"overloaded": load.overloaded or bool(load.refusing)},
        "resources": {name: asdict(tally) for name, tally in sorted(result.calls.items())},
    }


def flat(entry: Record, path_prefix: str = "") -> Record:
    """The same as one row of a table."""
    row = {key: entry[key] for key in ("runs", "failed", "assumed_share")}
    row["refused"] = entry.get("refused", 0)
    for measure in MEASURES:
        own, prefix = entry.get(measure) or {}, "" if measure == "latency" else f"{measure}_"
        row |= {prefix + key: own.get(key, np.nan) for key in statistics.STATISTICS}
    path, load = entry["critical_path"], entry.get("load") or {}
    for part in ("work", *CAUSES[1:]):
        row[path_prefix + part] = path.get(part, 0.0 if path else np.nan)
    if path := entry.get("first_output_path"):
        row |= {f"{PREFIX}path_{part}": path.get(part, 0.0) for part in PARTS}
    return row | {
        "throughput": load.get("throughput", np.nan),
        "use": max(load.get("use", {}).values(), default=np.nan),
        "runs_to_settle": load.get("runs_to_settle", 0),
        # Here it means that there is no percentile. A limit that refuses leaves one.
        "overloaded": bool(load.get("bottleneck")),
    }


def with_intervals(
    entry: Record, latency: Floats, first: Floats, engine: Engine, shapes: Shapes
) -> Record:
    """A flat row with intervals, from each run's `latency` and `first` output.

    Repeats of observed runs add nothing. Causes get a prefix, since a varied setting can have the
    same name.
    """
    row = flat(entry, "path_") | {"outliers": 0}
    distinct = distinct_runs(shapes, [engine], len(latency))
    latency, first = latency[:distinct], np.where(np.isfinite(latency), first, np.nan)[:distinct]
    observed, succeeded = observed_runs(shapes), int(np.isfinite(latency).sum())
    if len(latency) < row["runs"] or observed < succeeded:
        row["distinct"] = int(min(succeeded, observed))
    series, sampling = {"": latency}, sampling_of(engine, shapes)
    if shapes.visible:
        series[PREFIX] = first
        row[f"{PREFIX}runs"] = int(min(np.isfinite(first).sum(), observed))
    for prefix, values in series.items():
        settled = values[: 0 if row["overloaded"] else None]
        found = statistics.estimates(settled, sampling, row["runs_to_settle"], observed)
        for key, estimate in found.items():
            names = (prefix + key + end for end in ("", "_low", "_high"))
            row |= dict(zip(names, estimate, strict=True))
    return row


def first_output(row: Record) -> Record:
    """A row made by `with_intervals`, with its figures on first output in place of latency's."""
    view = row | {f"path_{part}": row.get(f"{PREFIX}path_{part}", np.nan) for part in PARTS}
    for key in statistics.STATISTICS:
        view[key] = value = row[PREFIX + key]
        # A matrix of 0.2.0 has no intervals, so its figures are shown wherever its latency's are.
        alone = np.nan if np.isnan(row[f"{key}_low"]) else value
        view |= {key + end: row.get(PREFIX + key + end, alone) for end in ("_low", "_high")}
    if row.get(f"{PREFIX}runs", np.nan) >= 0:
        view["distinct"] = row[f"{PREFIX}runs"]
    return view


def shows(row: Record, key: str) -> bool:
    """Whether a row made by `with_intervals` has enough runs to show the percentile `key`."""
    # A stored row does not say how it was sampled, but only an exact one has bounds from few runs.
    sampling = Sampling.INDEPENDENT if np.isnan(row[f"{key}_low"]) else Sampling.EXACT
    return statistics.enough_runs(key, row.get("distinct", row["runs"] - row["failed"]), sampling)


def of(result: Result) -> Record:
    """A result's summary figures, with 95% intervals on its latency and first output."""
    return with_intervals(
        entry(result),
        result.values("latency"),
        result.first_outputs,
        result.engine,
        result.workload.shapes,
    )
