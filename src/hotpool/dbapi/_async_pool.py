"""AsyncConnectionPool."""

from __future__ import annotations

import asyncio
import weakref
from collections.abc import Awaitable, Callable, Sequence
from types import EllipsisType, TracebackType
from typing import Any, Generic, NoReturn, TypeVar, Unpack

from hotpool import AsyncLease, AsyncPool, CancelToken, PoolConfig, PoolOptions
from hotpool._config.options import KeepOn
from hotpool._pools.factory import Hooks
from hotpool.dbapi._arguments import read_recipe, with_defaults
from hotpool.dbapi._async_factory import AsyncConnections
from hotpool.dbapi._sessions.base import Session

C = TypeVar("C")

_lease = AsyncPool.lease


class AsyncConnectionLease(Generic[C]):
    """One loan from an AsyncConnectionPool. As an `async with` block, it is one transaction."""

    __module__ = "hotpool.dbapi"
    __slots__ = ("_connections", "_lease", "_loan")

    def __init__(self, lease: AsyncLease[C], connections: AsyncConnections[C]) -> None:
        self._lease = lease
        self._connections = connections
        self._loan: tuple[C, Session] | None = None

    async def __aenter__(self) -> C:
        lent = await self._lease.__aenter__()
        self._loan = self._connections.find(lent)
        return lent

    async def __aexit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if self._loan is None:  # released inside the block
            return
        (conn, session), self._loan = self._loan, None
        connections = self._connections
        try:
            if error is None:
                if not connections.is_held(conn, session):
                    connections.check_no_work_was_lost(conn)
                elif not session.has_nothing_to_commit(conn):
                    await connections.commit_block(conn, session)
        except BaseException as failure:
            await self._leave_with(failure, conn, session)
            raise
        if error is not None:
            await self._leave_with(error, conn, session)
        elif session.is_ready(conn):
            await self._lease.__aexit__(None, None, None)
        else:
            self._go_on_with(self._lease.__aexit__(None, None, None))

    async def _leave_with(self, error: BaseException, conn: C, session: Session) -> None:
        rolls_back = False
        try:
            if self._connections.is_held(conn, session):
                session.saw_failed_block(conn, error)
                rolls_back = not session.is_busy(conn) and session.may_have_work(conn)
        except Exception:  # the connection is closed, as the return will find
            pass
        rest = self._lease.__aexit__(type(error), error, None)
        if not isinstance(error, Exception):
            await rest  # at once: the core keeps no cancelled task waiting
            return
        task = self._go_on_with(rest)
        if rolls_back:  # so that a retry does not meet this transaction's locks
            await asyncio.wait([task], timeout=self._connections.time_limit())

    def _go_on_with(self, rest: Any) -> asyncio.Task[None]:
        task: asyncio.Task[None] = asyncio.create_task(rest)
        returns = self._connections.returns
        returns.add(task)
        task.add_done_callback(returns.discard)
        return task

    def acquire(self) -> Awaitable[C]:
        """Borrow the connection, to be given back with `release`."""
        return self._lease.acquire()

    def release(self) -> Awaitable[None]:
        """Roll back, and give the connection back."""
        self._loan = None
        return self._lease.release()

    def release_nowait(self) -> None:
        """As `release`, from any thread, callback or finalizer."""
        self._loan = None
        self._lease.release_nowait()

    def __enter__(self) -> NoReturn:
        raise TypeError("this pool is for asyncio: use `async with pool.connection()`")

    def __exit__(self, *exception: object) -> None:
        self.__enter__()


class AsyncConnectionPool(AsyncPool[C]):
    """ConnectionPool for psycopg's AsyncConnection, asyncpg, aiosqlite, aiomysql and asyncmy.

    The arguments are those of ConnectionPool, and `ping` and `reset` may be async. `keep_on` is
    `(Exception, CancelledError)` by default, since the pool checks what a cancelled task left.
    """

    __module__ = "hotpool.dbapi"

    def __init__(
        self,
        connect: Callable[[], Awaitable[C]],
        *,
        reset_session: bool = True,
        setup: str | Sequence[str] | None = None,
        ping: str | Callable[[C], object] | None = None,
        ping_timeout: float | None = 5.0,
        reset: Callable[[C], object] | None = None,
        name: str | None = None,
        config: PoolConfig | None = None,
        **options: Unpack[PoolOptions],
    ) -> None:
        recipe = read_recipe(connect, ping, reset_session, setup, reset)
        chosen = with_defaults(
            options, config, ping_timeout, keep_on=(Exception, asyncio.CancelledError)
        )
        self._set_up(AsyncConnections(recipe), (None, None, None, None), name, config, chosen)

    def _hooks_to_call(self, hooks: Hooks) -> tuple[Callable[..., Any] | None, ...]:
        # Here rather than in `__init__`, which unpickling does not call.
        self._connections: AsyncConnections[C] = hooks["create"].__self__  # type: ignore[union-attr]
        self._connections.pool = weakref.ref(self)
        return super()._hooks_to_call(hooks)

    def connection(
        self,
        timeout: float | EllipsisType | None = ...,
        *,
        cancel: CancelToken | None = None,
        priority: int = 0,
        keep_on: KeepOn | None = None,
    ) -> AsyncConnectionLease[C]:
        """`async with pool.connection() as conn` yields the driver's own connection.

        An open transaction is committed if the block ends normally and rolled back if it raises.
        If its work cannot be committed, the block raises. It does not wait for the session's
        reset. The arguments are those of `AsyncPool.lease`.
        """
        lease = _lease(self, timeout, cancel=cancel, priority=priority, keep_on=keep_on)
        return AsyncConnectionLease(lease, self._connections)

    # A block that looked the same and never committed would lose writes without a word.
    lease = connection  # type: ignore[assignment]

    async def close(self, timeout: float | None = 0.0) -> bool:
        """As `AsyncPool.close`, once the resets of the blocks that have ended are over."""
        try:
            loop = asyncio.get_running_loop()
            if returns := [task for task in self._connections.returns if task.get_loop() is loop]:
                await asyncio.wait(returns, timeout=self._connections.time_limit())
        finally:
            is_empty = await super().close(timeout)
        return is_empty

    def _detached(self, obj: C) -> None:
        self._connections.forget(obj)

    @classmethod
    def of(cls, *arguments: Any, **options: Any) -> NoReturn:
        """Not available: a connection pool must be able to replace what breaks."""
        raise TypeError(
            "an AsyncConnectionPool opens its own connections; for a fixed set use AsyncPool.of"
        )
