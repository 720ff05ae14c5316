"""psycopg, psycopg2 and pg8000."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from hotpool.dbapi._sessions.base import Recipe, Rows
from hotpool.dbapi._sessions.cursors import ReturnedConnection
from hotpool.dbapi._sessions.errors import refusal
from hotpool.dbapi._sessions.postgres import (
    ACTIVE,
    FAILED,
    IDLE,
    IN_TRANSACTION,
    UNKNOWN,
    PostgresSession,
)
from hotpool.dbapi._sessions.watch import watch_replies, watch_use

_FATAL_ERROR = 7  # in libpq's ExecStatusType


class _Pooled:
    """As a psycopg connection's `_pool`, this stops `with conn:` from closing it."""


class _Returned(ReturnedConnection):
    DRIVER = "psycopg"
    closed = True
    lock = nullcontext()
    _pipeline = None


class Psycopg(PostgresSession):
    """Its queries go straight to libpq, so that they start no transaction, and leave the
    driver's prepared statements alone."""

    NEEDS = ("pgconn", "_prepared", "_adapters", "_tpc", "_pipeline", "_num_transactions")
    SETTINGS = (
        "autocommit",
        "isolation_level",
        "read_only",
        "deferrable",
        "row_factory",
        "cursor_factory",
        "server_cursor_factory",
        "_prepared.prepare_threshold",
        "_prepared.prepared_max",
    )
    STORED_AS = {name: f"_{name}" for name in SETTINGS[:4]}  # noqa: RUF012
    COLLECTIONS = ("_notice_handlers", "_notify_handlers")
    INBOXES = ("_notifies_backlog",)
    FIXED = (
        # A prepared two-phase transaction and an open pipeline both look idle to libpq.
        "_tpc",
        "_pipeline",
        # Borrowers get a copy of the adapters, which shares these until it is changed.
        "_adapters._dumpers",
        "_adapters._dumpers_by_oid",
        "_adapters._loaders",
        "_adapters.types._registry",
    )
    SIGNS = ("pgconn.transaction_status",)
    SEES_USE = True
    TRACKS_REPLIES = True

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self._execute = sys.modules["psycopg.generators"].execute

    async def prepare(self, conn: Any) -> None:
        await super().prepare(conn)
        self._adapters = conn.adapters

    def watch(self, conn: Any) -> None:
        self._copy_adapters(conn)
        conn._pool = _Pooled
        self.watch_waits(conn)
        self.cursors.watch(conn)
        validate = conn._prepared.validate

        def see_results(key: Any, prepare: Any, name: Any, results: Any) -> Any:
            for result in results:
                if result.command_status == b"PREPARE":
                    self.saw_prepare = True
            return validate(key, prepare, name, results)

        conn._prepared.validate = see_results

    def watch_waits(self, conn: Any) -> None:
        watch_use(conn, "wait", self)

    def unwatch(self, conn: Any) -> None:
        super().unwatch(conn)
        del conn._pool

    def cut_off(self, cursor: Any) -> None:
        cursor._conn = _Returned()

    def close_cursor(self, cursor: Any) -> None:
        if getattr(cursor, "name", None):
            # It then asks whether it still exists. A CLOSE that failed would abort the transaction.
            cursor._described = False
        cursor.close()

    def status(self, conn: Any) -> int:
        return conn.pgconn.transaction_status  # type: ignore[no-any-return]

    def is_busy(self, conn: Any) -> bool:
        # An unfinished `stream()` or `notifies()` holds the lock.
        return conn.lock.locked() or conn.pgconn.transaction_status == ACTIVE  # type: ignore[no-any-return]

    def is_plain_transaction(self, conn: Any) -> bool:
        return not (conn._tpc or conn._pipeline or conn._num_transactions)

    def must_deallocate(self, conn: Any, rolls_back: bool) -> bool:
        # As psycopg does after a rollback, which may undo what a statement was planned for.
        return rolls_back

    def forget_prepared(self, conn: Any) -> None:
        conn._prepared.clear()
        prepared = conn._prepared  # or it would later drop what the next borrower prepares
        getattr(prepared, "_to_flush", getattr(prepared, "_maint_commands", [])).clear()

    async def execute(self, conn: Any, sql: str) -> None:
        self._check(conn, await self._send(conn, sql))

    async def query_alone(self, conn: Any, sql: str) -> Rows:
        result = self._check(conn, await self._send(conn, sql))
        return [
            tuple(bytes(result.get_value(row, n)).decode() for n in range(result.nfields))
            for row in range(result.ntuples)
        ]

    async def commit_and_run(self, conn: Any, sql: str) -> None:
        results = await self._send(conn, f"COMMIT; {sql}", commits=True)
        try:
            self._check(conn, results)
        except Exception as error:
            if results[0].status == _FATAL_ERROR:
                raise
            self.reset_error = error

    async def _send(self, conn: Any, sql: str, commits: bool = False) -> Any:
        conn.pgconn.send_query(sql.encode("ascii" if sql.isascii() else conn.info.encoding))
        return await self.receive(conn, commits)

    async def receive(self, conn: Any, commits: bool) -> Any:
        return conn.wait(self._execute(conn.pgconn))

    def _check(self, conn: Any, results: Any) -> Any:
        last = results[-1]  # an error ends the query
        if last.status == _FATAL_ERROR:
            raise sys.modules["psycopg.errors"].error_from_result(last, conn.info.encoding)
        return last

    async def restore_attributes(self, conn: Any) -> None:
        self._copy_adapters(conn)
        await super().restore_attributes(conn)

    def _copy_adapters(self, conn: Any) -> None:
        conn._adapters = type(self._adapters)(self._adapters)


