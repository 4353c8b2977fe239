"""The timeline chart: engines stacked on one time axis, each wait in front of its bar."""

from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from stepgap.analysis.timeline import Bar, Timeline
from stepgap.reporting import palette, rows
from stepgap.reporting.charts import canvas
from stepgap.text import duration, fit, listed, plural

MAX_ROWS = 20
_ROW = 0.27  # inches
_HATCHES = {"failed": "xx", "paused": "||", "cancelled": "//", "lost": "\\\\"}
_HATCHED: dict[str, Any] = {"edgecolor": "white", "linewidth": 0.5}


def timeline(
    name: str, timelines: dict[str, Timeline], footer: str, caveat: str, which: str = "this run"
) -> Figure:
    shown, hidden = rows.choose(timelines.values(), MAX_ROWS)
    labels = [fit(bar.label, 34) for bar in shown]
    if hidden:
        footer = f"{plural(hidden, 'node')} with less effect not shown. {footer}"
    title = f"{fit(name, 40)}: {_finding(timelines, which)}{caveat}"
    height = len(timelines) * (_ROW * max(len(shown), 2) + 0.58) + 1.15
    with canvas.chart(title, footer, height, [*labels, *timelines]) as figure:
        panels = figure.subplots(len(timelines), sharex=True, squeeze=False)[:, 0]
        end = max(timeline.end for timeline in timelines.values()) or 1.0
        drawn: set[str] = set()
        for axes, (engine, one) in zip(panels, timelines.items(), strict=True):
            drawn |= _panel(axes, one, shown, end)
            axes.set_yticks(range(len(shown)), labels)
            heading = f"{fit(engine, 60)}: {one.result}"
            axes.set_title(heading, loc="left", fontsize=12, fontweight="bold")
        panels[-1].set_xlim(-end * 0.012, end * 1.02)
        panels[-1].set_xlabel("seconds")
        keys = [handle for name, handle in _keys().items() if name in drawn]
        canvas.legend_below(panels[-1], keys)
    return figure


def _keys() -> dict[str, Artist]:
    def line(label: str, **style: Any) -> Line2D:
        return Line2D([], [], label=label, **style)

    return {
        "critical": Patch(color=palette.CRITICAL, label="work on the critical path"),
        "work": Patch(color=palette.WORK, label="other work"),
        **{
            status: Patch(
                facecolor=palette.WORK, label=f"{status} attempt", hatch=hatch, **_HATCHED
            )
            for status, hatch in _HATCHES.items()
        },
        "instant": line("takes almost no time", marker="D", linestyle="", color=palette.CRITICAL),
        **{
            cause: Patch(color=ink, label=f"wait: {cause}") for cause, ink in palette.CAUSES.items()
        },
        "crashed": line("the process dies", color=palette.CAUSES["crash"], linewidth=2),
        "end": line("end of the run", color=canvas.MUTED, linestyle="--", linewidth=1),
    }


def _finding(timelines: dict[str, Timeline], which: str) -> str:
    """Engines within 2% of each other share a figure."""
    if any(timeline.failed for timeline in timelines.values()):
        return f"{which} fails"
    tiers: dict[float, list[str]] = {}
    for engine, one in sorted(timelines.items(), key=lambda item: item[1].latency):
        tier = next((t for t in tiers if one.latency <= t * 1.02), one.latency)
        tiers.setdefault(tier, []).append(engine)
    if len(timelines) == 1:
        return f"{which} takes {duration(min(tiers))}"
    if len(tiers) == 1:
        return f"{which} takes about {duration(min(tiers))} on every engine"
    parts = [f"{duration(tier)} on {listed(names)}" for tier, names in tiers.items()]
    return f"{which} takes " + ", ".join(parts if len(parts) < 4 else [parts[0], parts[-1]])


def _panel(axes: Axes, timeline: Timeline, shown: list[Bar], end: float) -> set[str]:
    """Draw one engine. Returns the keys that the legend needs."""
    row_of = {bar.node: row for row, bar in enumerate(shown)}
    drawn, waits = {"end"}, []
    for bar in timeline.bars:
        if (row := row_of.get(bar.node)) is not None:
            drawn |= _work(axes, row, bar, end)
            waits.append((row, bar.start, bar.gap))
    # What follows the last node goes behind it, if that node is shown.
    if (path := [bar for bar in timeline.bars if bar.critical]) and path[-1].node in row_of:
        waits.append((row_of[path[-1].node], timeline.latency, timeline.tail))
    for row, until, gap in waits:
        since = until - sum(gap.values())
        for cause, seconds in gap.items():
            if seconds > end / 500:
                drawn.add(cause)
                _wait(axes, row, since, seconds, cause, end)
            since += seconds

    if timeline.crash is not None:
        drawn.add("crashed")
        axes.axvline(timeline.crash, color=palette.CAUSES["crash"], linewidth=2, zorder=5)
    axes.axvline(timeline.latency, color=canvas.MUTED, linestyle="--", linewidth=1)
    axes.set_ylim(max(len(shown), 1) - 0.4, -0.6)
    axes.grid(axis="x")
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
    return drawn


def _work(axes: Axes, row: int, bar: Bar, end: float) -> set[str]:
    colour, key = (palette.CRITICAL, "critical") if bar.critical else (palette.WORK, "work")
    if bar.finish - bar.start <= end / 300:
        axes.plot(bar.start, row, "D", color=colour, markersize=6, zorder=4)
        return {"instant", key}
    hatch = _HATCHES.get(bar.status)
    axes.barh(
        row, bar.finish - bar.start, 0.7, bar.start, color=colour, zorder=3, hatch=hatch, **_HATCHED
    )
    return {key, bar.status}


def _wait(axes: Axes, row: int, since: float, seconds: float, cause: str, end: float) -> None:
    axes.barh(row, seconds, 0.7, since, color=palette.CAUSES[cause], zorder=2)
    # Name the cause on the bar where it fits, so that colour is not the only cue.
    if seconds / end > 0.0135 * len(text := f"{cause} {duration(seconds)}"):
        ink = "black" if cause in palette.LIGHT else "white"
        axes.text(
            since + seconds / 2, row, text, ha="center", va="center_baseline", color=ink, size=10
        )
