"""Exports that `--apply` has rewritten, on real Graphon and a virtual clock."""

import pytest

import stepgap
from dify_apps import App, random_app
from helpers import needs_graphon

pytestmark = needs_graphon


def rewritten(app, tmp_path):
    """The advice on an app, and the text of its copy."""
    (tmp_path / "app.yml").write_text(app.text)
    out = tmp_path / "faster.yml"
    advice = stepgap.advise(tmp_path / "app.yml", "graphon-sim:overhead=off", runs=80, apply=out)
    return advice, out.read_text()


@pytest.mark.parametrize("seed", range(6))
def test_a_random_export_gives_the_same_data_in_the_time_predicted(seed, tmp_path):
    from rewrites import checked

    app = random_app(seed)
    advice, text = rewritten(app, tmp_path)
    for _, real, model in checked(app.text, text, paths=3):
        assert real == pytest.approx(model, abs=1e-5)
    promised = advice.applied.gain.after if advice.applied.made else advice.found.p95
    again = stepgap.compare(tmp_path / "faster.yml", ["graphon-sim:overhead=off"], runs=80)
    assert again.summary.p95[0] == pytest.approx(promised)


def test_answers_keep_their_order_though_the_later_one_has_the_lower_id(tmp_path):
    from real_rewrites import Script, run

    app = App()
    app.answer("9", app.llm("slow", "start"), "slow")
    app.answer("1", app.llm("quick", "9"), "quick")
    _, text = rewritten(app, tmp_path)
    script = Script({"slow": 3, "quick": 1})
    before, after = run(app.text, script), run(text, script)
    assert (before.seconds, after.seconds) == (4, 3)
    assert after.shown == before.shown
    assert after.shown.index("[9]") < after.shown.index("[1]")


def test_the_check_notices_a_node_that_starts_too_soon():
    from rewrites import checked

    right, wrong = App(), App()
    for app, after in ((right, "a"), (wrong, "start")):
        app.llm("a", "start")
        app.answer("out", ["a", app.llm("b", after, "a")], "b")
    with pytest.raises(AssertionError, match="other inputs"):
        next(checked(right.text, wrong.text, paths=1))
