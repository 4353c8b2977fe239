"""The sentences of a check."""

from collections.abc import Iterator

from stepgap.analysis.statistics import fewest_runs
from stepgap.checking.verdicts import (
    Caveat,
    Change,
    Judged,
    Limit,
    NodeChange,
    Obstacle,
    Side,
    Timing,
    Verdict,
)
from stepgap.checking.work import Count
from stepgap.text import duration, listed, plural, quote, shorten

VERDICTS = {
    Verdict.PASS: "Pass",
    Verdict.UNDECIDED: "Cannot tell",
    Verdict.REGRESSION: "Regression",
}
MARKS = {Verdict.PASS: "", Verdict.UNDECIDED: "in doubt", Verdict.REGRESSION: "regression"}
COUNTS = {count: count.value.replace("_", " ") for count in Count}

_SIDES = {"new": "the new side", "baseline": "the baseline"}
_MOST_NODES = 3


def _percent(share: float, allowed: float, sign: str = "") -> str:
    """Whole, unless that would hide which side of the allowance it lies on."""
    whole = round(100 * share)
    if whole == round(100 * allowed) and round(100 * share, 1) != whole:
        return f"{100 * share:{sign}.1f}"
    return f"{whole:{sign},}" if whole else "0"


def change(one: Change, allowed: float) -> str:
    """+31% (18 to 44), with no interval where the figure is exact."""
    low, high = _percent(one.low, allowed), _percent(one.high, allowed)
    return f"{_percent(one.change, allowed, '+')}%" + (f" ({low} to {high})" if low != high else "")


def mean(count: float) -> str:
    """The mean of a count: 3, 3.4 or 0.02."""
    return f"{count:,.0f}" if count >= 100 else f"{round(count, 2):.3g}"


def headline(judged: Judged) -> str:
    """What changed, as clauses: "P95 +31% (18 to 44); model calls in a row went from 3 to 4"."""
    clauses = [*_timed(judged.latency, "", judged.max_slower)]
    if judged.first_output and judged.first_output.verdict is not Verdict.PASS:
        clauses += _timed(judged.first_output, "first output ", judged.max_slower)
    if failures := _failures(judged):
        # First, since any time that follows covers only the runs that were left.
        clauses = [failures, *clauses]
        clauses[1:2] = [f"in the rest, {clause}" for clause in clauses[1:2]]
    if judged.limit:
        clauses += _limit(judged.limit)
    changed = sorted((c for c in judged.counts if c.changed), key=lambda c: not MARKS[c.verdict])
    for one in changed[: 1 if changed and changed[0].count is Count.MODELS_IN_A_ROW else 2]:
        clauses.append(f"{COUNTS[one.count]} went from {mean(one.baseline)} to {mean(one.new)}")
    clauses += (_obstacle(one, judged) for one in judged.obstacles)
    if any(one.reason == "few_runs" for one in judged.obstacles):
        clauses.append(f"a P95 needs {fewest_runs('p95')} runs")
    return "; ".join(dict.fromkeys(clauses))


def _timed(timing: Timing | None, prefix: str, allowed: float) -> Iterator[str]:
    """The P95, and the view that decided if the P95 alone did not."""
    if not timing:
        return
    if timing.p95:
        yield f"{prefix}P95 {change(timing.p95, allowed)}"
        if timing.p95.verdict is timing.verdict:
            return
    for what, one in (("a typical run", timing.typical), ("the heaviest runs", timing.heaviest)):
        if one and one.verdict is timing.verdict:
            yield f"{prefix}{'in ' if prefix else ''}{what} {change(one, allowed)}"
            return


def _failures(judged: Judged) -> str | None:
    new, old = judged.new, judged.baseline
    if not old or new.failed * old.runs <= old.failed * new.runs:
        return None
    if new.runs == old.runs:
        return f"failed runs went from {old.failed:,} to {new.failed:,} of {new.runs:,}"
    return f"failed runs went from {old.failed:,} of {old.runs:,} to {new.failed:,} of {new.runs:,}"


def _limit(limit: Limit) -> Iterator[str]:
    most = f"the limit of {duration(limit.limit)}"
    failed = f"{limit.failed:,} of {plural(limit.runs, 'run')} failed"
    if limit.failed and limit.verdict is not Verdict.PASS:
        yield f"{failed}, and {limit.over:,} more went over {most}"
    elif limit.p95 is not None:
        where = "within" if limit.verdict is Verdict.PASS else "over"
        yield f"P95 {duration(limit.p95)}, {where} {most}"
        if limit.failed:
            yield failed
    elif limit.over:
        yield f"{limit.over:,} of {plural(limit.runs, 'run')} went over {most}"


def _obstacle(obstacle: Obstacle, judged: Judged) -> str:
    side = judged.baseline if judged.baseline and obstacle.side == "baseline" else judged.new
    who = _SIDES[obstacle.side] if judged.baseline else quote(side.name)
    if obstacle.reason == "overloaded":
        return f"{who} is overloaded, so it has no P95"
    if obstacle.reason == "guessed":
        return f"the times of {who} are assumed, not measured"
    runs = plural(side.runs - side.failed, "successful run" if side.failed else "run")
    return f"{who} has {runs}"


