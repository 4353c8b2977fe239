"""What every chart has: a title that states the finding, a footer, and users' text kept as text."""

import io
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from html import escape
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import Collection
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from matplotlib.transforms import blended_transform_factory

from stepgap.reporting.charts import fonts
from stepgap.text import printable, wrap

WIDTH = 11.0  # inches, which fills a slide
NARROW = 5.4  # half of one, or a phone
MUTED, GRID = "#5A6472", "#E6E9ED"
_UNITS = (
    (18000, 3600, "hours"),
    (600, 60, "minutes"),
    (0.2, 1, "seconds"),
    (0, 0.001, "milliseconds"),
)
_MOST_FOOTER_LINES = 6
_TIP = re.compile(r'<a xlink:href="#tip-(\d+)"[^>]*>')
_NO_METADATA = dict.fromkeys(("Date", "Creator", "Format", "Type"))


class Chart(Figure):
    """A figure that shows in a notebook without pyplot."""

    def __init__(self, **options: Any):
        super().__init__(**options)
        self.tips: list[tuple[Artist, Sequence[str]]] = []  # see `tip`

    def _repr_png_(self) -> bytes:
        return render(self, "png", dpi=100)


@contextmanager
def chart(
    title: str, footer: str, height: float, names: Iterable[str] = (), width: float = WIDTH
) -> Iterator[Figure]:
    """`height` is that of the plots, in inches. `names` are all other text from the user."""
    tied = re.sub(r"(?<=\d) (?=m?s\b)", "\ue000", title)  # a time keeps its unit on its line
    points = 14 if width == WIDTH else 12
    titles = [line.replace("\ue000", " ") for line in wrap(tied, int(112 * width / points))]
    footers, most = wrap(footer, int(15.5 * width)), int(_MOST_FOOTER_LINES * WIDTH / width)
    if len(footers) > most:
        footers[most - 1 :] = [f"{footers[most - 1]} ..."]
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
        size = (width, height + 0.45 + points / 56 * len(titles) + 0.15 * len(footers))
        figure = Chart(figsize=size, layout=ConstrainedLayoutEngine(h_pad=0.08, w_pad=0.12))
        figure.suptitle("\n".join(titles), x=0.01, ha="left", fontsize=points, fontweight="bold")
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


def legend_under(figure: Figure, handles: Sequence[Artist], columns: int) -> None:
    """Below a narrow chart's only plot, across the whole figure and not only that plot."""
    (axes, *_) = figure.axes
    where = blended_transform_factory(figure.transFigure, axes.transAxes)
    labels = [str(handle.get_label()) for handle in handles]
    axes.legend(
        handles,
        labels,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=where,
        borderaxespad=4,
        ncols=columns,
        fontsize=10,
    )


def tip(artist: Artist, text: str | Sequence[str]) -> None:
    """Show text when the pointer is over it in an SVG. A collection takes one for each member."""
    figure = artist.get_figure()
    assert isinstance(figure, Chart)
    figure.tips.append((artist, [text] if isinstance(text, str) else text))


def time_axis(axes: Axes, start: float, end: float, of: str = "", ticks: int = 9) -> None:
    """In the unit that suits its length."""
    unit, name = next((unit, name) for least, unit, name in _UNITS if end >= least)
    marks = MaxNLocator(ticks, steps=[1, 2, 5, 10]).tick_values(start / unit, end / unit)
    shown = [tick for tick in marks if start <= tick * unit <= end]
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
        _linked(figure) as tips,
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")  # `fonts` has said so once
        figure.savefig(file := io.BytesIO(), format=kind, **options)
    if kind != "svg":
        return file.getvalue()
    # Users' text is escaped, so these can only be the links that stand in for tips.
    svg = _TIP.sub(lambda link: f"<g><title>{tips[int(link[1])]}</title>", file.getvalue().decode())
    svg = svg.replace("</a>", "</g>") if tips else svg
    return svg.replace("<text ", '<text pointer-events="none" ').encode()


@contextmanager
def _linked(figure: Figure) -> Iterator[list[str]]:
    """matplotlib writes links but no tooltips, so each tip goes in as a link to its number."""
    texts: list[str] = []
    tips = figure.tips if isinstance(figure, Chart) else []
    for artist, own in tips:
        links = [f"#tip-{number}" for number in range(len(texts), len(texts) + len(own))]
        texts += (escape(printable(text)) for text in own)
        _link(artist, links)
    try:
        yield texts
    finally:
        for artist, _ in tips:
            _link(artist, [None])


def _link(artist: Artist, links: Sequence[Any]) -> None:
    if isinstance(artist, Collection):
        artist.set_urls(links)
    else:
        artist.set_url(links[0])


def save(figure: Figure, stem: Path) -> None:
    """Write the chart twice: `stem` with .png added, and with .svg."""
    for kind in ("png", "svg"):
        stem.with_name(f"{stem.name}.{kind}").write_bytes(render(figure, kind))
        figure.set_layout_engine("none")  # it is laid out now, which takes half of the time
