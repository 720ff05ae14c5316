"""aiosqlite."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from hotpool.dbapi._drivers.sqlite import Sqlite3
from hotpool.dbapi._sessions.awaiting import Awaiting
from hotpool.dbapi._sessions.base import Recipe, Rows
from hotpool.dbapi._sessions.blocking import run
from hotpool.dbapi._sessions.errors import UnfitConnection
from hotpool.dbapi._sessions.sqlite import SqliteSession
from hotpool.dbapi._sessions.watch import unbind

T = TypeVar("T")

_INTERRUPT_INTERVAL = 0.01


async def _on_thread(conn: Any, step: Callable[..., Coroutine[Any, Any, T]], *arguments: Any) -> T:
    """Run a step of sqlite3's, on the thread that owns the sqlite3 connection."""
    return await conn._execute(run, lambda inner: step(inner, *arguments), conn._conn)  # type: ignore[no-any-return]


class Aiosqlite(Awaiting, SqliteSession):
    """A cancelled task stops waiting, and the connection's thread goes on with its statement.

    Until that ends, the loop must not read `in_transaction`, which waits for it in newer SQLite.
    """

    NEEDS = ("_execute", "_conn")
    SETTINGS = ("isolation_level", "row_factory", "text_factory")

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self._inner = Sqlite3(recipe)
        self._calls_begun = self._calls_ended = 0  # each has one thread that writes it
        self._lost_work = False

    async def open(self, conn: Any) -> None:
        await conn._execute(self._inner.learn_cursors, conn._conn)
        await super().open(conn)

    def watch(self, conn: Any) -> None:
        execute, owner = unbind(conn, "_execute")
        inner = conn._conn

        def on_thread(function: Callable[[], object]) -> object:
            had_transaction = False
            try:
                had_transaction = inner.in_transaction
                return function()
            except Exception as error:
                if getattr(error, "sqlite_errorname", None) == "SQLITE_INTERRUPT":
                    self._lost_work |= had_transaction and not inner.in_transaction
                raise
            finally:
                self._calls_ended += 1

        async def watched(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
            self.is_clean = self.is_committed = False
            self._calls_begun += 1
            return await execute(owner(), on_thread, partial(function, *arguments, **keywords))

        conn._execute = watched

    def is_busy(self, conn: Any) -> bool:
        return self._calls_begun != self._calls_ended

    def may_have_work(self, conn: Any) -> bool:
        return self.is_busy(conn) or super().may_have_work(conn)

    async def recover(self, conn: Any) -> None:
        inner = conn._conn
        # The thread takes calls in order. It may not have begun the statement yet, so keep trying.
        reached = asyncio.ensure_future(conn._execute(int))
        try:
            while not (await asyncio.wait([reached], timeout=_INTERRUPT_INTERVAL))[0]:
                inner.interrupt()
        finally:
            reached.cancel()

    async def commit_block(self, conn: Any) -> None:
        if self._lost_work:
            raise UnfitConnection("a write was interrupted, which rolled this transaction back")
        await super().commit_block(conn)

    async def clean(self, conn: Any) -> None:
        await super().clean(conn)
        self._lost_work = False

    async def close(self, conn: Any) -> None:
        try:
            if self.is_busy(conn):
                with suppress(ValueError):  # closed already
                    await self.recover(conn)
        finally:
            await super().close(conn)

    async def query(self, conn: Any, sql: str) -> Rows:
        return await _on_thread(conn, self._inner.query, sql)

    async def query_each(self, conn: Any, statements: list[str]) -> list[Rows]:
        return await _on_thread(conn, self._inner.query_each, statements)

    async def commit(self, conn: Any) -> None:
        await _on_thread(conn, self._inner.commit)

    async def rollback(self, conn: Any) -> None:
        await _on_thread(conn, self._inner.rollback)

    async def close_cursors(self, conn: Any) -> None:
        await _on_thread(conn, self._inner.close_cursors)

    async def read_hooks(self, conn: Any) -> object:
        return await _on_thread(conn, self._inner.read_hooks)

    async def restore_attributes(self, conn: Any) -> None:
        await conn._execute(run, super().restore_attributes, conn)
