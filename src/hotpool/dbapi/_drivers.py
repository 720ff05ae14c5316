"""Ending a transaction and restoring settings: by PEP 249 alone, and for drivers that tell more."""

from __future__ import annotations

import _socket
from contextlib import closing
from functools import partial
from operator import attrgetter
from typing import Any, ClassVar

from hotpool._process.helper_thread import call_on_helper_thread

_SETTINGS = (
    "autocommit",
    "isolation_level",
    "read_only",
    "readonly",
    "deferrable",
    "row_factory",
    "text_factory",
    "cursor_factory",
    "server_cursor_factory",
    "cursorclass",
)

# libpq's PGTransactionStatusType
_IDLE = 0
_FAILED = 3


def execute(conn: Any, statement: str) -> None:
    with closing(conn.cursor()) as cursor:
        cursor.execute(statement)
        if cursor.description is not None:  # some drivers refuse to go on with rows unread
            cursor.fetchall()


class Session:
    """One connection's settings, as `connect` left them.

    It is handed the connection at each call, so that it keeps no dropped one open.
    """

    # Attributes that show an open transaction. Without any, every return must roll back.
    SIGNS: ClassVar[tuple[str, ...]] = ()
    CAN_HANG: ClassVar[bool] = True

    def __init__(self, conn: Any) -> None:
        self.commit(conn)  # or the first rollback would undo what `connect` set up
        found = {name: getattr(conn, name) for name in _SETTINGS if hasattr(conn, name)}
        # A method, as `autocommit` is in some drivers, is no setting and would hold the connection.
        self._settings = {
            name: value
            for name, value in found.items()
            if getattr(value, "__self__", None) is not conn
        }
        # While `read(conn) == untouched`, a return has nothing to do.
        self.read = attrgetter(*self.SIGNS or ["__class__"], *self._settings)
        self.untouched = self.read(conn) if self.SIGNS and not self.in_transaction(conn) else None

    def in_transaction(self, conn: Any) -> bool:
        """Whether a transaction is known to be open."""
        return False

    def commit(self, conn: Any) -> None:
        conn.commit()
        self._end_explicit(conn, "COMMIT")

    def rollback(self, conn: Any) -> None:
        # PEP 249 lets a database without transactions leave the method out, or refuse it.
        if not hasattr(conn, "rollback"):
            return
        try:
            conn.rollback()
        except Exception as error:
            if type(error).__name__ != "NotSupportedError":
                raise
        self._end_explicit(conn, "ROLLBACK")

    def _end_explicit(self, conn: Any, statement: str) -> None:
        # In autocommit mode, the methods of sqlite3 and psycopg2 ignore a BEGIN sent as SQL.
        if self.in_transaction(conn) and getattr(conn, "autocommit", None) is True:
            execute(conn, statement)

    def restore(self, conn: Any) -> None:
        """Only after a rollback: in sqlite3, some of these changes commit."""
        for name, value in self._settings.items():
            if getattr(conn, name) != value:
                setattr(conn, name, value)

    def line(self, conn: Any) -> _socket.socket | None:
        """A second handle on the connection's socket, to break a wait with."""
        return None


class _Sqlite(Session):
    SIGNS = ("in_transaction",)
    CAN_HANG = False

    def __init__(self, conn: Any) -> None:
        if _is_thread_bound(conn):
            raise conn.ProgrammingError(
                "this sqlite3 connection works only on the thread that made it, so it cannot be "
                "pooled; pass check_same_thread=False to sqlite3.connect"
            )
        super().__init__(conn)

    def in_transaction(self, conn: Any) -> bool:
        return bool(conn.in_transaction)


def _is_thread_bound(conn: Any) -> bool:
    """sqlite3 has no attribute that says."""
    try:
        call_on_helper_thread(lambda: conn.cursor().close())
    except conn.ProgrammingError as error:
        return "same thread" in str(error)
    return False


class _Libpq(Session):
    status: ClassVar[attrgetter[int]]

    def in_transaction(self, conn: Any) -> bool:
        return self.status(conn) != _IDLE

    def commit(self, conn: Any) -> None:
        status = self.status(conn)
        if status == _IDLE:
            return
        if status == _FAILED:  # the server would answer COMMIT with a rollback, and no error
            raise conn.InternalError(
                "nothing was committed, because a statement in this transaction had failed; "
                "after catching a database error, call rollback() or use a savepoint"
            )
        super().commit(conn)

    def line(self, conn: Any) -> _socket.socket:
        # All in C, so that no interrupt falls between making the descriptor and owning it.
        own = partial(_socket.socket, -1, -1, -1)
        return next(map(own, map(_socket.dup, [conn.fileno()])))


class _Psycopg(_Libpq):
    # A prepared two-phase transaction and an open pipeline both look idle to libpq.
    SIGNS = ("pgconn.transaction_status", "_tpc", "_pipeline")
    status = attrgetter(SIGNS[0])


class _Psycopg2(_Libpq):
    # `status` is the driver's own belief, which decides whether it sends the next BEGIN.
    SIGNS = ("info.transaction_status", "status")
    status = attrgetter(SIGNS[0])


class _MySQL(Session):
    """PyMySQL and mysqlclient, whose `autocommit` is a method."""

    def __init__(self, conn: Any) -> None:
        super().__init__(conn)
        self._autocommit = conn.get_autocommit()

    def restore(self, conn: Any) -> None:
        super().restore(conn)
        if conn.get_autocommit() != self._autocommit:
            conn.autocommit(self._autocommit)


_BY_PACKAGE: dict[str, type[Session]] = {
    "sqlite3": _Sqlite,
    "psycopg": _Psycopg,
    "psycopg2": _Psycopg2,
    "pymysql": _MySQL,
    "MySQLdb": _MySQL,
}


def open_session(conn: Any) -> Session:
    for cls in type(conn).__mro__:
        kind = _BY_PACKAGE.get(cls.__module__.partition(".")[0])
        # A version that lacks one of the signs is served as an unknown driver.
        if kind is not None and all(hasattr(conn, sign.partition(".")[0]) for sign in kind.SIGNS):
            return kind(conn)
    return Session(conn)
