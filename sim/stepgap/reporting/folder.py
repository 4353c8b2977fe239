"""The folder that `--out` names. Nothing that is already in it is ever lost."""

import json
import logging
import os
import tempfile
from collections.abc import Callable
from itertools import count
from pathlib import Path

from stepgap.errors import InputError
from stepgap.text import printable, quote

_log = logging.getLogger("stepgap")

FORMAT = 1
FILES = (
    *("runs.csv", "attempts.csv", "gaps.csv", "timeline.png", "timeline.svg"),
    *("scenario.json", "summary.json"),
)


def check(out: Path) -> list[Path]:
    """Make sure that results can go in `out`. Returns the files of earlier results there."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
    except OSError as error:
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(
            f"cannot write into {quote(out)}: {cause}", "give another folder"
        ) from None
    present = [out / name for name in FILES if os.path.lexists(out / name)]
    if present and not _is_ours(out / "summary.json"):
        cause = f"{quote(present[0])} is in the way, and is not part of a stepgap result"
        raise InputError(cause, "move it, or give another folder")
    return present


def _is_ours(summary: Path) -> bool:
    try:
        return "stepgap" in json.loads(summary.read_bytes())["versions"]
    except (OSError, ValueError, LookupError, TypeError):
        return False


def fill(out: Path, write: Callable[[Path], None]) -> None:
    """Have `write` make the files aside, then move them in. Earlier results go to previous/N."""
    earlier = check(out)
    with tempfile.TemporaryDirectory(prefix=".writing-", dir=out) as staging:
        write(Path(staging))
        if earlier:
            names = (out / "previous" / str(number) for number in count(1))
            previous = next(name for name in names if not name.exists())
            previous.mkdir(parents=True)
            for file in earlier:
                file.rename(previous / file.name)
            _log.warning("Moved the earlier results to %s.", printable(str(previous)))
        for name in reversed(FILES):  # the summary first, since it marks the rest as ours
            Path(staging, name).rename(out / name)


def write_json(path: Path, data: object) -> None:
    path.write_text(json.dumps(data, indent=1, ensure_ascii=False, default=str) + "\n", "utf-8")
