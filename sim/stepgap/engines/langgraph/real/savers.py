"""LangGraph's checkpointers, with each checkpoint timed and given a cost.

Once the clock has stopped they save nothing, as a dead process would not.
"""

from contextvars import ContextVar
from typing import Any, Protocol

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from stepgap.engines.harness.clocks import WallClock

GROUP: ContextVar[int] = ContextVar("group")  # the row of the graph that is writing


class Timed(Protocol):
    """What a checkpointer needs of the run that it saves."""

    clock: WallClock
    persist: float

    def wrote(self, group: int, since: float) -> None:
        """Note a checkpoint of `group` that has just been written."""


class _Sync(BaseCheckpointSaver[Any]):
    """Goes in front of a checkpointer, to slow and time the writes of `invoke`."""

    run: Timed

    def put(self, config: Any, *args: Any, **options: Any) -> Any:
        run = self.run
        run.clock.sleep_until((since := run.clock.now()) + run.persist)
        saved = super().put(config, *args, **options)
        run.wrote(GROUP.get(), since)
        return saved

    def put_writes(self, config: Any, writes: Any, task_id: str, task_path: str = "") -> None:
        if not self.run.clock.stopped:
            super().put_writes(config, writes, task_id, task_path)


class _Async(BaseCheckpointSaver[Any]):
    """Goes in front of a checkpointer, to slow and time the writes of `ainvoke`."""

    run: Timed

    async def aput(self, config: Any, *args: Any, **options: Any) -> Any:
        run = self.run
        await run.clock.asleep_until((since := run.clock.now()) + run.persist)
        if run.clock.stopped:
            return config
        saved = await super().aput(config, *args, **options)
        run.wrote(GROUP.get(), since)
        return saved

    async def aput_writes(
        self, config: Any, writes: Any, task_id: str, task_path: str = ""
    ) -> None:
        if not self.run.clock.stopped:
            await super().aput_writes(config, writes, task_id, task_path)


class Memory(_Sync, InMemorySaver):
    """`checkpointer=memory` in sync mode."""


class AsyncMemory(_Async, InMemorySaver):
    """`checkpointer=memory` in async mode."""


class Sqlite(_Sync, SqliteSaver):
    """`checkpointer=sqlite` in sync mode."""


class AsyncSqlite(_Async, AsyncSqliteSaver):
    """`checkpointer=sqlite` in async mode."""
