"""Reading trace files: every format, as people save them, and what is refused."""

import gzip
import json
import os
import random
import subprocess
import sys

import pytest

import trace_files as files
from stepgap.errors import InputError
from stepgap.sources.traces import (
    DifyNode,
    LeftOut,
    json_records,
    looks_like_graph,
    looks_like_traces,
    read_graph,
    read_programs,
    read_spans,
)
from stepgap.workload.attempts import Outcome
from stepgap.workload.observed_runs import Call, ObservedAttempt
from trace_files import FORMATS, SECRET, edges_of, graph, model, node, router, send, tool, trace

MS = 1000
GRAPH = files.drawing(
    *("__start__ -> plan", "plan ?> search", "plan ?> draft", "plan ?> idle", "draft -> polish"),
    *("search -> merge", "polish -> merge", "merge ?> grade", "grade -> approve"),
)


def shop():
    """A run that pauses and is resumed, and one that fails.

    plan ─┬─ search (retried) ─┬─ merge ══ 2 of grade ── approve (pauses)
          └─ draft ── polish ──┘
    """
    first = graph(
        "shop",
        *(0, 900),
        node("plan", 1, 1, 100, model(2, 98), router(99, ["search", "draft"])),
        node("search", 2, 101, 150, tool("web", 102, 149, error="OSError"), error="OSError"),
        node("search", 2, 250, 500, tool("web", 251, 499)),
        node("draft", 2, 101, 200),
        node("polish", 3, 501, 600),
        node("merge", 4, 601, 700, router(699, [send("grade")] * 2), join=("polish", "search")),
        node("grade", 5, 701, 800, sent=0),
        node("grade", 5, 702, 850, sent=1),
        node("approve", 6, 851, 899, error="GraphInterrupt"),
    )
    resume = graph(
        "shop", 5000, 5200, node("approve", 6, 5001, 5199, model(5002, 5198, first_token=5050))
    )
    failed = graph(
        "shop", 2000, 2100, node("plan", 1, 2001, 2099, error="KeyError"), error="KeyError"
    )
    return trace(first, 0, SECRET) + trace(resume, 1, SECRET, run=0) + trace(failed, 2)


def chain(number, name="shop"):
    start = number * 1000
    nodes = [node("a", 1, start + 1, start + 50, model(start + 2, start + 49))]
    nodes.append(node("b", 2, start + 51, start + 99))
    return trace(graph(name, start, start + 100, *nodes), number)


@pytest.fixture
def save(tmp_path):
    def write(content, name="traces"):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def refusal(*arguments):
    with pytest.raises(InputError) as caught:
        read_programs(*arguments)
    assert SECRET not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("form", FORMATS)
def test_every_format_tells_the_same_story(form, save):
    path = save(FORMATS[form](shop()))
    assert looks_like_traces(path)
    [program] = read_programs(path, GRAPH)
    assert (program.name, program.edges, program.left_out) == ("shop", "known", {})
    run, failed = program.runs
    assert (run.started, run.latency, run.ended) == (files.EPOCH_US, 5200 * MS, "ok")
    assert run.pauses == [(900 * MS, 5000 * MS)]
    assert edges_of(run.tasks) == [
        *("draft>polish", "grade0>approve", "grade1>approve", "merge>grade0", "merge>grade1"),
        *("plan>draft", "plan>search", "polish>merge", "search>merge"),
    ]
    task = {task.name: task for task in run.tasks}
    assert [one.step for one in run.tasks] == [1, 2, 2, 3, 4, 5, 5, 6]
    assert task["plan"].attempts[0].calls == [Call("model", "small", 2000, 98_000, False, 120, 30)]
    assert task["search"].attempts == [
        ObservedAttempt(
            101_000, 150_000, Outcome.RETRY, [Call("tool", "web", 102_000, 149_000, True)]
        ),
        ObservedAttempt(250_000, 500_000, Outcome.OK, [Call("tool", "web", 251_000, 499_000)]),
    ]
    assert [one.outcome for one in task["approve"].attempts] == [Outcome.PAUSED, Outcome.OK]
    streams = form.startswith(("langfuse", "langsmith")) and form != "langsmith otel"
    assert run.first_output == (5050 * MS if streams else None)
    assert (failed.ended, failed.latency) == ("failed", 100 * MS)
    assert failed.tasks[0].attempts == [ObservedAttempt(1000, 99_000, Outcome.FATAL)]
    assert SECRET not in repr(program) + repr(read_spans(path))


