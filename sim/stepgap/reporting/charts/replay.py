"""Each observed run against its replay on the fitted model."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from stepgap.analysis.notes import Fitted
from stepgap.columns import Floats
from stepgap.reporting import palette
from stepgap.reporting.charts import canvas
from stepgap.text import duration
from stepgap.workload.observed import REPRODUCED

_MOST_POINTS, _WORST = 400, 40


def observed_against_replayed(
    name: str, model: str, fit: Fitted, observed: Floats, replayed: Floats, footer: str
) -> Figure:
    """Both series have a value for each run, which is NaN where it failed."""
    runs = np.flatnonzero(np.isfinite(observed + replayed))
    error = np.abs(replayed - observed) / np.maximum(observed, 1e-9)
    close = int((error[runs] <= REPRODUCED).sum())
    verdict = "reproduces" if fit.reproduced else "does not reproduce"
    title = (
        f"{name}: the model of {model} {verdict} the observed runs. "
        f"{close:,} of {len(runs):,} replays are within {REPRODUCED:.0%}"
    )
    notes = ["A point below the line is a run with time that the model cannot explain."]
    if len(runs) > _MOST_POINTS:
        worst = runs[np.argsort(error[runs])[-_WORST:]]
        runs = np.union1d(runs[:: -(-len(runs) // _MOST_POINTS)], worst)
        notes.append(f"Shown: an even sample of the runs, and the {_WORST} that fit worst.")
    with canvas.chart(title, " ".join([*notes, footer]), 4.1, width=canvas.NARROW) as figure:
        axes = figure.subplots()
        end = 1.05 * max(observed[runs].max(), replayed[runs].max()) or 1.0
        band = [0, end * (1 - REPRODUCED)], [0, end * (1 + REPRODUCED)]
        axes.fill_between([0, end], *band, color=canvas.GRID, linewidth=0)
        axes.plot([0, end], [0, end], color=canvas.MUTED, linewidth=1)
        points = axes.scatter(
            observed[runs], replayed[runs], 18, palette.CRITICAL, alpha=0.7, zorder=3
        )
        tips = [
            f"Run {run}: {duration(observed[run])} observed, {duration(replayed[run])} replayed"
            for run in runs
        ]
        canvas.tip(points, tips)
        canvas.time_axis(axes, 0, end, ", observed", ticks=6)
        axes.set_yticks(axes.get_xticks(), [tick.get_text() for tick in axes.get_xticklabels()])
        axes.set(ylim=(0, end), ylabel=axes.get_xlabel().replace("observed", "replayed"))
        keys = [
            Line2D([], [], color=palette.CRITICAL, marker="o", linestyle="", label="a run"),
            Patch(color=canvas.GRID, label=f"within {REPRODUCED:.0%}"),
        ]
        axes.legend(handles=keys, loc="upper left")
    return figure
