"""What Graphon and its model declare."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Any, ClassVar, Self

from stepgap.engines.engine import Engine, Rule, Switch
from stepgap.engines.graphon import costs, probes
from stepgap.engines.graphon.model import releases
from stepgap.engines.graphon.settings import NEWEST, GraphonSettings
from stepgap.engines.guesses import Clues, Guess
from stepgap.engines.harness.runner import Runner
from stepgap.engines.probes import Variant
from stepgap.engines.traits import Persistence, Traits
from stepgap.errors import InputError
from stepgap.kernel.run import Simulation
from stepgap.workload.draws import Draws
from stepgap.workload.shapes import Shapes

_MODEL, _REAL = "graphon-sim", "graphon"


@dataclass(frozen=True)
class Graphon(Engine):
    """Dependency-ready scheduling on a pool of threads, with one dispatcher."""

    settings: GraphonSettings

    package: ClassVar = "graphon"
    sources: ClassVar = ("dify",)
    modelled: ClassVar = NEWEST
    built_in_costs: ClassVar = costs.BUILT_IN

    @property
    def summary(self) -> str:
        """Its rule in one line."""
        if self.real:
            return "The installed Graphon 0.8, on sleeping nodes"
        return "ready, with the rules and overheads of Graphon 0.6, 0.7 or 0.8"

    @property
    def _elastic(self) -> bool:
        return self.settings.version != NEWEST

    @property
    def possible_keys(self) -> set[str]:
        """The real engine is always the installed release, with its real overhead."""
        keys = {*GraphonSettings.model_fields}
        return keys - {"overhead", "version", "min_workers"} if self.real else keys

    def needs(self, key: str) -> str:
        """Only a pool that grows has a least size."""
        if key == "min_workers" and not self._elastic:
            return "version=0.6 or 0.7"
        return super().needs(key)

    def check(self) -> None:
        """Refuse a pool that starts above its limit, or a real Graphon that is not installed."""
        settings = self.settings
        chosen = self._elastic and "min_workers" in settings.given()
        if chosen and settings.min_workers > (settings.workers or inf):
            cause = f"min_workers is {settings.min_workers}, but workers is {settings.workers}"
            raise InputError(cause, "raise workers, which is the pool's largest size")
        if self.installed:
            return
        install = 'in a clone of stepgap, run: pip install ".[graphon]"'
        if (3, 12) <= (python := sys.version_info[:2]) < (3, 14):
            raise InputError("real Graphon is not installed", f"use -e {_MODEL}; or, {install}")
        cause = f"real Graphon needs Python 3.12 or 3.13, and this is {python[0]}.{python[1]}"
        raise InputError(cause, f"use -e {_MODEL}; or, with such a Python and {install}")

    def traits(self, shapes: Shapes) -> Traits:
        """One cap for the whole run, and writes for each node on the dispatcher."""
        settings = self.settings
        return Traits(
            persistence=None if settings.persist is None else Persistence(settings.persist),
            cap=settings.workers,
            least_workers=settings.min_workers if self._elastic else None,
            dispatch=settings.dispatch,
            dispatcher_sleeps=self._elastic or _retries(shapes),
            fixed_retry_wait=True,
            response_filter=True,
        )

    def rules(self, shapes: Shapes) -> Iterator[Rule]:
        """Beside the usual ones: retries that stall the dispatcher, and an old release's pool."""
        yield from super().rules(shapes)
        if _retries(shapes):
            subject, free = "sleeping retries on the dispatcher", self.changed("stall")
            yield Rule("stall", subject, self, free, "dispatcher", "for the dispatcher")
        if self._elastic:
            subject = f"the pool of {self.settings.version}, against that of {NEWEST},"
            fixed, version = self.changed(version=NEWEST), self.settings.version
            yield Rule("pool", subject, self, fixed, parameter=version, resembles="workers")

    def cap_and_none(self) -> tuple[Self, Self]:
        """Both on a fixed pool. One that grows is priced apart, and simulates slowly uncapped."""
        return self.changed(version=NEWEST), self.changed(version=NEWEST, workers=None)

    def switches(self, shapes: Shapes) -> Iterator[Switch]:
        """Beside the usual ones, an upgrade."""
        yield from super().switches(shapes)
        if self._elastic:
            yield Switch(
                "version",
                {"version": NEWEST},
                f"Upgrade Graphon from {self.settings.version} to {NEWEST}.",
                "The pool is fixed at its full size, and the items of maps and loops share it.",
            )

    def real_name(self) -> str:
        """Real Graphon, unless this models an older release."""
        if self._elastic:
            cause = f"only Graphon {NEWEST} can be run for real, not {self.settings.version}"
            raise InputError(cause, "leave out --verify, or the version")
        return _REAL

    def model(self) -> Self:
        """`graphon-sim` with the same settings."""
        return replace(self, name=_MODEL, kind="model") if self.real else self

    @property
    def has_overhead(self) -> bool:
        """The model has, unless `overhead` is off."""
        return not self.real and self.settings.overhead

    def simulation(self, draws: Draws) -> Simulation:
        """The model of its release, with this machine's costs."""
        return releases.simulation(
            draws,
            self.settings,
            self.costs[costs.THREADS] if self.settings.overhead else costs.Costs(),
            limits_items="parallel" not in self.without,
            stalls="stall" not in self.without,
        )

    def runner(self) -> Runner[Any]:
        """Graphon is imported only now, since that is slow and it may be absent."""
        from stepgap.engines.graphon.real.runner import GraphonRunner

        return GraphonRunner(self.settings)

    def guesses(self, clues: Clues) -> Iterator[Guess]:
        """The pools that Dify's releases ship with, then other sizes, slow writes and layers."""
        yield Guess({"version": "0.6", "min_workers": 1})  # Dify 1.9 to 1.14.1
        yield Guess({"version": "0.6"})  # 1.14.2 to 1.16
        yield Guess({"version": "0.7"})
        if self._elastic:
            yield Guess({"min_workers": min(clues.widest, self.settings.workers or clues.widest)})
        yield from super().guesses(clues)
        yield Guess({}, solve="dispatch")

    def variants(self) -> Sequence[Variant]:
        """It has only one."""
        return probes.VARIANTS

    def random_settings(self, seed: int, longest: float) -> dict[str, Any]:
        """Some of workers, writes, slow layers, a slow consumer and a crash."""
        return probes.random_settings(seed, longest)


def _retries(shapes: Shapes) -> bool:
    return any(node.spec.retry for node in shapes.nodes)


ENGINES = [Graphon(_MODEL, "model", GraphonSettings()), Graphon(_REAL, "real", GraphonSettings())]
