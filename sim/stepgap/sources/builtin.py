"""The scenarios, traces and matrices that ship with stepgap."""

import os
from itertools import takewhile
from pathlib import Path

from stepgap.errors import InputError, suggest
from stepgap.text import quote

_PACKAGE = Path(__file__).parents[1]
# A wheel holds them inside the package; a checkout, at its top.
_FOLDER = (
    _PACKAGE / "builtin" if (_PACKAGE / "builtin").is_dir() else _PACKAGE.parents[1] / "scenarios"
)
ABOUT = "about.txt"  # in a folder of traces: a comment like the one that opens a scenario


def files() -> dict[str, Path]:
    """The file of each built-in scenario, by name."""
    return dict(sorted((path.stem, path) for path in _FOLDER.glob("*.yaml")))


def matrices() -> dict[str, Path]:
    """The file of each built-in matrix, by name."""
    return dict(sorted((path.stem, path) for path in _FOLDER.glob("matrices/*.yaml")))


def traces() -> dict[str, Path]:
    """The folder of each built-in set of traces, by name."""
    return dict(sorted((path.parent.name, path.parent) for path in _FOLDER.glob(f"*/*/{ABOUT}")))


def trace_files(name: str) -> list[Path] | None:
    """The graph and the spans that a name means, unless the user's own file or traces have it."""
    if not (folder := traces().get(name)) or Path(name).is_file():
        return None
    from stepgap.sources.traces import looks_like_traces  # slow to import

    return None if looks_like_traces(name) else [folder / "graph.json", folder / "runs.jsonl.gz"]


def find(name: str, built_in: dict[str, Path], kind: str) -> Path:
    """The path that a user's argument means. Their own file wins over a built-in name."""
    # os.path's checks answer False, where Path's raise, for a name too long to be a file.
    if name in built_in and not os.path.isfile(name):  # noqa: PTH113
        return built_in[name]
    if os.path.exists(name):  # noqa: PTH110
        return Path(name)
    known = [*traces(), *built_in] if kind == "scenario" else built_in
    fix = "check the path" if Path(name).suffix else suggest(name, known)
    raise InputError(f"{quote(name)} is neither a file nor a built-in {kind}", fix)


def summary(path: Path) -> str:
    """The first paragraph of the comment that the file opens with."""
    lines = takewhile(lambda line: line.startswith("# "), path.read_text("utf-8").splitlines())
    return " ".join(line.removeprefix("# ") for line in lines)
