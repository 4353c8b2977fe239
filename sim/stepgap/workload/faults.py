"""Mistakes in a program that watching one of its runs can show. Nodes go by their own names."""

from typing import Literal

from msgspec import Struct


class RanTwice(Struct, frozen=True, tag="ran_twice"):
    """A join ran once for each of these inputs, which have separate edges into it."""

    node: str
    inputs: tuple[str, ...]


class NeverRan(Struct, frozen=True, tag="never_ran"):
    """A join waited for all of a list of inputs, and the `missing` ones did not run."""

    node: str
    missing: tuple[str, ...]


class IgnoredCap(Struct, frozen=True, tag="ignored_cap"):
    """The limit on tasks at once was not the one in force.

    It was `misplaced` in the config, or each of several `subgraphs` got the whole of it, or there
    were fewer `threads` than that.
    """

    cap: int
    at_once: int  # the most tasks that did run at once
    why: Literal["misplaced", "subgraphs", "threads"]


class BlockedLoop(Struct, frozen=True, tag="blocked_loop"):
    """Code kept the event loop to itself for so many microseconds."""

    node: str | None  # None for code outside any node
    time: int
    held_up: tuple[str, ...]  # the nodes under way meanwhile, whose times may include the wait


class Blinded(Struct, frozen=True, tag="blinded"):
    """LangGraph's insides were out of the recording's reach, so it saw no more than a trace."""


Fault = RanTwice | NeverRan | IgnoredCap | BlockedLoop | Blinded
