"""Many bars at once. One artist a bar would take minutes on a large map."""

from collections.abc import Iterable
from typing import Any

from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from stepgap.reporting.charts import canvas
from stepgap.text import duration

Period = tuple[float, float, float, str]  # its row, start and finish, and what it is

_MANY = 1500


def draw(
    axes: Axes, spans: Iterable[Period], end: float, height: float = 0.7, **style: Any
) -> None:
    """`end` is the length of the axis."""
    spans = sorted(spans)
    if len(spans) > _MANY:
        spans = _merged(spans, end / 1000)
        style["linewidth"] = 0
    half = height / 2
    corners = [
        [(start, row - half), (finish, row - half), (finish, row + half), (start, row + half)]
        for row, start, finish, _ in spans
    ]
    look: dict[str, Any] = {"edgecolor": "white", "linewidth": 0.5} | style
    drawn = axes.add_collection(PolyCollection(corners, **look), autolim=False)
    canvas.tip(drawn, [*map(describe, spans)])


def describe(span: Period) -> str:
    """A bar's figures, for when the pointer is over it."""
    _, start, finish, what = span
    return (
        f"{what}: {duration(finish - start)}, from {duration(max(start, 0))} to {duration(finish)}"
    )


def _merged(spans: list[Period], finest: float) -> list[Period]:
    """Join those that no eye could tell apart."""
    merged = spans[:1]
    for row, start, finish, what in spans[1:]:
        last_row, last_start, last_finish, _ = merged[-1]
        if row == last_row and start <= last_finish + finest:
            merged[-1] = (row, last_start, max(finish, last_finish), "Several in a row")
        else:
            merged.append((row, start, finish, what))
    return merged