@pytest.mark.parametrize("form", FORMATS)
def test_order_repeats_pages_and_packing_do_not_matter(form, save, tmp_path):
    expected = read_programs(save(FORMATS[form](shop())))
    spans = shop() + shop()[::3]
    random.Random(1).shuffle(spans)
    pages = [FORMATS[form](page) for page in files.batches(spans, 7)]
    if "parquet" not in form:
        pages[1] = gzip.compress(pages[1])
    pages = [save(page, f"pages/{at}") for at, page in enumerate(pages)]
    assert read_programs(pages) == read_programs(tmp_path / "pages") == expected


def test_a_folder_may_hold_other_files(save, tmp_path):
    save(json.dumps(GRAPH), "in/graph.json")
    assert not looks_like_traces(tmp_path / "in")
    assert "no file in this folder holds traces" in refusal(tmp_path / "in")
    save(files.otlp_lines(chain(0)), "in/spans")
    save('{"data": [], "meta": {}}', "in/last-page")
    assert looks_like_traces(tmp_path / "in")
    assert read_programs(tmp_path / "in")[0].left_out == {LeftOut.OTHER_FILE: 1}


SAVED = {
    "a byte order mark": lambda raw: b"\xef\xbb\xbf" + raw,
    "UTF-16": lambda raw: raw.decode().encode("utf-16"),
    "Windows line ends": lambda raw: raw.replace(b"\r", b"").replace(b"\n", b"\r\n"),
    "no last line end": bytes.rstrip,
    "blank lines": lambda raw: b"\n\n" + raw + b"  \n\n",
    "Latin-1 in a prompt": lambda raw: raw.replace(b"PLANTED", b"caf\xe9"),
    "half an emoji": lambda raw: raw.replace(b"PLANTED", b"\\ud83d"),
    "NaN": lambda raw: raw.replace(b'"latency": 999', b'"latency": NaN'),
    "joined to itself": lambda raw: raw + raw,
}


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize(
    "form", ["openinference", "console", "langsmith list", "langfuse jsonl", "langfuse csv"]
)
def test_files_as_people_save_them(form, way, save):
    raw = FORMATS[form](shop())
    assert read_programs(save(SAVED[way](raw), "saved")) == read_programs(save(raw))


@pytest.mark.parametrize("chunk", [1, 7, 1000])
@pytest.mark.parametrize("form", ["openinference", "console", "langsmith list", "langfuse json"])
def test_a_chunk_may_end_anywhere(form, chunk, save, monkeypatch):
    path = save(SAVED["NaN"](FORMATS[form](shop())).replace(b"PLANTED", "é\\ud83d\\ude00".encode()))
    expected = read_programs(path)
    monkeypatch.setattr(json_records, "_CHUNK", chunk)
    assert read_programs(path) == expected


def test_joined_formats_and_a_programs_own_output(save):
    noise = f'[INFO] {SECRET}\n{{"level": "info", "id": 3}}\n{{\'a\': 1}}\n'.encode()
    parts = [FORMATS[form](chain(n)) for n, form in enumerate(["console", "openinference"])]
    [program] = read_programs(save(noise + noise.join(parts)))
    assert (len(program.runs), program.left_out) == (2, {LeftOut.OTHER_RECORD: 6})


