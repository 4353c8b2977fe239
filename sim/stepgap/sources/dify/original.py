"""A user's export with its values typed as Dify types them, so that a copy means the same."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from stepgap.errors import InputError
from stepgap.scenario import document
from stepgap.sources.dify.export import matches

# PyYAML quotes what it would itself misread. Other readers also retype `1e3`, `0o7` and `y`.
_RETYPED = re.compile(r"[-+]?\.?\d[\d_]*\.?\d*(e[-+]?\d+)?|0o[0-7]+|[yn]", re.IGNORECASE)
# These end a line in YAML 1.1 only, and do not survive single quotes.
_ODD_BREAKS = re.compile("[\x85\u2028\u2029]")


class _Dumper(yaml.SafeDumper):
    """Writes as Dify does, but quotes more."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = '"' if _ODD_BREAKS.search(data) else "'" if _RETYPED.fullmatch(data) else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


@dataclass(frozen=True)
class Original:
    """An export as it was given."""

    data: dict[str, Any]
    permissions: int = 0o600  # for a copy, which holds the same prompts and keys

    @classmethod
    def of(cls, source: object) -> "Original":
        """From a file or a dict. Anything but a Dify export is an InputError."""
        original = None
        if isinstance(source, Mapping):
            original = cls(document.copy_of(source))
        elif isinstance(source, str | os.PathLike) and Path(source).is_file():
            original = cls(_typed(Path(source)), Path(source).stat().st_mode & 0o666 | 0o600)
        workflow = original and matches(original.data) and original.data.get("workflow")
        if not original or not isinstance(workflow, dict) or not _has_graph(workflow):
            fix = "give the file that Dify exported, with any logs as --timings"
            raise InputError("--apply writes a Dify export, and this is not one", fix)
        return original


def _has_graph(workflow: dict[str, Any]) -> bool:
    graph = workflow.get("graph")
    nodes = isinstance(graph, dict) and graph.get("nodes")
    return isinstance(nodes, list) and all(isinstance(node, dict) for node in nodes)


def _typed(path: Path) -> Any:
    # This refuses what is malformed, too large or too deep, with its line and without its text.
    with document.document(path, foreign=matches) as data:
        if not matches(data):
            return None
        raw = document.read(path, document.MAX_BYTES, "split the workflow")
        try:
            is_json = path.suffix.lower() == ".json"
            return json.loads(raw) if is_json else yaml.load(raw, yaml.CSafeLoader)
        except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:
            mark = getattr(error, "problem_mark", None)
            cause, line = "Dify could not import this YAML", mark and mark.line + 1
            raise InputError(cause, "export the app from Dify again", line=line) from None


def dumped(data: dict[str, Any]) -> bytes:
    """An export as a file."""
    try:
        return yaml.dump(data, Dumper=_Dumper, allow_unicode=True, sort_keys=False).encode()
    except yaml.representer.RepresenterError:
        raise InputError("the export holds a value that YAML cannot", "give its file") from None
