"""The examples in the manual work."""

import re
import textwrap
from pathlib import Path

import nbformat
import pytest

import dify_files
import notebooks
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


def pictures(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    return sum("image/png" in output.get("data", {}) for output in outputs)


@pytest.mark.parametrize("path", notebooks.NOTEBOOKS, ids=lambda path: path.stem)
def test_notebooks_run_and_are_kept_with_their_charts(path):
    kept = nbformat.read(path, as_version=4)
    assert pictures(notebooks.executed(path)) == pictures(kept) >= 3
    assert not re.search(r"from stepgap\.|stepgap\._", "".join(cell.source for cell in kept.cells))


@pytest.mark.parametrize("page", ["advice", "benchmarks", "reports"])
def test_python_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for block in blocks(ROOT / f"docs/{page}.md", "python"):
        exec(block, {})
    assert capsys.readouterr().out or [*tmp_path.iterdir()]


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)(.*?)\)", page.read_text("utf-8")):
            name, _, anchor = target.partition("#")
            linked = page.parent / name if name else page
            assert linked.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
                assert anchor in [h.lower().replace(" ", "-") for h in headings], (
                    page.name,
                    target,
                )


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
        assert cli(*arguments, *["--runs", 20] * (arguments[0] != "import"))[0] == 0
