"""What calibration and validation run on real LangGraph."""

import random
from typing import Any

from stepgap.engines import probes
from stepgap.engines.langgraph.costs import variant
from stepgap.engines.probes import Probe, Variant


def _variant(mode: str, checkpointer: str | None) -> Variant:
    name = variant(mode, checkpointer)
    settings = {"mode": mode, "checkpointer": checkpointer}
    validated = not checkpointer or (mode, checkpointer) == ("async", "sqlite")
    if checkpointer != "sqlite":
        return Variant(name, settings, ("checkpoint", "task_write"), validated=validated)
    # Waiting for writes, or making none, tells their cost apart.
    durabilities = [{"durability": "sync"}, {"durability": "exit"}]
    shapes = (probes.chain(8, 0), probes.fan(8, 0), probes.groups(2, 1, probes.chain(1, 0)))
    return Variant(
        name,
        settings,
        instant=[Probe(nodes, own) for own in durabilities for nodes in shapes],
        sleeping=[Probe(probes.chain(3, probes.SLEEP), own) for own in durabilities],
        validated=validated,
    )


VARIANTS = [_variant(mode, one) for mode in ("async", "sync") for one in (None, "memory", "sqlite")]


def random_settings(seed: int, longest: float) -> dict[str, Any]:
    """Seeded settings, whose times go with nodes of about `longest` milliseconds."""
    rng = random.Random(f"settings {seed}")
    chances = {
        "workers": (0.5, rng.randint(1, 3)),
        "persist": (0.6, f"{rng.uniform(1, longest):.3f}ms"),
        "durability": (0.8, rng.choice(["sync", "async", "exit"])),
        "delivery": (0.15, f"{rng.uniform(1, longest * 0.75):.3f}ms"),
        "crash": (0.25, f"{rng.uniform(1, longest * 7.5):.3f}ms"),
        "join": (0.2, rng.choice(["list", "edges"])),
    }
    return probes.some_of(chances, rng)
