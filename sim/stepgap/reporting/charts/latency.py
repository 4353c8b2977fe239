"""One scenario's latency or first output on each engine: where the time goes, and its spread."""

from math import isnan
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from stepgap.analysis.statistics import NEGLIGIBLE
from stepgap.columns import Floats, Record
from stepgap.reporting import palette, wording
from stepgap.reporting.charts import canvas
from stepgap.text import duration, fit, listed

_POINTS = 500


class Measure(NamedTuple):
    """What these charts show, and their words for it."""

    column: str  # of the table of runs
    lead: str  # before the scenario's name in a title
    whole: str  # as in "40% of WHOLE"
    path: str
    none: str  # for an engine with no value
    reached: str


LATENCY = Measure(
    "latency",
    "",
    "a run",
    "The mean run's critical path.",
    "every run failed",
    "runs that are done",
)
FIRST_OUTPUT = Measure(
    "first_output",
    "First output of ",
    "that time",
    "The mean run, up to its first output.",
    "no first output",
    "runs that have shown something",
)


def causes(name: str, cells: dict[str, Record], footer: str, measure: Measure = LATENCY) -> Figure:
    """`cells` holds each engine's row of the summary."""
    inks = {"work": palette.CRITICAL} | palette.CAUSES | palette.OUTPUT_CAUSES
    parts = {
        label: {part: np.nan_to_num(row.get(f"path_{part}", 0)) for part in inks}
        for label, row in cells.items()
    }
    end = max(sum(own.values()) for own in parts.values()) or 1.0
    footer = f"{measure.path} Without a wait, another path may be longest. {footer}"
    labels = [fit(label, 34) for label in cells]
    title = f"{measure.lead}{name}: {_longest_wait(parts, measure)}"
    with canvas.chart(title, footer, 0.5 * len(cells) + 1.6, labels) as figure:
        axes, drawn = figure.subplots(), set()
        for row, (own, figures) in enumerate(zip(parts.values(), cells.values(), strict=True)):
            left = 0.0
            for part, seconds in own.items():
                if seconds > end / 1000:
                    drawn.add(part)
                    axes.barh(row, seconds, 0.7, left, color=inks[part])
                if seconds / end > 0.015 * len(text := f"{_named(part)} {duration(seconds)}"):
                    ink = palette.ink_on(part)
                    axes.text(
                        left + seconds / 2,
                        row,
                        text,
                        color=ink,
                        ha="center",
                        va="center_baseline",
                        size=10,
                    )
                left += seconds
            none = "overloaded" if figures["overloaded"] else measure.none
            total = none if isnan(figures["mean"]) else duration(left)
            axes.text(left + end / 100, row, total, va="center_baseline")
        axes.set_yticks(range(len(labels)), labels)
        axes.set_ylim(len(labels) - 0.4, -0.6)
        axes.tick_params(axis="y", length=0)
        axes.grid(axis="x")
        canvas.time_axis(axes, 0, end * 1.12)
        keys = [
            Patch(color=inks[p], label=p if p == "work" else f"wait: {_named(p)}")
            for p in inks
            if p in drawn
        ]
        canvas.legend_below(axes, keys, 5)
    return figure


def _named(cause: str) -> str:
    return palette.NAMES.get(cause, cause)


def _longest_wait(parts: dict[str, dict[str, float]], measure: Measure) -> str:
    shares = [
        (seconds / total, cause, label)
        for label, own in parts.items()
        if (total := sum(own.values()))
        for cause, seconds in own.items()
        if cause != "work"
    ]
    if not shares:
        return "no run has a time to split"
    share, cause, label = max(shares)
    if share < NEGLIGIBLE:
        return "nearly all of the time is work, on every engine"
    return (
        f"the longest wait is {_named(cause)}, at {share:.0%} of {measure.whole} on "
        f"{fit(label, 40)} (a wait is not always a cost)"
    )


def ecdf(
    name: str, cells: dict[str, tuple[Record, Floats]], footer: str, measure: Measure = LATENCY
) -> Figure:
    """`cells` holds each engine's row of the summary, and each run's value of the measure."""
    title = f"{measure.lead}{name}: {_spread({label: row for label, (row, _) in cells.items()})}"
    if len({row["runs"] for row, _ in cells.values()}) > 1:
        footer = (
            f"A curve with fewer runs has only the first of the draws, and their luck. {footer}"
        )
    with canvas.chart(title, footer, 4.2 + 0.25 * len(cells), cells) as figure:
        axes, keys, ends = figure.subplots(), [], [0.0]
        for (label, (row, latency)), look in zip(cells.items(), palette.series(), strict=False):
            figures = ", ".join(
                f"{key.upper()} {wording.percentile(row, key)}" for key in ("p50", "p95")
            )
            text = (
                "overloaded"
                if row["overloaded"]
                else f"{figures} ({row['runs']:,} runs, {row['failed']:,} failed)"
            )
            keys.append(Line2D([], [], label=f"{fit(label, 44)}: {text}", **look))
            ordered = np.sort(latency[np.isfinite(latency)])
            if row["overloaded"] or not len(ordered):
                continue
            ranks = np.unique(np.linspace(0, len(ordered) - 1, _POINTS).round().astype(int))
            line, points = look.copy(), look.copy()
            line["marker"] = points["linestyle"] = ""
            shares = [0, *(ranks + 1) / len(ordered)]
            axes.step(ordered[[0, *ranks]], shares, where="post", **line)
            marked = [
                (row[k], y)
                for k, y in (("p50", 0.5), ("p95", 0.95))
                if wording.percentile(row, k) != "few"
            ]
            axes.plot(*zip(*marked, strict=True), **points, markersize=8, zorder=3)
            ends.append(min(float(ordered[-1]), 1.25 * row["p99"]))
        axes.set_yticks([0, 0.25, 0.5, 0.75, 0.95])
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.set(ylim=(0, 1.02), ylabel=measure.reached)
        axes.grid()
        canvas.time_axis(axes, 0, max(ends) * 1.05 or 1)
        canvas.legend_below(axes, keys, 1)
    return figure


def _spread(rows: dict[str, Record]) -> str:
    """Figures from fewer runs are of other draws, so only those with the most are compared."""
    most = max(row["runs"] for row in rows.values())
    compared = {label: r for label, r in rows.items() if r["runs"] == most and not isnan(r["p50"])}
    key = "p50" if any(isnan(row["p95_low"]) for row in compared.values()) else "p95"
    known = sorted((row[key], label) for label, row in compared.items())
    if not known:
        return "there is no latency to show"
    (low, fastest), (high, slowest) = known[0], known[-1]
    if high <= low * (1 + NEGLIGIBLE):
        return f"the {key.upper()} is about {duration(low)}" + (
            " on every engine"
            if len(known) == len(rows) > 1
            else f" on {listed([label for _, label in known], 3)}"
        )
    return (
        f"the {key.upper()} is {duration(low)} on {fit(fastest, 40)}, and {duration(high)} on "
        f"{fit(slowest, 40)}"
    )
