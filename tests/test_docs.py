"""The examples in the manual work."""

import json
import re
import textwrap
from pathlib import Path

import pytest

import dify_files
import stepgap
import user_graphs

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("text", [text for page in PAGES for text in blocks(page, "yaml")])
def test_every_scenario_and_matrix_runs(write, text, tmp_path):
    if "scenarios:" in text:
        write("nodes: {A: {time: 1s}}", "flow.yaml")
        simulated = text.replace("langgraph]", "langgraph-sim]")
        assert stepgap.bench(write(simulated, "m.yaml"), tmp_path / "out", runs=5).summary.p50.all()
        return
    assert stepgap.compare(write(text), ["ready"], runs=20).summary.p50[0] > 0


def test_the_readme_example(write, tmp_path, monkeypatch, capsys):
    write(blocks(PAGES[0], "yaml")[0])
    monkeypatch.chdir(tmp_path)
    exec(blocks(PAGES[0], "python")[0], {})
    assert "the barrier costs the mean run" in capsys.readouterr().out


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebook_code_runs(path):
    cells = [c for c in json.loads(path.read_bytes())["cells"] if c["cell_type"] == "code"]
    lines = [line.rstrip() for cell in cells for line in cell["source"] if not line.startswith("%")]
    names = {}
    exec("\n".join(lines), names)
    assert isinstance(names["result"], stepgap.Comparison)


def test_the_langgraph_guide(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {"graph": user_graphs.classic(0.05), "state": user_graphs.start()}
    for block in blocks(ROOT / "docs/langgraph.md", "python"):
        exec(textwrap.dedent(block), names)
    assert "at the barrier for B" in capsys.readouterr().out
    assert stepgap.load("flow.yaml").notes


def test_the_dify_guide(cli, write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(dify_files.support(), "app.yml")
    write(dify_files.sse([(dify_files.long_run(2, 3), 6)]), "runs.log")
    for block in blocks(ROOT / "docs/dify.md", "sh"):
        arguments = block.split(">")[0].split()[1:]
        assert cli(*arguments, *["--runs", 20] * (arguments[0] == "compare"))[0] == 0
