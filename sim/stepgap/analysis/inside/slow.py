"""Why the slow runs are slow: the slowest 5% against the middle 20%, among runs that succeeded.

Slow runs are picked for being slow, so nearly everything in them takes a little longer than usual.
A suspect is therefore named only if it stands out, and in several runs:

- A slow run *shows* a suspect that makes up a third of its extra time, and that is larger there
  than in nine of ten median runs.
- A suspect is a *cause* if surely over a fifth of slow runs show it (a binomial test at 5%), or
  if most of them do and it is three quarters of their extra time.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from math import ceil
from typing import NamedTuple, TypeVar

from stepgap.analysis.inside import verdicts
from stepgap.analysis.inside.blame import Group, Profile, Suspect, Way, blame
from stepgap.analysis.inside.calls import MICROSECONDS
from stepgap.analysis.inside.spent import FOLDED, Path, Site, Use
from stepgap.analysis.statistics import fewest_runs
from stepgap.workload.observed_runs import CallKind, ObservedRun

T = TypeVar("T")

SLOWEST, MIDDLE = 0.05, 0.2  # shares of the runs
ALIKE = 1.1  # slow runs within this factor of the median ones need no explanation
_PART_OF_A_RUN = 1 / 3
_ABOVE_USUAL = 0.9
_PART_OF_THE_RUNS, _BY_CHANCE = 0.2, 0.05
_NEARLY_ALL = 0.75
_MINOR = 0.1  # a site with less than this share of a cause's time is left out of its figures
_TRACES = 3


class _Case(NamedTuple):
    """A slow run that shows a suspect."""

    profile: Profile
    sites: dict[Site, float]
    time: float  # that the suspect added


def why_slow(runs: Sequence[ObservedRun]) -> verdicts.SlowRuns:
    """What sets the slowest runs apart from the median ones, or why that cannot be said."""
    ranked = sorted((run for run in runs if run.succeeded), key=lambda run: run.latency)
    if len(ranked) < (needed := fewest_runs("p95")):
        return verdicts.TooFew(len(ranked), needed)
    below = round(len(ranked) * (1 - MIDDLE) / 2)
    middle = [*map(Profile.of, ranked[below:-below])]
    slowest = [*map(Profile.of, ranked[::-1][: ceil(round(len(ranked) * SLOWEST, 6))])]
    usual = Group(middle)
    slow = sum(one.run.latency for one in slowest) / len(slowest)
    figures = len(ranked), len(slowest), _seconds(slow), _seconds(usual.latency)
    if slow <= usual.latency * ALIKE:
        return verdicts.Alike(*figures)
    causes = [
        cause
        for suspect, cases in _cases(slowest, middle, usual).items()
        if (cause := _cause(suspect, cases, usual)) and _stands_out(cause.effect, len(slowest))
    ]
    causes.sort(key=lambda cause: -cause.effect.runs * cause.effect.share)
    traces = tuple(trace for one in slowest[:_TRACES] for trace in one.run.trace_ids[:1])
    return verdicts.Contrast(*figures, tuple(causes), traces)


def _stands_out(effect: verdicts.Effect, slow_runs: int) -> bool:
    """Whether enough of the slow runs show a suspect that other runs would show it too."""
    from scipy.special import bdtrc  # the chance of more than so many successes

    if effect.runs > slow_runs / 2 and effect.share >= _NEARLY_ALL:
        return True
    return bool(bdtrc(effect.runs - 1, slow_runs, _PART_OF_THE_RUNS) < _BY_CHANCE)


def _cases(
    slowest: list[Profile], middle: list[Profile], usual: Group
) -> dict[Suspect, list[_Case]]:
    """For each suspect, the slow runs that show it."""
    ordinary = _ordinary(middle, usual)
    cases = defaultdict(list)
    for profile in slowest:
        if (extra := profile.run.latency - usual.latency) <= 0:
            continue
        blamed = blame(profile, usual)
        times = {suspect: sum(sites.values()) for suspect, sites in blamed.items()}
        # What the run saved elsewhere comes off every suspect alike, so none explains over 100%.
        scale = extra / max(sum(times.values()), extra)
        for suspect, time in times.items():
            if time * scale >= _PART_OF_A_RUN * extra and time > ordinary.get(suspect, 0):
                cases[suspect].append(_Case(profile, blamed[suspect], time * scale))
    return cases


def _ordinary(middle: list[Profile], usual: Group) -> dict[Suspect, float]:
    """For each suspect, the time that it stays within in nine of ten median runs."""
    times = defaultdict(list)
    for profile in middle:
        for suspect, sites in blame(profile, usual).items():
            times[suspect].append(sum(sites.values()))
    above = len(middle) - ceil(_ABOVE_USUAL * len(middle))
    return {key: sorted(own)[-1 - above] for key, own in times.items() if len(own) > above}


def _cause(suspect: Suspect, cases: list[_Case], usual: Group) -> verdicts.Cause | None:
    """A suspect with the figures that bear it out."""
    slow = Group([case.profile for case in cases])
    added = sum(case.time for case in cases) / len(cases)
    share = round(added / (slow.latency - usual.latency), 4)
    effect = verdicts.Effect(len(cases), _seconds(added), share)
    shares = _shares(item for case in cases for item in case.sites.items())
    largest = max(shares.values())
    sites = [site for site, part in shares.items() if part >= _MINOR * largest]
    match suspect.way:
        case Way.SLOWER:
            count = sum(slow.waited[site][0] for site in sites)
            took = sum(slow.waited[site][1] for site in sites)
            usually = sum(slow.waited[site][0] * (usual.time_of_one(site) or 0) for site in sites)
            times = _seconds(took / count), _seconds(usually / count)
            return verdicts.Slower(_subject(sites), *times, effect)
        case Way.MORE:
            if (items := Site(suspect.path, Use.ITEMS)) in slow.done:
                sites = [items]
            return verdicts.More(_subject(sites), *_visits(sites, slow, usual), effect)
        case Way.RETRIES:
            failures = {site._replace(use=Use.FAILURE) for site in sites}
            waiting = round(sum(shares[site] for site in shares if site.use is Use.BACKOFF), 4)
            counts = _visits(failures, slow, usual)
            return verdicts.Retries(_subject(sites), *counts, waiting, effect)
        case Way.ROUNDS:
            return _rounds(suspect.path, slow, usual, effect)
        case Way.ROUTE:
            nodes = _shares((_name(usual.turn_off(s.path) or ()), p) for s, p in shares.items())
            call = _most((site.call, part) for site, part in shares.items())
            mostly = _subject([site for site in shares if site.call == call]) if call else None
            return verdicts.Route(tuple(nodes), mostly, effect)
        case Way.BETWEEN | Way.PERSON:
            return _waits(shares, slow, usual, effect)


def _rounds(
    graph: Path, slow: Group, usual: Group, effect: verdicts.Effect
) -> verdicts.Cause | None:
    """Rounds are counted at the node that gained the most passes.

    An agent's model and tools gain equally. The tools, with one pass fewer, are its rounds.
    """

    def gain(node: str) -> tuple[float, float]:
        rounds = slow.rounds(graph, node)
        return round(rounds - usual.rounds(graph, node), 6), -rounds

    nodes = sorted(node for own, node in slow.passes if own == graph and node != FOLDED)
    nodes = [node for node in nodes if slow.rounds(graph, node) > max(usual.rounds(graph, node), 1)]
    if not nodes:
        return None
    node = max(nodes, key=gain)
    counts = round(slow.rounds(graph, node), 2), round(usual.rounds(graph, node), 2)
    return verdicts.Rounds(graph[-1] if graph else None, node, *counts, effect)


def _waits(
    shares: dict[Site, float], slow: Group, usual: Group, effect: verdicts.Effect
) -> verdicts.Waits:
    use = next(iter(shares)).use

    def waited(group: Group) -> float:
        return _seconds(sum(group.time_waited(site) for site in group.waited if site.use is use))

    if use is Use.PERSON:
        return verdicts.Waits("person", None, waited(slow), waited(usual), effect)
    # A graph's path also holds the wait at its end, which is in front of no node.
    nodes = ((() if s.path in slow.entered else s.path[-1:], part) for s, part in shares.items())
    before = _name(_most(nodes) or ()) or None
    return verdicts.Waits("between", before, waited(slow), waited(usual), effect)


def _subject(sites: list[Site]) -> verdicts.Subject:
    """What these sites have in common: one model or tool, or one node."""
    path, _, call = sites[0]
    if call:
        nodes = tuple(dict.fromkeys(filter(None, (_name(site.path) for site in sites))))
        return verdicts.Subject("model" if call[0] is CallKind.MODEL else "tool", call[1], nodes)
    if path[-1:] == (FOLDED,):
        return verdicts.Subject("middleware", "")
    return verdicts.Subject("node", _name(path))


def _name(path: Path) -> str:
    """A node with the graph that it is in, as in "researcher/tools". Middleware has no name."""
    names = [name for name in dict.fromkeys(reversed(path)) if name != FOLDED]
    return "/".join(names[1::-1])


def _visits(sites: Iterable[Site], slow: Group, usual: Group) -> tuple[float, float]:
    sites = list(sites)
    return round(sum(map(slow.visits, sites)), 2), round(sum(map(usual.visits, sites)), 2)


def _shares(times: Iterable[tuple[T, float]]) -> dict[T, float]:
    """Each key's part of the total, the largest first."""
    sums: dict[T, float] = defaultdict(float)
    for key, time in times:
        sums[key] += time
    total = sum(sums.values())
    return {key: time / total for key, time in Counter(sums).most_common()}


def _most(times: Iterable[tuple[T, float]]) -> T | None:
    """The key that has over half of the total, if one does."""
    key, share = next(iter(_shares(times).items()))
    return key if share > 0.5 else None


def _seconds(microseconds: float) -> float:
    return round(microseconds / MICROSECONDS, 6)
