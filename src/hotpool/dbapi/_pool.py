"""ConnectionPool."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import Any, NoReturn, TypeVar, Unpack

from hotpool import CancelToken, Lease, Pool, PoolConfig, PoolOptions
from hotpool._config.options import KeepOn
from hotpool._pools.factory import Hooks
from hotpool.dbapi._arguments import read_recipe, with_defaults
from hotpool.dbapi._factory import Connections
from hotpool.dbapi._proxy import PooledConnection

C = TypeVar("C")

_lease = Pool.lease


class ConnectionPool(Pool[C]):
    """A Pool of PEP 249 connections, which `connect` opens.

    A return puts the session back as it was after `connect` and the SQL in `setup`, unless
    `reset_session` is False. `reset` is called after that, and its work is committed.

    `ping` is a statement, or a function of a connection, to check an idle one with in place of
    the pool's own query. It fails by raising, by returning False or by taking longer than
    `ping_timeout`, which also limits the rollback and reset of a return.

    The options are those of Pool, with these defaults: `validate_after=0.5`,
    `create_in_background=True`, `create_grace=5`, `max_lifetime=1800` and `keep_on=(Exception,)`.
    """

    __module__ = "hotpool.dbapi"

    def __init__(
        self,
        connect: Callable[[], C],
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
            options, config, ping_timeout, create_in_background=True, keep_on=(Exception,)
        )
        self._set_up(Connections(recipe), (None, None, None, None), name, config, chosen)

    def _hooks_to_call(self, hooks: Hooks) -> tuple[Callable[..., Any] | None, ...]:
        # Here rather than in `__init__`, which unpickling does not call.
        self._connections: Connections[C] = hooks["create"].__self__  # type: ignore[union-attr]
        self._connections.pool = weakref.ref(self)
        self._end_block = self._connections.end_block
        return super()._hooks_to_call(hooks)

    def connection(
        self,
        timeout: float | EllipsisType | None = ...,
        *,
        cancel: CancelToken | None = None,
        priority: int = 0,
        keep_on: KeepOn | None = None,
    ) -> Lease[C]:
        """One transaction: `with pool.connection() as conn` yields the driver's own connection.

        The block is committed if it ends normally and rolled back if it raises. If its work
        cannot be committed, it raises. The lease's `release()` never commits. The arguments are
        those of `Pool.lease`.
        """
        if cancel is None and keep_on is None and priority == 0:  # keywords are slow to pass
            lease = _lease(self, timeout)
        else:
            lease = _lease(self, timeout, cancel=cancel, priority=priority, keep_on=keep_on)
        return lease._on_exit(self._end_block)

    # A block that looked the same and never committed would lose writes without a word.
    lease = connection

    def connect(
        self,
        timeout: float | EllipsisType | None = ...,
        *,
        cancel: CancelToken | None = None,
        priority: int = 0,
        keep_on: KeepOn | None = None,
    ) -> PooledConnection:
        """A connection whose `close()` rolls it back and returns it to the pool."""
        if cancel is None and keep_on is None and priority == 0:  # keywords are slow to pass
            lease = _lease(self, timeout)
        else:
            lease = _lease(self, timeout, cancel=cancel, priority=priority, keep_on=keep_on)
        return PooledConnection(lease, self._connections)

    def _detached(self, obj: C) -> None:
        self._connections.forget(obj)

    @classmethod
    def of(cls, *arguments: Any, **options: Any) -> NoReturn:
        """Not available: a connection pool must be able to replace what breaks."""
        raise TypeError("a ConnectionPool opens its own connections; for a fixed set use Pool.of")
