"""Where cells run. Workers return a cell's bytes, so they need no access to the result folder."""

import asyncio
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    wait,
)
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from itertools import islice
from pickle import PicklingError
from typing import Any, ClassVar

import cloudpickle

from stepgap import cores
from stepgap.analysis import running
from stepgap.analysis.results import Result
from stepgap.benchmark import cells, machine
from stepgap.benchmark.cells import Cell
from stepgap.engines.engine import Engine
from stepgap.errors import InputError
from stepgap.runtime import result_of, silenced
from stepgap.text import printable, quote

Done = Generator[tuple[Cell, bytes], None, None]
_DIED = "a worker process died, perhaps for lack of memory"
_GONE = "the cluster went away, or has no worker left"
_CONNECT_SECONDS = 10


def check_sendable(engines: Iterable[Engine]) -> None:
    """Refuse a user's scheduler whose functions cannot be pickled."""
    for engine in {engine.name: engine for engine in engines if engine.has_code}.values():
        try:
            cloudpickle.dumps(engine)
        except (PicklingError, TypeError, AttributeError) as error:
            cause = f"{quote(engine.name)} cannot be sent to a worker: {printable(str(error))}"
            raise InputError(
                cause, "use jobs=1, or keep such objects out of its functions"
            ) from None


def here(todo: Iterable[Cell]) -> Done:
    """Simulate the cells one after another, in this process."""
    return ((cell, cells.simulate(cell)) for cell in todo)


def in_processes(todo: Iterable[Cell], jobs: int) -> Done:
    """Simulate the cells in `jobs` processes on this machine."""
    with _processes(jobs) as pool:
        yield from _spread(todo, pool, lambda: jobs)


def on_cluster(todo: Iterable[Cell], client: Any) -> Done:
    """Simulate the cells on the workers of a Dask cluster."""
    from distributed import KilledWorker

    def width() -> int:
        if not (threads := client.status == "running" and sum(client.nthreads().values())):
            raise ConnectionError(_GONE)
        return int(threads)

    try:
        yield from _spread(todo, client.get_executor(pure=False), width)
    except KilledWorker:
        raise ChildProcessError(_DIED) from None
    except (CancelledError, asyncio.CancelledError):
        raise ConnectionError(_GONE) from None


def _spread(todo: Iterable[Cell], pool: Executor, width: Callable[[], int]) -> Done:
    """Only a few cells are out at a time, so memory stays flat. `width` counts the workers."""
    todo, out, most = iter(todo), dict[Future[bytes], Cell](), 3 * width()
    while True:
        for cell in islice(todo, max(most - len(out), 0)):
            out[pool.submit(cells.simulate, cell)] = cell
        if not out:
            return
        if not (done := wait(out, _CONNECT_SECONDS, FIRST_COMPLETED).done):
            most = 3 * width()
        # Those that succeeded come first, so that a failure beside them loses none.
        for future in sorted(done, key=lambda one: bool(one.exception())):
            yield out.pop(future), future.result()


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """Open a client to a Dask scheduler, and check that its workers can run stepgap."""
    if not find_spec("distributed"):
        fix = 'in a clone of stepgap, run: pip install ".[cluster]"'
        raise InputError("a cluster needs Dask distributed, which is not installed", fix)
    from distributed import Client

    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError):
        fix = "give the scheduler's address, such as tcp://127.0.0.1:8786"
        raise InputError(f"no Dask scheduler answers at {quote(address)}", fix) from None
    # When its scheduler goes away, a client logs tracebacks; one sentence says more.
    with silenced("distributed.client"), silenced("distributed.utils"), client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
            client.run(machine.code)
        except TimeoutError:
            raise InputError(
                "the cluster has no worker", f"start one: dask worker {address}"
            ) from None
        except ImportError as error:
            cause = f"a worker cannot run stepgap: {printable(str(error))}"
            raise InputError(cause, "install the same stepgap on every worker") from None
        yield client


@contextmanager
def _processes(count: int) -> Iterator[Executor]:
    cores.rest()
    try:
        with cores.processes(count) as pool:
            yield pool
    except BrokenExecutor:
        raise ChildProcessError(_DIED) from None


def in_turns(real: Sequence[Cell], ran: Callable[[Cell, int], None]) -> list[bytes]:
    """Give each real cell a warmed-up process, and let one of them run at a time."""
    with ExitStack() as stack:
        pools = [stack.enter_context(_processes(1)) for _ in real]
        starts = [pool.submit(_Session.start, cell) for pool, cell in zip(pools, real, strict=True)]
        for started in starts:
            result_of(started)
        load = machine.load() if any(cell.engine.on_wall_clock for cell in real) else None
        for number, runs in running.turns(real):
            result_of(pools[number].submit(_Session.run, runs))
            ran(real[number], len(runs))
        return [result_of(pool.submit(_Session.pack, load)) for pool in pools]


class _Session:
    """The one real cell of a worker process."""

    result: ClassVar[Result]
    runner: ClassVar[Any]

    @classmethod
    def start(cls, cell: Cell) -> None:
        cls.result, cls.runner = Result(cell.engine, cell.workload()), cell.engine.runner()
        cls.runner.warm_up(cls.result.workload)

    @classmethod
    def run(cls, runs: range) -> None:
        for trace in cls.runner.traces(cls.result.workload, runs):
            cls.result.add(trace)

    @classmethod
    def pack(cls, load: dict[str, float] | None) -> bytes:
        return cells.pack(cls.result, load=load)
