"""Try every kind of change, rank those that gain, and confirm the best."""

from dataclasses import dataclass, replace
from math import inf

from stepgap import running
from stepgap.advice import groups, nodes, settings, summary, verifying
from stepgap.advice.entry import Entry
from stepgap.advice.trials import Setup, Trials, p95
from stepgap.analysis.load import unsettled
from stepgap.engines import Engine
from stepgap.scenario.graph import Scenario
from stepgap.scenario.settings import Settings
from stepgap.statistics import NEGLIGIBLE


@dataclass(frozen=True)
class Found:
    headline: str
    entries: list[Entry]  # best first
    notes: list[str]
    runs: int
    p95: float | None  # None if every run failed, or the queue only grows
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
    runs = runs or running.usual_runs(scenario, bool(engine.settings.rate))
    (job,) = running.plan(scenario, [engine.model()], seed, runs, None)
    (result,) = running.run([job])
    load = result.load
    trials = Trials(base := Setup(scenario, engine), seed, runs, load.runs_to_settle if load else 0)
    trials.latencies = result.values("latency")
    if (before := p95(trials.latencies)) == inf:
        headline = "Every run failed, so there is no latency to improve. compare shows where."
        return Found(headline, [], [], job.runs, None, None)

    if load and load.overloaded:
        return Found(summary.overloaded(base, load, seed), [], [], job.runs, None, None)

    shares = nodes.profile(trials)
    changes = [*groups.changes(trials), *settings.changes(trials), *nodes.changes(trials, shares)]
    tried = [Entry(change, trials.gain(change.setup)) for change in changes]
    entries = sorted((e for e in tried if e.gain.real), key=lambda e: -e.gain.saved.value)
    entries, notes = _confirm(trials, entries)
    if verify and entries:
        verified = verifying.verify(base, entries[0].change.setup, seed, job.runs, progress)
        entries[0] = replace(entries[0], verified=verified)
        notes += ["No real run succeeded, so nothing is verified."] * (verified is None)

    perfect = min(before, p95(base.perfect().latencies(seed, job.runs)))
    headline = summary.headline(base, entries, before, perfect, shares)
    notes += summary.rescues(tried, entries)
    notes += summary.notes(trials, entries, before - perfect)
    notes += unsettled(load, runs) if load else []
    return Found(headline, entries, notes, job.runs, before, perfect)


def grouped(scenario: Scenario, seed: int) -> Scenario | None:
    """With the groups that escape the barrier, if that costs anything worth the name."""
    engine = Engine("pregel", "pregel", Settings())
    trials = Trials(Setup(scenario, engine), seed, running.usual_runs(scenario, False))
    for change in groups.changes(trials):
        if trials.score(change.setup) < trials.base_score * (1 - NEGLIGIBLE):
            return change.setup.scenario
    return None


def _confirm(trials: Trials, entries: list[Entry]) -> tuple[list[Entry], list[str]]:
    """The best of many tries is partly luck, so it must gain again on draws that it never saw."""
    fresh = Trials(trials.base, trials.seed + 1, trials.runs, trials.settle)
    notes: list[str] = []
    for place, entry in enumerate(entries):
        if (gain := fresh.gain(entry.change.setup)).real:
            return [replace(entry, confirmed=gain), *entries[place + 1 :]], notes
        notes.append(f"Left out, as it did not gain again on fresh draws: {entry.change.sentence}")
    return [], notes
