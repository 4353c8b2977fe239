"""Try every kind of change, rank those that gain, and confirm the best."""

from dataclasses import dataclass, replace
from math import inf

from stepgap.advice import (
    assessing,
    groups,
    nodes,
    settings,
    statements,
    summary,
    together,
    verifying,
)
from stepgap.advice.entry import Entry
from stepgap.advice.patches import joins
from stepgap.advice.patches.attaching import with_patch
from stepgap.advice.statements import AdviceNote, Headline
from stepgap.advice.trials import Setup, Trials, p95
from stepgap.analysis import running
from stepgap.analysis.results import Result, distinct_runs
from stepgap.analysis.savings import Saved
from stepgap.analysis.statistics import NEGLIGIBLE, Sampling, enough_runs, fewest_runs
from stepgap.engines import registry
from stepgap.engines.engine import Engine
from stepgap.scenario.graph import Scenario


@dataclass(frozen=True)
class Found:
    """What a search found."""

    headline: Headline
    entries: list[Entry]  # best first
    notes: list[AdviceNote]
    runs: int
    p95: float | None  # None if too few runs succeeded, or the queue only grows
    perfect_p95: float | None  # with no barrier, cap, writes or overhead


def search(
    scenario: Scenario,
    engine: Engine,
    seed: int = 0,
    runs: int | None = None,
    *,
    verify: bool = False,
    progress: running.Progress | None = None,
) -> Found:
    """A real engine is searched on its model. `progress` follows the real runs of `verify`."""
    if verify:
        # Refuse before the search, which may be long.
        verifying.real_engine(Setup(scenario, engine))
    asked = runs or running.usual_runs(
        scenario, engine.settings.loaded, engine.settings.resources.refuse
    )
    if replays := Setup(scenario, engine).replays:  # repeating runs would not make a P95 surer
        asked = distinct_runs(scenario, [engine], asked)
        (result,) = running.run(running.make_plans(scenario, [engine.model()], seed, asked, None))
    else:
        result = _with_a_p95(scenario, engine.model(), seed, asked)
    runs, load = result.runs, result.load
    trials = Trials(base := Setup(scenario, engine), seed, runs, load.runs_to_settle if load else 0)
    trials.latencies = result.values("latency")
    trials.reruns.keep(result.engine, result.workload, trials.latencies)
    if (before := p95(trials.latencies)) == inf:
        return Found(statements.AllFailed(), [], [], runs, None, None)

    if load and (load.overloaded or load.refusing):
        return Found(summary.overloaded(base, result, seed), [], [], runs, None, None)
    enough = enough_runs("p95", succeeded := runs - result.failed, result.sampling)
    if not enough and not replays:
        few = statements.FewSucceeded(succeeded, runs, fewest_runs("p95"))
        return Found(few, [], [], runs, None, None)

    shares = nodes.profile(trials)
    changes = [*groups.changes(trials), *settings.changes(trials), *nodes.changes(trials, shares)]
    changes = [assessing.assessed(base, one) for one in (*together.changes(trials), *changes)]
    changes = [*joins.changes(base), *(with_patch(base, change) for change in changes)]
    changes, in_the_way = assessing.advisable(trials, changes)
    tried = [Entry(change, trials.gain(change.setup)) for change in changes]
    entries = sorted((e for e in tried if e.gain.real), key=lambda e: -e.gain.saved.value)
    entries.sort(key=lambda e: assessing.is_a_guess(e.change))
    # Observed runs are all that there is, so no fresh ones can confirm a gain.
    entries, notes = (entries, []) if replays else _confirm(trials, entries)
    if not enough:
        mean = entries[0].gain.mean_saved if entries else None
        notes.append(statements.FewObserved(succeeded, fewest_runs("p95"), mean))
    if verify and entries:
        verified = verifying.verify(base, entries[0].change, seed, asked, progress)
        entries[0] = replace(entries[0], verified=verified)
        if verified is None:
            notes.append(statements.NothingVerified())

    perfect = trials.reruns.perfect(engine.model(), result.workload, trials.latencies).p95
    # The entries' P95 also covers any run that fails only on a perfect engine.
    perfect = Saved(before, max(perfect.seconds, 0.0))
    if runs > asked:
        notes.append(statements.MoreRuns(asked, runs))
    notes += in_the_way
    notes += summary.rescues(tried, entries)
    notes += summary.notes(trials, result, entries, perfect)
    headline = summary.headline(result, entries, perfect, shares)
    # A join is worth mending even where that saves no time.
    entries += [e for e in tried if e.change.kind == "join" and not e.gain.real]
    return Found(headline, entries, notes, runs, before, round(before - perfect.seconds, 12))


def _with_a_p95(scenario: Scenario, model: Engine, seed: int, runs: int) -> Result:
    """Simulate `runs` runs, or more if too few succeed for the P95 that changes are ranked by."""
    most = min(running.STEADY_RUNS, running.MAX_TASKS // scenario.size)
    while True:
        (result,) = running.run(running.make_plans(scenario, [model], seed, runs, None))
        exact = result.sampling is Sampling.EXACT  # then more runs would fail just the same
        if exact or runs >= most or enough_runs("p95", runs - result.failed, result.sampling):
            return result
        runs = min(max(2 * runs, fewest_runs("p95")), most)


def grouped(scenario: Scenario, seed: int) -> Scenario | None:
    """With the groups that escape the barrier, if that costs anything worth the name."""
    engine = registry.ENGINES["pregel"]
    trials = Trials(Setup(scenario, engine), seed, running.usual_runs(scenario, False))
    for change in (one for one in groups.changes(trials) if not one.safety.conflicts):
        if trials.score(change.setup) < trials.base_score * (1 - NEGLIGIBLE):
            return change.setup.scenario
    return None


def _confirm(trials: Trials, entries: list[Entry]) -> tuple[list[Entry], list[AdviceNote]]:
    """The best of many tries is partly luck, so it must gain again on draws that it never saw."""
    fresh = Trials(trials.base, trials.seed + 1, trials.runs, trials.settle)
    notes: list[AdviceNote] = []
    for place, entry in enumerate(entries):
        if (gain := fresh.gain(entry.change.setup)).real:
            return [replace(entry, confirmed=gain), *entries[place + 1 :]], notes
        notes.append(statements.NotConfirmed(entry.change.action))
    return [], notes
