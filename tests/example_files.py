"""What the manual's examples take the reader to have: traces, an export, a log and a graph."""

import gzip
import shutil
from pathlib import Path
from random import Random

import yaml

import dify_files
import user_graphs

ROOT = Path(__file__).parents[1]
HELPDESK = ROOT / "scenarios/traces/helpdesk-traces"


def prepare():
    """Fill the current folder, and return the variables that Python examples start with."""
    spans = gzip.decompress((HELPDESK / "runs.jsonl.gz").read_bytes())
    Path("traces.jsonl").write_bytes(spans.replace(b"large-model", b"gpt-4.1"))
    shutil.copy(HELPDESK / "graph.json", ".")
    for export in ROOT.glob("docs/tutorials/*.yml"):
        shutil.copy(export, ".")
    Path("runs.log").write_text(dify_log("app.yml"))
    Path("flow.yaml").write_text("nodes: {A: {time: 1s}}")
    return {"graph": user_graphs.classic(0.05), "state": user_graphs.start()}


def dify_log(export):
    """Dify's stream for some runs of the example app: its requests at once, and then its model."""
    nodes = yaml.safe_load(Path(export).read_text("utf-8"))["workflow"]["graph"]["nodes"]
    usual = {"http-request": 0.5, "llm": 2}
    random, runs = Random(0), []
    for _ in range(20):
        times = {n["id"]: usual.get(n["data"]["type"], 0) * random.uniform(1, 2) for n in nodes}
        records = [dify_files.execution(node, seconds) for node, seconds in times.items()]
        runs.append((records, times.pop("llm") + max(times.values())))
    return dify_files.sse(runs)
