"""Files as people type them, and bad input."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stepgap
from helpers import VIRTUAL, latency, spans

CLEAN = "nodes:\n  A: {time: 500ms}\n  B: {time: 2s, after: A}\n"
AS_JSON = {"nodes": {"A": {"time": 0.5, "label": "😀"}, "B": {"time": 2, "after": ["A"]}}}
SAMPLES = Path(__file__).parents[2] / "shared" / "samples" / "wfformat"


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("500ms", "500 ms").replace("2s", "2 Seconds"),
        CLEAN.replace("500ms", "5e-1").replace("2s", "２秒"),
        CLEAN.replace("500ms", ".5\u00a0s").replace("after: A", "after: [A, A]"),
        f"%YAML 1.2\n---\n{CLEAN}settings:\n---\n",
        "nodes:\n  B:\n    time: 2s\n    after:\n      - A\n  A:\n    time: 0.5\n    after:\n",
        "nodes:\n  A: &a {time: 0.5, label: x}\n  B: {<<: *a, time: 2s, after: A}\n",
    ],
)
def test_other_spellings_give_the_same_result(write, content):
    assert spans(write(content), "ready") == {"A": (0, 0.5), "B": (0.5, 2.5)}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json(write, encoding):
    path = write(json.dumps(AS_JSON, indent="\t").encode(encoding), "flow.JSON")
    assert spans(path, "ready") == {"A": (0, 0.5), "B": (0.5, 2.5)}


@pytest.mark.parametrize("engine", ["ready", VIRTUAL])
def test_names_stay_as_typed(write, engine):
    names = ["007", "1.10", "1.1", "true", "no", "检索", "step 1.5", "a:b|c", "__start__", "done"]
    lines = [
        "nodes:",
        "  ok?:",
        "    choose: {yes: 1, no: 0}",
        "  never: {after: ok?.no}",
        "  bare:",
    ]
    for name, before in zip(names, ["ok?.yes", *names], strict=False):
        lines += [f"  {name}:", "    time: 1", f"    after: {before}"]
    expected = {name: (place, place + 1) for place, name in enumerate(names)}
    assert spans(write("\n".join(lines)), engine) == {"ok?": (0, 0), "bare": (0, 0), **expected}


def test_dots_in_both_a_name_and_its_option(write):
    text = "nodes:\n  v1.2: {choose: {0.5: 100%, x: 0}}\n  B: {time: 1, after: v1.2.0.5}"
    assert latency(write(text), "ready") == 1


def test_a_dict_is_copied_and_may_hold_numpy_values(tmp_path):
    data = {"nodes": {np.int64(7): {"time": {"samples": pd.Series([1.0, 1.0])}}}}
    comparison = stepgap.compare(data, ["ready"], settings={"scale": 2})
    data["nodes"][7]["time"] = 9
    comparison.save(tmp_path)
    assert spans(tmp_path / "scenario.json", "ready") == {"7": (0, 2)}


@pytest.mark.parametrize(
    "call",
    [{"scenario": None}, {"engines": [("ready", {})]}, {"settings": "workers=2"}, {"runs": 1.5}],
)
def test_bad_arguments_in_python(call):
    with pytest.raises(stepgap.InputError):
        stepgap.compare(**{"scenario": "3s-vs-4s"} | call)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40))


@pytest.mark.parametrize(
    ("text", "line", "cause", "fix"),
    [
        ("", 1, "empty", "nodes:"),
        ("# only a comment\n", 1, "empty", "nodes:"),
        ("name: x\n", 1, "'nodes' is missing", "add"),
        ("nodes:\n", 1, "one or more", "indent"),
        ("nodes:\n- A\n- B", 1, "a list", "no leading dash"),
        ("nodes:\n  A: {after: B}\n  B: {after: A}", 2, "cycle: A -> B -> A", "remove"),
        ("nodes:\n  A: {after: A}", 2, "cycle: A -> A", "remove"),
        ("nodes:\n  fetch:\n  B:\n    after:\n    - fetch\n    - fecth", 6, "'fecth'", "'fetch'?"),
        ("nodes:\n  A:\n  B:\n  C:\n    after: A, B", 5, "unknown node", "[A, B]"),
        ("nodes:\n  Q: {choose: [yes, no]}\n  B: {after: Q.yse}", 3, "no option 'yse'", "'yes'?"),
        ("nodes:\n  Q: {choose: [a]}\n  Q.a:\n  B: {after: Q.a}", 4, "could mean", "rename"),
        ("nodes:\n  A:\n  G:\n    nodes:\n      B: {after: A}", 5, "unknown node", "on 'G'"),
        ("nodes:\n  G: {nodes: {A: }}\n  B: {after: G/A}", 3, "unknown node", "group 'G'"),
        ("nodes:\n  G: {nodes: {A: }}\n  G/A:", 2, "both be reported", "rename"),
        ("nodes:\n  G:\n    nodes: {A: }\n    time: 1s", 4, "group cannot", "move"),
        ("nodes:\n  A:\n    tmie: 1s", 3, "unknown key 'tmie'", "'time'?"),
        ("nodes:\n  A: {depends_on: B}", 2, "unknown key", "'after'?"),
        ("nodes:\n  A: {time:1s}", 2, "unknown key", "space"),
        ("nodes:\n  A: 1s", 2, "expected keys", "{time: 1s"),
        ("nodes:\n  A:\n  B:\n  A:", 4, "also on line 2", "rename"),
        ("nodes:\n  A:\n    time: 1\n    time: 2", 4, "'time' is repeated", "remove"),
        ("nodes:\n  A:\n    time: -1s", 3, "negative", "0 or more"),
        ("nodes:\n  A: {time: .nan}", 2, "not a time", "250ms"),
        ("nodes:\n  A: {time: 1e999}", 2, "not a time", "250ms"),
        ("nodes:\n  A: {time: 1m}", 2, "not a time", "2min"),
        ("nodes:\n  A:\n    time: 1,5s", 3, "not a time", "point"),
        ("nodes:\n  A:\n    time:\n      p50: 2s\n      p95: 1s", 5, "below p50", "swap"),
        ("nodes:\n  A: {time: {p50: 1s}}", 2, "whole distribution", "p95"),
        ("nodes:\n  A: {time: {uniform: [2s, 1s]}}", 2, "lowest", "[1s, 2s]"),
        ("nodes:\n  A:\n    time:\n      samples:\n      - 1\n      - x", 6, "not a time", "1.5s"),
        ("nodes:\n  A: {choose: {a: 0}}", 2, "every weight is 0", "above 0"),
        ("nodes: {A: }\nsettings:\n  workers: 0", 3, "1 or more", "whole number"),
        ("nodes: {A: }\nsettings:\n  mode: threads", 3, "'threads'", "'async' or 'sync'"),
        ("nodes:\n\tA: {}", 2, "not valid YAML", "tabs"),
        ("nodes:\n  A: {time: 1s\n  B: {}\n", 2, "not valid YAML", "close"),
        ("nodes:\n  A: {choose: {a: 70%, b: 30}}", 2, "percentages", "one way"),
        ("nodes:\n  A: {time: {samples: [1,5s, 2,5s]}}", 2, "decimal comma", "point"),
        ("nodes:\n  A: {time: 1,5s}", 2, "unknown key", "1.5"),
        ("nodes:\n  A:\n  B:\n  C: {after: A, B}", 4, "unknown key", "[A, B]"),
        ("nodes:\n  null: {time: 1}", 2, "bare null", "quotes"),
        ("nodes:\n  Q: {choose: {yes, no}}\n  B: {after: yes}", 3, "unknown node", "Q.yes"),
        ("nodes:\n  A:\n  B: {after: A.failed}", 3, "no option 'failed'", "on_error: branch"),
        ("nodes:\n  A: {map: 3}", 2, "nothing to repeat", "'nodes'"),
        ("nodes:\n  A: {map: 3, loop: 2, nodes: {B: }}", 2, "both", "inside"),
        ("nodes:\n  A: {loop: 2.5, nodes: {B: }}", 2, "whole number", "whole number"),
        ("nodes:\n  A: {retry: {attempts: 2}, nodes: {B: }}", 2, "group cannot", "move"),
        ("nodes:\n  A: {fail: 5}", 2, "not a probability", "5%"),
        ("nodes:\n  A: {retry: {attempts: 0}}", 2, "1 or more", "whole number"),
        ("nodes:\n  A: {retry: {attempts: 99, backoff: 9}}", 2, "over a year", "lower"),
        ("nodes:\n  A: {retry: {interval: 1s}}", 2, "unknown key", "'wait'?"),
        ("nodes:\n  A: {on_error: ignore}", 2, "'ignore'", "'continue'"),
        ("nodes:\n  A: {timeout: 0}", 2, "cannot be 0", "remove"),
        ("nodes:\n  A: {stream: {first: 1s}}", 2, "'chunks' is missing", "add"),
        ("nodes:\n  A: {loop: 1e12, nodes: {B: }}", 2, "over the limit", "smaller"),
        ("nodes: " + "{M: {map: 1000, nodes: " * 5 + "{A: }" + "}}" * 5, 1, "5,000,000", "lower"),
        ("```yaml\nnodes: {A: }\n```", 1, "not valid YAML", "remove the ```"),
        ("nodes:\n  A:\u00a0{time: 1, after: []}", 2, "not valid YAML", "no-break"),
        ("nodes: {A: }\n---\nnodes: {B: }", 2, "second document", "one scenario"),
        ("nodes:\n  检索: {}".encode("gbk"), 2, "not UTF-8", "save"),
        ("nodes:\n  A: {label: \x1b[1mA}", 2, "control character, U+001B", "remove"),
        ("nodes: &a {A: {nodes: *a}}", 1, "unknown alias", "outside"),
        pytest.param("nodes: " + "[" * 50_000, 1, "nest", "flatten", id="deep"),
        pytest.param(BOMB, 21, "with aliases", "fewer", id="aliases"),
    ],
)
def test_bad_input_names_file_line_cause_and_fix(cli, write, text, line, cause, fix):
    path = write(text)
    code, out, err = cli("compare", path, "-e", "ready")
    assert (code, out) == (2, "")
    first, second = err.splitlines()
    assert f"{path}:{line}:" in first
    assert cause in first
    assert fix in second


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("", 1, "empty"),
        ('{"nodes": {\n"A": {},\n"A": {}}}', 3, "repeated"),
        ('{"nodes": {\n"A": {"label": "\\ud83d\\ude00"},\n"B": {"time": NaN}}}', 3, "not a time"),
        ('{"notes": [1,5, 2], "nodes": {\n"A": {},\n"A": {}}}', 3, "repeated"),
        ('{"nodes": {\n"A": {"time": true}}}', 2, "not a time"),
        ('{"nodes": {\n"A": {} "B"}}', 2, "not valid JSON"),
    ],
)
def test_bad_json(write, text, line, cause):
    with pytest.raises(stepgap.InputError, match=cause) as caught:
        stepgap.load(write(text, "flow.json"))
    assert caught.value.line == line


def wfformat():
    tasks = [
        {"id": "a.1", "name": "x", "parents": [], "children": ["c"]},
        {"id": "b", "name": "x", "parents": [], "children": []},
        {"id": "c", "name": "x", "parents": [], "children": []},
    ]
    times = [{"id": id, "runtimeInSeconds": t} for id, t in (("c", 1), ("a.1", 1), ("b", 3))]
    workflow = {"specification": {"tasks": tasks}, "execution": {"tasks": times}}
    return {"name": "w", "schemaVersion": "1.5", "workflow": workflow}


@pytest.mark.parametrize("version", ["1.5", 1.5, "1.5.0", "1.6", 1.6, "1.6.0"])
def test_wfformat(write, version):
    data = wfformat() | {"schemaVersion": version}
    data["workflow"]["specification"]["metrics"] = {"numTasks": 3}
    path = write(json.dumps(data), "w.json")
    assert (latency(path, "ready"), latency(path, "pregel")) == (3, 4)


@pytest.mark.parametrize("version", ["1.4", "1.60", "1.7", 2, None])
def test_other_wfformat_versions_are_refused(version):
    with pytest.raises(stepgap.InputError, match="is not supported"):
        stepgap.load(wfformat() | {"schemaVersion": version})


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda w: w.pop("execution"), "no measured times"),
        (lambda w: w["execution"]["tasks"].pop(), "task 'b' has no time"),
        (lambda w: w["execution"]["tasks"][0].update(runtimeInSeconds=-1), "negative"),
        (lambda w: w["specification"]["tasks"][1].update(id="c"), "repeated"),
        (lambda w: w["specification"]["tasks"][1].update(parents=["z"]), "unknown task 'z'"),
        (lambda w: w["specification"]["tasks"][0].update(parents=["c"]), "cycle"),
    ],
)
def test_bad_wfformat(write, spoil, cause):
    data = wfformat()
    spoil(data["workflow"])
    with pytest.raises(stepgap.InputError, match=cause) as caught:
        stepgap.load(write(json.dumps(data, indent=1), "w.json"))
    assert caught.value.line > 1


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="the WfCommons sample files are not here")
@pytest.mark.parametrize(
    ("name", "ready", "pregel"),
    [("montage", 21.385, 21.907), ("sarek", 309.657, 339.657), ("methylseq", 203.209, 261.176)],
)
def test_measured_workflows(name, ready, pregel):
    summary = stepgap.compare(SAMPLES / f"{name}.json", ["ready", "pregel", VIRTUAL]).summary
    assert list(summary.p50) == [ready, pregel, pregel]