@pytest.mark.parametrize(
    "form", ["openinference", "console", "protobuf", "langsmith list", "langfuse csv"]
)
def test_a_cut_off_end_is_counted_and_its_trace_left_out(form, save):
    spans = chain(0) + chain(1) + chain(2)  # the last root is the last record
    [program] = read_programs(save(FORMATS[form](spans)[:-40]))
    assert [run.started - files.EPOCH_US for run in program.runs] == [0, 1000 * MS]
    assert program.left_out == {LeftOut.CUT_OFF: 1, LeftOut.NO_ROOT: 1}


def test_a_cut_off_gzip_gives_what_came_before(save):
    packed = gzip.compress(files.otlp_lines([span for n in range(60) for span in chain(n)]))
    [program] = read_programs(save(packed[: len(packed) // 2]))
    assert 10 < len(program.runs) < 40
    assert program.left_out[LeftOut.CUT_OFF] == 1


def test_damage_in_the_middle_is_refused_by_its_line(save):
    rows = FORMATS["langsmith runs"](shop()).splitlines(keepends=True)
    rows[4] = rows[4][:100] + b"\n"
    assert "traces:5: it is not valid JSON" in refusal(save(b"".join(rows)))


def test_a_last_line_is_cut_off_wherever_it_ends_but_not_when_it_is_malformed(save):
    whole = files.otlp_lines(chain(0))
    last = b'{"resourceSpans": [], "a": [true, null, -1.5e-3, "\\ud83d\\ude00\\n\xc3\xa9"]}'
    for end in range(1, len(last)):
        for line_end in (b"", b"\r\n"):
            [program] = read_programs(save(whole + last[:end] + line_end))
            assert program.left_out == {LeftOut.CUT_OFF: 1}
    assert "traces:2: it is not valid JSON" in refusal(save(whole + last[:-1] + b",}\n"))


def test_tokens_that_were_not_seen_are_not_zero(save):
    for details, tokens in (
        ({"output": 30}, (None, 30)),
        ({"input": 0, "output": 0}, (None, None)),
    ):
        rows = [files.observation(span) | {"usageDetails": details} for span in chain(0)]
        [call] = read_programs(save(files.lines(rows)))[0].runs[0].tasks[0].attempts[0].calls
        assert (call.input_tokens, call.output_tokens) == tokens


def spoiled(name, **changes):
    spans = chain(1)
    vars(next(span for span in spans if span.name == name)).update(changes)
    return spans


@pytest.mark.parametrize(
    ("spans", "reason"),
    [
        (chain(1)[:-1], LeftOut.NO_ROOT),
        ([span for span in chain(1) if span.name != "a"], LeftOut.ORPHANS),
        (spoiled("shop", end=None), LeftOut.UNFINISHED),
        (spoiled("b", end=None), LeftOut.UNFINISHED),
        (spoiled("b", start=4000, end=4050), LeftOut.CLOCKS),
        (spoiled("shop", end=900), LeftOut.CLOCKS),
        (trace(graph("GET /health", 0, 1), 1), LeftOut.NO_NODES),
        (trace(graph("shop", 0, 9, node("b", 2, 1, 8)), 1, "thread"), LeftOut.NO_START),
    ],
)
def test_a_trace_that_is_not_whole_is_counted_and_left_out(spans, reason, save):
    [program] = read_programs(save(FORMATS["langsmith runs"](chain(0) + spans)))
    assert (len(program.runs), program.left_out) == (1, {reason: 1})


def test_what_wraps_a_graph_is_no_part_of_its_run_and_may_be_missing(save):
    calls = [
        graph("shop", at, at + 100, node("a", 1, at + 1, at + 99, sent=at)) for at in (10, 200)
    ]
    spans = trace(graph("POST /chat", 0, 999, *calls))
    for some in (spans, spans[:-1]):
        [program] = read_programs(save(files.otlp_lines(some)))
        assert [run.latency for run in program.runs] == [100 * MS, 100 * MS]


def test_a_clock_that_is_slightly_off_is_held_within_the_graph(save):
    [program] = read_programs(save(files.otlp_lines(spoiled("b", end=1103))))
    assert program.runs[0].tasks[1].finish == program.runs[0].latency == 100 * MS


def test_calls_inside_calls(save):
    twice = model(20, 60, children=(model(21, 59),))  # by LangChain's tracer and the provider's
    nodes = node("a", 1, 1, 99, tool("ask", 10, 70, twice), tool("late", 80, None))
    [program] = read_programs(save(FORMATS["langsmith runs"](trace(graph("shop", 0, 100, nodes)))))
    assert program.runs[0].tasks[0].attempts[0].calls == [
        Call("tool", "ask", 10_000, 70_000),
        Call("model", "small", 20_000, 60_000, False, 120, 30, nested=True),
        Call("tool", "late", 80_000, None),
    ]


def test_different_graphs_are_never_pooled(save):
    other = trace(graph("shop", 0, 99, node("guard", 1, 1, 9), node("a", 2, 10, 90)), 7)
    paths = [
        save(files.otlp_lines(chain(0) + chain(1) + chain(2, "desk") + other), "one"),
        save(files.otlp_lines(chain(3), service="staging"), "two"),
    ]
    assert [(program.name, len(program.runs)) for program in read_programs(paths)] == [
        ("shop in shop from a", 2),
        ("desk", 1),
        ("shop in shop from guard", 1),
        ("shop in staging", 1),
    ]
    programs = read_programs(paths, files.drawing("__start__ -> guard", "guard -> a", "a -> b"))
    assert [program.graph for program in programs] == ["given", None, None, None]
    assert [task.name for task in programs[0].runs[0].tasks] == ["guard", "a"]


def test_the_graph_of_another_program_is_refused_by_name(save):
    path = save(files.otlp_lines(chain(0)))
    assert "traced program 'shop': it lacks 'b'" in refusal(path, files.drawing("__start__ -> a"))
    backwards = files.drawing("__start__ -> b", "b -> a")
    assert "it starts at 'b', and the runs at 'a'" in refusal(path, backwards)
    assert "save it with json.dump(graph.get_graph" in refusal(path, save("nodes: {}", "graph"))


@pytest.mark.parametrize(
    ("content", "what"),
    [
        ("\n\n\nnodes:\n  run_type: 1s\n", "a scenario"),
        ('{"nodes": {"id": "1s", "run_type": "2s"}}', "a scenario"),
        ("app:\n  name: x\nkind: app\n", "a Dify export"),
        ('{"name": "x", "schemaVersion": "1.5", "workflow": {}}', "a WfFormat workflow"),
        (json.dumps(GRAPH), "a graph from get_graph()"),
        ("graph TD;\n\t__start__ --> a;\n", "a Mermaid graph"),
        ('{"data": [{"id": "1", "node_id": "a"}]}', "a log of Dify's"),
        ('data: {"event": "node_started"}\n', "a log of Dify's"),
        ('{"resourceMetrics": []}', "OpenTelemetry metrics"),
        ('{"data": [{"traceID": "1", "spans": []}]}', "Jaeger's own JSON"),
        (f'{{"{SECRET}": 1}}', "JSON of another kind"),
        ("node,time\na,1\n", "a table"),
        ("<!DOCTYPE html><title>Sign in</title>", "a web page"),
        (b"PK\x03\x04\0\0", "a zip archive"),
        (SECRET, "plain text"),
        ("", "an empty file"),
    ],
)
def test_a_file_that_is_not_traces_is_told_what_it_looks_like(content, what, save):
    path = save(content)
    assert not looks_like_traces(path)
    message = refusal(path)
    assert message.startswith(f"{path}: this looks like {what}")
    assert all(name in message for name in ("OTLP", "LangSmith", "Langfuse"))


def test_a_missing_file_and_spans_without_metadata(save, tmp_path):
    assert not looks_like_traces(tmp_path / "none")
    assert "cannot be read" in refusal(tmp_path / "none")
    rows = [files.observation(span) | {"metadata": None} for span in chain(0)]
    assert "1 trace in which no span has LangGraph's metadata" in refusal(save(files.lines(rows)))


def test_limits(save, monkeypatch):
    start = files.otlp_lines(chain(0))
    assert "over 300 times its size" in refusal(save(gzip.compress(start + b" " * 40 * 2**20)))
    deep = b'{"resourceSpans": [], "x": ' + b"[" * 100_000 + b"]" * 100_000 + b"}"
    assert "nested too deep" in refusal(save(deep))
    piece = node("a", 1, 1, 2)
    for _ in range(250):
        piece = graph("wrapper", 0, 3, piece)
    assert "1 trace nested too deep" in refusal(save(files.otlp_lines(trace(piece))))
    monkeypatch.setattr("stepgap.sources.traces.spans.MAX_SPANS", 3)
    assert "over 3 spans" in refusal(save(start))
    monkeypatch.setattr("stepgap.sources.traces.files.MAX_RECORD", 2**20)
    assert "one record is over 1 MiB" in refusal(save(b'{"resourceSpans": ["' + b"x" * 2**23))


@pytest.mark.parametrize("form", FORMATS)
def test_damaged_files_are_read_or_refused(form, save):
    raw, dice = FORMATS[form](shop()), random.Random(form)
    scraps = [b"", b"null", b'"', b"{}", b"[]", b"-1", b"\xff", b"\n", b"1e999", b","]
    for _ in range(40):
        at = dice.randrange(len(raw))
        damaged = raw[:at] + dice.choice(scraps) + raw[at + dice.choice([0, 1, 5, 99, 10**6]) :]
        try:
            outcome = [program.name for program in read_programs(save(damaged), GRAPH)]
        except InputError as error:
            outcome = error
        assert SECRET not in str(outcome)


@pytest.mark.parametrize("form", ["openllmetry", "console", "langsmith runs", "langfuse jsonl"])
def test_values_of_the_wrong_type_are_read_or_refused(form, save):
    decoder, raw, dice = json.JSONDecoder(), FORMATS[form](shop()).decode(), random.Random(form)
    values = [at + 2 for at in range(len(raw)) if raw.startswith('": ', at) and raw[at - 1] != "\\"]
    for at in dice.sample(values, 150):
        end = decoder.raw_decode(raw, at + 1)[1]
        wrong = dice.choice([None, [], {}, [[SECRET]], {SECRET: 1}, 1.5, -7, True, "", 10**30])
        try:
            outcome = read_programs(save(raw[:at] + json.dumps(wrong) + raw[end:]))
        except InputError as error:
            outcome = error
        assert SECRET not in str(outcome)


def dify_span(**metadata):
    [span] = trace(graph("llm", 0, 50))
    span.metadata = metadata | {"node_type": "llm", "status": "exception", "iteration_index": 2}
    span.metadata["user"] = SECRET
    return span


def own_span(attributes):
    return files.otlp_lines([dify_span()], lambda span: ("Reply", attributes, False, None))


COMMON = {"title": "Reply", "type": "llm", "execution_id": "e1"}
SAVED_ROW = DifyNode(**COMMON, status="exception", iteration_index=2)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            FORMATS["langfuse jsonl"]([dify_span(node_name="Reply", node_execution_id="e1")]),
            SAVED_ROW,
        ),
        (
            FORMATS["langsmith runs"]([dify_span(app_name="Reply", node_execution_id="e1")]),
            SAVED_ROW,
        ),
        (files.otlp_lines([dify_span(app_name="Reply", node_id="e1")]), SAVED_ROW),
        (
            own_span({"node.id": "17", "node.execution_id": "e1", "node.type": "llm"}),
            DifyNode("17", **COMMON),
        ),
        (
            own_span(
                {f"dify.node.{key}": value for key, value in COMMON.items()}
                | {"dify.node.id": "17", "dify.node.loop_index": 0}
            ),
            DifyNode("17", **COMMON, loop_index=0),
        ),
    ],
    ids=["langfuse", "langsmith", "phoenix", "otel", "enterprise"],
)
def test_difys_spans_keep_their_identity(content, expected, save):
    [spans] = read_spans(path := save(content)).spans.values()
    [span] = spans.values()
    assert (span.dify, span.finish - span.start) == (expected, 50 * MS)
    assert "only 1 trace of Dify" in refusal(path)


