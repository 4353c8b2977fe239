"""Capture traces of LangGraph programs with the real tracers, beside each run's true latency.

    python tests/benchmarks/capture_traces.py FOLDER [--runs 100] [--tracer NAME] [--program NAME]

Models and tools only sleep, and every exporter posts to a server that this script starts on
127.0.0.1. In 8 runs of 100 each program has one planted cause of slowness. It needs an environment
of its own:

    pip install langchain deepagents langgraph-supervisor langfuse opentelemetry-sdk \\
        opentelemetry-exporter-otlp-proto-http openinference-instrumentation-langchain \\
        opentelemetry-instrumentation-langchain
"""

import argparse
import asyncio
import base64
import gzip
import json
import operator
import os
import random
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from contextvars import ContextVar
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Annotated, TypedDict

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, RetryPolicy, Send, interrupt

SECRET = "PLANTED-SECRET-7431"
TRACERS = ["openinference", "openllmetry", "langsmith", "langfuse"]


class Plan:
    """One run's draws, which are the same under every tracer."""

    def __init__(self, index):
        self.index, self.slow = index, index % 25 in (7, 19)
        self.counts = Counter()

    def turn(self, name):
        self.counts[name] += 1
        return self.counts[name]

    def dice(self, name):
        return random.Random(f"{self.index} {name}")

    async def sleep(self, name, seconds):
        await asyncio.sleep(seconds * self.dice(f"{name} {self.turn(name)}").uniform(0.8, 1.2))


PLAN = ContextVar("plan")


class Model(BaseChatModel):
    """Sleeps, then calls the tools that `script(plan, turn)` lists as (name, arguments)."""

    model_name: str
    script: object = None

    @property
    def _llm_type(self):
        return "fake"

    def bind_tools(self, tools, **kwargs):
        return self

    def _generate(self, *args, **kwargs):
        raise NotImplementedError

    async def _agenerate(self, messages, stop=None, run_manager=None, **kwargs):
        plan = PLAN.get()
        turn = plan.turn(f"turn of {self.model_name}")
        await plan.sleep(self.model_name, 0.1)
        wanted = self.script(plan, turn) if self.script else []
        calls = [
            {"name": name, "args": args, "id": f"{self.model_name}-{turn}-{number}"}
            for number, (name, args) in enumerate(wanted)
        ]
        usage = {"input_tokens": 100 * len(messages), "output_tokens": 20}
        usage["total_tokens"] = sum(usage.values())
        message = AIMessage(SECRET, tool_calls=calls, usage_metadata=usage)
        return ChatResult(generations=[ChatGeneration(message=message)])


def sleeper(name, seconds, slow_seconds=None):
    @tool(name, description=f"Run {name}.")
    async def run(query: str) -> str:
        plan = PLAN.get()
        await plan.sleep(name, slow_seconds if slow_seconds and plan.slow else seconds)
        return SECRET

    return run


def ask(*tools):
    return [(name, {"query": SECRET}) for name in tools]


def agent():
    """create_agent with two middlewares. Planted: the tool web_search takes 1 s, not 0.1 s."""
    from langchain.agents import create_agent
    from langchain.agents.middleware import ModelCallLimitMiddleware, TodoListMiddleware

    def script(plan, turn):
        if turn == 1:
            return ask("web_search", "calculator")
        return ask("calculator") if turn <= plan.dice("rounds").randint(1, 3) else []

    return create_agent(
        Model(model_name="planner", script=script),
        [sleeper("web_search", 0.1, 1.0), sleeper("calculator", 0.04)],
        middleware=[ModelCallLimitMiddleware(run_limit=20), TodoListMiddleware()],
        name="helpdesk",
    )


def deep():
    """deepagents with two sub-agents at once. Planted: researcher makes 7 rounds, not 1 or 2."""
    from deepagents import create_deep_agent

    def lead(plan, turn):
        tasks = [
            ("task", {"description": SECRET, "subagent_type": name})
            for name in ("researcher", "critic")
        ]
        return tasks if turn == 1 else []

    def research(plan, turn):
        rounds = 7 if plan.slow else plan.dice("rounds").randint(1, 2)
        return ask("read_page") if turn <= rounds else []

    def helper(name, script, tools):
        model = Model(model_name=f"{name}-model", script=script)
        words = {"name": name, "description": name, "system_prompt": SECRET}
        return words | {"model": model, "tools": tools}

    helpers = [
        helper("researcher", research, [sleeper("read_page", 0.08)]),
        helper("critic", None, []),
    ]
    return create_deep_agent(Model(model_name="lead", script=lead), subagents=helpers, name="deep")


