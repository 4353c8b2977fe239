"""What `advise` returns, as data, text and HTML."""

import os
from collections.abc import Iterator
from dataclasses import asdict
from functools import cached_property
from math import isnan
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table

from stepgap.advice import Entry, Found
from stepgap.advice.combining import Combined
from stepgap.advice.exporting import Applied
from stepgap.advice.goal import Goal
from stepgap.advice.statements import Diagnosis, FewObserved
from stepgap.advice.trials import Gain
from stepgap.advice.verifying import Verified
from stepgap.analysis import evidence
from stepgap.analysis.notes import Note, WritesMatter
from stepgap.analysis.results import sampling_of
from stepgap.analysis.statistics import NEGLIGIBLE, Sampling
from stepgap.analysis.values import as_data
from stepgap.engines import calibration
from stepgap.engines.engine import Engine
from stepgap.errors import InputError
from stepgap.files import folders
from stepgap.reporting import blocks, layout, names, screens, terminal
from stepgap.reporting.sentences import advice as sentences
from stepgap.reporting.sentences import exporting, patches, safety, trust
from stepgap.scenario.graph import Scenario
from stepgap.text import duration, listed, plural
from stepgap.workload.observed import Observed

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

MAX_ROWS, _FEW = 8, 3
_LONG = 110  # cells; a headline gives a longer instruction in short
_IN_SHORT = {"together": "Run more at the same time", "group": "Group nodes as subgraphs"}

_COLUMNS = ["kind", "change", "p95_before", "p95_after", "saved", "low", "high", "price", "safety"]


