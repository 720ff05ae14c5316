"""PyMySQL, mysqlclient and mysql-connector."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, ClassVar

from hotpool.dbapi._sessions.base import Rows
from hotpool.dbapi._sessions.cursors import ReturnedConnection
from hotpool.dbapi._sessions.errors import UnfitConnection
from hotpool.dbapi._sessions.mysql import COM_RESET_CONNECTION, MySQLSession
from hotpool.dbapi._sessions.watch import watch_replies


class _Watched(MySQLSession):
    WATCHED: ClassVar[tuple[str, ...]]

    def watch(self, conn: Any) -> None:
        for name in self.WATCHED:
            watch_replies(conn, name, self)
        self.cursors.watch(conn)


class _MySQLdbFamily(_Watched):
    """A cursor with no `connection` counts as closed."""

    def cut_off(self, cursor: Any) -> None:
        cursor.connection = None


class PyMySQL(_MySQLdbFamily):
    """aiomysql and asyncmy descend from it, and keep its methods."""

    NEEDS: ClassVar[tuple[str, ...]] = ("_execute_command", "_read_ok_packet")
    SETTINGS: ClassVar[tuple[str, ...]] = (
        "cursorclass",
        "autocommit_mode",
        "use_unicode",
        "charset",
        "collation",
        "encoding",
    )
    COLLECTIONS = ("encoders", "decoders")
    FIXED: ClassVar[tuple[str, ...]] = ("_sock",)  # closed, or connected again
    WATCHED = ("_execute_command", "query", "next_result", "begin", "commit", "rollback")
    SEES_USE = True
    RESET_ROLLS_BACK = True

    def cursor(self, conn: Any) -> Any:
        return conn.cursor(sys.modules["pymysql.cursors"].Cursor)

    def descriptor(self, conn: Any) -> int:
        return conn._sock.fileno()  # type: ignore[no-any-return]

    async def reset_connection(self, conn: Any) -> None:
        await self.call(conn._execute_command, COM_RESET_CONNECTION, b"")
        await self.call(conn._read_ok_packet)


class MySQLClient(_MySQLdbFamily):
    SETTINGS = ("cursorclass",)
    COLLECTIONS = ("encoders", "converter")
    FIXED = ("encoding",)  # the C library escapes strings by it
    WATCHED = ("query", "commit", "rollback")

    def cursor(self, conn: Any) -> Any:
        return conn.cursor(sys.modules["MySQLdb.cursors"].Cursor)

    async def reset_connection(self, conn: Any) -> None:
        if not conn.open or _native_reset()(conn._get_native_connection()):
            raise UnfitConnection("the server did not reset the connection")


@functools.cache
def _native_reset() -> Callable[[object], int]:
    """mysqlclient does not wrap mysql_reset_connection, but hands out its MYSQL pointer."""
    import ctypes

    reset = ctypes.CDLL(sys.modules["MySQLdb._mysql"].__file__).mysql_reset_connection
    reset.argtypes = [ctypes.c_void_p]
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    pointer_in = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))
    return lambda capsule: reset(pointer_in(capsule, b"_mysql.connection.native_connection"))


class _Returned(ReturnedConnection):
    DRIVER = "mysql.connector"

    def handle_unread_result(self) -> None:
        """All that closing a cursor asks of it."""


class _Connector(_Watched):
    """Its `cursor()` pings the server, and reading `autocommit` runs a query: neither is used."""

    SETTINGS = (
        "_autocommit",
        "_time_zone",
        "_database",
        "_get_warnings",
        "_raise_on_warnings",
        "_use_unicode",
        "_consume_results",
        "_buffered",
        "_raw",
        "_sql_mode",
        "converter",
        "_converter_class",
    )
    COLLECTIONS = ("_query_attrs",)
    FIXED = ("_charset_id", "_user")
    WATCHED = ("cmd_query", "cmd_stmt_execute", "get_rows", "commit", "rollback")

    def cut_off(self, cursor: Any) -> None:
        cursor._connection = _Returned()
        cursor._stmt = cursor._prepared = None  # or a late close would go on to close this too

    def is_autocommit(self, conn: Any) -> bool:
        return bool(conn._autocommit)

    async def set_autocommit(self, conn: Any, value: bool) -> None:
        conn.autocommit = value

    async def query(self, conn: Any, sql: str) -> Rows:
        await self.call(conn.cmd_query, sql)
        if not conn.unread_result:
            return []
        rows, _ = await self.call(conn.get_rows)
        return [tuple(row) for row in rows]


class PureConnector(_Connector):
    NEEDS = ("_send_cmd", "_handle_ok")

    def descriptor(self, conn: Any) -> int:
        return conn._socket.sock.fileno()  # type: ignore[no-any-return]

    async def reset_connection(self, conn: Any) -> None:
        conn._handle_ok(await self.call(conn._send_cmd, COM_RESET_CONNECTION))


class CConnector(_Connector):
    NEEDS = ("_cmysql",)

    async def reset_connection(self, conn: Any) -> None:
        if not conn._cmysql.reset_connection():
            raise UnfitConnection("the server did not reset the connection")
