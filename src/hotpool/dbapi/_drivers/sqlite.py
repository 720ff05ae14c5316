"""sqlite3."""

from __future__ import annotations

import gc
import weakref
from typing import Any

from hotpool._process.helper_thread import call_on_helper_thread
from hotpool.dbapi._sessions.base import Rows
from hotpool.dbapi._sessions.sqlite import SqliteSession

_LIMITS = range(12)  # SQLITE_LIMIT_LENGTH to SQLITE_LIMIT_WORKER_THREADS


class Sqlite3(SqliteSession):
    """sqlite3 has no way to list a connection's cursors or callbacks, but it must show them to
    the garbage collector."""

    async def open(self, conn: Any) -> None:
        if _is_thread_bound(conn):
            raise conn.ProgrammingError(
                "this sqlite3 connection works only on the thread that made it, so it cannot be "
                "pooled; pass check_same_thread=False to sqlite3.connect"
            )
        self.learn_cursors(conn)
        await super().open(conn)

    def learn_cursors(self, conn: Any) -> None:
        cursor = conn.cursor()
        self._cursor_class = type(cursor)
        # Not every version of CPython keeps a list of them.
        self._lists_cursors = any(weakref.ref(cursor) in refs for refs in _weak_lists(conn))

    def cursor(self, conn: Any) -> Any:
        cursor = conn.cursor()
        cursor.row_factory = None
        return cursor

    async def query(self, conn: Any, sql: str) -> Rows:
        return self.cursor(conn).execute(sql).fetchall()  # type: ignore[no-any-return]

    async def query_each(self, conn: Any, statements: list[str]) -> list[Rows]:
        execute = self.cursor(conn).execute
        return [execute(sql).fetchall() for sql in statements]

    async def close_cursors(self, conn: Any) -> None:
        for references in _weak_lists(conn):
            for reference in references[:]:
                if (cursor := reference()) is not None:
                    cursor.close()
            references.clear()
        if not self._lists_cursors and _has_running_statement(conn):
            for found in gc.get_referrers(conn.close.__self__):  # slow: it reads the whole heap
                if isinstance(found, self._cursor_class):
                    found.close()

    async def read_hooks(self, conn: Any) -> object:
        callbacks = [
            found
            for found in filter(callable, _referents(conn))
            # Not the cache of statements: while one exists, `close` releases no lock.
            if type(getattr(found, "__wrapped__", None)) is not conn.__class__
        ]
        return callbacks, list(map(conn.getlimit, _LIMITS))


def _referents(conn: Any) -> list[Any]:
    return gc.get_referents(conn.close.__self__)  # `conn` may be a wrapper


def _weak_lists(conn: Any) -> list[list[Any]]:
    """One holds the cursors, and one the blobs."""
    return [
        found
        for found in _referents(conn)
        if type(found) is list and found and type(found[0]) is weakref.ref
    ]


def _has_running_statement(conn: Any) -> bool:
    """SQLite refuses to replace a collation while there is one. The first call only defines it."""
    try:
        conn.create_collation("hotpool_probe", min)
    except conn.OperationalError:
        return True
    return False


def _is_thread_bound(conn: Any) -> bool:
    """sqlite3 has no attribute that says."""
    try:
        call_on_helper_thread(lambda: conn.cursor().close())
    except conn.ProgrammingError as error:
        return "same thread" in str(error)
    return False
