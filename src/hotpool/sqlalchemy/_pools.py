"""HotPool and AsyncHotPool. They pool SQLAlchemy's connection records, and its base class does the
rest: rollback, pre-ping, recycling and events."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable, Sequence
from contextlib import closing
from types import EllipsisType
from typing import Any, Generic, Self, TypeVar, Unpack

from sqlalchemy import exc
from sqlalchemy import pool as sqlalchemy_pool
from sqlalchemy.pool import ConnectionPoolEntry as Record
from sqlalchemy.pool import PoolProxiedConnection
from sqlalchemy.pool.base import _AsyncConnDialect, _ConnectionFairy
from sqlalchemy.util.concurrency import await_only, greenlet_spawn, in_greenlet

from hotpool._config.options import PoolConfig, PoolOptions
from hotpool._errors import PoolClosed, PoolExhausted
from hotpool._observe.stats import PoolStats
from hotpool._pools.asynchronous import AsyncPool
from hotpool._pools.threaded import Pool
from hotpool.pool_core import own_fast_methods
from hotpool.sqlalchemy import _fork
from hotpool.sqlalchemy._options import read_options, refuse_guard

Core = TypeVar("Core", Pool[Record], AsyncPool[Record])

# asyncpg's close waits for the server, and a closing connection still holds its slot.
_CLOSE_TIMEOUT = 5.0
_SQLITE_DRIVERS = ("pysqlite", "aiosqlite", "pysqlcipher")


@own_fast_methods
class RecordPool(Pool[Record]):
    """A class of this package, by which exporters know a pool of database connections."""

    __slots__ = ()


@own_fast_methods
class AsyncRecordPool(AsyncPool[Record]):
    """The same, for AsyncHotPool."""

    __slots__ = ()


class _Base(sqlalchemy_pool.Pool, Generic[Core]):
    core: Core
    """The hotpool pool of connection records, for listeners, `pause`, `retire_all` and so on."""

    # `create_engine` passes on only the arguments named here, and none that is keyword-only.
    def __init__(
        self,
        creator: Callable[..., Any],
        pool_size: int | None = None,
        max_overflow: int | None = None,
        timeout: float | EllipsisType | None = ...,
        use_lifo: bool | None = None,
        pool_config: PoolConfig | None = None,
        **kw: Any,
    ) -> None:
        options = read_options(pool_size, max_overflow, timeout, use_lifo, pool_config)
        super().__init__(creator, **kw)
        self._disposed_min_idle: int | None = None
        self._successor: Self | None = None
        self.core = self._new_core(name=self._orig_logging_name, config=pool_config, **options)

    def _new_core(self, **options: Any) -> Core:
        raise NotImplementedError

    def _close_idle(self) -> None:
        raise NotImplementedError

    def _close_core(self) -> None:
        raise NotImplementedError

    def _open_record(self) -> Record:
        record = self._create_connection()
        try:
            if getattr(self._dialect, "driver", None) in _SQLITE_DRIVERS:
                _refuse_memory_database(record)
        except BaseException:
            record.close()
            raise
        _fork.records.add(record)
        return record

    def _close_record(self, record: Record) -> None:
        # `engine.dispose(close=False)` calls only `recreate`, and then drops this pool.
        dropped = self.core.closed and self._successor and self._disposed_min_idle is None
        if not dropped:
            record.close()

    def connect(self) -> PoolProxiedConnection:
        """Check out a connection.

        Returns:
            A proxy for the connection. Closing it gives the connection back.

        Raises:
            sqlalchemy.exc.TimeoutError: No connection became free in time.
            sqlalchemy.exc.ArgumentError: The database is an in-memory or temporary SQLite one.
        """
        try:
            return _ConnectionFairy._checkout(self)
        except PoolExhausted as error:
            raise exc.TimeoutError(str(error), code="3o7r") from error
        except PoolClosed:
            if self._successor is None:
                raise
        return self._successor.connect()  # the engine was disposed of under this caller

    def dispose(self) -> None:
        """Close the idle connections. After `engine.dispose()`, the others close as they return.

        The pool still serves, but no longer opens connections ahead of demand.
        """
        if self._disposed_min_idle is None:
            self._disposed_min_idle = self.core.config.min_idle
        self.core.configure(min_idle=0)
        self._close_idle()
        self.logger.info("Pool disposed. %s", self.status())

    def recreate(self) -> Self:
        """Return an empty pool with this one's current options, events and listeners."""
        self.logger.info("Pool recreating")
        config = self.core.config
        options = {**vars(config), "min_idle": self._disposed_min_idle or config.min_idle}
        successor = type(self)(
            self._creator,
            pool_config=PoolConfig(**options),
            pre_ping=self._pre_ping,
            recycle=self._recycle,
            echo=self.echo,
            logging_name=self._orig_logging_name,
            reset_on_return=self._reset_on_return,
            _dispatch=self.dispatch,
            dialect=self._dialect,
        )
        attached = successor.core._listeners()  # an exporter listens to each new pool by itself
        for listener in self.core._listeners():
            if listener not in attached:
                successor.core.add_listener(listener)
        self._successor = successor
        if self._disposed_min_idle is not None:
            self._close_core()
        return successor

    def stats(self) -> PoolStats:
        """Return hotpool's statistics since the engine was made or last disposed of."""
        return self.core.stats()

    def configure(self, **options: Unpack[PoolOptions]) -> None:
        """Change hotpool's options on the live pool, as `Pool.configure` does.

        Args:
            **options: The options to change, by their names in `PoolConfig`.

        Raises:
            TypeError: A name is not an option, or a value has the wrong type.
            ValueError: A value is out of range, or the option does not apply to this pool.
        """
        refuse_guard(options.get("guard"))
        self.core.configure(**options)

    def status(self) -> str:
        """Return the live counts as text, in the format of `QueuePool`."""
        return (
            f"Pool size: {self.size()}  Connections in pool: {self.checkedin()} "
            f"Current Overflow: {self.overflow()} "
            f"Current Checked out connections: {self.checkedout()}"
        )

    def size(self) -> int:
        """Return how many idle connections are kept, or 0 for no limit."""
        config = self.core.config
        return (config.max_size or 0) if config.max_idle is None else config.max_idle

    def timeout(self) -> float | None:
        """Return the longest wait of a checkout in seconds, or None for no limit."""
        return self.core.config.timeout

    def checkedin(self) -> int:
        """Return the number of idle connections."""
        return self.core.num_idle

    def checkedout(self) -> int:
        """Return the number of connections in use."""
        return self.core.num_active

    def overflow(self) -> int:
        """Return the number of connections beyond `size()`, negative until that many are open."""
        size = self.size()
        return self.checkedin() + self.checkedout() - size if size else 0


