"""What differs between compared engines, other than their schedulers."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from stepgap.analysis.results import Result
from stepgap.engines import Engine
from stepgap.scenario.graph import Scenario
from stepgap.text import duration, plural


def notes(scenario: Scenario, results: Sequence[Result]) -> list[str]:
    engines = [result.engine for result in results]

    def cap(engine: Engine) -> str:
        slots = engine.settings.slots()
        # A cap that the graph is too small to reach is no difference.
        if slots is None or (slots >= len(scenario.nodes) - 1 and engine.settings.workers is None):
            return "no cap"
        if engine.real and any(node.children for node in scenario.root.children):
            return f"{slots} in each group, where a group takes one of its parent's"
        return f"{slots} at once"

    def order(engine: Engine) -> str:
        return "name order" if engine.real else "file order"

    checks: dict[str, Callable[[Engine], str]] = {
        "Worker caps differ": cap,
        "The work differs": lambda engine: f"times x {engine.settings.scale:g}",
        "Dispatcher time differs": lambda e: (
            duration(e.settings.dispatch) if e.settings.dispatch else "none"
        ),
    }
    names = [[child.name for child in node.children] for node in scenario.nodes]
    if any(cap(engine) != "no cap" for engine in engines) and any(n != sorted(n) for n in names):
        checks["Waiting tasks start in different orders"] = order
    found = [_difference(title, engines, check) for title, check in checks.items()]
    return [note for note in (*found, _shared_runs(scenario, results)) if note]


def _difference(title: str, engines: list[Engine], describe: Callable[[Engine], str]) -> str:
    sides = defaultdict(list)
    for engine in engines:
        sides[describe(engine)].append(engine.label)
    listed = "; ".join(f"{value} ({', '.join(labels)})" for value, labels in sides.items())
    return f"{title}: {listed}." if len(sides) > 1 else ""


def _shared_runs(scenario: Scenario, results: Sequence[Result]) -> str:
    """Figures from different numbers of random runs are not paired, so give some that are."""
    shared = min(result.runs for result in results)
    if not scenario.random or all(result.runs == shared for result in results):
        return ""
    means = (f"{r.engine.label} {r.seconds('latency')[:shared].mean():.3f} s" for r in results)
    runs = plural(shared, "run")
    return f"Run counts differ. Mean latency on the {runs} they share: {', '.join(means)}."
