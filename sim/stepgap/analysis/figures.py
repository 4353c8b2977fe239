"""A cell's row of a matrix's summary."""

import numpy as np

from stepgap.analysis import statistics
from stepgap.analysis.causes import CAUSES
from stepgap.analysis.evidence import assumed_share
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
        "assumed_share": assumed_share(result),
        **{measure: result.statistics(measure) for measure in MEASURES},
        "critical_path": result.critical_path,
        "load": load and vars(load) | {"overloaded": load.overloaded},
    }


def flat(entry: Record, path_prefix: str = "") -> Record:
    """The same as one row of a table."""
    row = {key: entry[key] for key in ("runs", "failed", "assumed_share")}
    for measure in MEASURES:
        own, prefix = entry.get(measure) or {}, "" if measure == "latency" else f"{measure}_"
        row |= {prefix + key: own.get(key, np.nan) for key in statistics.STATISTICS}
    path, load = entry["critical_path"], entry.get("load") or {}
    for part in ("work", *CAUSES[1:]):
        row[path_prefix + part] = path.get(part, 0.0 if path else np.nan)
    return row | {
        "throughput": load.get("throughput", np.nan),
        "use": max(load.get("use", {}).values(), default=np.nan),
        "runs_to_settle": load.get("runs_to_settle", 0),
        "overloaded": load.get("overloaded", False),
    }


def with_intervals(entry: Record, latency: Floats, engine: Engine, shapes: Shapes) -> Record:
    """A flat row with intervals, from each run's `latency`. Repeats of observed runs add nothing.

    Causes get a prefix, since a varied setting can have the same name.
    """
    row = flat(entry, "path_") | {"outliers": 0}
    latency = latency[: distinct_runs(shapes, [engine], len(latency))]
    observed, succeeded = observed_runs(shapes), int(np.isfinite(latency).sum())
    if len(latency) < row["runs"] or observed < succeeded:
        row["distinct"] = int(min(succeeded, observed))
    latency, sampling = latency[: 0 if row["overloaded"] else None], sampling_of(engine, shapes)
    found = statistics.estimates(latency, sampling, row["runs_to_settle"], observed)
    for key, estimate in found.items():
        row |= dict(zip((key, f"{key}_low", f"{key}_high"), estimate, strict=True))
    return row


def shows(row: Record, key: str) -> bool:
    """Whether a row made by `with_intervals` has enough runs to show the percentile `key`."""
    # A stored row does not say how it was sampled, but only an exact one has bounds from few runs.
    sampling = Sampling.INDEPENDENT if np.isnan(row[f"{key}_low"]) else Sampling.EXACT
    return statistics.enough_runs(key, row.get("distinct", row["runs"] - row["failed"]), sampling)


def of(result: Result) -> Record:
    """A result's summary figures, with 95% intervals on its latency."""
    return with_intervals(
        entry(result), result.values("latency"), result.engine, result.workload.shapes
    )