def supervisor():
    """langgraph-supervisor over two agents. Planted: the tool run_query takes 1.2 s, not 0.08 s."""
    from langchain.agents import create_agent
    from langgraph_supervisor import create_supervisor

    def boss(plan, turn):
        order = ["analyst", "writer"][: plan.dice("agents").randint(1, 2)]
        return [(f"transfer_to_{name}", {}) for name in order[turn - 1 : turn]]

    def worker(name, its_tool):
        def script(plan, turn):
            return ask(its_tool.name) if turn == 1 else []

        return create_agent(Model(model_name=f"{name}-model", script=script), [its_tool], name=name)

    agents = [
        worker("analyst", sleeper("run_query", 0.08, 1.2)),
        worker("writer", sleeper("spell_check", 0.05)),
    ]
    return create_supervisor(agents, model=Model(model_name="boss", script=boss)).compile()


class State(TypedDict, total=False):
    notes: Annotated[list, operator.add]


def work(name, seconds):
    async def node(state):
        await PLAN.get().sleep(name, seconds)
        return {"notes": [SECRET]}

    return node


def chain(**nodes):
    graph = StateGraph(State).add_sequence(list(nodes.items()))
    return graph.add_edge(START, next(iter(nodes))).compile()


def pipeline():
    """Subgraphs, Send, retries and defer. Planted: fetch fails twice, and waits 0.3 and 0.6 s.

    plan ─┬─ gather(fetch → parse) ── split ╤═ 2-4 of grade ─┬─ report (deferred)
          │                                 └─ index ────────┤
          ├─ audit ──────────────────────────────────────────┤
          └─ enrich(own code, lookup → merge, own code) ─────┘
    """
    model, inner = Model(model_name="grader"), chain(lookup=work("l", 0.04), merge=work("m", 0.03))

    async def fetch(state):
        plan = PLAN.get()
        await plan.sleep("fetch", 0.06)
        if plan.slow and plan.turn("failures") <= 2:
            raise ConnectionError(SECRET)

    async def enrich(state):
        await PLAN.get().sleep("before", 0.03)
        await inner.ainvoke({})
        await PLAN.get().sleep("after", 0.02)

    async def grade(state):
        await model.ainvoke(SECRET)

    def fan_out(state):
        return [Send("grade", {}) for _ in range(PLAN.get().dice("items").randint(2, 4))]

    gather = StateGraph(State)
    gather.add_node(fetch, retry_policy=RetryPolicy(initial_interval=0.3, jitter=False))
    gather.add_node("parse", work("parse", 0.04))
    gather.add_edge(START, "fetch").add_edge("fetch", "parse")

    graph = StateGraph(State).add_node(enrich).add_node(grade).add_node("gather", gather.compile())
    for name, seconds in {"plan": 0.05, "audit": 0.2, "split": 0.03, "index": 0.05}.items():
        graph.add_node(name, work(name, seconds))
    graph.add_node("report", work("report", 0.06), defer=True)
    graph.add_edge(START, "plan").add_edge("gather", "split").add_edge("report", END)
    for name in ("gather", "audit", "enrich"):
        graph.add_edge("plan", name)
    for name in ("grade", "index", "audit", "enrich"):
        graph.add_edge(name, "report")
    graph.add_edge("split", "index")  # Sends alone would not hold the deferred node back
    return graph.add_conditional_edges("split", fan_out, ["grade"]).compile(name="pipeline")


def rough():
    """By the run's number, modulo 6: 0 calls two graphs at once in a node; 1 fails beside a running
    node; 2 pauses inside a subgraph and is resumed; 3 is cancelled; 4 stays paused; 5 stops at a
    breakpoint and is resumed."""
    inner = chain(lookup=work("lookup", 0.03), merge=work("merge", 0.03))

    async def both(state):
        await asyncio.gather(inner.ainvoke({}), inner.ainvoke({}))

    async def confirm(state):
        await asyncio.sleep(0.12)
        if (kind := PLAN.get().index % 6) == 1:
            raise ValueError(SECRET)
        if kind in (2, 4):
            interrupt(SECRET)

    graph = StateGraph(State).add_node(both).add_node("slow", work("slow", 0.3))
    graph.add_node("review", chain(draft=work("draft", 0.03), confirm=confirm))
    graph.add_node("send", work("send", 0.03))
    graph.add_edge(START, "both").add_edge("both", "slow").add_edge("both", "review")
    return graph.add_edge(["slow", "review"], "send").compile(InMemorySaver(), name="rough")


PROGRAMS = {build.__name__: build for build in (agent, deep, supervisor, pipeline, rough)}


async def invoke(program, graph, config, index):
    """Make one run, and say how it ended."""
    if program != "rough":
        own = {"notes": []} if program == "pipeline" else {"messages": [("user", SECRET)]}
        await graph.ainvoke(own, config)
        return "ok"
    kind, config = index % 6, config | {"configurable": {"thread_id": f"{SECRET}-{index}"}}
    with suppress(ValueError, TimeoutError):
        first = graph.ainvoke({}, config, interrupt_before=["send"] if kind == 5 else None)
        await asyncio.wait_for(first, 0.2 if kind == 3 else None)
    if kind in (2, 5):
        await asyncio.sleep(0.25)
        await graph.ainvoke(Command(resume=True) if kind == 2 else None, config)
    return ["ok", "failed", "ok", "cancelled", "paused", "ok"][kind]


