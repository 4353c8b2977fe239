"""Many bars at once. One artist a bar would take minutes on a large map."""

from collections.abc import Iterable
from typing import Any

from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

Period = tuple[float, float, float]  # its row, start and finish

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
        for row, start, finish in spans
    ]
    look: dict[str, Any] = {"edgecolor": "white", "linewidth": 0.5} | style
    axes.add_collection(PolyCollection(corners, **look), autolim=False)


def _merged(spans: list[Period], finest: float) -> list[Period]:
    """Join those that no eye could tell apart."""
    merged = spans[:1]
    for row, start, finish in spans[1:]:
        last_row, last_start, last_finish = merged[-1]
        if row == last_row and start <= last_finish + finest:
            merged[-1] = (row, last_start, max(finish, last_finish))
        else:
            merged.append((row, start, finish))
    return merged
