"""The table of first output, for the terminal, notebooks, reports and JSON alike."""

from collections.abc import Iterator, Sequence
from math import isnan

from stepgap.analysis import figures
from stepgap.analysis.output_waits import PARTS, PREFIX
from stepgap.analysis.statistics import NEGLIGIBLE, TOO_FEW
from stepgap.columns import Record
from stepgap.reporting import palette, wording
from stepgap.text import duration

TITLES = ["P50", "P95", "verdict", "longest wait"]
LEFT = (0, 1, 2, 3, 4)
LEGEND = (
    "Time to first output, with 95% intervals, and the longest wait before it in the mean run. "
    "Verdicts compare the P95 with the baseline's, or else the P50."
)


def rows(summary: Sequence[Record], differences: Sequence[Record]) -> list[list[str]]:
    """A row for each engine of one combination, from its rows of those two tables.

    There are none if no engine showed anything.
    """
    views = [figures.first_output(row) for row in summary]
    if not (baseline := _baseline(summary)):
        return []
    return [
        [
            row["engine"],
            *(wording.percentile(view, key, interval=True) for key in ("p50", "p95")),
            "baseline" if row is baseline else _verdict(dict(_against(row, baseline, differences))),
            _longest_wait(view),
        ]
        for row, view in zip(summary, views, strict=True)
    ]


def as_data(label: str, summary: Sequence[Record], differences: Sequence[Record]) -> Record | None:
    """One engine's P50 and P95 for JSON: each with its interval, and against the baseline."""
    row = next((row for row in summary if row["engine"] == label), None)
    if not row or isnan((view := figures.first_output(row))["p50"]):
        return None
    against = dict(_against(row, _baseline(summary) or row, differences))
    keys = ("verdict", "difference", "difference_low", "difference_high")
    found = {
        statistic: {"low": view[f"{statistic}_low"], "high": view[f"{statistic}_high"]}
        | {key: against.get(statistic, {}).get(key) for key in keys}
        for statistic in ("p50", "p95")
    }
    return {
        statistic: {k: None if isinstance(v, float) and isnan(v) else v for k, v in own.items()}
        for statistic, own in found.items()
    }


def _baseline(summary: Sequence[Record]) -> Record | None:
    """The first engine that has a first output. A log may not show that of the observed runs."""
    return next((row for row in summary if not isnan(row[f"{PREFIX}p50"])), None)


def _against(
    row: Record, baseline: Record, differences: Sequence[Record]
) -> Iterator[tuple[str, Record]]:
    """Each statistic's difference in first output, between this engine and the baseline."""
    pair = row["engine"], baseline["engine"]
    for one in differences:
        if (one["engine"], one["baseline"]) == pair and isinstance(
            one.get(f"{PREFIX}verdict"), str
        ):
            own = {key.removeprefix(PREFIX): one[key] for key in one if key.startswith(PREFIX)}
            yield one["statistic"], one | own


def _verdict(against: dict[str, Record]) -> str:
    if not against:  # it comes before the baseline, or 0.2.0 stored it
        return "-"
    if against["p95"]["verdict"] == TOO_FEW != against["p50"]["verdict"]:
        return f"{wording.verdict(against['p50'])} (P50)"
    return wording.verdict(against["p95"])


def _longest_wait(view: Record) -> str:
    waits = {part: view[f"path_{part}"] for part in PARTS[1:]}
    cause = max(waits, key=waits.__getitem__)
    if not waits[cause] > NEGLIGIBLE * view["mean"]:
        return "-"
    return f"{palette.NAMES.get(cause, cause)} {duration(waits[cause])}"