def test_heavy_libraries_load_only_for_their_formats(save):
    code = (
        "import sys; from stepgap.sources.traces import read_programs; read_programs(sys.argv[1]);"
        "print([*{'pyarrow', 'google.protobuf', 'langgraph'} & sys.modules.keys()])"
    )
    command = [sys.executable, "-c", code, save(files.otlp_lines(chain(0)))]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "[]\n"


def test_a_folder_that_cannot_be_listed_is_refused_and_not_passed_over(tmp_path, monkeypatch):
    (tmp_path / "locked").mkdir()
    listing = os.scandir

    def scandir(path):  # permissions do not stop root
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", str(path))
        return listing(path)

    monkeypatch.setattr(os, "scandir", scandir)
    with pytest.raises(InputError, match="locked: cannot be read: Permission denied"):
        read_programs(tmp_path)


def test_a_parquet_file_that_repeats_one_huge_value_is_refused(save):
    import pyarrow
    import pyarrow.parquet

    rows = 100_000  # of 100 kB each
    repeated = pyarrow.DictionaryArray.from_arrays([0] * rows, ["x" * 100_000])
    columns = dict.fromkeys(("id", "run_type"), ["a"] * rows) | {"start_time": [1.8e9] * rows}
    path = save(b"")
    table = pyarrow.table(columns | {"outputs": repeated})
    pyarrow.parquet.write_table(table, path, store_schema=False)
    assert "over 300 times its size" in refusal(path)


