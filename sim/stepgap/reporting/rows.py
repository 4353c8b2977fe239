"""Which nodes a timeline has room for. The text and the chart share this choice."""

from collections import defaultdict
from collections.abc import Iterable

from stepgap.analysis.timeline import Bar, Timeline


def choose(timelines: Iterable[Timeline], room: int) -> tuple[list[Bar], int]:
    """One bar for each node to show, in order of starting, and how many nodes are left out.

    Every engine shows the same nodes in the same rows: those with the most time on a critical
    path, then those that waited longest.
    """
    first: dict[str, Bar] = {}
    weights: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0, 0.0])
    for timeline in timelines:
        for bar in timeline.bars:
            first.setdefault(bar.node, bar)
            wait, work = sum(bar.gap.values()), bar.finish - bar.start
            for rank, weight in enumerate((bar.critical * (wait + work), wait, work)):
                weights[bar.node][rank] += round(weight, 3)
    shown = set(sorted(first, key=weights.__getitem__, reverse=True)[:room])
    return [bar for node, bar in first.items() if node in shown], len(first) - len(shown)
