"""`advise --apply`: check its arguments before the search, and write the file after it."""

import os
from dataclasses import dataclass
from pathlib import Path

from stepgap.advice import exporting
from stepgap.advice.trials import Setup, Trials
from stepgap.errors import InputError
from stepgap.files import folders
from stepgap.reporting.advice import Advice
from stepgap.sources.dify.original import Original, dumped


@dataclass(frozen=True)
class Copy:
    """An export, and where its changed copy is to go."""

    original: Original
    path: Path

    @classmethod
    def planned(cls, source: object, file: object) -> "Copy":
        """Refuse what is no export, and a file that exists or cannot be made."""
        if not isinstance(file, str | os.PathLike) or not os.fspath(file):
            raise InputError("--apply needs a file's name", "give one such as faster.yml")
        original, path = Original.of(source), Path(file)
        folders.check_new(path)
        if path.suffix.lower() == ".json":
            raise InputError("the copy is YAML, as Dify imports it", "end its name in .yml")
        return cls(original, path)

    def write(self, advice: Advice) -> exporting.Applied:
        """Write it with the changes that are safe, even if there are none."""
        base, found = Setup(advice.scenario, advice.engine), advice.found
        trials, entries = Trials(base, advice.seed, found.runs, goal=found.goal), found.entries
        data, applied = exporting.applied(self.original.data, entries, trials, str(self.path))
        folders.write_new(self.path, dumped(data), self.original.permissions)
        return applied
