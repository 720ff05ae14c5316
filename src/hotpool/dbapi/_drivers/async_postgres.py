"""psycopg's AsyncConnection, and asyncpg."""

from __future__ import annotations

import asyncio
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from hotpool.dbapi._drivers.postgres import Psycopg
from hotpool.dbapi._sessions.awaiting import Awaiting
from hotpool.dbapi._sessions.base import Recipe, Rows
from hotpool.dbapi._sessions.errors import UnfitConnection
from hotpool.dbapi._sessions.postgres import (
    ACTIVE,
    IDLE,
    IN_TRANSACTION,
    UNKNOWN,
    PostgresSession,
)
from hotpool.dbapi._sessions.watch import subclass_for, watch_async_use

# How long closing waits for the server to take a cancellation. The slot is held meanwhile.
_CANCEL_TIMEOUT = 1.0
_POLL_INTERVAL = 0.1  # psycopg's own


def _changes_statements(sql: str) -> bool:
    """Whether it may prepare a statement, or drop some that the driver believes it still has."""
    sql = sql.lower()
    # Searching for the words first is many times quicker than the pattern.
    if "prepare" in sql or "deallocate" in sql or "discard" in sql:
        return re.search(r"\b(prepare|deallocate|discard)\b", sql) is not None
    return False