class Collector(BaseHTTPRequestHandler):
    """Stands in for an OTLP collector and for LangSmith, and keeps what is posted as JSON Lines."""

    def do_GET(self):
        limits = {"size_limit": 100, "size_limit_bytes": 20_000_000, "scale_up_nthreads_limit": 1}
        limits |= {"scale_up_qsize_trigger": 1000, "scale_down_nempty_trigger": 4}
        self.reply(json.dumps({"batch_ingest_config": limits | {"use_multipart_endpoint": False}}))

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        self.server.posted.append((self.path, body))
        self.reply("")

    def reply(self, text):
        self.send_response(200)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *args):
        pass


def rows(path, body):
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    if not path.endswith("/traces"):
        return [{"operation": how} | run for how, runs in json.loads(body).items() for run in runs]
    data = MessageToDict(TracesData.FromString(body), use_integers_for_enums=True)
    for scope in (scope for part in data["resourceSpans"] for scope in part["scopeSpans"]):
        for span in scope["spans"]:
            for key in {"traceId", "spanId", "parentSpanId"} & span.keys():
                span[key] = base64.b64decode(span[key]).hex()  # OTLP/JSON departs from protobuf's
    return [data]


def start_tracer(name, url):
    """Returns the callbacks to pass to each run, and a function that sends what is left."""
    if name == "langsmith":
        from langchain_core.tracers import LangChainTracer
        from langsmith import Client

        client = Client(api_url=url, api_key="none")
        return [LangChainTracer(client=client, project_name="capture")], client.flush
    if name == "langfuse":
        from langfuse import Langfuse
        from langfuse.langchain import CallbackHandler

        client = Langfuse(public_key="none", secret_key="none", base_url=url)
        return [CallbackHandler()], client.flush

    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    if name == "openinference":
        from openinference.instrumentation.langchain import LangChainInstrumentor as Instrumentor
    else:
        from opentelemetry.instrumentation.langchain import LangchainInstrumentor as Instrumentor
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces")))
    Instrumentor().instrument(tracer_provider=provider)
    return [], provider.force_flush


def collecting():
    """Start a Collector, and point the tracers at it. Returns the server and its address."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Collector)
    server.posted = []
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    os.environ |= {"LANGSMITH_ENDPOINT": url, "LANGFUSE_BASE_URL": url, "NO_PROXY": "127.0.0.1"}
    return server, url


def capture(folder, program, tracer, runs, at_once):
    server, url = collecting()
    callbacks, flush = start_tracer(tracer, url)
    graph, truth = PROGRAMS[program](), []

    async def one(index, slots):
        async with slots:
            PLAN.set(plan := Plan(index))
            config = {"callbacks": callbacks, "metadata": {"run_index": index, "customer": SECRET}}
            start = time.time_ns()
            ended = await invoke(program, graph, config, index)
            run = {"run_index": index, "start_ns": start, "ended": ended}
            run |= {"latency_ms": (time.time_ns() - start) / 1e6, "planted": plan.slow}
            truth.append(run)

    async def every():
        slots = asyncio.Semaphore(1 if program == "rough" else at_once)
        await asyncio.gather(*(one(index, slots) for index in range(runs)))

    asyncio.run(every())
    flush()
    folder.mkdir(parents=True, exist_ok=True)
    form = "ingest" if tracer == "langsmith" else "otlp"
    with gzip.open(folder / f"{tracer}.{form}.jsonl.gz", "wt") as file:
        file.writelines(json.dumps(row) + "\n" for post in server.posted for row in rows(*post))
    truth.sort(key=lambda run: run["start_ns"])
    (folder / f"{tracer}.truth.json").write_text(json.dumps(truth, indent=1))
    drawn = graph.get_graph(xray=True)
    (folder / "graph.json").write_text(json.dumps(drawn.to_json()))
    (folder / "graph.mmd").write_text(drawn.draw_mermaid())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--at-once", type=int, default=3, help="runs that share the event loop")
    parser.add_argument("--tracer", choices=TRACERS)
    parser.add_argument("--program", choices=PROGRAMS)
    given = parser.parse_args()
    if given.tracer and given.program:
        runs = min(given.runs, 12) if given.program == "rough" else given.runs
        capture(given.folder / given.program, given.program, given.tracer, runs, given.at_once)
        return
    # A tracer patches LangChain for good, so each capture gets a process of its own.
    for program in [given.program] if given.program else PROGRAMS:
        for tracer in [given.tracer] if given.tracer else TRACERS:
            command = [sys.executable, __file__, given.folder, f"--runs={given.runs}"]
            command.append(f"--at-once={given.at_once}")
            subprocess.run([*command, f"--program={program}", f"--tracer={tracer}"], check=True)


if __name__ == "__main__":
    main()
