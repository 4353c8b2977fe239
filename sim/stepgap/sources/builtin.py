"""The scenarios and matrices that ship with stepgap."""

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


def files() -> dict[str, Path]:
    """The file of each built-in scenario, by name."""
    return dict(sorted((path.stem, path) for path in _FOLDER.glob("*.yaml")))


def matrices() -> dict[str, Path]:
    """The file of each built-in matrix, by name."""
    return dict(sorted((path.stem, path) for path in _FOLDER.glob("matrices/*.yaml")))


def find(name: str, built_in: dict[str, Path], kind: str) -> Path:
    """The path that a user's argument means. Their own file wins over a built-in name."""
    # os.path's checks answer False, where Path's raise, for a name too long to be a file.
    if name in built_in and not os.path.isfile(name):  # noqa: PTH113
        return built_in[name]
    if os.path.exists(name):  # noqa: PTH110
        return Path(name)
    fix = "check the path" if Path(name).suffix else suggest(name, built_in)
    raise InputError(f"{quote(name)} is neither a file nor a built-in {kind}", fix)


def summary(path: Path) -> str:
    """The first paragraph of the comment that the file opens with."""
    lines = takewhile(lambda line: line.startswith("# "), path.read_text("utf-8").splitlines())
    return " ".join(line.removeprefix("# ") for line in lines)
