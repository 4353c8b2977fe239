"""What folders of stepgap 0.2.0 and earlier lack, rebuilt from the data that they do hold.

They kept notes and fairness only as sentences. Those are shown as they stand, and never read.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from stepgap.analysis import fairness
from stepgap.analysis.fairness import Behaviour
from stepgap.analysis.inequalities import StoredText
from stepgap.analysis.results import Result
from stepgap.columns import Record
from stepgap.engines.engine import Engine
from stepgap.engines.recorded import RECORDED
from stepgap.engines.registry import settings_of
from stepgap.engines.settings import typed
from stepgap.files import folders
from stepgap.scenario.graph import Scenario
from stepgap.workload.attempts import Outcome
from stepgap.workload.workload import Workload

_COLUMNS = ["engine", "run", "node", "status", "start", "finish", "queue_wait", "repeated"]


def in_comparison(engine: Engine, scenario: Scenario) -> Engine:
    """An engine, with the `spec` that runs it again on the stored scenario."""
    if engine.label == RECORDED:  # all that these folders have to mark a recording
        return replace(engine, recorded=True)
    usual = dict(type(engine.settings)()) | settings_of(scenario)
    return _with_spec(engine, {k: v for k, v in engine.own_settings().items() if v != usual[k]})


def in_matrix(engine: Engine, combination: Sequence[Engine]) -> Engine:
    """An engine, with a `spec` of the settings that set it apart within its combination."""
    others, own = [other.own_settings() for other in combination], engine.own_settings().items()
    return _with_spec(engine, {k: v for k, v in own if any(o.get(k, v) != v for o in others)})


def _with_spec(engine: Engine, options: Record) -> Engine:
    pairs = ",".join(f"{key}={typed(value)}" for key, value in options.items())
    return replace(engine, spec=f"{engine.name}:{pairs}" if pairs else engine.name, options=options)


def cell_behaviour(kept: Record) -> Behaviour:
    """From a matrix cell's metadata, which has a sentence for each miscount."""
    return Behaviour(kept["widest"], kept["queued"], tuple(map(StoredText, kept["miscounts"])))


def read_table(path: Path, columns: list[str] | None = None) -> pd.DataFrame:
    """A CSV file of a comparison. Names stay text, since one may be NA or 007."""
    names = {"engine": str, "node": str}
    return pd.read_csv(path, usecols=columns, dtype=names, keep_default_na=False, na_values=[""])


def behaviours(
    path: Path,
    engines: Sequence[Engine],
    workloads: Sequence[Workload],
    runs: Sequence[pd.DataFrame],
) -> list[Behaviour]:
    """What each engine of a comparison did, from `attempts.csv` at `path` and its table of runs."""
    sides = list(zip(engines, workloads, runs, strict=True))
    try:
        table = read_table(path, _COLUMNS)
        return [
            _behaviour(table[table.engine == e.label], e, workload, own)
            for e, workload, own in sides
        ]
    except (OSError, ValueError, LookupError, TypeError):
        # These folders opened without that file, which is large, so it may be gone or edited.
        models = (Result.simulated(e.model(), workload, len(own)) for e, workload, own in sides)
        return [*map(fairness.behaviour, models)]


def _behaviour(
    attempts: pd.DataFrame, engine: Engine, workload: Workload, runs: pd.DataFrame
) -> Behaviour:
    # Under load, the file holds only the first runs.
    covered = int(attempts.run.max()) + 1 if engine.settings.loaded else len(runs)
    succeeded = ~runs.failed.to_numpy(bool)[:covered]
    counted = attempts[succeeded[attempts.run]]
    miscounted = {"twice": Counter[int](), "never": Counter[int]()}
    if engine.traits(workload.shapes).loose_joins:
        miscounted = _miscounted(counted, workload, succeeded)
    return Behaviour(
        _most_at_once(attempts),
        bool(counted.queue_wait.to_numpy(float).any()),
        tuple(fairness.miscounts(engine, workload.shapes, miscounted, covered)),
    )


def _most_at_once(attempts: pd.DataFrame) -> float:
    working = attempts[attempts.finish > attempts.start]
    changes = np.repeat([1, -1], len(working))
    times = np.concatenate([working.start, working.finish])
    # Within a run, by time, and each finish before a start at the same instant.
    order = np.lexsort((changes, times, np.tile(working.run, 2)))
    return float(np.cumsum(changes[order]).max(initial=0))


def _miscounted(
    attempts: pd.DataFrame, workload: Workload, succeeded: np.ndarray
) -> dict[str, Counter[int]]:
    """Set the attempts against the tasks that the seed draws, which are those that were due."""
    made = set(zip(attempts.run, attempts.node, strict=True))
    fresh = attempts[~attempts.repeated.astype(bool)]
    ended = Counter(zip(fresh.run, fresh.node, fresh.status, strict=True))
    found = {"twice": Counter[int](), "never": Counter[int]()}
    for draws in workload.batches(len(succeeded)):
        runs = draws.run + draws.runs.start
        due = np.flatnonzero(draws.live & ~draws.group & succeeded[runs]).tolist()
        for task, name in zip(due, draws.names(due), strict=True):
            key, tries = (runs[task], folders.inert(name)), draws.attempts.get(task, ())
            completed = ended[*key, "ok"]
            if tries and tries[-1].outcome == Outcome.TOLERATED:  # it completes by failing them all
                failures = sum(one.outcome != Outcome.PAUSED for one in tries)
                completed = ended[*key, "failed"] // failures
            if completed > 1 or key not in made:
                found["twice" if completed else "never"][int(draws.node[task])] += 1
    return found
