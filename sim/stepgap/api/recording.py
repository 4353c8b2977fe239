"""What `stepgap.record()` gives: a context manager, and after its block a result."""

import gzip
import os
from collections import Counter
from dataclasses import replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from stepgap.api.comparing import compare
from stepgap.api.comparison import Comparison
from stepgap.engines.recorded import RECORDED
from stepgap.errors import InputError
from stepgap.files import folders
from stepgap.sources import stored
from stepgap.sources.recording import passes, runs
from stepgap.sources.recording.observer import WATCHING, Observer
from stepgap.sources.recording.watched import Watched
from stepgap.sources.traces import LeftOut, Program
from stepgap.text import plural
from stepgap.workload.observed import Observed


class Recording(Comparison, Watched):
    """A context manager. After its block it is a Comparison with one engine, `recorded`."""

    def __init__(self, name: str):
        self._name = name
        self._observer: Observer | None = None

    def __enter__(self) -> Self:
        if self._observer:
            raise InputError("this recording has been used", "call stepgap.record() again")
        self._observer = Observer(WATCHING.get())
        self._token = WATCHING.set(self._observer)
        return self

    def __exit__(self, *_: object) -> None:
        assert self._observer
        self._observer.close()
        WATCHING.reset(self._token)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()

    def programs(self) -> list[Program]:
        """The runs of each graph that the block called, those with the most first."""
        if not (self._observer and self._observer.closed):
            raise InputError("this recording has not ended", "read it after its `with` block")
        programs, left_out = self._found
        if not programs:
            raise _nothing_recorded(left_out, len(self._observer.graphs))
        return [replace(programs[0], name=self._name), *programs[1:]]

    @cached_property
    def _found(self) -> tuple[list[Program], Counter[LeftOut]]:
        assert self._observer
        return runs.programs(self._observer)

    def drawing(self) -> dict[str, Any] | None:
        """`get_graph(xray=True)` of the first of those as JSON, unless the graph was hidden."""
        assert self._observer
        nodes = self.programs()[0].nodes
        graph = nodes and self._observer.compiled.get(nodes)
        return graph.get_graph(xray=True).to_json() if graph else None

    def __getattr__(self, name: str) -> Any:
        """The analysis waits until it is asked for, so it cannot hide the block's own exception."""
        if name not in ("scenario", "seed", "settings", "results", "typed_notes"):
            raise AttributeError(name)
        done = compare(self, [RECORDED])
        super().__init__(done.scenario, done.seed, done.settings, done.results, done.typed_notes)
        return getattr(self, name)

    def save(self, out: str | os.PathLike[str]) -> None:
        """Write the runs, a scenario or a folder. What that would replace moves to `previous/N`.

        Args:
            out: A `.json` or `.json.gz` file for every run as it went, which any command reads
                back; a `.yaml` file for a scenario to edit; or a folder for the tables and charts.
        """
        path, observed = Path(out), self.scenario
        assert isinstance(observed, Observed)
        if path.suffix.lower() in (".yaml", ".yml"):
            scenario = observed if observed.runs[1:] else passes.scenario_of(observed)
            folders.write_file(path, scenario.to_yaml().encode())
        elif path.suffix.lower() == ".gz":
            folders.write_file(path, stored.pack(observed))
        elif path.suffix.lower() == ".json":
            folders.write_file(path, gzip.decompress(stored.pack(observed)))
        else:
            super().save(out)


def _nothing_recorded(left_out: Counter[LeftOut], graphs: int) -> InputError:
    """Why a block has no run, given what was left out and how many calls of graphs it saw."""
    if left_out:
        cause = f"{plural(left_out.total(), 'call')} of a graph could not be put together"
        why = ", ".join(sorted(left_out))
        return InputError(f"{cause} ({why})", "let each node wait for the graphs that it calls")
    if graphs:
        cause = f"a graph was called, but LangGraph {version('langgraph')} reported no node of it"
        return InputError(cause, "check that its nodes ran, and were not all served from a cache")
    fix = (
        "call the graph inside the `with` block; on a thread of your own, run the call with "
        "contextvars.copy_context().run"
    )
    return InputError("no LangGraph node has been recorded", fix)
