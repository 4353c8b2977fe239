"""The table of results, for the terminal, notebooks and reports alike."""

from collections.abc import Iterable

from stepgap.benchmark import reading
from stepgap.benchmark.study import StudyGroup
from stepgap.reporting import blocks, wording


def results_table(groups: Iterable[StudyGroup]) -> blocks.Table:
    """A heading for each group, and a row for each cell with its verdict against the first."""
    rows = []
    for group in groups:
        rows.append([group.title])
        for cell in group.cells:
            row = cell.figures
            against = reading.decisive(group.differences, cell.label, group.cells[0].label)
            rows.append(
                [
                    f"  {cell.label}",
                    *(f"{row[count]:,}" for count in ("runs", "failed")),
                    wording.percentile(row, "p50"),
                    wording.percentile(row, "p95", interval=True),
                    wording.verdict(against),
                ]
            )
    titles = ["scenario / engine", "runs", "failed", "P50", "P95", "verdict"]
    return blocks.Table(titles, rows, left=(0, 4, 5))
