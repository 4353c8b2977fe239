"""From a matrix to its cells, with every check that can be made before anything is timed."""

import json
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from stepgap import advice, configuring, running
from stepgap.analysis import fairness
from stepgap.analysis.inequalities import Inequality
from stepgap.analysis.results import Result
from stepgap.benchmark import machine
from stepgap.benchmark.cells import Cell
from stepgap.benchmark.matrix import Matrix, Workload
from stepgap.engines import Engine
from stepgap.errors import InputError
from stepgap.scenario.dealer import Dealer
from stepgap.scenario.graph import Scenario
from stepgap.simulated.overheads import Overheads
from stepgap.statistics import Sampling, fewest_runs

GROUPED = " (grouped)"
REPEATS = 200  # of a real engine, where nothing is random but the machine
_TASKS_A_SECOND = 150_000  # on one core; only for the first estimate
_START_SECONDS = 1.5  # for a real engine's process


@dataclass(frozen=True)
class Row:
    """A row of the summary. Rows whose inputs are all the same share a cell's file."""

    cell: Cell
    spec: str  # its engine, as the matrix gives it
    scenario: Scenario
    grouped: bool
    seconds: float  # about how long it takes


@dataclass(frozen=True)
class Group:
    """The rows that run the same draws with the same varied settings, and so are compared."""

    workload: Workload
    varied: dict[str, Any]
    rows: list[Row] = field(default_factory=list)

    @property
    def real(self) -> list[Row]:
        return [row for row in self.rows if row.cell.engine.real]


def plan(matrix: Matrix, overheads: Overheads) -> list[Group]:
    """Every group of cells that a matrix asks for, with its run counts."""
    groups = []
    for workload in matrix.workloads:
        planner = _Planner(workload, matrix.seed, overheads)
        groups += [planner.group(*combination) for combination in workload.combinations()]
    _check_settings(groups)
    return groups


class _Planner:
    def __init__(self, workload: Workload, seed: int, overheads: Overheads):
        self.workload, self.seed, self.overheads = workload, seed, overheads
        self.grouped = _grouped(workload, seed)
        scenarios = filter(None, (workload.scenario, self.grouped))
        self.nodes = {one: json.dumps(one.data["nodes"], default=str) for one in scenarios}

    def group(self, varied: dict[str, Any], settings: dict[str, Any]) -> Group:
        workload, scenario = self.workload, self.workload.scenario
        engines = configuring.engines_for(workload.engines, scenario, settings, self.overheads)
        entries = []
        for spec, engine in zip(workload.engines, engines, strict=True):
            entries.append((spec, engine, scenario))
            if self.grouped and engine.stepped:
                entries.append((spec, replace(engine, label=engine.label + GROUPED), self.grouped))
        runs = workload.runs or running.default_runs(scenario, engines, self.seed)
        running.check_size(scenario, engines, max(runs, workload.real_runs or 0))
        jobs = self._real_jobs([(engine, own) for _, engine, own in entries if engine.real], runs)
        # A real time holds for one machine, and for the cells that it took turns with.
        beside = (
            machine.describe(),
            machine.versions(*{job.engine.name for job in jobs.values()}),
            [(job.engine.name, job.engine.own_settings(), job.runs) for job in jobs.values()],
            [self.nodes[job.dealer.scenario] for job in jobs.values()],
        )
        group = Group(workload, varied)
        for spec, engine, own in entries:
            cell = Cell(self.nodes[own], engine, runs, self.seed, machine.code())
            seconds = runs * own.size / _TASKS_A_SECOND
            if job := jobs.get(engine.label):
                cell = replace(cell, runs=job.runs, beside=(*beside, len(group.real)))
                seconds = job.seconds + _START_SECONDS
            group.rows.append(Row(cell, spec, own, own is not scenario, seconds))
        return group

    def _real_jobs(
        self, entries: list[tuple[Engine, Scenario]], runs: int
    ) -> dict[str, running.Job]:
        """Engines on one clock all get one count, so that they share every draw."""
        workload, jobs = self.workload, dict[str, running.Job]()
        for slow in (True, False):
            own = [
                running.Job(engine, Dealer(scenario, self.seed, engine.settings.scale), runs)
                for engine, scenario in entries
                if engine.slow == slow
            ]
            if own:
                count = workload.real_runs or self._fitting(own, slow)
                jobs |= {job.engine.label: running.real_job(job, count) for job in own}
        return jobs

    def _fitting(self, jobs: list[running.Job], slow: bool) -> int:
        workload, most = self.workload, jobs[0].runs
        if not workload.scenario.random:  # only the machine can make one run differ
            most = (workload.runs or max(most, REPEATS)) if slow else 1
        fitting = (
            running.real_job(replace(job, runs=most), None, workload.real_time) for job in jobs
        )
        return max(min(job.runs for job in fitting), min(most, fewest_runs("mean", Sampling.NOISY)))


def _grouped(workload: Workload, seed: int) -> Scenario | None:
    scenario, given = workload.scenario, workload.grouped
    if isinstance(given, str):
        found = advice.grouped(scenario, seed)
        return found if found and _same_work(scenario, found, seed) else None
    if given and not _same_work(scenario, given, seed):
        cause = f"{given.name} does not do the same work as {scenario.name}"
        raise InputError(cause, "give its nodes the same names and times; only wrap them in groups")
    return given


def _same_work(scenario: Scenario, grouped: Scenario, seed: int) -> bool:
    def work(one: Scenario) -> Any:
        draws = next(Dealer(one, seed).batches(20))
        return np.bincount(draws.run, draws.time * draws.live)

    plain, wrapped = work(scenario), work(grouped)
    shared = min(len(plain), len(wrapped))
    return bool((plain[:shared] == wrapped[:shared]).all())


def _check_settings(groups: list[Group]) -> None:
    """A setting may miss some cells, but not all."""
    rows = [row for group in groups for row in group.rows]
    engines = [row.cell.engine for row in rows]
    workloads = {id(group.workload): group.workload for group in groups}.values()
    scenarios = [workload.scenario for workload in workloads]
    for workload in workloads:
        configuring.check_used(workload.settings, engines, scenarios, "settings")
        configuring.check_used(next(workload.combinations())[1], engines, scenarios, "vary")
        for spec in workload.engines:
            own = [row.cell.engine for row in rows if row.spec == spec]
            configuring.check_used(configuring.parse(spec)[1], own, scenarios, spec)


def unfair(group: Group) -> list[Inequality]:
    """What differs besides the schedulers, going by a few simulated runs."""
    sides = []
    for row in group.rows:
        model = row.cell.engine.model()
        result = Result(model, Dealer(row.scenario, row.cell.seed, model.settings.scale))
        result.add(next(model.traces(result.dealer, min(row.cell.runs, 20))))
        sides.append(fairness.Side(row.cell.engine, row.scenario, fairness.conduct(result)))
    return fairness.differences(sides)
