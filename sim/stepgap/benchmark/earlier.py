"""What folders of stepgap 0.2.0 and earlier lack, rebuilt from the data that they do hold.

They kept notes and fairness only as sentences. Those are shown as they stand, and never read.
"""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from stepgap import folders
from stepgap.analysis import fairness
from stepgap.analysis.fairness import Conduct
from stepgap.analysis.inequalities import StoredText
from stepgap.analysis.results import Result
from stepgap.columns import Record
from stepgap.engines import RECORDED, Engine
from stepgap.scenario.attempts import Outcome
from stepgap.scenario.dealer import Dealer
from stepgap.scenario.graph import Scenario
from stepgap.scenario.settings import typed

_COLUMNS = ["engine", "run", "node", "status", "start", "finish", "queue_wait", "repeated"]


def comparison_spec(engine: Engine, scenario: Scenario) -> str | None:
    """What `-e` takes to run an engine again on the stored scenario. None for a recording."""
    if engine.label == RECORDED:  # all that these folders have to mark one
        return None
    usual = dict(scenario.settings)
    return _spec(
        engine, [key for key, value in engine.own_settings().items() if value != usual[key]]
    )


def matrix_spec(engine: Engine, group: Sequence[Engine]) -> str:
    """An engine of a matrix, with the settings in which it differs from others of its group."""
    others = [other.own_settings() for other in group]
    own = engine.own_settings().items()
    return _spec(engine, [k for k, value in own if any(o.get(k, value) != value for o in others)])


def _spec(engine: Engine, keys: Sequence[str]) -> str:
    pairs = ",".join(f"{key}={typed(getattr(engine.settings, key))}" for key in keys)
    return f"{engine.name}:{pairs}" if pairs else engine.name


def cell_conduct(kept: Record) -> Conduct:
    """From a matrix cell's metadata, which has a sentence for each miscount."""
    return Conduct(kept["widest"], kept["queued"], tuple(map(StoredText, kept["miscounts"])))


def conducts(
    path: Path, engines: Sequence[Engine], dealers: Sequence[Dealer], runs: Sequence[pd.DataFrame]
) -> list[Conduct]:
    """What each engine of a comparison did, from `attempts.csv` at `path` and its table of runs."""
    sides = list(zip(engines, dealers, runs, strict=True))
    try:
        # A node may be called NA, or 007.
        table = pd.read_csv(
            path, usecols=_COLUMNS, converters={"engine": str, "node": str}, memory_map=True
        )
        return [
            _conduct(table[table.engine == e.label], e, dealer, own) for e, dealer, own in sides
        ]
    except (OSError, ValueError, LookupError, TypeError):
        # These folders opened without that file, which is large, so it may be gone or edited.
        models = (Result.simulated(e.model(), dealer, len(own)) for e, dealer, own in sides)
        return [*map(fairness.conduct, models)]


def _conduct(attempts: pd.DataFrame, engine: Engine, dealer: Dealer, runs: pd.DataFrame) -> Conduct:
    # Under load, the file holds only the first runs.
    covered = int(attempts.run.max()) + 1 if engine.settings.rate else len(runs)
    succeeded = ~runs.failed.to_numpy(bool)[:covered]
    counted = attempts[succeeded[attempts.run]]
    miscounted = {"twice": Counter[int](), "never": Counter[int]()}
    if engine.settings.join != "resolved":
        miscounted = _miscounted(counted, dealer, succeeded)
    return Conduct(
        _most_at_once(attempts),
        bool(counted.queue_wait.to_numpy(float).any()),
        tuple(fairness.miscounts(engine, dealer.scenario, miscounted, covered)),
    )


def _most_at_once(attempts: pd.DataFrame) -> float:
    working = attempts[attempts.finish > attempts.start]
    changes = np.repeat([1, -1], len(working))
    times = np.concatenate([working.start, working.finish])
    # Within a run, by time, and each finish before a start at the same instant.
    order = np.lexsort((changes, times, np.tile(working.run, 2)))
    return float(np.cumsum(changes[order]).max(initial=0))


def _miscounted(
    attempts: pd.DataFrame, dealer: Dealer, succeeded: np.ndarray
) -> dict[str, Counter[int]]:
    """Set the attempts against the tasks that the seed draws, which are those that were due."""
    made = set(zip(attempts.run, attempts.node, strict=True))
    fresh = attempts[~attempts.repeated.astype(bool)]
    ended = Counter(zip(fresh.run, fresh.node, fresh.status, strict=True))
    found = {"twice": Counter[int](), "never": Counter[int]()}
    for draws in dealer.batches(len(succeeded)):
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
