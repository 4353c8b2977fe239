"""P95, admission wait and throughput against the arrival rate, or the number of users."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from stepgap.analysis.figures import shows
from stepgap.analysis.statistics import fewest_runs
from stepgap.benchmark.concluding import under_load
from stepgap.columns import Record
from stepgap.reporting import palette
from stepgap.reporting.charts import canvas
from stepgap.reporting.sentences import conclusions
from stepgap.text import fit

Series = dict[str, dict[float, Record]]  # each engine's rows of the summary, by rate or users


def against_load(name: str, setting: str, series: Series, footer: str) -> Figure:
    """Three panels against the `setting`, `rate` or `users`, with a line for each engine."""
    footer = (
        "Latency counts from arrival. Bars are 95% intervals. An overloaded queue has no P95, "
        f"nor have under {fewest_runs('p95')} runs. "
        "A hollow mark has too few runs for its queue to settle, "
        f"and may read far too low. {footer}"
    )
    height = 4.4 + 0.25 * (len(series) // 2)
    title = f"{fit(name, 40)}: {conclusions.under_load(under_load(name, setting, series))}"
    with canvas.chart(title, footer, height, series) as figure:
        grid = figure.add_gridspec(2, 3, width_ratios=[1.4, 1, 1], height_ratios=[1, 0.001])
        latency = figure.add_subplot(grid[0, 0])
        wait, throughput = (figure.add_subplot(grid[0, n], sharex=latency) for n in (1, 2))
        (
            below := figure.add_subplot(grid[1, :])
        ).set_axis_off()  # for a legend as wide as all three
        keys = []
        looks = palette.series()
        for place, (label, rows) in enumerate(series.items()):
            table, look = pd.DataFrame(rows.values(), index=[*rows]).sort_index(), next(looks)
            enough = table.loc[[rate for rate in table.index if shows(rows[rate], "p95")]]
            sure, rough = enough[enough.p95_low.notna()], enough[enough.p95_low.isna()]
            hollow: dict[str, Any] = look | {"linestyle": "", "markerfacecolor": "none"}
            for axes, key in ((latency, "p95"), (wait, "admission_wait_p95")):
                axes.plot(sure.index, sure[key], **look)
                axes.plot(rough.index, rough[key], **hollow)
            latency.vlines(sure.index, sure.p95_low, sure.p95_high, look["color"], alpha=0.4)
            throughput.plot(table.index, table.throughput, **look)
            _overloaded(latency, [*table.index[table.overloaded]], place, look)
            keys.append(Line2D([], [], label=fit(label, 44), **look))
        if any(row["overloaded"] for rows in series.values() for row in rows.values()):
            keys.append(
                Line2D([], [], color=canvas.MUTED, marker="x", linestyle="", label="overloaded")
            )
            latency.set_ylim(0, latency.get_ylim()[1] / (0.97 - 0.045 * len(series)))
        titles = (
            "P95 latency, seconds",
            "P95 wait for a slot, seconds",
            "runs done a second",
        )
        for axes, title in zip((latency, wait, throughput), titles, strict=True):
            axes.set_title(title, loc="left", fontsize=11)
            axes.set_xlabel("users" if setting == "users" else "arrivals a second")
            axes.set_ylim(0, max(axes.get_ylim()[1], 1e-3))
            axes.grid()
        latency.set_xlim(left=0)
        canvas.legend_below(below, keys, 2 if max(map(len, series)) > 24 else 4, gap=0)
    return figure


def _overloaded(axes: Axes, rates: list[float], place: int, look: dict[str, Any]) -> None:
    """Along the top, each engine on a line of its own."""
    heights = [0.97 - 0.045 * place] * len(rates)
    style = {"color": look["color"], "markeredgewidth": 2}
    axes.plot(rates, heights, "x", transform=axes.get_xaxis_transform(), **style)
