"""LangGraph's checkpointers, with each checkpoint timed and given a cost.

Once the clock has stopped they save nothing, as a dead process would not.
"""

from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

if TYPE_CHECKING:
    from stepgap.real.langgraph.run import LangGraphRun

GROUP: ContextVar[int] = ContextVar("group")  # the row of the graph that is writing


class _Sync(BaseCheckpointSaver[Any]):
    run: "LangGraphRun"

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
    run: "LangGraphRun"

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
    pass


class AsyncMemory(_Async, InMemorySaver):
    pass


class Sqlite(_Sync, SqliteSaver):
    pass


class AsyncSqlite(_Async, AsyncSqliteSaver):
    pass
