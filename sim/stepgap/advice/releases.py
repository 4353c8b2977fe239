"""What advice says of the release of a product that it is for."""

from stepgap.advice.ranking import Found
from stepgap.advice.trials import Setup
from stepgap.analysis import evidence, releases
from stepgap.analysis.notes import Note, OnRelease, ReleaseAssumed
from stepgap.analysis.results import Result
from stepgap.workload.observed import Observed

_FEW_RUNS = 100


def notes(base: Setup, found: Found, seed: int, *, unnamed: bool) -> list[Note]:
    """Which release was taken if it was `unnamed`, and any aborts."""
    engine, own = base.engine, list[Note]()
    if not engine.product:
        return [*releases.bare_library(base.scenario, [engine])]
    if unnamed:
        setups = (entry.change.setup for entry in found.entries)
        best = next((setup for setup in setups if setup.engine.release == engine.release), None)
        own.append(_taken(base, best, seed))
    few = Result.simulated(engine, base.workload(seed), min(found.runs, _FEW_RUNS))
    return [*own, *evidence.aborted(few)]


def _taken(base: Setup, best: Setup | None, seed: int) -> Note:
    """The release that logs picked, or else those on which `base` or `best` goes otherwise."""
    scenario, engine = base.scenario, base.engine
    if isinstance(scenario, Observed) and scenario.timed:
        alike, _ = releases.sorted_alike([(scenario, engine)], seed)[0]
        return releases.fitted_note(engine, alike)
    trials = [(setup.scenario, setup.engine) for setup in (base, best) if setup]
    own, *others = (
        OnRelease(name, group.outcomes[1].p95, group.outcomes[-1].p95 if best else None)
        for name, group in releases.sorted_alike(trials, seed)
    )
    return ReleaseAssumed(engine.name, engine.product, engine.release, own, tuple(others))
