"""The findings of a report, in sentences computed from its data."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import median

from stepgap.analysis.findings import blamed, too_few
from stepgap.analysis.inequalities import WrongWork
from stepgap.benchmark.study import Study, StudyGroup
from stepgap.reporting import reading, wording
from stepgap.reporting.charts import differences, load
from stepgap.reporting.losses import Loss
from stepgap.reporting.reading import Pairing
from stepgap.reporting.sentences.notes import sentence
from stepgap.statistics import FASTER, SAME, SLOWER, TOO_FEW
from stepgap.text import duration, listed, plural

MAX_PAIRS = 8


def headline(study: Study, losses: list[Loss]) -> str:
    if not losses:
        return "No cell has a latency to judge: each was overloaded, failed or ran the wrong nodes."
    scenarios = {loss.group.scenario for loss in losses}
    if not (costly := [loss for loss in losses if loss.matters]):
        for loss in losses:
            if short := loss.cell.shortfall():
                saves = f"save {duration(loss.seconds) if loss.seconds else 'nothing'}"
                return too_few(short, saves, f" of {_where(loss)}")
        most = max(losses, key=lambda loss: loss.seconds)
        saving = (
            f"at most {_part(most, most.seconds)}, for {_where(most)}"
            if most.seconds
            else "nothing"
        )
        stable = " where the queue is stable" * any(c.figures["overloaded"] for c in study.cells)
        return f"The scheduler is not the problem{stable}: a perfect one would save {saving}."
    worst = costly[0]
    text = f"{_where(worst)} is overloaded, where a perfect engine would keep up."
    if not worst.overloaded:
        text = (
            f"{blamed(worst.cell.engine.settings)} {_where(worst)} {_part(worst, worst.seconds)}."
        )
        text += f" Its longest wait is {worst.longest_wait}."
    count = len({loss.group.scenario for loss in costly})
    lead = (
        f"In {count:,} of {plural(len(scenarios), 'workflow')}, some "
        "engine loses over 2% to a perfect one."
    )
    return f"{lead} {text}" if len(scenarios) > 1 else text


def _where(loss: Loss) -> str:
    return f"{loss.group.title} on {loss.cell.label}"


def _part(loss: Loss, seconds: float) -> str:
    share, whole = (
        seconds / loss.latency,
        f"{_statistic(loss.statistic)} of {duration(loss.latency)}",
    )
    digits = 0 if share >= 0.02 else 1
    return (
        f"{duration(seconds)} ({share:.{digits}%}) of its {whole}"
        + ", going by too few runs" * loss.rough
    )


def findings(study: Study, losses: list[Loss]) -> Iterator[str]:
    limited: dict[str, Loss] = {}
    for loss in sorted(losses, key=lambda loss: (loss.rough, -loss.limits)):
        if loss.limited:
            limited.setdefault(loss.group.scenario, loss)
    for loss in [*limited.values()][:3]:
        yield (
            f"Even on a perfect engine with no worker cap, {loss.group.title} would wait for its "
            "own limits (a map's parallel items, slots or resources). Lifting those as well would "
            f"save {_part(loss, loss.limits)}."
        )
    wrong = (
        f"{g.scenario}: {sentence(n)}"
        for g in study.groups
        for n in g.unfair
        if isinstance(n, WrongWork)
    )
    yield from [*dict.fromkeys(wrong)][:2]
    cases = defaultdict(list)
    for case in (case for group in study.groups for case in reading.pairings(group)):
        cases[case.pair].append(case)
    for own in sorted(cases.values(), key=lambda own: -len(own))[:MAX_PAIRS]:
        yield _one(own[0]) if len(own) == 1 else _many(own)
    for name, groups in loaded(study).items():
        yield f"For {name}, {load.limits(reading.by_rate(groups))}."
    if checks := [case for group in study.groups for case in reading.model_errors(group)]:
        errors, worst = (
            [abs(c["error"]) for c in checks],
            max(checks, key=lambda c: abs(c["error"])),
        )
        yield (
            f"Over {plural(len(errors), 'real cell')}, the models' "
            f"median error is {median(errors):.1%}. "
            f"The worst is {max(errors):.1%}, for {worst['engine']} on {worst['group']}."
        )
    if failing := [(g, c) for g in study.groups for c in g.cells if c.figures["failed"]]:
        share = max(cell.figures["failed"] / cell.figures["runs"] for _, cell in failing)
        names = listed(list(dict.fromkeys(group.scenario for group, _ in failing)), 4)
        yield f"Up to {share:.1%} of the runs of {names} failed, and are in no percentile."
    if guessed := {g.scenario: None for g in study.groups if g.cells[0].figures["assumed_share"]}:
        yield f"The figures for {listed([*guessed], 4)} rest on assumed times, not measured ones."


def loaded(study: Study) -> dict[str, list[StudyGroup]]:
    groups = defaultdict(list)
    for group in study.groups:
        if group.loaded:
            groups[group.scenario].append(group)
    return groups


def _statistic(name: str) -> str:
    return "P95" if name == "p95" else "mean"


def _one(case: Pairing) -> str:
    row, (engine, baseline) = case.row, (cell.label for cell in case.cells)
    verdict, at = row["verdict"], f"at the {_statistic(row['statistic'])}"
    caveat = " More differs than the scheduler: see Fairness." * bool(row["unfair"])
    lead = f"On {case.group.title},"
    if verdict == SAME:
        return f"{lead} {engine} and {baseline} make no practical difference {at}.{caveat}"
    if verdict == TOO_FEW:
        return f"{lead} {plural(row['runs'], 'shared run')} cannot tell {engine} from {baseline}."
    if verdict not in (FASTER, SLOWER):
        return f"{lead} {engine} is not compared with {baseline}: {verdict}."
    low, high = (
        duration(x) for x in sorted(abs(row[f"difference_{end}"]) for end in ("low", "high"))
    )
    interval = f"; 95% interval {low} to {high}" * (low != high)
    size = wording.change(row["ratio"]) if row["baseline_value"] else "from nothing"
    return (
        f"{lead} {engine} is {duration(abs(row['difference']))} {verdict} than {baseline} {at} "
        f"({size}{interval}).{caveat}"
    )


def _many(cases: list[Pairing]) -> str:
    engine, baseline = (cell.label for cell in cases[0].cells)
    text = f"Against {baseline}, {engine} is {differences.tally([case.row for case in cases])}."
    for verdict, pick, word in ((FASTER, min, "best"), (SLOWER, max, "worst")):
        if own := [c for c in cases if c.row["verdict"] == verdict and c.row["ratio"] > 0]:
            case = pick(own, key=lambda case: case.row["ratio"])
            unfair = " (not on equal terms)" * bool(case.row["unfair"])
            text += (
                f" At {word} it takes {_than(case.row['ratio'])}, on {case.group.title}{unfair}."
            )
    return text


def _than(ratio: float) -> str:
    if ratio >= 2:
        return f"{ratio:,.1f} times as long"
    return f"{abs(ratio - 1):.0%} {'longer' if ratio > 1 else 'less time'}"