MERMAID = (
    "graph TD;\n\t__start__([<p>__start__</p>]):::first\n\ta(a)\n\tb(b)\n"
    "\t__start__ --> a;\n\ta --> b;\n\tb --> __end__;\n\tclassDef first fill-opacity:0\n"
)


@pytest.mark.parametrize("pack", [bytes, lambda raw: gzip.compress(raw, 0)], ids=["plain", "gzip"])
@pytest.mark.parametrize("text", [MERMAID, json.dumps(files.drawing("__start__ -> a", "a -> b"))])
def test_a_graph_that_is_cut_anywhere_has_all_its_edges_or_is_refused(text, pack, save):
    raw = pack(text.encode())
    for end in range(len(raw) + 1):
        try:
            wiring = read_graph(save(raw[:end]))
        except InputError:
            assert end < len(raw)
        else:
            assert (wiring.targets("__start__"), wiring.targets("a")) == ({"a"}, {"b"})


def test_a_graph_with_any_line_ends_and_without_its_styles(save):
    for text in (MERMAID.replace("\n", "\r"), MERMAID.partition("\tclassDef")[0]):
        assert looks_like_graph(path := save(text))
        assert read_graph(path).plain == {"__start__": {"a"}, "a": {"b"}, "b": {"__end__"}}


@pytest.mark.parametrize(("unwinding", "own_code"), [(8, (50, 60)), (40, (90, 92))])
def test_the_exception_that_hands_over_is_the_nodes_own_code(unwinding, own_code, save):
    raised = {"error": "ParentCommand"}
    agent = graph("boss", 1, 50 + unwinding, node("tools", 1, 2, 50, **raised), **raised)
    spans = trace(graph("team", 0, 99, node("boss", 1, 1, 52 + unwinding, agent, **raised)))
    [run] = read_programs(save(FORMATS["langsmith runs"](spans)))[0].runs
    last = run.tasks[0].inside[-1]
    assert (run.ended, last.kind) == ("ok", "own code")
    assert (last.start / MS, last.finish / MS) == own_code
