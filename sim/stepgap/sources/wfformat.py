"""WfFormat 1.5 and 1.6 (WfCommons): a task graph with each task's measured time."""

import re
from collections.abc import Sequence
from typing import Any

from pydantic import Field

from stepgap.errors import InputError, Place, suggest
from stepgap.scenario.fields import Seconds
from stepgap.scenario.graph import Scenario
from stepgap.scenario.schema import Name, Text
from stepgap.scenario.validation import Schema
from stepgap.text import quote

# 1.6 only adds optional summaries to 1.5. Earlier versions keep their tasks elsewhere.
_VERSION = re.compile(r"1\.[56](\.\d+)?")
_TASKS: Place = ("workflow", "specification", "tasks")
_TIMES: Place = ("workflow", "execution", "tasks")


class _Task(Schema):
    """A task and its edges, which either end may list."""

    id: Name
    parents: list[Name] = Field(default_factory=list)
    children: list[Name] = Field(default_factory=list)


class _Timing(Schema):
    """How long one task took."""

    id: Name
    seconds: Seconds = Field(alias="runtimeInSeconds")


class _Specification(Schema):
    """The graph as it was planned."""

    tasks: list[_Task]


class _Execution(Schema):
    """What was measured when the workflow ran."""

    tasks: list[_Timing]


class _Workflow(Schema):
    """The graph, with its times if it was ever run."""

    specification: _Specification
    execution: _Execution | None = None


class _File(Schema):
    """The keys at the top of a WfFormat file."""

    name: Text = None
    workflow: _Workflow


def matches(data: Any) -> bool:
    """Whether a parsed file looks like WfFormat."""
    return isinstance(data, dict) and "schemaVersion" in data and "nodes" not in data


def convert(data: dict[str, Any], name: str) -> Scenario:
    """Make a scenario with a node for each task. `name` is used if the file has none."""
    if not _VERSION.fullmatch(str(data["schemaVersion"])):
        cause = f"WfFormat {quote(data['schemaVersion'])} is not supported"
        raise InputError(cause, "convert the file to WfFormat 1.5 or 1.6", at=("schemaVersion",))
    file = _File.read(data)
    tasks = file.workflow.specification.tasks
    if not tasks:
        raise InputError("there are no tasks", "give a workflow with a task in it", at=_TASKS)
    if file.workflow.execution is None:
        fix = "give a file from an executed workflow, with 'execution'"
        raise InputError("there are no measured times", fix, at=("workflow",))
    timings = file.workflow.execution.tasks
    places, timed = _places(tasks, _TASKS), _places(timings, _TIMES)

    # Files list each edge from both ends; either end is enough.
    parents = {task.id: dict.fromkeys(task.parents) for task in tasks}
    for place, task in enumerate(tasks):
        if task.id not in timed:
            fix = "add its runtimeInSeconds under workflow.execution.tasks"
            raise InputError(f"task {quote(task.id)} has no time", fix, at=(*_TASKS, place))
        for key, others in (("parents", task.parents), ("children", task.children)):
            for position, other in enumerate(others):
                if other not in places:
                    at = (*_TASKS, place, key, position)
                    raise InputError(f"unknown task {quote(other)}", suggest(other, places), at=at)
        for child in task.children:
            parents[child][task.id] = None

    nodes = {
        task.id: {"time": timings[timed[task.id]].seconds, "after": list(parents[task.id])}
        for task in tasks
    }
    try:
        return Scenario({"name": file.name or name, "source": "wfformat", "nodes": nodes})
    except InputError as error:
        error.at = (*_TASKS, places[str(error.at[1])]) if error.at[1:] else _TASKS
        raise


def _places(entries: Sequence[_Task | _Timing], at: Place) -> dict[str, int]:
    places: dict[str, int] = {}
    for place, entry in enumerate(entries):
        if places.setdefault(entry.id, place) != place:
            cause = f"task {quote(entry.id)} is repeated"
            raise InputError(cause, "give each task its own id", at=(*at, place, "id"))
    return places