class Advice:
    """Changes to one scenario on one engine, best first. Every time is in seconds."""

    def __init__(self, scenario: Scenario, engine: Engine, seed: int, found: Found):
        self.scenario, self.engine, self.seed, self.found = scenario, engine, seed, found
        self.typed_headline, self.typed_notes = found.headline, found.notes
        self.headline = sentences.headline(found.headline)
        self.notes = [sentences.note(note, found.goal) for note in found.notes]
        self.applied: Applied | None = None  # what `apply` wrote
        self.random = sampling_of(engine.model(), scenario) is not Sampling.EXACT

    @cached_property
    def entries(self) -> list[dict[str, Any]]:
        """One dict a change, as in the JSON."""
        return [_entry(entry) for entry in self.found.entries]

    @cached_property
    def combined(self) -> dict[str, Any] | None:
        """What the best few changes save together. `numbers` are their places, counted from 1."""
        few = self.found.combined
        return {"numbers": [*few.numbers], **_figures(few.gain)} if few else None

    @cached_property
    def table(self) -> "pd.DataFrame":
        """One row a change. `low` and `high` bound what it saves, at 95%."""
        import pandas as pd

        rows = [
            data | {"low": entry.gain.saved.low, "high": entry.gain.saved.high}
            for data, entry in zip(self.entries, self.found.entries, strict=True)
        ]
        return pd.DataFrame(rows, columns=_COLUMNS)

    def chart(self) -> "Figure":
        """What each change saves, with its interval."""
        from stepgap.reporting.charts.gains import gains

        return gains(
            self.headline, self.found.entries[:MAX_ROWS], f"{self._basis()} Seed {self.seed}."
        )

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            "format": 1,
            "scenario": self.scenario.name,
            "engine": self.engine.name,
            "simulated_on": self.engine.model().name,
            "calibration": self.engine.model().calibration,
            "seed": self.seed,
            "runs": self.found.runs,
            "for": self.found.goal.measure,
            "statistic": self.found.goal.statistic,
            "headline": self.headline,
            "typed_headline": as_data(self.typed_headline),
            "p95": self.found.p95,
            "perfect_p95": self.found.perfect_p95,
            **evidence.observed(self.scenario),
            "notes": self.notes,
            "typed_notes": as_data(self.typed_notes),
            "advice": self.entries,
            "combined": self.combined,
            **({"applied": _applied(self.applied)} if self.applied else {}),
        }

    def save_patch(self, file: str | os.PathLike[str]) -> int:
        """Write the best LangGraph patch as a Python module, and give its entry's number from 1.

        A different file of that name moves to `previous/N`.
        """
        for number, entry in enumerate(self.entries, 1):
            if entry["patch"]:
                folders.write_file(Path(file), entry["patch"].encode())
                return number
        raise InputError("no change in this advice has a patch", "make the changes yourself")

    def show(self, out: Console | None = None, *, details: bool = False) -> None:
        """Print it as the command does: the best few changes, or with `details` more of each."""
        out, most = out or terminal.console(), MAX_ROWS if details else self._few
        screens.show_lead(sentences.lead(self.typed_headline, self.best()), out)
        if rows := self._rows(details)[:most]:
            table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
            for title in rows[0]:
                if title == "change":
                    table.add_column(title, overflow="fold")
                else:
                    table.add_column(title, justify="right", no_wrap=True)
            for row in rows:
                table.add_row(*row.values())
            out.print(table, "")
        screens.show_points(self._remarks(most, details), out)
        if not details:
            screens.show_doubts(self._basis(), self._doubts(), out)
        if calls := self._calls(most):
            out.print("\nIn LangGraph, after compile():", style="bold")
            out.print(f"{calls}\n\n{patches.HOW}" if details else calls, soft_wrap=True)
        if details:
            screens.show_more(self._about(), out)
        else:
            hidden = len(self.found.entries[most:])
            more = f", with {plural(hidden, 'more change')}" if hidden else ""
            patch = "--patch FILE writes the code. " if calls else ""
            screens.show_more(f"{self._about()}. {patch}--details shows the rest{more}.", out)

    @property
    def _few(self) -> int:
        """How many changes a first screen has: enough for those that were tried together."""
        last = max(self.found.combined.numbers) if self.found.combined else 0
        best = self.found.entries.index(self._worth_making) + 1 if self._worth_making else 0
        return max(last if last == _FEW + 1 else _FEW, best)

    def _basis(self) -> str:
        observed = isinstance(self.scenario, Observed)
        name = names.engine_names([self.engine.model()])[self.engine.model().label]
        runs = plural(self.found.runs, "replayed run" if observed else "simulated run")
        return f"From {runs} of {self.scenario.name} {names.on(name)}. Gains do not add up."

    def _doubts(self) -> list[str]:
        general = [note for note in self.typed_notes if isinstance(note, Note)]
        own = (note for note in self.typed_notes if not isinstance(note, Note))
        said = [sentences.note(note, self.found.goal) for note in own]
        return [*trust.doubts(general, [self.engine], {}), *said]

    def own_doubts(self) -> list[str]:
        """The doubts that a comparison of the same runs does not raise, for a report of both."""
        own = [note for note in self.typed_notes if isinstance(note, FewObserved | WritesMatter)]
        return [sentences.note(note, self.found.goal) for note in own]

    def best(self) -> str:
        """The first change that is worth making, with its gain and whether it needs a check."""
        if not isinstance(self.typed_headline, Diagnosis):
            return self.headline
        if not (entry := self._worth_making):
            least = f"saves over {NEGLIGIBLE:.0%}" if self.found.entries else "has a real gain"
            return f"No change that was tried {least}."
        step = _step(entry)
        action, entries = step.action, self.found.entries
        if cell_len(action) > _LONG and entry.change.kind in _IN_SHORT:
            action = (
                f"{_IN_SHORT[entry.change.kind]}, as in change {entries.index(entry) + 1} below."
            )
        if step.safe:
            return f"{action} {step.gain}"
        safe = [
            f" Change {number} needs no check, and saves {_saves(one.gain)}."
            for number, one in enumerate(entries[: self._few], 1)
            if one.change.kind in _IN_SHORT and one.change.safety.level == "shown"
        ]
        return f"{action} {step.gain} Check first that it is safe.{''.join(safe[:1])}"

    @property
    def _worth_making(self) -> Entry | None:
        """A mended join is, whatever it saves."""
        for entry in self.found.entries[:MAX_ROWS]:
            if (
                entry.change.kind == "join"
                or entry.gain.saved.value > NEGLIGIBLE * entry.gain.before
            ):
                return entry
        return None

    def steps(self) -> list[blocks.Block]:
        """The best few changes, for a report's first screen."""
        if not (entries := self.found.entries[: self._few]):
            return []
        few = self.found.combined
        text = "Each was simulated alone, so the gains do not add up."
        if few and max(few.numbers) <= len(entries):
            text += f" {_together(few, random=False)}"
        text += ' All checks and drawbacks are under "The changes in full".'
        return [layout.Steps([*map(_step, entries)]), blocks.Paragraph(text, small=True)]

    def __repr__(self) -> str:
        return terminal.as_text(self.show)

    def _repr_html_(self) -> str:
        return blocks.for_notebook(self.parts())

    def parts(self, most: int = MAX_ROWS) -> Iterator[blocks.Block]:
        """Its blocks for a notebook or a report, with at `most` so many changes."""
        yield blocks.Paragraph(self._basis(), small=True)
        yield blocks.Paragraph(self.headline, strong=True)
        if rows := self._rows()[:most]:
            yield blocks.Table([*rows[0]], [[*row.values()] for row in rows], left=(1,))
        yield blocks.Bullets([f"{title}: {text}" for title, text in self._remarks(most)])
        if calls := self._calls(most):
            yield blocks.Code(calls, "python")
            yield blocks.Paragraph(patches.HOW, small=True)

    def _about(self) -> str:
        model = f", simulated on {self.engine.model().name}" if self.engine.real else ""
        model += "".join(f"; {name}" for name in calibration.named([self.engine.model()]))
        runs = plural(self.found.runs, "run")
        return f"{self.scenario.name} on {self.engine.label} ({runs}, seed {self.seed}{model})"

    def _rows(self, details: bool = True) -> list[dict[str, str]]:
        rows, entries, goal = [], self.found.entries[:MAX_ROWS], self.found.goal
        beside = details and any(_moves_apart(entry.gain) for entry in entries)
        intervals = details and self.random
        intervals = intervals and not all(isnan(entry.gain.saved.low) for entry in entries)
        for number, entry in enumerate(entries, 1):
            gain = entry.gain
            change = sentences.action(entry.change.action)
            row = {"": str(number), "change": change, _title(goal): duration(gain.after)}
            row["saves"] = _saves(gain)
            if intervals:
                row["95% interval"] = _interval(gain)
            if beside:
                row[goal.other.measure.replace("_", " ")] = (
                    duration(gain.other[1]) if gain.other else "-"
                )
            if not details:
                row["safety"] = _safety(entry)
            rows.append(row)
        return rows

    def _remarks(self, most: int = MAX_ROWS, details: bool = True) -> Iterator[tuple[str, str]]:
        entries = self.found.entries
        if (
            entries
            and details
            and (fresh := entries[0].confirmed)
            and self.random
            and not isnan(fresh.saved.low)
        ):
            saves = f"{duration(fresh.saved.value)} ({_interval(fresh)})"
            yield "Confirmed", f"on fresh draws (seed {fresh.seed}), 1 saves {saves}."
        if entries and (real := entries[0].verified):
            yield _verdict(real, self.found.goal)
        yield from safety.remarks([entry.change for entry in entries[:most]])
        yield from patches.remarks([entry.change for entry in entries[:most]])
        prices: dict[str, list[str]] = {}
        for number, entry in enumerate(entries[:most], 1):
            prices.setdefault(_price(entry), []).append(str(number))
        for price, numbers in prices.items():
            if price:
                yield f"Price of {', '.join(numbers)}", price
        few = self.found.combined
        few = few if few and max(few.numbers) <= most else None
        if entries[1:] and details:
            hidden = len(entries[most:])
            more = f" Left out here: {hidden} of lower rank." if hidden else ""
            yield "Note", f"Each change was tried alone, so gains do not add up.{more}"
        yield from (("Note", note) for note in self.notes if details)
        if few:
            yield "Together", _together(few, self.random)
        if self.applied:
            yield from exporting.remarks(self.applied, most)

    def _calls(self, most: int = MAX_ROWS) -> str:
        return patches.calls([entry.change for entry in self.found.entries[:most]])


