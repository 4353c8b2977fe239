"""The one place that touches Graphon's private names: the two methods that do a node's work.

tests/test_internals.py checks each of them, and names the one that a new release has changed.
"""

from collections.abc import Generator
from typing import Any

Events = Generator[Any, None, None]


class Hooked:
    """Goes in front of one of Graphon's node classes, and gives those methods public names.

    Override `work` and `resume`. Called through `super()`, they run Graphon's own code.
    """

    def work(self) -> Any:
        """What a worker runs. It returns the node's result, or yields its events."""
        return super()._run()  # type: ignore[misc]

    def resume(self, result: Any) -> Any:
        """What a worker runs when a container's items have produced `result`."""
        return super()._resume_container_events(result=result)  # type: ignore[misc]

    def _run(self) -> Any:
        return self.work()

    def _resume_container_events(self, *, result: Any) -> Any:
        return self.resume(result)
