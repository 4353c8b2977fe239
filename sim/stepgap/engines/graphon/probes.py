"""What calibration and validation run on real Graphon."""

import random
from typing import Any

from stepgap.engines import probes
from stepgap.engines.graphon.costs import THREADS
from stepgap.engines.probes import Probe, Variant

VARIANTS = [
    Variant(
        THREADS,
        settings={},
        unused=("oversleep", "worker"),  # of releases that cannot be installed beside 0.8
        sleeping=[Probe(probes.chain(3, probes.SLEEP), {"dispatch": probes.SLOW})],
    )
]


def random_settings(seed: int, longest: float) -> dict[str, Any]:
    """Seeded settings, whose times go with nodes of about `longest` milliseconds."""
    rng = random.Random(f"settings {seed}")
    chances = {
        "workers": (0.5, rng.randint(1, 4)),
        "persist": (0.3, f"{rng.uniform(1, longest / 4):.3f}ms"),
        "dispatch": (0.2, f"{rng.uniform(1, longest / 8):.3f}ms"),
        "delivery": (0.15, f"{rng.uniform(1, longest / 2):.3f}ms"),
        "crash": (0.25, f"{rng.uniform(1, longest * 5):.3f}ms"),
    }
    return probes.some_of(chances, rng)