def _safety(entry: Entry) -> str:
    return "safe" if entry.change.safety.level == "shown" else "check first"


def _step(entry: Entry) -> layout.Step:
    gain, asked = entry.gain, [*map(safety.question, entry.change.safety.questions)]
    figure = sentences.figure(gain.goal)
    text = (
        f"That takes {figure} from {duration(gain.before)} to {duration(gain.after)} "
        f"({gain.saved.value / gain.before:.0%} less).{_failures(gain)}"
    )
    drawback = sentences.price(entry.change.price[:1])
    check = f"Drawback: {drawback}" if drawback else ""
    if asked[1:]:
        check = f"Safe if the answer to each of {len(asked)} questions is no. The first: {asked[0]}"
    elif asked:
        check = f"Safe if the answer is no: {asked[0]}"
    action, safe = sentences.action(entry.change.action), entry.change.safety.level == "shown"
    return layout.Step(action, text, _safety(entry), safe, check)


def _title(goal: Goal) -> str:
    """A column's. First output goes by its name alone, as the headline has the statistic."""
    if goal.measure == "first_output":
        return "first output"
    return {"p95": "P95", "mean": "mean", "only": "latency"}[goal.statistic]


def _moves_apart(gain: Gain) -> bool:
    """Whether a change moves the other measure, and that is not just the same figure again."""
    if not gain.other:
        return False
    was, now = gain.other
    return min(abs(was - now), abs(now - gain.after)) > NEGLIGIBLE * was