class AsyncPsycopg(Awaiting, Psycopg):
    """A cancelled task has the server cancel its query, and reads the reply. If it is cancelled
    again meanwhile, as it is under anyio, the driver closes the connection instead."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self._waiting = sys.modules["psycopg.waiting"]
        self._canceller: Any = None
        self._was_cut_short = False

    def watch_waits(self, conn: Any) -> None:
        if sys.modules["psycopg"].capabilities.has_cancel_safe():
            self._canceller = conn.pgconn.cancel_conn()  # now, since a closed connection has none
        watch_async_use(conn, "wait", self)

    def saw_interruption(self, conn: Any) -> None:
        self._was_cut_short = conn.closed

    async def set_autocommit(self, conn: Any, value: bool) -> None:
        await conn.set_autocommit(value)

    async def restore_attributes(self, conn: Any) -> None:
        for name in self.STORED_AS:  # these have no setters here
            if getattr(conn, name) != (value := self.attributes.values[name]):
                await getattr(conn, f"set_{name}")(value)
        await super().restore_attributes(conn)

    async def receive(self, conn: Any, commits: bool) -> Any:
        results = self._execute(conn.pgconn)
        return await (conn.wait(results) if commits else self._wait(conn, results))

    async def rollback(self, conn: Any) -> None:
        await self._wait(conn, conn._rollback_gen())

    async def _wait(self, conn: Any, steps: Any) -> Any:
        """Cancelled at its time limit, `conn.wait` would wait ten more seconds for the server."""
        return await self._waiting.wait_async(steps, conn.pgconn.socket, _POLL_INTERVAL)

    async def close(self, conn: Any) -> None:
        is_running = self._was_cut_short or self.status(conn) == ACTIVE
        await conn.close()
        if is_running and self._canceller is not None:
            self._canceller.start()
            cancel = sys.modules["psycopg.generators"].cancel(self._canceller)
            async with asyncio.timeout(_CANCEL_TIMEOUT):
                await self._waiting.wait_conn_async(cancel, _POLL_INTERVAL)


class Asyncpg(Awaiting, PostgresSession):
    """It is always in autocommit. It cancels a cancelled task's query in the background, and does
    not say whether an open transaction has failed."""

    NEEDS = ("_protocol", "_top_xact", "_pool_release_ctr", "_mark_stmts_as_closed")
    SETTINGS = ("_top_xact",)
    COLLECTIONS = ("_listeners", "_log_listeners", "_termination_listeners", "_query_loggers")
    SEES_USE = True
    TRACKS_REPLIES = True

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self._changed_codecs = False

    def watch(self, conn: Any) -> None:
        watched = subclass_for(conn)
        for name in "execute", "_get_statement", "_copy_out", "_copy_in":
            setattr(watched, name, self._watch_query(watched, name))
        for name in "set_type_codec", "reset_type_codec", "set_builtin_type_codec":
            setattr(watched, name, self._watch_flag(watched, name, "_changed_codecs"))
        name = "_drop_global_statement_cache"  # which the driver calls when it meets a stale plan
        setattr(watched, name, self._watch_flag(watched, name, "has_stale_plans"))

    def _watch_query(self, watched: Any, name: str) -> Callable[..., Any]:
        base = watched.__base__

        def method(conn: Any, query: str, *arguments: Any, **keywords: Any) -> Any:
            self.is_clean = self.is_committed = False
            if isinstance(query, str) and _changes_statements(query):
                self.saw_prepare = True
            return getattr(base, name)(conn, query, *arguments, **keywords)

        return method

    def _watch_flag(self, watched: Any, name: str, flag: str) -> Callable[..., Any]:
        def method(conn: Any, *arguments: Any, **keywords: Any) -> Any:
            self.is_clean = False
            setattr(self, flag, True)
            return getattr(watched.__base__, name)(conn, *arguments, **keywords)

        return method

    def status(self, conn: Any) -> int:
        protocol = conn._protocol
        if protocol is None or not protocol.is_connected():
            return UNKNOWN
        if protocol._is_cancelling():
            return ACTIVE
        return IN_TRANSACTION if protocol.is_in_transaction() else IDLE

    def is_closed(self, conn: Any) -> bool:
        return conn.is_closed()  # type: ignore[no-any-return]

    def is_untouched(self, conn: Any) -> bool:
        return self.is_clean and not conn.is_closed()

    def has_nothing_to_commit(self, conn: Any) -> bool:
        return self.status(conn) == IDLE

    def is_busy(self, conn: Any) -> bool:
        return conn._protocol is not None and conn._protocol._is_cancelling()

    def is_ready(self, conn: Any) -> bool:
        return super().is_ready(conn) and not conn.is_closed()

    def end_loan(self, conn: Any) -> None:
        conn._pool_release_ctr += 1  # its cursors, statements and transactions now refuse to work

    def read_error(self, error: Any) -> tuple[object, object]:
        return getattr(error, "sqlstate", None), getattr(error, "server_source_function", None)

    def must_deallocate(self, conn: Any, rolls_back: bool) -> bool:
        return False

    def forget_prepared(self, conn: Any) -> None:
        conn._mark_stmts_as_closed()

    async def recover(self, conn: Any) -> None:
        await conn._protocol._wait_for_cancellation()

    async def end(self, conn: Any, sql: str) -> None:
        if self.status(conn) != IDLE:
            await self.execute(conn, sql)

    async def execute(self, conn: Any, sql: str) -> None:
        conn._check_open()
        await conn._protocol.query(sql, None)

    async def query(self, conn: Any, sql: str) -> Rows:
        return [tuple(row) for row in await conn.fetch(sql)]

    query_alone = query

    async def echo(self, conn: Any) -> None:
        await self.rollback(conn)
        await self.execute(conn, "SELECT 1")  # to read the row would take a second round trip

    async def commit(self, conn: Any) -> None:
        await self._raise_if_failed(conn)
        await super().commit(conn)

    async def commit_and_run(self, conn: Any, sql: str) -> None:
        await self._raise_if_failed(conn)
        await super().commit_and_run(conn, sql)

    async def _raise_if_failed(self, conn: Any) -> None:
        if self.status(conn) == IN_TRANSACTION:
            await self.execute(conn, "SELECT 1")

    def is_autocommit(self, conn: Any) -> bool:
        return True

    async def run_user_reset(self, conn: Any, reset: Callable[[Any], object]) -> None:
        await super().run_user_reset(conn, reset)
        if self.saw_prepare:
            self.forget_prepared(conn)

    async def clean(self, conn: Any) -> None:
        if self._changed_codecs:
            raise UnfitConnection("a borrower changed a type's codec; do that in connect")
        if not conn.is_closed():
            reported = getattr(conn.get_settings(), "default_transaction_read_only", None)
            self.saw_read_only_default(reported)
        await super().clean(conn)

    async def close(self, conn: Any) -> None:
        try:
            if not self.is_clean:  # a query may be running, which this cancels
                with suppress(TimeoutError):
                    await conn.close(timeout=_CANCEL_TIMEOUT)
        finally:
            conn.terminate()
