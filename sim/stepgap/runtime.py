"""Dealings with the Python runtime: its log, its garbage collector and its signals."""

import gc
import logging
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

_FROZEN_BY_PYTHON = 1000  # 3.12 starts with a few hundred objects frozen


@contextmanager
def silenced(name: str) -> Iterator[None]:
    """Keep another library's log out of our output."""
    logger = logging.getLogger(name)
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


@contextmanager
def collector_off() -> Iterator[None]:
    """Reading and simulating make millions of objects; searching them for cycles is wasted time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@contextmanager
def heap_set_aside() -> Iterator[None]:
    """Let the collector see only what the block makes.

    A full collection stops every thread, for 0.2 s once pandas and SciPy are loaded. A timed run
    should pay for its own garbage, but not for the size of its caller or for the run before it.
    """
    if gc.get_freeze_count() > _FROZEN_BY_PYTHON:  # the caller has seen to it, and it must last
        yield
        return
    gc.freeze()
    try:
        yield
        gc.collect()  # nothing else would, while blocks follow one another
    finally:
        gc.unfreeze()


def result_of(future: Future[T]) -> T:
    """Ctrl-C may be delivered to any thread, and then the main one sees it only when it wakes."""
    while not wait([future], timeout=1).done:
        pass
    return future.result()
