"""What the back ends share: Django's connect borrows, and its close returns."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, ClassVar

from django.db import DEFAULT_DB_ALIAS, OperationalError
from django.db.backends.base.base import NO_DB_ALIAS, BaseDatabaseWrapper

from hotpool import Lease, NotBorrowed, PoolError
from hotpool.dbapi import ConnectionPool
from hotpool.dbapi._loan_cursors import LoanCursors
from hotpool.django._aliases import drop_pool, drop_pools, has_pool, pool_for
from hotpool.django._settings import pool_arguments
from hotpool.django._threads import end_loan_with_thread


def _open(unpooled: Any, alias: str, settings: Any, params: Any, timezone_name: str) -> Any:
    """A connection as Django sets it up, which the pool takes as each loan's starting state."""
    wrapper = unpooled(settings, alias)
    wrapper.timezone_name = timezone_name
    wrapper.get_connection_params()  # on MySQL, this is what reads the isolation level
    conn = wrapper.connection = wrapper.get_new_connection(params)
    try:
        wrapper.set_autocommit(settings["AUTOCOMMIT"])
        wrapper.init_connection_state()
    except BaseException:
        with suppress(Exception):
            conn.close()
        raise
    finally:
        wrapper.connection = None
    return conn


class PooledWrapper(BaseDatabaseWrapper):  # type: ignore[misc]
    """Goes before one of Django's DatabaseWrappers, which is named as `_UNPOOLED`."""

    _UNPOOLED: ClassVar[type]

    connection: Any
    _loan: tuple[Lease[Any], Any, LoanCursors] | None = None
    _wants_loan = False

    def __init__(self, settings_dict: dict[str, Any], alias: str = DEFAULT_DB_ALIAS) -> None:
        super().__init__(settings_dict, alias)
        if alias != NO_DB_ALIAS and not has_pool(alias):  # ASGI makes a wrapper for each request
            pool_arguments(alias, settings_dict)  # so that a bad setting stops the start-up
        end_loan_with_thread(self)

    def connect(self) -> None:
        # Code that calls `get_new_connection` itself wants a connection to keep, as for LISTEN.
        self._wants_loan = self.alias != NO_DB_ALIAS
        try:
            super().connect()
        finally:
            self._wants_loan = False

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        if not self._wants_loan:
            return super().get_new_connection(conn_params)
        self._wants_loan = False
        self._end_loan()  # Django lets a second `connect` replace the connection
        settings = (self.settings_dict, conn_params, self.timezone_name)
        pool = pool_for(self.alias, settings, self._build_pool)
        lease = pool.lease()
        try:
            conn = lease.acquire()
        except PoolError as error:
            raise OperationalError(str(error)) from error
        self._loan = lease, conn, LoanCursors(pool._connections)
        return conn

    def _build_pool(self, settings: tuple[Any, Any, str]) -> ConnectionPool[Any]:
        settings_dict, params, _ = settings
        arguments = pool_arguments(self.alias, settings_dict)
        self._adapt(params, arguments)
        return ConnectionPool(partial(_open, self._UNPOOLED, self.alias, *settings), **arguments)

    def _adapt(self, params: dict[str, Any], arguments: dict[str, Any]) -> None:
        """A back end may change the driver's parameters and the pool's arguments here."""

    def init_connection_state(self) -> None:
        if self._loan is None:
            super().init_connection_state()

    def create_cursor(self, name: str | None = None) -> Any:
        cursor = super().create_cursor(name)
        if self._loan is not None:
            self._loan[2].add(cursor)
        return cursor

    def _close(self) -> None:
        if self._loan is None:
            super()._close()
        else:
            self._end_loan()

    def _end_loan(self) -> None:
        loan, self._loan = self._loan, None
        if loan is None:
            return
        lease, conn, cursors = loan
        self.connection = None  # inside `atomic`, Django would keep it and trust that it is closed
        try:
            cursors.close(conn)
        finally:
            with suppress(NotBorrowed):
                lease.release()

    def close_pool(self) -> None:
        """Close the alias's idle connections now, and the others as they come back."""
        drop_pool(self.alias)

    @contextmanager
    def _nodb_cursor(self) -> Iterator[Any]:
        # It is for copying or dropping a database, which an idle connection of any alias blocks.
        drop_pools()
        with super()._nodb_cursor() as cursor:
            yield cursor
