"""What keeps a change to a Dify export from being shown safe, besides the variables it names."""

import pytest

import stepgap
from dify_apps import App

REFUSES = "def main(v0):\n    if v0 != 'x':\n        raise ValueError\n    return {'text': v0}"
THROWS = "function main({v0}) { if (!v0) throw new Error('no'); return {text: v0} }"


def entries(app):
    found = stepgap.advise(app.data, "ready", runs=300).entries
    return [one for one in found if one["kind"] == "together"]


def asked(app):
    """The kinds of question that each entry on running things together has."""
    return [{question["kind"] for question in one["typed_check"]} for one in entries(app)]


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ({"code": REFUSES}, ["first"]),
        ({"code": THROWS, "language": "javascript"}, ["first"]),
        ({}, []),  # nothing reads its result, so all that it can do is fail
    ],
)
def test_a_model_stays_behind_a_check(code, shown):
    # Else it would stream its reply to a user whom the check turns away.
    app = App()
    app.answer("out", app.llm("b", app.code("first", "start", "start", **code)), "b", *shown)
    (entry,) = entries(app)
    assert entry["check"] == ["Is first a check that must pass before b may start?"]


def test_code_that_cannot_stop_the_run_is_no_check():
    app = App()
    app.code("first", "start", "start", code=REFUSES)
    app.nodes[-1]["data"]["error_strategy"] = "default-value"
    app.answer("out", app.llm("b", "first"), "b", "first")
    assert asked(app) == [set()]


def test_a_check_inside_an_iteration_lets_its_items_run_together():
    def fill(start):
        return app.llm("a", app.code("first", start, "each.item", code=REFUSES), "first")

    app = App()
    app.answer("out", app.iteration("each", "start", fill), "each.output")
    (entry,) = entries(app)
    assert entry["safety"] == "shown"
    assert "in order" not in entry["price"]


def test_a_request_whose_result_nothing_reads_may_be_a_check():
    app = App()
    app.answer("out", app.llm("b", app.http("first", "start")), "b")
    assert asked(app) == [{"side_effects", "guard"}]


def test_a_conversation_variable_is_not_saved_before_a_node_that_may_fail():
    app = App()
    saved = app.assign("keep", app.llm("a", "start"), "conversation.x", "start")
    app.answer("out", app.llm("b", saved, "conversation.x"), "a", "b")
    assert asked(app) == [{"side_effects"}]


def test_an_iteration_does_not_run_beside_an_assigner():
    # Some releases write an item's old copy of every conversation variable back when it ends.
    app = App()
    app.assign("keep", app.llm("a", "start"), "conversation.x", "a")
    app.answer("out", parallel(app, "keep"), "each.output")
    assert asked(app) == [{"side_effects"}]


def parallel(app, after):
    def fill(start):
        return app.llm("item", start, "each.item")

    keys = {"iterator_selector": ["start", "items"], "is_parallel": True}
    return app.container("iteration", "each", after, fill, **keys)


def test_an_answer_keeps_the_gate_that_holds_it_behind_another():
    #  start - a - 9 ---- 1    With b right after start, no gate would hold 1, and its id is lower.
    #       \- each - b -/
    app = App()
    app.answer("9", app.llm("a", "start"), "a")
    app.answer("1", ["9", app.llm("b", parallel(app, "start"))], "b", "each.output")
    (entry,) = entries(app)
    assert entry["check"] == ["Does it matter whether 9 or 1 speaks first?"]


def test_a_faster_iteration_may_let_its_answer_overtake_another():
    app = App()
    each = app.iteration("each", "start", lambda start: app.llm("a", start, "each.item"))
    app.answer("9", each, "each.output")
    app.answer("1", app.chooser("if", app.llm("b", "start"), "b") + " true", "b")
    assert asked(app) == [{"answer_order"}]


def test_a_faster_iteration_may_let_a_reader_overtake_an_assigner():
    app = App()
    each = app.iteration("each", "start", lambda start: app.llm("a", start, "each.item"))
    app.assign("keep", app.llm("b", "start"), "conversation.x", "b")
    app.answer("out", app.llm("c", each, "each.output", "conversation.x"), "c")
    assert asked(app) == [{"race"}]


def test_an_answer_on_one_branch_still_speaks_before_the_one_after_the_join():
    app = App()
    app.answer("9", app.chooser("if", "start") + " true")
    each = app.iteration("each", ["9", "if false"], lambda start: app.llm("a", start, "each.item"))
    app.answer("1", each, "each.output")
    assert asked(app) == [set()]
