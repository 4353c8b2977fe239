"""`stepgap.record()`: time your own LangGraph run, and keep it as a scenario."""

import os
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from stepgap.analysis import evidence
from stepgap.analysis.notes import OutsideNodes
from stepgap.analysis.results import Result
from stepgap.api.comparison import Comparison
from stepgap.engines.configuring import configure
from stepgap.engines.recorded import RECORDED
from stepgap.errors import InputError
from stepgap.files import folders
from stepgap.sources import recorded
from stepgap.sources.observer import WATCHING, Observer


class Recording(Comparison):
    """A context manager. After its block it is a Comparison with one engine, `recorded`."""

    def __init__(self, name: str):
        self._name = name
        self._calls: list[recorded.Call] = []

    def __enter__(self) -> Self:
        if "_observer" in vars(self):
            raise InputError("this recording has been used", "call stepgap.record() again")
        self._observer = Observer()
        self._token = WATCHING.set(self._observer)
        return self

    def __exit__(self, *_: object) -> None:
        WATCHING.reset(self._token)
        self._calls = self._observer.close()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()

    def __getattr__(self, name: str) -> Any:
        """The analysis waits until it is asked for, so it cannot hide the block's own exception."""
        if name not in ("scenario", "seed", "settings", "results", "typed_notes"):
            raise AttributeError(name)
        calls = [call for call in self._calls if any(t.name != "__start__" for t in call.tasks)]
        if "_observer" in vars(self) and self._observer.broken:
            cause = f"LangGraph {version('langgraph')} does not show which edges a run takes"
            raise InputError(cause, "install the version in stepgap's constraints.txt")
        if not calls:
            fix = "run the graph inside the `with` block, on the same thread; read results after it"
            raise InputError("no LangGraph node has been recorded", fix)
        workload, trace = recorded.convert(calls, self._name)
        (engine,) = configure([recorded.SOURCE], workload.scenario, {})
        result = Result(replace(engine, label=RECORDED, recorded=True), workload)
        result.add(trace)
        notes = evidence.about(workload.scenario)
        unowned = result.critical_path.get("overhead", 0)
        if unowned > max(0.01, 0.03 * result.mean("latency")):
            notes.append(OutsideNodes(unowned))
        super().__init__(workload.scenario, 0, {}, [result], notes)
        return getattr(self, name)

    def save(self, out: str | os.PathLike[str]) -> None:
        """Write the scenario to a `.yaml` file, or the tables and charts to a folder.

        Whatever that would replace moves to `previous/N`.
        """
        if Path(out).suffix.lower() in (".yaml", ".yml"):
            folders.write_file(Path(out), self.scenario.to_yaml().encode())
        else:
            super().save(out)
