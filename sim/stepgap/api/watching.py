"""`stepgap.record()`. It imports LangGraph only when it is called."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stepgap.api.recording import Recording


def record(name: str = "recording") -> "Recording":
    """Time the LangGraph calls in a `with` block, with no change to the graph. Each call is a run.

    with stepgap.record() as run:
        graph.invoke(state)
    print(run)
    run.save("flow.yaml")
    """
    from stepgap.api.recording import Recording

    return Recording(name)