class HotPool(_Base[Pool[Record]]):
    """The `poolclass` for `create_engine`. It takes the arguments and defaults of `QueuePool`.

    An argument that is given wins over `pool_config`.

    Args:
        creator: The function that opens a connection. The engine supplies it.
        pool_size: How many idle connections are kept. The default is 5, and 0 means no limit.
        max_overflow: How many more may be open at once. The default is 10, and -1 means no limit.
        timeout: The longest wait of a checkout, 30 seconds by default. `create_engine` calls it
            `pool_timeout`.
        use_lifo: Whether the connection that was returned last is used first. It is false by
            default. `create_engine` calls it `pool_use_lifo`.
        pool_config: Any of hotpool's other options, except `guard` and the validation switches.
        **kw: The arguments of SQLAlchemy's base `Pool`, such as `pre_ping` and `recycle`.

    Raises:
        TypeError: An argument has the wrong type.
        ValueError: An argument is out of range, or `pool_config` sets an option that is refused.
    """

    __module__ = "hotpool.sqlalchemy"
    _sqla_logger_namespace = "sqlalchemy.pool.impl.HotPool"
    _is_asyncio = False

    def _new_core(self, **options: Any) -> Pool[Record]:
        return RecordPool(self._open_record, destroy=self._close_record, **options)

    def _do_get(self) -> Record:
        return self.core.borrow()

    def _do_return_conn(self, record: Record) -> None:
        # One that was invalidated or detached is kept too: its next checkout reconnects.
        self.core.release(record)

    def _close_idle(self) -> None:
        self.core.clear()

    def _close_core(self) -> None:
        self.core._close()


class AsyncHotPool(_Base[AsyncPool[Record]]):
    """The `poolclass` for `create_async_engine`, with the arguments of `HotPool`."""

    __module__ = "hotpool.sqlalchemy"
    _sqla_logger_namespace = "sqlalchemy.pool.impl.AsyncHotPool"
    _is_asyncio = True
    _dialect = _AsyncConnDialect()

    def _new_core(self, **options: Any) -> AsyncPool[Record]:
        async def create() -> Record:
            return await greenlet_spawn(self._open_record)

        async def destroy(record: Record) -> None:
            async with asyncio.timeout(_CLOSE_TIMEOUT):
                await greenlet_spawn(self._close_record, record)

        return AsyncRecordPool(create, destroy=destroy, **options)

    def _do_get(self) -> Record:
        return await_only(self.core.borrow())

    def _do_return_conn(self, record: Record) -> None:
        # The garbage collector calls this too, on any thread, so it must never await.
        self.core.release_nowait(record)

    def _close_idle(self) -> None:
        if in_greenlet():
            await_only(self.core.clear())
        elif self.core.num_idle:
            raise exc.MissingGreenlet("closing async connections needs `await engine.dispose()`")

    def _close_core(self) -> None:
        if in_greenlet():
            await_only(self.core._close())


def _refuse_memory_database(record: Record) -> None:
    # SQLite is asked, since a URL says nothing of what a `creator` opens.
    assert record.dbapi_connection is not None
    with closing(record.dbapi_connection.cursor()) as cursor:
        cursor.execute("PRAGMA database_list")
        main = cursor.fetchone()
    # The file's name is empty, or is made up by the memdb VFS. A row factory may hide it.
    if isinstance(main, Sequence) and not os.path.exists(main[2]):
        raise exc.ArgumentError(
            "an in-memory or temporary SQLite database cannot be pooled: it is lost when the pool "
            "closes its connections, and each may see a database of its own; use a file, or "
            "poolclass=StaticPool"
        )
