"""The scenarios that ship with stepgap."""

from itertools import takewhile
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# A wheel holds them inside the package; a checkout, at its top.
_FOLDER = (
    _PACKAGE / "builtin" if (_PACKAGE / "builtin").is_dir() else _PACKAGE.parents[1] / "scenarios"
)


def files() -> dict[str, Path]:
    return dict(sorted((path.stem, path) for path in _FOLDER.glob("*.yaml")))


def summary(path: Path) -> str:
    """The first paragraph of the comment that the file opens with."""
    lines = takewhile(lambda line: line.startswith("# "), path.read_text("utf-8").splitlines())
    return " ".join(line.removeprefix("# ") for line in lines)
