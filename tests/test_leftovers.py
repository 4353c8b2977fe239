"""A real run that fails, times out, crashes or is interrupted leaves nothing behind."""

import multiprocessing
import os
import signal
import tempfile
import threading
import time

import pytest

from helpers import entry, needs_graphon

pytestmark = pytest.mark.parametrize(
    "engine",
    [
        "langgraph:persist=1ms",
        "langgraph:checkpointer=sqlite",
        "langgraph:checkpointer=sqlite,mode=sync",
        pytest.param("graphon:persist=1ms", marks=needs_graphon),
    ],
)


def beside(node, seconds):
    inner = {"A": {"time": seconds, "stream": {"chunks": 3}}, "B": {"time": seconds}}
    return {"node": node, "M": {"map": 2, "nodes": inner}}


@pytest.fixture(autouse=True)
def nothing_is_left(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    threads = set(threading.enumerate())
    yield
    assert set(threading.enumerate()) <= threads
    assert multiprocessing.active_children() == []
    assert list(tmp_path.iterdir()) == []
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("fault", [{"fail": 1}, {"timeout": 0.05}])
def test_after_a_failure(engine, fault):
    assert entry(beside({"time": 0.1} | fault, 0.2), engine)["failed"] == 1


def test_after_a_crash(engine):
    assert "node" in entry(beside({"time": 0.4}, 0.4), f"{engine},crash=0.2")["repeated"]["nodes"]


def test_after_an_interrupt(engine):
    entry({"warm": {}}, engine)  # so that the signal finds the engine running, not being imported
    timer = threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT))
    began = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        entry(beside({"time": 90}, 90), engine)
    timer.join()
    assert time.monotonic() - began < 30
