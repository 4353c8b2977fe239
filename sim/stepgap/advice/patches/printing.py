"""The patch that makes some rewirings. Users' names enter the code only through repr()."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import Annotated, Any, Literal

import msgspec

from stepgap.advice.rewirings import Rewiring
from stepgap.text import printable

_HOMES = ("advice/patches/edges.py", "engines/langgraph/internals.py", "advice/patches/graphs.py")
_HEAD = """# After you compile the graph: graph = patched(graph)
# It suits the graph as it is now. Ask for advice again when its nodes or edges change."""
_CHECK = "# It is not shown to be safe. Use it only if the answer to each of these is no:"
_HELPERS = "# The rest is the same for any graph."


_FLAGS = {"group": "at_once", "join": "defer"}
Names = Annotated[list[str], msgspec.Meta(min_length=1)]
_ARGUMENTS: dict[str, Any] = {
    "group": tuple[str, Names, bool],
    "together": tuple[Names],
    "join": tuple[str, list[str], bool],
    "limit": tuple[Annotated[int, msgspec.Meta(ge=1)]],
    "durability": tuple[Literal["sync", "async", "exit"]],
}


def checked(rewiring: Rewiring) -> Rewiring:
    """A rewiring from outside, with plain arguments. Raises ValidationError if it has others."""
    return replace(
        rewiring, arguments=msgspec.convert(rewiring.arguments, _ARGUMENTS[rewiring.function])
    )


def source(rewirings: Sequence[Rewiring], questions: Sequence[str] = ()) -> str:
    """A module that defines `patched(graph)`, and imports only LangGraph and what that needs.

    The `questions` on its safety stand at its top, since the file outlives the advice.
    """
    asked = [_CHECK, *(f"# - {printable(one)}" for one in questions)] if questions else []
    own = "\n    ".join(["def patched(graph):", *map(line, rewirings), "return graph"])
    definitions, imports = _library()
    needed, waiting = set[str](), [*_names(own)]
    while waiting:
        if (name := waiting.pop()) not in needed:
            needed.add(name)
            waiting += _names(definitions.get(name, ""))
    modules: dict[str, list[str]] = {}
    for name in sorted(needed & imports.keys()):
        modules.setdefault(imports[name], []).append(name)
    header = [
        f"from {module} import {', '.join(names)}" if module else f"import {', '.join(names)}"
        for module, names in sorted(modules.items())
    ]
    helpers = dict.fromkeys(text for name, text in definitions.items() if name in needed)
    parts = ["\n".join([_HEAD, *asked, own]), "\n".join([_HELPERS, *header]), *helpers]
    return "\n\n\n".join(parts) + "\n"


def run(patch: str, graph: Any) -> Any:
    """The graph that a patch's text makes of this one."""
    module: dict[str, Any] = {"__name__": "patch"}
    exec(compile(patch, "<patch>", "exec"), module)
    return module["patched"](graph)


def line(rewiring: Rewiring) -> str:
    """The line of a patch that makes one rewiring."""
    given = [repr(one) for one in rewiring.arguments if not isinstance(one, bool)]
    if rewiring.arguments[-1] is True:
        given.append(f"{_FLAGS[rewiring.function]}=True")
    arguments = ", ".join(given)
    if rewiring.path:
        return f"graph = inside(graph, {[*rewiring.path]!r}, {rewiring.function}, {arguments})"
    return f"graph = {rewiring.function}(graph, {arguments})"


@cache
def _names(code: str) -> list[str]:
    return [node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)]


@cache
def _library() -> tuple[dict[str, str], dict[str, str]]:
    """By name: the text of each definition that a patch may need, and each import's module.

    The files are read, not imported, since importing LangGraph takes most of a second.
    """
    definitions: dict[str, str] = {}
    imports: dict[str, str] = {}
    for home in _HOMES:
        text = files("stepgap").joinpath(home).read_text("utf-8")
        lines = text.splitlines()
        for statement in ast.parse(text).body:
            if isinstance(statement, ast.Import | ast.ImportFrom):
                module = getattr(statement, "module", "")
                if not module.startswith("stepgap"):
                    imports |= {alias.name: module for alias in statement.names}
            for name in _defined(statement):
                definitions[name] = "\n".join(lines[statement.lineno - 1 : statement.end_lineno])
    return definitions, imports


def _defined(statement: ast.stmt) -> Iterator[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        yield statement.name
    elif isinstance(statement, ast.Assign):
        yield from (n.id for n in ast.walk(statement.targets[0]) if isinstance(n, ast.Name))
