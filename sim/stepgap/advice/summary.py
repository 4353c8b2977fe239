"""The headline of some advice, and the notes that qualify it."""

from collections.abc import Iterator
from math import ceil, isnan

from stepgap import running
from stepgap.advice import edits, shapes
from stepgap.advice.entry import Entry
from stepgap.advice.nodes import Profile
from stepgap.advice.trials import Setup, Trials, p95
from stepgap.analysis import evidence, findings
from stepgap.analysis.load import SLOTS, Load, limits, overload
from stepgap.analysis.results import Result
from stepgap.analysis.savings import shortfall
from stepgap.scenario.settings import Resources
from stepgap.statistics import NEGLIGIBLE, fewest_runs
from stepgap.text import duration, listed, plural, printable

_ROOMY = 0.7


def headline(
    result: Result, entries: list[Entry], before: float, perfect: float, shares: Profile
) -> str:
    cost, settings = before - perfect, result.engine.settings
    if cost > NEGLIGIBLE * before:
        text = (
            f"{findings.blamed(settings)} {duration(cost)} ({cost / before:.0%}) "
            f"of the P95 of {duration(before)}."
        )
    else:
        saves = f"save {duration(cost) if cost else 'nothing'} of the P95 of {duration(before)}"
        text = f"The scheduler is not the problem: a perfect one would {saves}."
        if short := shortfall(result.runs - result.failed, result.random, result.settled):
            text = findings.too_few(short, saves)
        text += _culprit(result, entries, shares)
    if not entries:
        return f"{text} No change that was tried has a real gain."
    best = entries[0]
    return f"{text} {best.change.sentence} That takes the P95 to {duration(best.gain.after)}."


def too_few(succeeded: int, runs: int) -> str:
    """The headline where so many runs fail that the rest have no P95."""
    return (
        f"Only {succeeded:,} of {plural(runs, 'run')} succeeded, and a P95 needs "
        f"{fewest_runs('p95')}. Raise --runs; compare shows where they fail."
    )


def overloaded(base: Setup, load: Load, seed: int) -> str:
    """There is no P95 to rank changes by until the queue is stable."""
    limit, settings = load.bottleneck or SLOTS, base.engine.settings
    # Runs hold their slots while they wait for a resource, so size the slots without that wait.
    free = base.changed(resources=Resources(dict.fromkeys(settings.resources)))
    (unhindered,) = Trials(free, seed, running.STEADY_RUNS).results(free)
    use = load.use | (
        {SLOTS: unhindered.load.use[SLOTS]} if settings.slots and unhindered.load else {}
    )
    use[limit] = load.use[limit]
    sizes = limits(settings)
    needs = [printable(f"{k}={ceil(sizes[k] * use[k] / _ROOMY)}") for k in use if use[k] > _ROOMY]
    return (
        f"{overload(load)} For {_ROOMY:.0%} use, set {listed(needs)} or lower the rate to "
        f"{load.rate * _ROOMY / max(use.values()):.3g}; then ask again."
    )


def _culprit(result: Result, entries: list[Entry], shares: Profile) -> str:
    """Of the nodes that runs waited for most, the one that gained most by being faster."""
    if not shares.holding.any():
        return ""
    tried = next((e.change.details["node"] for e in entries if e.change.kind == "node"), None)
    least = shares.holding.max() / 2
    tasks = (node for node in result.dealer.scenario.nodes if shares.holding[node.index] >= least)
    node = max(tasks, key=lambda node: (node.path == tried, shares.holding[node.index]))
    share, waits = shares.holding[node.index], 1 - shares.holding.sum()
    text = f" The node that matters most is {listed([node.title])}, with {share:.0%} of a slow run"
    if waits > share:
        text += f"; {waits:.0%} is waiting for a turn, a retry or a person"
    return f"{text}."


def notes(trials: Trials, result: Result, entries: list[Entry], cost: float) -> Iterator[str]:
    """`cost` is what a perfect engine would save."""
    scenario, join = trials.base.scenario, trials.base.engine.settings.join
    if cost > NEGLIGIBLE * p95(trials.latencies):
        yield from _barrier_left(trials, entries) or _unmended(trials, result, entries, cost)
    if join != "resolved":
        yield f"No group was tried: with join={join} it would change which nodes run."
    if failed := sum(map(isnan, trials.latencies)):
        yield f"{failed:,} of {plural(trials.runs, 'run')} failed, and are in no P95."
    if evidence.guesses(scenario):
        yield "Some values are assumed, and this advice rests on them. Measure with --timings."
    yield from (*scenario.notes, *scenario.remarks)


def rescues(tried: list[Entry], ranked: list[Entry]) -> Iterator[str]:
    """A run that no longer times out is a slow one, so saving it can raise the P95."""
    for entry in tried:
        gain, left_out = entry.gain, all(entry.change is not other.change for other in ranked)
        if left_out and gain.failed_after < gain.failed_before:
            yield (
                f"{entry.change.sentence} That cuts failed runs from {gain.failed_before:,} to "
                f"{gain.failed_after:,}, but is not ranked: with the rescued runs in it, the P95 "
                f"is {duration(gain.after)}."
            )


def _barrier_left(trials: Trials, entries: list[Entry]) -> list[str]:
    base = trials.base
    if not base.engine.stepped:
        return []
    policy = "batch" if base.engine.name == "batch" else "pregel"
    advised = next((e.change.setup for e in entries if e.change.kind == "group"), base)
    every = base.on(edits.wrapped(base.scenario, shapes.candidates(base.scenario)))

    def cost(setup: Setup, runs: int) -> float:
        # Writes and overheads come with steps, and a cap hides the barrier, so both go without.
        return trials.score(setup.perfect(policy), runs) - trials.score(setup.perfect(), runs)

    best = min((advised, every), key=lambda setup: cost(setup, trials.screen_runs))
    least = NEGLIGIBLE * trials.base_score
    if base.scenario.pauses or not cost(best, trials.screen_runs) > least:
        return []  # the two also differ in what a pause holds up
    if not (left := cost(best, trials.runs)) > least:
        return []
    return [
        f"The barrier costs slow runs about {duration(left)} that groups cannot remove, as edges "
        "or branches cross between the chains. A dependency-ready engine has no barrier, nor has "
        "LangGraph's functional API."
    ]


def _unmended(trials: Trials, result: Result, entries: list[Entry], cost: float) -> list[str]:
    """Where the cost lies, if no group or setting gets half of it back."""
    if any(e.change.kind != "node" and e.gain.saved.value > cost / 2 for e in entries):
        return []
    return findings.findings(result, trials.reruns)
