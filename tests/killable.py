"""A LangGraph program written without stepgap, which checkpoints to SQLite and logs each start.

    python killable.py FOLDER DURABILITY

Run again on the same folder, it resumes. On the first run `slow` never returns.
"""

import operator
import sys
import threading
from pathlib import Path
from typing import Annotated, TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph

folder, durability = Path(sys.argv[1]), sys.argv[2]
log = folder / "started"
resuming = log.exists()


class State(TypedDict):
    done: Annotated[list, operator.add]


def node(name):
    def run(state):
        with log.open("a") as file:
            print(name, file=file)
        if name == "inner/slow" and not resuming:
            threading.Event().wait(60)
        return {"done": [name]}

    return run


inner = StateGraph(State).add_sequence(
    [(name, node(f"inner/{name}")) for name in ("quick", "slow")]
)
graph = StateGraph(State).add_node("inner", inner.add_edge(START, "quick").compile())
for name in ("first", "sibling", "last"):
    graph.add_node(name, node(name))
graph.add_edge(START, "first").add_edge("first", "inner").add_edge("first", "sibling")
graph.add_edge(["inner", "sibling"], "last")

with SqliteSaver.from_conn_string(str(folder / "runs.db")) as saver:
    config = {"configurable": {"thread_id": "1"}}
    state = None if saver.get_tuple(config) else {"done": []}
    graph.compile(checkpointer=saver).invoke(state, config, durability=durability)
