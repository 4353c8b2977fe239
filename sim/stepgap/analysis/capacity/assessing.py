"""Find one engine's capacity, and all that goes with it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from stepgap import cores
from stepgap.analysis import finder, load, running
from stepgap.analysis.capacity import rates, sizes, users
from stepgap.analysis.capacity.answers import Answer, Limit, Miss, Needs, Point, Targets
from stepgap.analysis.capacity.probes import Probe, Prober, Unloaded, rounded
from stepgap.analysis.findings import TooLarge
from stepgap.analysis.results import Result
from stepgap.analysis.statistics import fewest_runs
from stepgap.engines.engine import Engine
from stepgap.scenario.graph import Scenario
from stepgap.scenario.resources import key_of
from stepgap.workload.observed import Observed
from stepgap.workload.replay import workload_of

FEWEST_RUNS = 200
_PROBES_LEFT = 5  # roughly, in full ones, once the highest rate is found
_CHEAP_TASKS = 60_000
# Of the ceiling: the rates that the curve shows besides those of the search.
_CURVE = (0.2, 0.4, 0.55, 0.7, 0.8, 0.9, 0.96)
_APART = 0.05  # of the ceiling: a rough point any closer to a full one would only add noise


def usual_runs(scenario: Scenario) -> int:
    """The runs of a full probe when nobody chose: half of `compare`'s, unless they are cheap."""
    usual = running.usual_runs(scenario, loaded=True)
    fewest = min(running.STEADY_RUNS, running.SETTLING_TASKS // scenario.size)
    return max(min(usual, _CHEAP_TASKS // scenario.size), usual // 2, fewest, FEWEST_RUNS)


def assess(
    scenario: Scenario,
    engine: Engine,
    targets: Targets,
    seed: int,
    runs: int,
    tell: Callable[[float], None],
) -> tuple[Answer, Result]:
    """An engine's capacity, and its runs with no load. A real engine's is found on its model.

    `tell` hears of each rate before it is simulated.
    """
    model, settings = engine.model(), engine.settings
    workload = workload_of(scenario, seed, settings.scale)
    prober = Prober(model, Unloaded(model, workload, runs, targets), targets, tell)
    unloaded = prober.probe(0.0, runs)
    result = prober.unloaded.result
    too_large = tuple(one for one in finder.refusals(result) if isinstance(one, TooLarge))
    think = settings.think_time.mean
    answer = Answer(engine.label, runs, think, (unloaded.point(),), too_large=too_large)
    if prober.sizes:
        running.check_size(scenario, [model.changed(rate=prober.ceiling, users=None)], runs)
    if unloaded.missed():
        answer = _unmet(answer, prober, unloaded)
    elif prober.sizes:
        answer = _searched(answer, prober)
    if settings.loaded and prober.sizes:
        answer = replace(answer, needs=_needs(answer, prober, unloaded))
    distinct = int(result.succeeded[: prober.unloaded.distinct].sum())
    if targets.timed and isinstance(scenario, Observed) and distinct < fewest_runs("p95"):
        answer = replace(answer, interval=None, few_observed=distinct)
    return _in_its_words(answer, model.setting_name), result


def _in_its_words(answer: Answer, name: Callable[[str], str]) -> Answer:
    """With each limit called what the engine's own users call it."""
    if (needs := answer.needs) and needs.limits:
        needs = replace(needs, limits={name(key): size for key, size in needs.limits.items()})
    return replace(
        answer,
        bottleneck=answer.bottleneck and name(answer.bottleneck),
        next_bottleneck=answer.next_bottleneck and name(answer.next_bottleneck),
        limits=tuple(replace(limit, key=name(limit.key)) for limit in answer.limits),
        needs=needs,
    )


def _unmet(answer: Answer, prober: Prober, unloaded: Probe) -> Answer:
    """A resource is still to blame if a run's own calls queue for it, or are refused."""
    misses = tuple(Miss(one, unloaded.shown(one), unloaded.most[one]) for one in unloaded.missed())

    return replace(answer, rate=0.0, users=0, unmet=misses, bottleneck=_blamed(prober))


def _blamed(prober: Prober) -> str | None:
    """One of the limits that must be raised for a lone run to meet the targets, if that helps."""
    keys = [key for key in prober.sizes if key != load.SLOTS]

    def mends(lifted: list[str]) -> bool:
        freed = prober.resized({key: load.lifted(key) for key in lifted})
        return not freed.afresh().probe(0.0, prober.runs).missed()

    if not keys or not mends(keys):
        return None
    # Lift one more each time. The one with which the targets are met was in the way.
    return next((key for n, key in enumerate(keys[:-1], 1) if mends(keys[:n])), keys[-1])


def _searched(answer: Answer, prober: Prober) -> Answer:
    bracket = rates.highest(prober)
    found, bottleneck = bracket.met, rates.bottleneck(prober, bracket)
    answer = replace(answer, bottleneck=bottleneck, limited_by=rates.limited_by(bracket))
    if not found.rate:  # the targets leave no room for any wait at all
        return replace(answer, rate=0.0, users=0)
    # None of these looks at the probes that another makes, so each can have a core of its own.
    searches: list[Callable[[], object]] = [
        partial(_interval_and_curve, prober, found, bottleneck),
        partial(users.most, prober, found, rates.limited_by(bracket)),
        partial(_next_limit, prober.without(bottleneck), found),
    ]
    (interval, points), most, after = cores.results(searches, _PROBES_LEFT * prober.work)
    values = load.written(prober.engine.settings, prober.sizes)
    return replace(
        answer,
        rate=found.rate,
        interval=interval,
        users=most,
        next_bottleneck=after[0],
        next_rate=after[1],
        points=points,
        knee=_knee(points),
        limits=tuple(
            Limit(key, values[key], round(use, 4), float(f"{prober.full_at(key):.4g}"))
            for key, use in found.use.items()
        ),
    )


def _interval_and_curve(
    prober: Prober, found: Probe, bottleneck: str
) -> tuple[tuple[float, float], tuple[Point, ...]]:
    """The curve comes second, as it shows the probes that the interval took."""
    return rates.interval(prober, found, bottleneck), _curve(prober)


def _next_limit(freed: Prober, found: Probe) -> tuple[str | None, float | None]:
    """What runs out once the bottleneck is lifted, if anything does, and at about what rate."""
    if not freed.sizes:
        return None, None
    after = rates.roughly(freed, min(freed.runs, 2 * rates.rough_runs(freed)))
    return rates.bottleneck(freed, after), max(found.rate, rounded(after.crossing))


def _curve(prober: Prober) -> tuple[Point, ...]:
    """The full probes, and rough ones where those leave the curve open."""
    full, rough, near = prober.made(prober.runs), rates.rough_runs(prober), _APART * prober.ceiling

    def apart(rate: float, probes: list[Probe]) -> bool:
        return all(abs(rate - probe.rate) > near for probe in probes)

    for rate in (rounded(share * prober.ceiling) for share in _CURVE):
        if apart(rate, [*full, *prober.made(rough)]):
            prober.probe(rate, rough)
    probes = {one.rate: one for one in prober.made(rough) if apart(one.rate, full)}
    probes |= {one.rate: one for one in prober.made(prober.runs)}
    # Where the slots cannot keep up, the P95 shows only how many runs were simulated.
    stable = (one for one in probes.values() if "stability" not in one.missed())
    return tuple(one.point() for one in sorted(stable, key=lambda probe: probe.rate))


def _knee(points: tuple[Point, ...]) -> float | None:
    """The point with the most load for its P95, which Kleinrock (1979) calls power."""
    power = {point.rate: point.rate / point.p95 for point in points if point.rate and point.p95}
    return max(power, key=power.__getitem__, default=None)


def _needs(answer: Answer, prober: Prober, unloaded: Probe) -> Needs:
    settings = prober.engine.settings
    # Users ask fastest when they never queue, so limits that carry that rate carry them.
    rate = settings.rate or rounded((settings.users or 0) / max(answer.think + unloaded.mean, 1e-6))
    if answer.too_large:  # those calls take no tokens now, and will from a bucket that holds them
        buckets = {key_of(one.resource, "tokens"): one.largest for one in answer.too_large}
        prober = prober.resized(buckets).afresh()
    if answer.unmet and not answer.bottleneck:
        found = None
    elif (p95 := prober.targets.p95) and 0 < (asking := settings.users or 0) <= prober.most_users:
        found = sizes.smallest(prober, rounded(asking / (answer.think + p95)), asking)
    else:
        found = sizes.smallest(prober, rate)
    limits = load.written(settings, found) if found else None
    carried = (settings.users <= (answer.users or 0)) if settings.users else False
    return Needs(rate, settings.users, limits, carried or rate <= (answer.rate or 0))
