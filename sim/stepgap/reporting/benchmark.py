"""What `bench` returns, and `results` opens."""

from typing import Any

import pandas as pd
from rich.console import Console
from rich.text import Text

from stepgap import calibration
from stepgap.benchmark.stored import Stored, StoredCell, StoredGroup
from stepgap.errors import InputError, suggest
from stepgap.reporting import terminal, wording
from stepgap.scenario.settings import Settings, typed
from stepgap.text import fit, plural, printable, quote

MAX_ROWS = 200


class Benchmark:
    """The results of a matrix. Every time is in seconds."""

    def __init__(self, stored: Stored):
        self._stored = stored
        self.summary = stored.summary  # one row a cell
        self.differences = stored.differences  # one row for each pair of cells and each statistic

    @property
    def manifest(self) -> dict[str, Any]:
        return self._stored.about

    @property
    def notes(self) -> list[str]:
        """What was assumed, and what differs besides the schedulers."""
        stored = self._stored
        notes = [(name, note) for name, own in stored.notes.items() for note in own]
        notes += [(group.scenario, note) for group in stored.groups for note in group.unfair]
        return [*stored.about["notes"], *(f"{name}: {note}" for name, note in dict.fromkeys(notes))]

    def runs(
        self, scenario: str | None = None, engine: str | None = None, **varied: Any
    ) -> pd.DataFrame:
        """One row a run, for every cell that matches."""
        tables = [
            pd.concat([pd.DataFrame(_keys(group, cell), index=runs.index), runs], axis=1)
            for group in self._groups(scenario, varied)
            for cell in group.cells
            if engine in (None, cell.label)
            for runs in [cell.runs().rename(columns={key: f"path_{key}" for key in group.varied})]
        ]
        if not tables:
            labels = [cell.label for cell in self._stored.cells]
            raise InputError(f"no cell ran on {quote(engine)}", suggest(str(engine), labels))
        return pd.concat(tables, ignore_index=True)

    def _groups(self, scenario: str | None, varied: dict[str, Any]) -> list[StoredGroup]:
        groups = [group for group in self._stored.groups if scenario in (None, group.scenario)]
        if not groups:
            fix = suggest(str(scenario), self._stored.notes)
            raise InputError(f"there is no scenario {quote(scenario)} in these results", fix)
        for key, value in varied.items():
            name, _, resource = key.partition(".")
            read: Any = Settings.read({key: value}).given()[name]
            wanted = typed(read[resource] if resource else read)
            known = [group.varied[key] for group in groups if key in group.varied]
            if wanted not in known:
                fix = suggest(wanted, known) if known else "give only settings that were varied"
                raise InputError(f"no cell has {key}={wanted}", fix)
            groups = [group for group in groups if group.varied.get(key) == wanted]
        return groups

    def show(self, out: Console) -> None:
        stored = self._stored
        about = [f"seed {stored.about['seed']}", *calibration.named(c.engine for c in stored.cells)]
        out.print(
            Text.assemble((stored.about["name"], "bold"), f" ({'; '.join(about)})\n"),
            soft_wrap=True,
        )
        rows = [row for group in stored.groups for row in _rows(group)]
        titles = ["scenario / engine", "runs", "failed", "P50", "P95", "verdict"]
        terminal.show_table(titles, rows[:MAX_ROWS], out, left=(0, 4, 5))
        if (hidden := len(rows) - MAX_ROWS) > 0:
            out.print(f"... and {plural(hidden, 'more line')}, in summary.csv", style="dim")
        out.print(wording.LEGEND, style="dim", soft_wrap=True)
        for note in self.notes[:MAX_ROWS]:
            out.print(Text.assemble(("Note: ", "bold"), note), soft_wrap=True)

    def __repr__(self) -> str:
        return terminal.as_text(self.show)


def _keys(group: StoredGroup, cell: StoredCell) -> dict[str, Any]:
    return {key: cell.figures[key] for key in ("scenario", "engine", *group.varied)}


def _rows(group: StoredGroup) -> list[list[str]]:
    rows = [[fit(printable(group.title), 60)]]
    for cell in group.cells:
        row = cell.figures
        rows.append(
            [
                f"  {cell.label}",
                *(f"{row[count]:,}" for count in ("runs", "failed")),
                wording.percentile(row, "p50"),
                wording.percentile(row, "p95", interval=True),
                wording.verdict(
                    wording.decisive(group.differences, cell.label, group.cells[0].label)
                ),
            ]
        )
    return rows
