"""LangGraph's checkpointers, with each checkpoint timed and given a cost.

Once the clock has stopped they save nothing, as a dead process would not.
"""

from contextvars import ContextVar
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from stepgap.real.langgraph.graphs import RUN

GROUP: ContextVar[int] = ContextVar("group")  # the row of the graph that is writing


class _Sync(BaseCheckpointSaver[Any]):
    def put(self, config: Any, *args: Any, **options: Any) -> Any:
        run = RUN.get()
        run.clock.sleep_until((since := run.clock.now()) + run.persist)
        saved = super().put(config, *args, **options)
        run.wrote(GROUP.get(), since)
        return saved

    def put_writes(self, config: Any, writes: Any, task_id: str, task_path: str = "") -> None:
        if not RUN.get().clock.stopped:
            super().put_writes(config, writes, task_id, task_path)


class _Async(BaseCheckpointSaver[Any]):
    async def aput(self, config: Any, *args: Any, **options: Any) -> Any:
        run = RUN.get()
        await run.clock.asleep_until((since := run.clock.now()) + run.persist)
        if run.clock.stopped:
            return config
        saved = await super().aput(config, *args, **options)
        run.wrote(GROUP.get(), since)
        return saved

    async def aput_writes(
        self, config: Any, writes: Any, task_id: str, task_path: str = ""
    ) -> None:
        if not RUN.get().clock.stopped:
            await super().aput_writes(config, writes, task_id, task_path)


class Memory(_Sync, InMemorySaver):
    pass


class AsyncMemory(_Async, InMemorySaver):
    pass


class Sqlite(_Sync, SqliteSaver):
    pass


class AsyncSqlite(_Async, AsyncSqliteSaver):
    pass
