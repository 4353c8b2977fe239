"""The table of results, for the terminal, notebooks and reports alike."""

from collections.abc import Iterable

from stepgap.benchmark import reading
from stepgap.benchmark.study import Combination
from stepgap.reporting import blocks, wording


def results_table(combinations: Iterable[Combination]) -> blocks.Table:
    """A heading per combination, and a row per cell with its verdict against the first."""
    rows = []
    for combination in combinations:
        rows.append([combination.title])
        for cell in combination.cells:
            row = cell.figures
            against = reading.decisive(
                combination.differences, cell.label, combination.cells[0].label
            )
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
