"""The settings that reproduce observed runs, and the time that none explains."""

import pytest

import stepgap
from observed import replayed, run, task

RUNS = range(80)


def chain(number, gaps=(0, 0, 0, 0), late=0):
    """Four nodes of about 1 s in a row, each after a gap."""
    tasks, now = [], 0
    for place, gap in enumerate(gaps):
        start, now = now + gap, now + gap + 1000 + number
        tasks.append(task(f"n{place}", place + 1, start, now, after=[place - 1] if place else []))
    return run(*tasks, late=late)


def capped(number):
    """Six items of about 1 s, two at a time."""
    time = 1000 + number
    return run(*(task("item", 1, n // 2 * time, (n // 2 + 1) * time, sent=n) for n in range(6)))


def kinds(result, engine):
    return [finding.kind for finding in result.typed_findings[engine]]


def test_runs_that_the_plain_model_reproduces_get_no_setting_and_clear_the_scheduler():
    result = stepgap.compare(replayed(*map(chain, RUNS)))
    fit = result.to_dict()["fit"]
    assert [one.engine.label for one in result.results] == ["recorded", "langgraph-sim", "ready"]
    assert (fit["engine"], fit["reproduced"], fit["unexplained"]) == ("langgraph-sim", True, 0)
    assert 0 < fit["p50_error"] < 0.002  # the model's own overhead, which these runs lack
    assert kinds(result, "recorded") == ["cleared"]


def test_a_cap_is_found_and_priced_and_reaches_only_the_engine_that_had_it():
    result = stepgap.compare(replayed(*map(capped, RUNS)))
    data = result.to_dict()
    recorded, model, ready = data["engines"]
    assert (data["fit"]["engine"], data["fit"]["reproduced"]) == ("langgraph-sim:workers=2", True)
    assert model["latency"]["mean"] == pytest.approx(3 * 1.0395, rel=0.005)
    assert ready["latency"]["mean"] == pytest.approx(1.0395)
    assert recorded["critical_path"]["queue"] == pytest.approx(2 * 1.0395, rel=0.005)
    (cost,) = result.typed_findings["recorded"]
    assert (cost.rule, cost.all_runs.mean.seconds) == ("workers", pytest.approx(2.079, rel=0.005))


def test_a_setting_that_the_user_gives_is_a_change_and_leaves_the_fit_alone():
    data = stepgap.compare(replayed(*map(capped, RUNS)), ["langgraph-sim:workers=3"]).to_dict()
    assert data["fit"]["engine"] == "langgraph-sim:workers=2"
    assert data["engines"][0]["latency"]["mean"] == pytest.approx(2 * 1.0395, rel=0.005)


@pytest.mark.parametrize("durability", ["sync", "async"])
def test_slow_writes_of_the_real_engine_are_found_with_their_durability(durability):
    time = {"uniform": ["10ms", "400ms"]}
    nodes = {f"n{n}": {"time": time, "after": [f"n{n - 1}"] if n else []} for n in range(4)}
    engine = f"langgraph:clock=virtual,persist=200ms,durability={durability}"
    real = stepgap.compare({"nodes": nodes}, [engine], runs=20)
    runs = []
    for (_, own), latency in zip(real.attempts.groupby("run"), real.runs.latency, strict=True):
        tasks = [
            task(row.node, n + 1, row.start * 1000, row.finish * 1000, after=[n - 1] if n else [])
            for n, row in enumerate(own.itertuples())
        ]
        runs.append(run(*tasks, late=(latency - own.finish.max()) * 1000))
    (recorded,) = stepgap.compare(replayed(*runs), ["recorded"]).results
    settings = recorded.engine.model().settings
    assert (settings.durability, settings.persist) == (durability, pytest.approx(0.2, rel=0.02))
    assert recorded.critical_path.get("unexplained", 0) < 0.01


def stepped(gap, stalls=0):
    """Ten nodes of 50 ms, each `gap` after the last. The first few are 4 ms later still."""
    tasks, now = [], 0
    for place in range(10):
        now += gap + 4 * (place < stalls)
        tasks.append(task(f"n{place}", place + 1, now, now := now + 50, after=range(place)[-1:]))
    return stepgap.compare(replayed(*[run(*tasks)] * 20), ["recorded", "langgraph-sim"]).to_dict()


STEP = (175 + 120 + 530) / 1000  # the built-in cost of a step after a long sleep, in ms


def test_a_steady_delay_of_every_step_is_found_and_stalls_beside_it_stay_unexplained():
    assert stepped(STEP)["fit"]["engine"] == "langgraph-sim"
    steady, stalled = stepped(STEP + 2)["fit"], stepped(STEP + 2, stalls=3)["fit"]
    assert steady["engine"] == stalled["engine"] == "langgraph-sim:per_step=2ms"
    assert abs(steady["p50_error"]) < 0.01
    assert stalled["p50_error"] - steady["p50_error"] == pytest.approx(-12 / 540, abs=0.001)


def test_a_delay_too_long_for_a_tracer_is_not_called_overhead():
    assert "per_step" not in stepped(STEP + 6)["fit"]["engine"]
    assert stepped(STEP, stalls=4)["fit"]["engine"] == "langgraph-sim"


def test_per_step_is_overhead():
    chain = {"nodes": {"a": {"time": "1s"}, "b": {"time": "1s", "after": ["a"]}}}
    plain, slower = stepgap.compare(chain, ["langgraph-sim", "langgraph-sim:per_step=2ms"]).results
    # Entering the graph, two steps, and the half step that finds nothing more to do.
    added = slower.critical_path["overhead"] - plain.critical_path["overhead"]
    assert added == pytest.approx(3.5 * 0.002)
    with pytest.raises(stepgap.InputError, match="per_step"):
        stepgap.compare(chain, ["langgraph-sim:per_step=2ms,overhead=off"])


STALLS = {
    "at the start": {"gaps": (10_000, 0, 0, 0)},
    "in the middle": {"gaps": (0, 0, 10_000, 0)},
    "at the end": {"late": 10_000},
}


@pytest.mark.parametrize("where", STALLS)
def test_a_stall_is_unexplained_and_models_carry_it_but_ideal_engines_do_not(where):
    scenario = replayed(*(chain(number, **STALLS[where]) for number in RUNS))
    result = stepgap.compare(scenario, ["recorded", "langgraph-sim", "graphon-sim", "pregel"])
    data = result.to_dict()
    assert (data["fit"]["engine"], data["fit"]["reproduced"]) == ("langgraph-sim", False)
    assert data["fit"]["p50_error"] == pytest.approx(-10 / 14.156, abs=0.001)
    for entry, left in zip(data["engines"], [10, 10, 10, 0], strict=True):
        assert entry["latency"]["mean"] == pytest.approx(4.158 + left, abs=0.01)
        assert entry["critical_path"].get("unexplained", 0) == pytest.approx(left, abs=0.01)
    assert (
        kinds(result, "recorded") == kinds(result, "langgraph-sim") == ["unexplained", "undecided"]
    )
    assert result.typed_findings["pregel"][0].shortfall.doubt == "fit"
    (unequal,) = (note for note in result.typed_notes if note.kind == "unequal")
    assert (unequal.aspect, unequal.parties[1].engines) == ("unexplained", ("pregel",))


def test_unexplained_time_holds_a_slot_under_load():
    scenario = replayed(*(chain(number, late=10_000) for number in RUNS))
    data = stepgap.compare(scenario, ["langgraph-sim:rate=0.05,slots=1"], runs=2000).to_dict()
    assert data["engines"][0]["load"]["use"]["slots"] == pytest.approx(0.05 * 14.158, rel=0.01)


def test_unexplained_time_stays_in_the_advice_and_leads_its_headline():
    advice = stepgap.advise(replayed(*(chain(0, late=10_000) for _ in RUNS)))
    data, headline = advice.to_dict(), advice.typed_headline
    assert (data["p95"], data["perfect_p95"]) == (14, pytest.approx(14, abs=0.01))
    assert data["advice"][0]["p95_after"] == pytest.approx(13.8, abs=0.001)
    assert advice.headline.startswith("10.0 s (71%) of a run is unexplained")
    assert headline.shortfall.doubt == "fit" and headline.culprit.waiting < 0.01


def test_a_model_that_is_slower_than_the_runs_does_not_reproduce_them():
    tasks = [
        task(f"n{n}", n + 1, n / 10, (n + 1) / 10, after=[n - 1] if n else []) for n in range(5)
    ]
    result = stepgap.compare(replayed(*[run(*tasks)] * 80))
    fit = result.to_dict()["fit"]
    assert fit["p50_error"] > 1 and not fit["reproduced"] and fit["unexplained"] == 0
    assert "cleared" not in kinds(result, "recorded")
