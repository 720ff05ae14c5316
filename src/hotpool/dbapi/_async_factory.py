"""A pool's hooks for async drivers, which await each connection's `Session`."""

from __future__ import annotations

import asyncio
import inspect
import os
from collections.abc import Awaitable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from hotpool._observe.labels import with_article
from hotpool.dbapi._arguments import is_async
from hotpool.dbapi._connections import BaseConnections
from hotpool.dbapi._drivers import async_session_for, is_blocking_driver
from hotpool.dbapi._sessions.base import Recipe, Session
from hotpool.dbapi._sessions.errors import Unsuitable

C = TypeVar("C")

_NOT_ASYNC = (
    "connect is a blocking driver's, but AsyncConnectionPool is for async ones. Use "
    "ConnectionPool, or connect with psycopg.AsyncConnection, asyncpg, aiosqlite, aiomysql or "
    "asyncmy"
)


class AsyncConnections(BaseConnections[C]):
    """Opens, checks, commits, cleans and closes the connections of one pool.

    A hook returns an awaitable only if it has to wait, since each of those costs a task.
    """

    def __init__(self, recipe: Recipe) -> None:
        function: Any = recipe.connect
        while isinstance(function, partial):
            function = function.func
        if not is_async(function) and is_blocking_driver(function):
            raise TypeError(_NOT_ASYNC)
        super().__init__(recipe)
        # By their `close` method, which a guard shares with the connection behind it.
        self._connections: dict[object, C] = {}
        self.returns: set[asyncio.Task[None]] = set()

    async def create(self) -> C:
        conn: Any = self._recipe.connect()
        was_awaitable = inspect.isawaitable(conn)
        if was_awaitable:
            conn = await conn
        if self._is_pooled(conn):  # it may be in use, and the pool will refuse it
            return conn  # type: ignore[no-any-return]
        try:
            _check_is_async_connection(conn, was_awaitable)
            session = async_session_for(conn, self._recipe)
            await session.open(conn)
        except BaseException:
            with suppress(Exception):
                await self._close(conn, None)
            raise
        self._add(conn, session)
        self._connections[conn.close] = conn
        return conn  # type: ignore[no-any-return]

    def activate(self, conn: C, /) -> Awaitable[None] | None:
        session = self._sessions[id(conn)]
        self._begin_loan(conn, session)
        return None if session.SEES_IDLE_USE else session.rollback(conn)

    def validate(self, conn: C, /) -> Awaitable[bool]:
        return self._sessions[id(conn)].ping(conn)

    def find(self, lent: Any) -> tuple[C, Session]:
        """The connection that a borrower was given, perhaps behind a guard."""
        conn = lent if id(lent) in self._sessions else self._connections[lent.close]
        return conn, self._sessions[id(conn)]

    def is_held(self, conn: C, session: Session) -> bool:
        """False once the loan has been ended by other means than its block."""
        return self._sessions.get(id(conn)) is session and session.pid == os.getpid()

    async def commit_block(self, conn: C, session: Session) -> None:
        if session.is_busy(conn):
            async with asyncio.timeout(self.time_limit()):
                await session.recover(conn)
        await session.finish_block(conn)

    def passivate(self, conn: C, /) -> Awaitable[None] | None:
        session = self._sessions[id(conn)]
        session.end_loan(conn)
        if session.is_ready(conn):
            session.block_failed = False
            return None
        return self._clean(conn, session)

    async def _clean(self, conn: C, session: Session) -> None:
        try:
            if session.is_busy(conn):
                await session.recover(conn)
            await session.clean(conn)
        except Unsuitable as problem:
            self._replace_others(problem)
            raise

    def destroy(self, conn: Any, /) -> Awaitable[None]:
        self._connections.pop(conn.close, None)
        return self._close(conn, self._remove(conn))

    async def _close(self, conn: Any, session: Session | None) -> None:
        async with asyncio.timeout(self.time_limit()):
            if session is not None:
                await session.close(conn)
            # The collector may have begun to close a dropped aiosqlite connection, and a second
            # close would stop the first.
            elif getattr(conn, "_running", True) and inspect.isawaitable(closing := conn.close()):
                await closing

    def forget(self, conn: Any, /) -> None:
        self._connections.pop(conn.close, None)
        super().forget(conn)


def _check_is_async_connection(conn: Any, was_awaitable: bool) -> None:
    if not (hasattr(conn, "cursor") and hasattr(conn, "close")):
        raise TypeError(
            f"connect must give a database connection; got {with_article(type(conn).__name__)}"
        )
    if not was_awaitable or (is_blocking_driver(conn.__class__) and not is_async(conn.close)):
        raise TypeError(_NOT_ASYNC)