def _saves(gain: Gain) -> str:
    return f"{duration(gain.saved.value)} ({gain.saved.value / gain.before:.0%})"


def _together(few: Combined, random: bool) -> str:
    gain, numbers = few.gain, listed([*map(str, few.numbers)])
    interval = f", 95% interval {_interval(gain)}" if random and not isnan(gain.saved.low) else ""
    return (
        f"{numbers}, simulated at once, take {sentences.figure(gain.goal)} "
        f"to {duration(gain.after)}. That saves {_saves(gain)}{interval}.{_failures(gain)}"
    )


def _failures(gain: Gain) -> str:
    before, after = gain.failed_before, gain.failed_after
    return f" Failed runs go from {before:,} to {after:,}." if before != after else ""


def _interval(gain: Gain) -> str:
    _, low, high = gain.saved
    return "too few runs" if isnan(low) else f"{duration(low)} to {duration(high)}"


def _price(entry: Entry) -> str:
    text, gain = sentences.price(entry.change.price), entry.gain
    if gain.other and (was := gain.other[0]) * (1 + NEGLIGIBLE) < (now := gain.other[1]):
        other = sentences.figure(gain.goal.other)
        text += f" It raises {other} from {duration(was)} to {duration(now)}."
    return f"{text}{_failures(gain)}".strip()


def _engine(real: Verified) -> str:
    return f"{real.engine} on its virtual clock" if real.virtual else real.engine


def _verdict(real: Verified, goal: Goal) -> tuple[str, str]:
    what = "the P95" if real.statistic == "p95" else "the mean" if real.runs > 1 else "the run"
    if goal.measure == "first_output":
        what = f"the first output of {what}"
    text = (
        f"on real {_engine(real)} ({plural(real.runs, 'run')}), 1 takes {what} from "
        f"{duration(real.before)} to {duration(real.after)}."
    )
    if real.holds is None:
        return "Undecided", f"{text} The model expects no gain on these few draws."
    text += f" The model said that it would save {duration(real.predicted)}.{patches.tried(real)}"
    return "Verified" if real.holds else "Not verified", text


def _figures(gain: Gain) -> dict[str, Any]:
    saved, low, high = gain.saved
    return {
        "before": gain.before,
        "after": gain.after,
        "p95_before": gain.p95s[0],
        "p95_after": gain.p95s[1],
        "saved": saved,
        "mean_saved": gain.mean_saved,
        "interval": None if isnan(low) else [low, high],
        gain.goal.other.measure: gain.other and {"before": gain.other[0], "after": gain.other[1]},
        "failed_before": gain.failed_before,
        "failed_after": gain.failed_after,
    }


def _applied(applied: Applied) -> dict[str, Any]:
    return exporting.as_keys(applied) | (_figures(applied.gain) if applied.gain else {})


def _entry(entry: Entry) -> dict[str, Any]:
    change, fresh = entry.change, entry.confirmed
    return {
        "kind": change.kind,
        "change": sentences.action(change.action),
        "typed_change": as_data(change.action),
        **_figures(entry.gain),
        "price": sentences.price(change.price),
        "typed_price": as_data(change.price),
        **safety.as_keys(change.safety),
        "confirmed": fresh and {"seed": fresh.seed, **_figures(fresh)},
        "verified": entry.verified and asdict(entry.verified) | {"engine": _engine(entry.verified)},
        **change.details,
        **patches.as_keys(change),
        "scenario": change.setup.as_file(),
    }
