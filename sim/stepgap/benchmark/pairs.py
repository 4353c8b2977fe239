"""The summary's rows, and the paired differences between the cells of a combination."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from stepgap.analysis import fairness, statistics
from stepgap.analysis.inequalities import Unequal, work_differs
from stepgap.analysis.notes import Say
from stepgap.analysis.results import distinct_runs, observed_runs, sampling_of
from stepgap.analysis.statistics import STATISTICS, Sampling
from stepgap.columns import Floats, Record
from stepgap.workload.observed import Observed
from stepgap.workload.replay import Replay

UNEQUAL, OVERLOADED, BASELINE_OVERLOADED = "unequal work", "overloaded", "baseline overloaded"
BOTH_OVERLOADED, FAILED = "both overloaded", "every run failed"
_FIRST = (
    "runs",
    "failed",
    *(s + end for s in (*STATISTICS[1:], "mean") for end in ("", "_low", "_high")),
)

NO_DIFFERENCES = ["scenario", "engine", "baseline", "statistic", "verdict", "unfair"]


@dataclass(frozen=True)
class Measured:
    """One cell, with all that it takes to compare it with another."""

    side: fairness.Side
    figures: Record
    latency: Floats
    seed: int

    @property
    def label(self) -> str:
        """The name that its engine has in tables."""
        return self.side.engine.label

    @property
    def sampling(self) -> Sampling:
        """How its runs vary, which decides how intervals are worked out."""
        return sampling_of(self.side.engine, self.side.scenario)

    def latency_beside(self, other: "Measured") -> Floats:
        """Its latencies, with the unexplained time of observed runs if only `other` carries that.

        Nothing shows that another engine would be rid of that time, so it is no saving.
        """
        engine, scenario = self.side.engine, self.side.scenario
        lacks = other.side.engine.carries_unexplained and not engine.carries_unexplained
        if not (lacks and isinstance(scenario, Observed)):
            return self.latency
        replay = Replay(scenario, self.seed, engine.settings.scale)
        return self.latency + replay.unexplained(len(self.latency))


def rows(
    scenario: str, varied: Record, cells: Sequence[Measured], say: Say
) -> tuple[list[Record], list[Record]]:
    """A summary row for each cell, against the first; and the rows for every pair."""
    differences = [
        {"scenario": scenario, "engine": cell.label, **varied, "baseline": baseline.label, **row}
        for baseline, cell in combinations(cells, 2)
        for row in _differences(cell, baseline, say)
    ]
    first = {
        (row["engine"], row["statistic"]): row
        for row in differences
        if row["baseline"] == cells[0].label
    }
    summary = []
    for cell in cells:
        p95, mean = (first.get((cell.label, key), {}) for key in ("p95", "mean"))
        summary.append(
            {"scenario": scenario, "engine": cell.label, **varied}
            | {key: cell.figures[key] for key in _FIRST}
            | {key: p95.get(key, "") for key in ("baseline", "verdict")}
            | {"mean_verdict": mean.get("verdict", "")}
            | {f"p95_{key}": p95.get(key, np.nan) for key in ("ratio", "ratio_low", "ratio_high")}
            | {"unfair": p95.get("unfair", ""), "calibration": cell.side.engine.calibration or ""}
            | cell.figures
        )
    return summary, differences


def _differences(cell: Measured, baseline: Measured, say: Say) -> Iterator[Record]:
    unfair = [
        one
        for one in fairness.differences([baseline.side, cell.side])
        if not (isinstance(one, Unequal) and one.aspect == "unexplained")  # both get it below
    ]
    refusals = {
        UNEQUAL: work_differs(unfair),
        FAILED: any(one.figures["failed"] == one.figures["runs"] for one in (cell, baseline)),
        BOTH_OVERLOADED: cell.figures["overloaded"] and baseline.figures["overloaded"],
        OVERLOADED: cell.figures["overloaded"],
        BASELINE_OVERLOADED: baseline.figures["overloaded"],
    }
    refusal = next((verdict for verdict, holds in refusals.items() if holds), None)
    pair = (cell, baseline)
    # A cell with nothing random gives the same time for every run, made or not.
    runs = max(len(one.latency) for one in pair)
    series = [cell.latency_beside(baseline), baseline.latency_beside(cell)]
    added = any(np.nansum(own - one.latency) > 0 for own, one in zip(series, pair, strict=True))
    series = [
        np.resize(own, runs) if one.sampling is Sampling.EXACT else own
        for own, one in zip(series, pair, strict=True)
    ]
    count = distinct_runs(cell.side.scenario, [one.side.engine for one in pair], runs)
    series = [own[:count] for own in series]
    sampling = Sampling.least_sure(one.sampling for one in pair)
    settle = max(one.figures["runs_to_settle"] for one in pair)
    growing = refusals[OVERLOADED] or refusals[BASELINE_OVERLOADED]
    own, observed = series[0][: 0 if growing else None], observed_runs(cell.side.scenario)
    found = statistics.paired(own, series[1], sampling, settle, observed)
    for key, one in found.items():
        yield {
            "statistic": key,
            "runs": one.runs,
            "value": one.value,
            "baseline_value": one.baseline,
            **dict(
                zip(
                    ("difference", "difference_low", "difference_high"), one.difference, strict=True
                )
            ),
            **dict(zip(("ratio", "ratio_low", "ratio_high"), one.ratio, strict=True)),
            "verdict": refusal or one.verdict,
            "unfair": " ".join(map(say, unfair)),
            "unexplained_added": added,
        }
