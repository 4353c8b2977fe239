"""The timeline chart: engines stacked on one time axis, each wait in front of its bar."""

import textwrap
import warnings
from collections import defaultdict
from pathlib import Path

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.patches import Patch

from stepgap.analysis.timeline import Bar, Timeline
from stepgap.report import fonts, palette, rows
from stepgap.text import duration, fit, plural

MAX_ROWS = 20
_WIDTH, _ROW = 11.0, 0.27  # inches
_MUTED = "#5A6472"


def timeline(name: str, timelines: dict[str, Timeline], footer: str) -> Figure:
    shown, hidden = rows.choose(timelines.values(), MAX_ROWS)
    labels = [fit(bar.label, 34) for bar in shown]
    if hidden:
        footer = f"{plural(hidden, 'node')} with less effect not shown. {footer}"
    title = textwrap.fill(f"{fit(name, 40)}: {_finding(timelines)}", 84)
    footer = textwrap.fill(footer, 165)
    style = {
        "font.family": [*fonts.families(title + footer + "".join(labels)), "sans-serif"],
        "font.size": 11,
        "text.parse_math": False,
        "text.usetex": False,
    }
    with mpl.rc_context(style):  # type: ignore[arg-type]
        text_lines = 0.25 * title.count("\n") + 0.15 * footer.count("\n")
        height = len(timelines) * (_ROW * max(len(shown), 2) + 0.58) + 1.8 + text_lines
        figure = Figure(
            figsize=(_WIDTH, height), layout=ConstrainedLayoutEngine(h_pad=0.08, w_pad=0.12)
        )
        panels = figure.subplots(len(timelines), sharex=True, squeeze=False)[:, 0]
        end = max(timeline.latency for timeline in timelines.values()) or 1.0
        causes: set[str] = set()
        for axes, (engine, one) in zip(panels, timelines.items(), strict=True):
            causes |= _panel(axes, one, shown, end)
            axes.set_yticks(range(len(shown)), labels)
            heading = f"{fit(engine, 60)}: {one.latency:.3f} s"
            axes.set_title(heading, loc="left", fontsize=12, fontweight="bold")
        panels[-1].set_xlim(-end * 0.012, end * 1.02)
        panels[-1].set_xlabel("seconds")
        keys = {"work on the critical path": palette.CRITICAL, "other work": palette.WORK}
        keys |= {f"wait: {c}": colour for c, colour in palette.CAUSES.items() if c in causes}
        panels[-1].legend(
            handles=[Patch(color=colour, label=label) for label, colour in keys.items()],
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            borderaxespad=3.6,
            ncols=len(keys) if len(keys) < 6 else 4,
            columnspacing=1.2,
            handlelength=1.2,
            frameon=False,
        )
        figure.suptitle(title, x=0.01, ha="left", fontsize=14, fontweight="bold")
        figure.supxlabel(footer, x=0.01, ha="left", fontsize=8.5, color=_MUTED)
    return figure


def _finding(timelines: dict[str, Timeline]) -> str:
    """Engines within 2% of each other share a figure."""
    tiers: dict[float, list[str]] = {}
    for engine, one in sorted(timelines.items(), key=lambda item: item[1].latency):
        tier = next((t for t in tiers if one.latency <= t * 1.02), one.latency)
        tiers.setdefault(tier, []).append(engine)
    if len(tiers) == 1 and len(timelines) > 1:
        return f"this run takes about {duration(min(tiers))} on every engine"
    parts = [f"{duration(tier)} on {' and '.join(names)}" for tier, names in tiers.items()]
    return "this run takes " + ", ".join(parts if len(parts) < 4 else [parts[0], parts[-1]])


def _panel(axes: Axes, timeline: Timeline, shown: list[Bar], end: float) -> set[str]:
    """Draw one engine. Returns the causes that are wide enough to see."""
    row_of = {bar.node: row for row, bar in enumerate(shown)}
    waits = defaultdict(list)
    for bar in timeline.bars:
        if (row := row_of.get(bar.node)) is None:
            continue
        since = bar.start - sum(bar.gap.values())
        for cause, seconds in bar.gap.items():
            waits[cause].append((row, since, seconds))
            since += seconds
        colour = palette.CRITICAL if bar.critical else palette.WORK
        if bar.finish - bar.start > end / 300:
            axes.barh(row, bar.finish - bar.start, 0.7, bar.start, color=colour, zorder=3)
        else:
            axes.plot(bar.start, row, "D", color=colour, markersize=6, zorder=4)
    since = timeline.latency - sum(timeline.tail.values())
    last = max((bar for bar in timeline.bars if bar.critical), key=lambda b: b.finish, default=None)
    for cause, seconds in timeline.tail.items():
        waits[cause].append((row_of.get(last.node if last else "", len(shown) - 1), since, seconds))
        since += seconds

    visible = {cause for cause, spans in waits.items() if any(s > end / 500 for *_, s in spans)}
    for cause in sorted(visible):
        for row, start, seconds in waits[cause]:
            axes.barh(row, seconds, 0.7, start, color=palette.CAUSES[cause], zorder=2)
            # Name the cause on the bar where it fits, so that colour is not the only cue.
            if seconds / end > 0.016 * len(text := f"{cause} {duration(seconds)}"):
                ink = "black" if cause in palette.LIGHT else "white"
                axes.text(
                    start + seconds / 2,
                    row,
                    text,
                    ha="center",
                    va="center_baseline",
                    color=ink,
                    size=10,
                )

    axes.axvline(timeline.latency, color=_MUTED, linestyle="--", linewidth=1)
    axes.set_ylim(len(shown) - 0.4, -0.6)
    axes.grid(axis="x", color="#E6E9ED", zorder=0)
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
    return visible


def save(figure: Figure, stem: Path) -> None:
    """Write PNG and SVG. The SVG keeps text as text, for the viewer's fonts to draw."""
    with (
        warnings.catch_warnings(),
        mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "stepgap"}),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")  # `fonts` has said so once
        figure.savefig(stem.with_suffix(".png"), dpi=150)
        figure.savefig(stem.with_suffix(".svg"), metadata={"Date": None})
