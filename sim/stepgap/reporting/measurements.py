"""What `calibrate` and `validate` return."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from rich.console import Console

from stepgap.files import folders
from stepgap.files.folders import Folder
from stepgap.reporting import terminal, wording
from stepgap.text import duration

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COSTS = {
    "graph": "each graph\nor run",
    "run": "each graph\nor run",
    "step": "each\nstep",
    "task": "each\ntask",
    "frame": "each\nitem",
    "chunk": "each\nevent",
    "nap": "after any\nsleep",
    "wake": "and a\nlong one",
    "late": "each\nslow call",
    "checkpoint": "each\ncheckpoint",
    "task_write": "each task\nwrite",
}


class Calibration:
    """The overheads that were just measured."""

    def __init__(self, measured: dict[str, Any], path: Path):
        self.path, self.measured = path, measured
        # A row for each variant of each engine. Costs are in seconds, as every time is.
        self.summary = pd.DataFrame(
            {"engine": engine, "variant": variant}
            | {name: cost / 1e6 for name, cost in costs.items()}
            | {key: own[key][variant] for key in ("half_efficient", "fit_error")}
            for engine, own in measured.items()
            for variant, costs in own["costs"].items()
        )

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints: the saved file's path, and each engine's costs."""
        return {"path": str(self.path), "engines": self.measured}

    def show(self, out: Console) -> None:
        """Print a table of measured costs for each engine."""
        for engine, own in self.measured.items():
            out.print(f"{engine} {own['version']} on Python {own['python']}\n", style="bold")
            names = [name for name in _COSTS if any(name in c for c in own["costs"].values())]
            rows = [
                [
                    variant,
                    *(f"{costs[name]:,}" if name in costs else "-" for name in names),
                    duration(half) if (half := own["half_efficient"][variant]) else "never",
                    f"{own['fit_error'][variant]:.0%}",
                ]
                for variant, costs in own["costs"].items()
            ]
            titles = ["\nvariant", *map(_COSTS.__getitem__, names), "50%\nefficient", "fit\nerror"]
            terminal.show_table(titles, rows, out)
            out.print()
        out.print(
            "Costs are in microseconds. 50% efficient: the smallest task with which half of a run "
            "is still work. Fit error: the model's median error in the overhead itself.",
            style="dim",
            soft_wrap=True,
        )

    def __repr__(self) -> str:
        return terminal.as_text(self.show)

    def _repr_html_(self) -> str:
        return self.summary.to_html(index=False, na_rep="")


class Validation:
    """Each model's error against its real engine. A negative error is a model that is too fast."""

    def __init__(self, cases: list[dict[str, Any]], about: dict[str, Any]):
        self.about, self._cases = about, cases
        self.cases = pd.DataFrame(cases)  # one row a scenario
        sizes = self.cases.assign(size=self.cases.error.abs())
        self.summary = (  # one row a workload
            sizes.groupby(["engine", "workload"], sort=False)["size"]
            .agg(cases="size", median_error="median", worst_error="max")
            .reset_index()
        )

    def chart(self) -> "Figure":
        """The model's time against the real engine's, for every case."""
        from stepgap.reporting.charts import accuracy

        return accuracy.model_against_real(self.cases, self._footer())

    def _footer(self) -> str:
        about = self.about
        names = dict.fromkeys(about["calibration"].values())
        done, planned = len(self._cases), int(about["planned"])
        stopped = f"Stopped after {done:,} of {planned:,} cases. " if done < planned else ""
        return (
            f"{stopped}Seed {about['seed']}; calibration {', '.join(names)}. "
            f"{wording.versions(about['versions'])}. {wording.machine(about['machine'])}."
        )

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints: how it was measured, the summary, and every case."""
        return self.about | {"summary": self.summary.to_dict("records"), "cases": self._cases}

    def save(self, out: Folder) -> None:
        """Write the cases and the chart. Files that they would replace move to `previous/N`."""
        from stepgap.reporting.charts import canvas

        with folders.publishing(Path(out)) as aside:
            (aside / "validation.json").write_bytes(folders.as_json(self.to_dict()))
            folders.write_csv(aside / "validation.csv", [self.cases], plain=True)
            canvas.save(self.chart(), aside / "model-against-real")

    def show(self, out: Console) -> None:
        """Print each model's median and worst error, for each kind of workload."""
        rows = [
            [engine, workload, f"{cases:,}", f"{median:.2%}", f"{worst:.2%}"]
            for engine, workload, cases, median, worst in self.summary.itertuples(index=False)
        ]
        titles = ["model of", "workload", "cases", "median error", "worst error"]
        terminal.show_table(titles, rows, out, left=(0, 1))
        out.print(f"The error is in a run's latency. {self._footer()}", style="dim", soft_wrap=True)

    def __repr__(self) -> str:
        return terminal.as_text(self.show)

    def _repr_html_(self) -> str:
        return self.summary.to_html(index=False, float_format="{:.2%}".format)
