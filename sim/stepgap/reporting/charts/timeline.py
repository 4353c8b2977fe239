"""The timeline chart: engines stacked on one time axis, each wait in front of its bar."""

from collections import defaultdict
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from stepgap.analysis.statistics import NEGLIGIBLE
from stepgap.analysis.timeline import Bar, Timeline, waits_until
from stepgap.reporting import palette, rows
from stepgap.reporting.charts import bars, canvas
from stepgap.text import duration, fit, listed

MAX_ROWS, FEWEST_ROWS, ALL_ROWS = 20, 12, 40
_ROW = 0.27  # inches
_FIRST_OUTPUT: dict[str, Any] = {
    "color": palette.OUTPUT_CAUSES["answer"],
    "linestyle": ":",
    "linewidth": 2,
}
_HATCHES = {"failed": "xx", "paused": "||", "cancelled": "//", "lost": "\\\\"}


def timeline(
    name: str, timelines: dict[str, Timeline], footer: str, caveat: str, which: str = "this run"
) -> Figure:
    """Draw the same run on each engine, in panels one above another."""
    room = max(FEWEST_ROWS, min(MAX_ROWS, ALL_ROWS // len(timelines)))
    shown = rows.choose(timelines.values(), room)
    labels = [row.name(34) for row in shown]
    if any(row.folded for row in shown):
        footer = f"A row of several nodes shows only the waits that delayed the run. {footer}"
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
        canvas.time_axis(panels[-1], -end * 0.012, end * 1.02)
        canvas.legend_below(panels[-1], keys(drawn))
    return figure


def keys(drawn: set[str]) -> list[Artist]:
    """The legend's entries, for only those things that were drawn."""

    def line(label: str, **style: Any) -> Line2D:
        return Line2D([], [], label=label, **style)

    every = {
        "critical": Patch(color=palette.CRITICAL, label="work that the run waited for"),
        "work": Patch(color=palette.WORK, label="other work"),
        **{
            status: Patch(
                facecolor=palette.WORK, edgecolor="white", label=f"{status} attempt", hatch=hatch
            )
            for status, hatch in _HATCHES.items()
        },
        "instant": line("takes almost no time", marker="D", linestyle="", color=palette.CRITICAL),
        **{
            cause: Patch(color=ink, label=f"wait: {cause}") for cause, ink in palette.CAUSES.items()
        },
        "crashed": line("the process dies", color=palette.CAUSES["crash"], linewidth=2),
        "first": line("first output", **_FIRST_OUTPUT),
        "end": line("end of the run", color=canvas.MUTED, linestyle="--", linewidth=1),
    }
    return [handle for name, handle in every.items() if name in drawn]


def _finding(timelines: dict[str, Timeline], which: str) -> str:
    """Engines within 2% of each other share a figure."""
    if any(timeline.failed for timeline in timelines.values()):
        return f"{which} fails"
    tiers: dict[float, list[str]] = {}
    for engine, one in sorted(timelines.items(), key=lambda item: item[1].latency):
        tier = next((t for t in tiers if one.latency <= t * (1 + NEGLIGIBLE)), one.latency)
        tiers.setdefault(tier, []).append(engine)
    if len(timelines) == 1:
        return f"{which} takes {duration(min(tiers))}"
    if len(tiers) == 1:
        return f"{which} takes about {duration(min(tiers))} on every engine"
    parts = [f"{duration(tier)} on {listed(names)}" for tier, names in tiers.items()]
    return f"{which} takes " + ", ".join(parts if len(parts) < 4 else [parts[0], parts[-1]])


def _panel(axes: Axes, timeline: Timeline, shown: list[rows.Row], end: float) -> set[str]:
    """Draw one engine. Returns the keys that the legend needs."""
    placed = rows.bars_in(shown, timeline)
    drawn = work(axes, [(row, bar) for row, own in enumerate(placed) for bar in own], end)
    waits = [
        (row, *wait)
        for row, own in enumerate(placed)
        for bar in rows.waiting(shown[row], own)
        for wait in bar.waits()
    ]
    # What follows the last node goes behind it.
    if path := [
        (bar.finish, row) for row, own in enumerate(placed) for bar in own if bar.waited_for
    ]:
        waits += [(max(path)[1], *wait) for wait in waits_until(timeline.latency, timeline.tail)]
    by_cause = defaultdict(list)
    for row, cause, since, until in waits:
        if until - since > end / 500:
            by_cause[cause, shown[row].folded].append((row, since, until))
            if not shown[row].folded:
                _name_wait(axes, row, since, until, cause, end)
    for (cause, folded), spans in by_cause.items():
        height = 0.3 if folded else 0.7  # or it would hide the other nodes' work
        bars.draw(axes, spans, end, height, facecolor=palette.CAUSES[cause], linewidth=0, zorder=3)
    axes.set_ylim(max(len(shown), 1) - 0.4, -0.6)
    axes.grid(axis="x")
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    return drawn | {cause for cause, _ in by_cause} | marks(axes, timeline)


def work(axes: Axes, placed: list[tuple[int, Bar]], end: float) -> set[str]:
    """Draw each bar in its row. Returns the keys that the legend needs."""
    spans, instants, drawn = defaultdict(list), defaultdict(set), set()
    crowded = len(placed) > 100  # then the short ones together make up bars
    for row, bar in placed:
        drawn.add("critical" if bar.waited_for else "work")
        if bar.finish - bar.start > (0 if crowded else end / 300):
            spans[bar.waited_for, bar.status].append((row, bar.start, bar.finish))
        else:
            instants[bar.waited_for].add((round(bar.start / end, 3) * end, row))
    inks = {True: palette.CRITICAL, False: palette.WORK}
    for (critical, status), own in spans.items():
        look: dict[str, Any] = {"facecolor": inks[critical], "hatch": _HATCHES.get(status)}
        bars.draw(
            axes, own, end, zorder=2 + 2 * critical, linewidth=0.3 if crowded else 0.5, **look
        )
    for critical, points in instants.items():
        times, places = zip(*sorted(points), strict=True)
        axes.plot(times, places, "D", color=inks[critical], markersize=6, zorder=5 + critical)
    return drawn | {status for _, status in spans} | ({"instant"} if instants else set())


def marks(axes: Axes, timeline: Timeline) -> set[str]:
    """Draw lines at the run's end, and at any first output or crash. Gives their legend keys."""
    axes.axvline(timeline.latency, color=canvas.MUTED, linestyle="--", linewidth=1)
    drawn = {"end"}
    if timeline.first_output is not None:
        axes.axvline(timeline.first_output, zorder=7, **_FIRST_OUTPUT)
        drawn.add("first")
    if timeline.crash is not None:
        axes.axvline(timeline.crash, color=palette.CAUSES["crash"], linewidth=2, zorder=7)
        drawn.add("crashed")
    return drawn


def _name_wait(axes: Axes, row: int, since: float, until: float, cause: str, end: float) -> None:
    """On the bar, where it fits, so that colour is not the only cue."""
    if (until - since) / end > 0.0135 * len(text := f"{cause} {duration(until - since)}"):
        where = {"ha": "center", "va": "center_baseline", "size": 10, "zorder": 6}
        axes.text((since + until) / 2, row, text, color=palette.ink_on(cause), **where)  # type: ignore[arg-type]
