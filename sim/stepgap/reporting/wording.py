"""A summary's figures as text, the same in the terminal and in reports."""

import re
from math import isnan

from stepgap.analysis import figures
from stepgap.analysis.statistics import FASTER, SLOWER
from stepgap.columns import Record
from stepgap.text import duration, plural


def seconds(value: float) -> str:
    """A time as a table gives it."""
    if isnan(value):
        return "-"
    return f"{value * 1000:.2f} ms" if 0 < abs(value) < 0.1 else f"{value:.3f} s"


def percentile(row: Record, key: str, *, interval: bool = False) -> str:
    """A figure is shown only once there are enough runs to bound it."""
    if row["overloaded"]:
        return "overloaded" if key == "p95" else "-"
    low, high = row[f"{key}_low"], row[f"{key}_high"]
    if isnan(low) and not isnan(row[key]):
        if figures.shows(row, key):  # so it is the queue that needs more runs
            return f"~{seconds(row[key])}"
        # The median of a few runs is rough, but it is no wild guess as their P95 would be.
        return seconds(row[key]) if key in ("p50", "mean") else "few"
    if not interval or isnan(low) or seconds(low) == seconds(high):
        return seconds(row[key])
    return f"{seconds(row[key])} ({seconds(low).split()[0]} to {seconds(high)})"


def change(ratio: float, digits: int = 1) -> str:
    """A ratio as a change, such as +33.3% or 2.5x."""
    if ratio > 1.9999:
        return f"{ratio:,.{1 if ratio < 10 else 0}f}x"
    return re.sub(r"^.(0\.?0*%)", r"\1", f"{ratio - 1:+.{digits}%}")


def verdict(row: Record | None) -> str:
    """A row of the differences as a table's cell. No row means the baseline itself."""
    if row is None:
        return "baseline"
    text = str(row["verdict"])
    if text in (FASTER, SLOWER):
        text += (
            f" {change(row['ratio'])}"
            if not isnan(row["ratio"])
            else f" by {duration(row['difference'])}"
        )
    if row["statistic"] == "mean":
        text += " (mean)"
    return f"{text} *" if row["unfair"] else text


LEGEND = (
    "Intervals are 95%. Verdicts compare the P95 with the first engine's, on the runs they share. "
    "(mean): at the mean, as the runs are too few to tell at the P95. "
    "~: the queue has not settled, so this may read far too low. "
    "*: something differs besides the scheduler."
)


def versions(packages: dict[str, str]) -> str:
    """Packages on one line: "stepgap 0.2.0, python 3.12.1"."""
    return ", ".join(f"{name} {number}" for name, number in packages.items())


def machine(about: Record) -> str:
    """The system, processor and cores on one line, and how busy they were if that is known."""
    busy = f", {about['busy']:.0%} busy beforehand" if "busy" in about else ""
    return f"{about['system']}, {about['processor']}, {plural(about['cores'], 'core')}{busy}"
