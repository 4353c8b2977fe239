"""stepgap: the predecessor has finished, so why has the successor not started?"""

from typing import TYPE_CHECKING, Any

from stepgap.errors import InputError

if TYPE_CHECKING:
    from stepgap.api import Comparison, compare, list_engines, list_scenarios, load, record

__version__ = "0.1.0"
__all__ = [
    "Comparison",
    "InputError",
    "compare",
    "list_engines",
    "list_scenarios",
    "load",
    "record",
]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `stepgap --help` does not wait for NumPy.
    if name in __all__:
        from stepgap import api

        return getattr(api, name)
    raise AttributeError(f"module 'stepgap' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
