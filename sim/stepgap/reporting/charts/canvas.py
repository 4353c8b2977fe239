"""What every chart has: a title that states the finding, a footer, and users' text kept as text."""

import io
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from stepgap.reporting.charts import fonts
from stepgap.text import wrap

WIDTH = 11.0  # inches, which fills a slide
MUTED, GRID = "#5A6472", "#E6E9ED"
_UNITS = (
    (18000, 3600, "hours"),
    (600, 60, "minutes"),
    (0.2, 1, "seconds"),
    (0, 0.001, "milliseconds"),
)
_MOST_FOOTER_LINES = 6
_NO_METADATA = dict.fromkeys(("Date", "Creator", "Format", "Type"))


class Chart(Figure):
    """A figure that shows in a notebook without pyplot."""

    def _repr_png_(self) -> bytes:
        return render(self, "png", dpi=100)


@contextmanager
def chart(title: str, footer: str, height: float, names: Iterable[str] = ()) -> Iterator[Figure]:
    """`height` is that of the plots, in inches. `names` are all other text from the user."""
    tied = re.sub(r"(?<=\d) (?=m?s\b)", "\ue000", title)  # a time keeps its unit on its line
    titles, footers = [line.replace("\ue000", " ") for line in wrap(tied, 88)], wrap(footer, 170)
    if len(footers) > _MOST_FOOTER_LINES:
        footers[_MOST_FOOTER_LINES - 1 :] = [f"{footers[_MOST_FOOTER_LINES - 1]} ..."]
    style = {
        "font.family": [*fonts.families("".join([title, footer, *names])), "sans-serif"],
        "font.size": 11,
        "text.parse_math": False,
        "text.usetex": False,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "grid.color": GRID,
        "legend.frameon": False,
    }
    with mpl.rc_context(style):  # type: ignore[arg-type]
        size = (WIDTH, height + 0.45 + 0.25 * len(titles) + 0.15 * len(footers))
        figure = Chart(figsize=size, layout=ConstrainedLayoutEngine(h_pad=0.08, w_pad=0.12))
        figure.suptitle("\n".join(titles), x=0.01, ha="left", fontsize=14, fontweight="bold")
        figure.supxlabel("\n".join(footers), x=0.01, ha="left", fontsize=8.5, color=MUTED)
        yield figure


def legend_below(axes: Axes, handles: Sequence[Artist], columns: int = 4, gap: float = 3.6) -> None:
    """Labels are passed apart, or matplotlib would drop a name that starts with an underscore."""
    axes.legend(
        handles,
        [str(handle.get_label()) for handle in handles],
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=gap,
        ncols=columns,
        columnspacing=1.2,
        handlelength=1.4,
    )


def time_axis(axes: Axes, start: float, end: float, of: str = "") -> None:
    """In the unit that suits its length."""
    unit, name = next((unit, name) for least, unit, name in _UNITS if end >= least)
    ticks = MaxNLocator(9, steps=[1, 2, 5, 10]).tick_values(start / unit, end / unit)
    shown = [tick for tick in ticks if start <= tick * unit <= end]
    axes.set_xticks([tick * unit for tick in shown], [f"{tick:,g}" for tick in shown])
    axes.set(xlim=(start, end), xlabel=name + of)


def log_times(axis: Axis) -> None:
    """Plain times on a log axis, whose own labels need mathtext."""
    low, high = sorted(axis.get_view_interval())
    axis.set_major_locator(LogLocator(subs=(1,) if high / low > 300 else (1, 2, 5)))
    axis.set_major_formatter(
        FuncFormatter(lambda x, _: f"{x * 1000:g} ms" if x < 1 else f"{x:,g} s")
    )
    axis.set_minor_formatter(NullFormatter())


def render(figure: Figure, kind: str, dpi: int = 150) -> bytes:
    """An SVG keeps text as text, for the viewer's fonts to draw."""
    options: dict[str, Any] = {"metadata": _NO_METADATA} if kind == "svg" else {"dpi": dpi}
    with (
        warnings.catch_warnings(),
        mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "stepgap"}),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")  # `fonts` has said so once
        figure.savefig(file := io.BytesIO(), format=kind, **options)
    return file.getvalue()


def save(figure: Figure, stem: Path) -> None:
    """Write the chart twice: `stem` with .png added, and with .svg."""
    for kind in ("png", "svg"):
        stem.with_name(f"{stem.name}.{kind}").write_bytes(render(figure, kind))
        figure.set_layout_engine("none")  # it is laid out now, which takes half of the time
