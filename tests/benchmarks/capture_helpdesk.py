"""Capture the built-in traces `helpdesk-traces`: a LangGraph program under LangSmith's tracer.

    python tests/benchmarks/capture_helpdesk.py [FOLDER] [--runs 200] [--at-once 4]

Its models and tools are fakes that only sleep, for times of the size that hosted ones take. The
draws are seeded, so a new capture differs only by the machine's own delays. The tracer posts to a
server that this script starts on 127.0.0.1. It takes about three minutes.

    classify ─┬─ rewrite ── retrieve ── rerank ─┬─ answer
              ├─ web_search ────────────────────┤
              └─ account ───────────────────────┘

`retrieve` cannot start until `web_search` has ended, though it needs nothing from it: that is the
barrier's cost. In about 8 runs of 100 the order service fails twice, and `account` is retried.
"""

import argparse
import asyncio
import gzip
import json
from contextvars import ContextVar
from pathlib import Path
from random import Random
from typing import TypedDict

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.tools import tool
from langgraph.graph import END, START, StateGraph
from langgraph.types import RetryPolicy

from capture_traces import collecting, rows, start_tracer

FOLDER = Path(__file__).parents[2] / "scenarios/traces/helpdesk-traces"
TICKET = ContextVar("ticket")


async def take(what, median, sigma=0.25):
    await asyncio.sleep(median * Random(f"{TICKET.get()} {what}").lognormvariate(0, sigma))


class Model(BaseChatModel):
    """Streams two chunks: one after about `first` seconds, and one about `rest` seconds later."""

    model_name: str
    first: float
    rest: float
    tokens: tuple[int, int]

    @property
    def _llm_type(self):
        return "fake"

    def _generate(self, *args, **kwargs):
        raise NotImplementedError

    async def _astream(self, messages, stop=None, run_manager=None, **kwargs):
        prompt, (sent, received) = messages[0].content, self.tokens
        await take(f"{prompt} first", self.first)
        yield ChatGenerationChunk(message=AIMessageChunk("Some"))
        await take(f"{prompt} rest", self.rest)
        usage = {"input_tokens": sent, "output_tokens": received, "total_tokens": sent + received}
        yield ChatGenerationChunk(message=AIMessageChunk(" text", usage_metadata=usage))

    async def ask(self, prompt):
        return "".join([chunk.content async for chunk in self.astream(prompt)])


def service(name, median, sigma=0.25):
    @tool(name, description=name)
    async def call(query: str) -> str:
        await take(name, median, sigma)
        return "found"

    return call


class State(TypedDict, total=False):
    question: str
    topic: str
    query: str
    passages: str
    best: str
    pages: str
    orders: str
    reply: str


def helpdesk():
    small = Model(model_name="small-model", first=0.2, rest=0.12, tokens=(300, 20))
    large = Model(model_name="large-model", first=0.45, rest=0.8, tokens=(2400, 160))
    docs, ranker = service("search_docs", 0.45), service("rank_passages", 0.35, 0.15)
    web, failures = service("search_web", 1.15, 0.2), {}

    @tool(description="get_orders")
    async def get_orders(query: str) -> str:
        ticket = TICKET.get()
        await take("get_orders", 0.2)
        failures.setdefault(ticket, 2 if Random(f"{ticket} outage").random() < 0.08 else 0)
        if failures[ticket]:
            failures[ticket] -= 1
            raise ConnectionError("the order service is busy")
        return "found"

    async def classify(state):
        return {"topic": await small.ask("classify")}

    async def rewrite(state):
        return {"query": await small.ask("rewrite")}

    async def retrieve(state):
        return {"passages": await docs.ainvoke(state["query"])}

    async def rerank(state):
        return {"best": await ranker.ainvoke(state["passages"])}

    async def web_search(state):
        return {"pages": await web.ainvoke(state["topic"])}

    async def account(state):
        return {"orders": await get_orders.ainvoke(state["topic"])}

    async def answer(state):
        return {"reply": await large.ask("answer")}

    graph = StateGraph(State).add_node(classify).add_sequence([rewrite, retrieve, rerank])
    graph.add_node(web_search).add_node(answer)
    graph.add_node(account, retry_policy=RetryPolicy(initial_interval=0.7, jitter=False))
    for name in ("rewrite", "web_search", "account"):
        graph.add_edge("classify", name)
    graph.add_edge(["rerank", "web_search", "account"], "answer")
    return graph.add_edge(START, "classify").add_edge("answer", END).compile(name="helpdesk")


def slim(posted):
    """Each run as LangSmith lists it, without contents, tracebacks or facts about the machine."""
    runs = {}
    for row in posted:
        runs.setdefault(row["id"], {}).update({k: v for k, v in row.items() if v})
    for run in runs.values():
        keys = ("id", "trace_id", "parent_run_id", "name", "run_type", "start_time", "end_time")
        kept = {key: run[key] for key in keys if key in run}
        metadata = run["extra"].get("metadata", {})
        wanted = ("langgraph_", "ls_model_name", "usage_metadata")
        kept["extra"] = {"metadata": {k: v for k, v in metadata.items() if k.startswith(wanted)}}
        if "error" in run:
            kept["error"] = run["error"].partition("Traceback")[0].strip()
        if tokens := [one for one in run.get("events", ()) if one["name"] == "new_token"]:
            kept["events"] = [{key: tokens[0][key] for key in ("name", "time")}]
        yield kept


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, nargs="?", default=FOLDER)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--at-once", type=int, default=4, help="runs that share the event loop")
    given = parser.parse_args()
    server, url = collecting()
    callbacks, flush = start_tracer("langsmith", url)
    graph = helpdesk()

    async def one(ticket, slots, config):
        async with slots:
            TICKET.set(ticket)
            await graph.ainvoke({"question": "Where is my order?"}, config)

    async def every():
        slots = asyncio.Semaphore(given.at_once)
        await one(-1, slots, {})  # to warm up, untraced
        await asyncio.gather(*(one(n, slots, {"callbacks": callbacks}) for n in range(given.runs)))

    asyncio.run(every())
    flush()
    runs = slim(row for post in server.posted for row in rows(*post))
    text = "".join(json.dumps(run, separators=(",", ":")) + "\n" for run in runs)
    given.folder.mkdir(parents=True, exist_ok=True)
    (given.folder / "runs.jsonl.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
    drawn = json.dumps(graph.get_graph(xray=True).to_json())
    (given.folder / "graph.json").write_text(drawn + "\n")


if __name__ == "__main__":
    main()