def explanations(judged: Judged) -> Iterator[str]:
    """Why the verdict is what it is, where to look, and what was not compared."""
    yield from _reasons(judged)
    if judged.nodes:
        more = len(judged.nodes[_MOST_NODES:])
        shown = [*map(_node, judged.nodes[:_MOST_NODES]), *[f"{more:,} more changed"][:more]]
        yield f"Nodes: {'; '.join(shown)}."
    yield from dict.fromkeys(_caveat(one, judged) for one in judged.caveats)


def _reasons(judged: Judged) -> Iterator[str]:
    allowance = judged.max_slower
    allowed = f"the {100 * allowance:g}% allowed"
    timings = [one for one in (judged.latency, judged.first_output) if one]
    slower = [one for one in timings if one.verdict is Verdict.REGRESSION]
    undecided = judged.verdict is Verdict.UNDECIDED
    proven = [one.p95 for one in slower if one.p95 and one.p95.verdict is Verdict.REGRESSION]
    if len(proven) < len(slower):
        yield (
            "The P95 rests on too few runs to show it alone, but runs are slower by more than "
            f"{allowed}, and nothing shows that the slowest were spared."
        )
    if any(p95.low <= allowance for p95 in proven):
        yield "The P95's interval is wide, but the slowest runs are new ones too often for chance."
    if not slower and (risen := [COUNTS[c.count] for c in judged.counts if MARKS[c.verdict]]):
        yield (
            f"The clock can neither show nor rule out a slowdown, so the counts decide: "
            f"{listed(risen)} rose by more than {allowed}, on any machine."
        )
    if slower and judged.counts and not any(one.changed for one in judged.counts):
        hint = "" if judged.new.engine else " A slower machine or provider would look the same."
        yield f"No count changed beyond doubt.{hint}"
    if judged.failures is Verdict.REGRESSION:
        yield "More runs fail, beyond doubt. Times cover only the runs that succeeded."
    if judged.failures is Verdict.UNDECIDED:
        yield "The failures may be chance, but they are enough to hide a slower P95."
    if undecided and any(one.verdict is Verdict.UNDECIDED for one in timings):
        yield f"It looks slower than {allowed}, but not beyond doubt. More runs will settle it."
    if (limit := judged.limit) and limit.verdict is Verdict.UNDECIDED and limit.p95 is not None:
        yield (
            f"{limit.over + limit.failed:,} of {limit.runs:,} runs missed the limit, where 5% may. "
            "That could be chance, and more runs will settle it."
        )
    if any(one.reason == "guessed" for one in judged.obstacles):
        yield "Give the app's logs with --timings, and the baseline's with --baseline-timings."
    latency = judged.latency
    if judged.verdict is Verdict.PASS and latency and latency.p95 and latency.p95.high > allowance:
        yield (
            f"No slowdown past {allowed} is beyond doubt. The slowest runs are few, so the P95 "
            f"could be up to {latency.p95.high:.0%} slower unseen. More runs narrow that."
        )


def _node(one: NodeChange) -> str:
    name = quote(one.node)
    if one.baseline is None:
        return f"{name} is new, and takes {duration(one.new or 0)}"
    if one.new is None:
        return f"{name} no longer runs"
    return f"{name} went from {duration(one.baseline)} to {duration(one.new)}"


def _caveat(caveat: Caveat, judged: Judged) -> str:
    side = _SIDES[caveat.side or "new"]
    if caveat.about == "remark":
        return f"On {side}: {caveat.text}" if judged.baseline else caveat.text
    return {
        "output_unseen": (
            f"First output was not compared: {side} shows it in too few runs. Either it does not "
            "stream, or its source does not record first tokens."
        ),
        "output_lost": "More runs show nothing before they end. Their end counts as first output.",
        "counts_differ": "Counts were not compared: only one side's come from traced calls.",
        "pauses": "Waits for a person are left out of the times.",
        "guessed": "Times are assumed on both sides, so this compares the graphs alone.",
    }[caveat.about]


def footer(judged: Judged) -> str:
    """What was compared, and how to read the figures."""
    if not judged.baseline:
        return f"Checked: {_side(judged.new)}."
    text = (
        f"New: {_side(judged.new)}. Baseline: {_side(judged.baseline)}. "
        f"Allowed: {100 * judged.max_slower:g}% slower."
    )
    if judged.counts:
        text += " Counts are means over the successful runs."
    if judged.latency and not (judged.new.exact and judged.baseline.exact):
        text += " Brackets hold the interval of a change."
        if judged.latency.equal_work:
            text += " A typical run's change allows for how much work each run had."
    return text


def _side(side: Side) -> str:
    runs = "the same in every run" if side.exact else plural(side.runs, "run")
    engine = f" on {side.engine}" if side.engine else ""
    return f"{shorten(side.name, 60)}{engine}, {runs}"
