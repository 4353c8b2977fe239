"""What is built in."""

from typing import TYPE_CHECKING

from stepgap.engines.registry import ENGINES
from stepgap.sources import builtin

if TYPE_CHECKING:
    import pandas as pd


def catalogue() -> dict[str, list[dict[str, str]]]:
    """The built-in scenarios, traces and matrices, and the engines, as plain data."""
    return {
        "scenarios": [
            {"scenario": name, "shows": builtin.summary(path)}
            for name, path in builtin.files().items()
        ],
        "traces": [
            {"traces": name, "shows": builtin.summary(folder / builtin.ABOUT)}
            for name, folder in builtin.traces().items()
        ],
        "matrices": [
            {"matrix": name, "holds": builtin.summary(path)}
            for name, path in builtin.matrices().items()
        ],
        "engines": [
            {
                "engine": name,
                "kind": e.kind,
                "rule": e.summary,
                "settings": ", ".join(sorted(e.possible_keys)),
            }
            for name, e in ENGINES.items()
        ],
    }


def list_scenarios() -> "pd.DataFrame":
    """The built-in scenarios, and what each shows."""
    return _table("scenarios")


def list_traces() -> "pd.DataFrame":
    """The built-in sets of traces, and what each shows."""
    return _table("traces")


def list_matrices() -> "pd.DataFrame":
    """The built-in matrices, and what each holds."""
    return _table("matrices")


def list_engines() -> "pd.DataFrame":
    """The engines, each with its rule and its settings."""
    return _table("engines")


def _table(name: str) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(catalogue()[name])