class Psycopg2(PostgresSession):
    """It keeps its own idea of whether a transaction is open, which only a round trip changes.
    In autocommit it sends `readonly` and its kin to the server, and undoes that on the way out."""

    SETTINGS = ("autocommit", "isolation_level", "readonly", "deferrable", "cursor_factory")
    COLLECTIONS = ("string_types", "binary_types")
    INBOXES = ("notices", "notifies")
    FIXED = ("encoding",)
    SIGNS = ("info.transaction_status", "status")
    NEEDS = ("info",)
    TRACKS_REPLIES = True

    _MODES = ("isolation_level", "readonly", "deferrable")
    _READY, _BEGUN = 1, 2  # values of `conn.status`

    def status(self, conn: Any) -> int:
        return conn.info.transaction_status  # type: ignore[no-any-return]

    def cursor(self, conn: Any) -> Any:
        return conn.cursor(cursor_factory=sys.modules["psycopg2.extensions"].cursor)

    def is_plain_transaction(self, conn: Any) -> bool:
        return conn.status in (self._READY, self._BEGUN)

    async def execute(self, conn: Any, sql: str) -> None:
        with self._without_begin(conn):
            if conn.autocommit and conn.status == self._READY:
                await self.query(conn, sql)
                return
            if conn.status == self._READY:  # the driver is about to begin, perhaps read-only
                sql = f"ROLLBACK; {sql}"
            # The BEGIN is for `commit` to end, which brings the driver's idea up to date.
            await self.query(conn, f"{sql}; BEGIN")
            conn.commit()

    async def query_alone(self, conn: Any, sql: str) -> Rows:
        with self._without_begin(conn):
            rows = await self.query(conn, sql)
        conn.rollback()
        return rows

    async def clean(self, conn: Any) -> None:
        self.saw_read_only_default(conn.get_parameter_status("default_transaction_read_only"))
        await super().clean(conn)

    @contextmanager
    def _without_begin(self, conn: Any) -> Iterator[None]:
        """Use autocommit for a moment, if that costs no round trip."""
        if (
            conn.autocommit
            or conn.status != self._READY
            or any(getattr(conn, name) is not None for name in self._MODES)
        ):
            yield
            return
        conn.autocommit = True
        try:
            yield
        finally:
            if not conn.closed:
                conn.autocommit = False

    async def restore_attributes(self, conn: Any) -> None:
        toggled = any(name in self.SETTINGS for name in self.attributes.changed(conn))
        await super().restore_attributes(conn)
        if toggled:
            self.is_clean = False  # the driver may have changed the server's defaults
            for name in self._MODES:
                if (value := getattr(conn, name)) is not None:
                    setattr(conn, name, value)


class Pg8000(PostgresSession):
    """It stops reading a reply at any error of its own, and gives the rest to the next query."""

    NEEDS = ("execute_simple", "execute_unnamed", "_transaction_status")
    SETTINGS = ("autocommit",)
    COLLECTIONS = ("pg_types", "py_types")
    INBOXES = ("notices", "notifications")
    FIXED = ("_xid", "_usock")
    SEES_USE = True

    _STATUSES = {b"T": IN_TRANSACTION, b"E": FAILED}  # noqa: RUF012

    async def prepare(self, conn: Any) -> None:
        if self.recipe.reset_session and conn._statement_nums:
            raise refusal("connect left a prepared statement, which the first reset would lose")
        await super().prepare(conn)

    def watch(self, conn: Any) -> None:
        for name in (
            "execute_simple",
            "execute_unnamed",
            "execute_named",
            "prepare_statement",
            "close_prepared_statement",
        ):
            watch_replies(conn, name, self)
        self.cursors.watch(conn)

    def cut_off(self, cursor: Any) -> None:
        cursor.close()  # which does no more than that

    def status(self, conn: Any) -> int:
        if conn._usock is None:
            return UNKNOWN
        return self._STATUSES.get(conn._transaction_status, IDLE)

    def error_class(self, conn: Any) -> type[Exception]:
        return sys.modules["pg8000.dbapi"].InternalError  # type: ignore[no-any-return]

    def descriptor(self, conn: Any) -> int:
        return conn._usock.fileno()  # type: ignore[no-any-return]

    def read_error(self, error: Any) -> tuple[object, object]:
        fields = error.args[0] if error.args and isinstance(error.args[0], dict) else {}
        return fields.get("C"), fields.get("R")

    async def end(self, conn: Any, sql: str) -> None:
        # Its own `commit` and `rollback` take three round trips.
        if self.status(conn) != IDLE:
            await self.execute(conn, sql)

    async def execute(self, conn: Any, sql: str) -> None:
        await self.call(conn.execute_simple, sql)

    async def query_alone(self, conn: Any, sql: str) -> Rows:
        context = await self.call(conn.execute_simple, sql)
        return [tuple(row) for row in context.rows or ()]
