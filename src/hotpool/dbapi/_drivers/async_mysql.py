"""aiomysql and asyncmy."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import Any

from hotpool.dbapi._drivers.mysql import PyMySQL
from hotpool.dbapi._sessions.awaiting import Awaiting
from hotpool.dbapi._sessions.base import Recipe, Rows
from hotpool.dbapi._sessions.watch import watch_async_replies, watch_async_use

# An id alone is not enough: behind a balancer, the next connection may reach another server.
_WHERE = "SELECT @@hostname, @@port, HOST FROM information_schema.PROCESSLIST WHERE ID = {}"


class _AsyncMySQL(Awaiting, PyMySQL):
    """When a task is cancelled in mid-query, the driver closes the connection. The server would go
    on with the query and keep its locks, so a second connection tells it to stop."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self._where: Rows = []

    def watch(self, conn: Any) -> None:
        for name in self.WATCHED:
            watch_async_replies(conn, name, self)

    async def prepare(self, conn: Any) -> None:
        with suppress(Exception):  # some servers only speak the protocol
            # Through a proxy that has ids of its own, this finds nothing.
            sql = _WHERE.format(f"{conn.thread_id()} AND ID = CONNECTION_ID()")
            self._where = await self.query(conn, sql)
        await super().prepare(conn)

    async def close(self, conn: Any) -> None:
        is_running = self.is_busy(conn) or conn._close_reason is not None
        await _close(conn)
        if is_running and self._where:
            other = await self.call(self.recipe.connect)
            try:
                if await self.query(other, _WHERE.format(conn.thread_id())) == self._where:
                    with suppress(Exception):  # it has just ended by itself
                        await self.query(other, f"KILL {conn.thread_id()}")
            finally:
                await _close(other)


async def _close(conn: Any) -> None:
    try:
        with suppress(OSError):
            await conn.ensure_closed()  # or the server logs an aborted connection
    finally:
        conn.close()


class Aiomysql(_AsyncMySQL):
    NEEDS = (*PyMySQL.NEEDS, "_close_reason")
    SETTINGS = ("cursorclass", "autocommit_mode", "use_unicode", "_charset", "_encoding")
    FIXED = ("_writer",)

    def cursor(self, conn: Any) -> Any:
        return conn.cursor(sys.modules["aiomysql.cursors"].Cursor)

    def watch(self, conn: Any) -> None:
        super().watch(conn)
        self.cursors.watch(conn, lambda awaitable: awaitable._coro.result())

    def cut_off(self, cursor: Any) -> None:
        cursor._connection = None


class Asyncmy(_AsyncMySQL):
    NEEDS = (*PyMySQL.NEEDS, "_close_reason")
    SETTINGS = ("_cursor_cls", "autocommit_mode", "_use_unicode", "_charset", "_encoding")
    COLLECTIONS = ("_encoders", "_decoders")
    FIXED = ("_connected", "_transport")

    def cursor(self, conn: Any) -> Any:
        return conn.cursor(sys.modules["asyncmy.cursors"].Cursor)

    def watch(self, conn: Any) -> None:
        super().watch(conn)
        watch_async_use(conn, "read_packet", self)  # for the errors of prepared statements
        self.cursors.watch(conn)

    async def reset_connection(self, conn: Any) -> None:
        getattr(conn, "_stmt_cache", {}).clear()  # the server is about to drop them
        await super().reset_connection(conn)
