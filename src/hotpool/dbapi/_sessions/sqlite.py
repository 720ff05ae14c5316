"""The rules for SQLite."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from hotpool import PoolError
from hotpool.dbapi._sessions.base import Rows, Session
from hotpool.dbapi._sessions.errors import UnfitConnection, refusal
from hotpool.dbapi._sessions.watch import is_named

# Those that belong to a connection, and can be read while another holds the write lock.
_PRAGMAS = (  # noqa: SIM905
    "analysis_limit automatic_index busy_timeout cache_size cache_spill cell_size_check "
    "checkpoint_fullfsync count_changes defer_foreign_keys empty_result_callbacks foreign_keys "
    "full_column_names fullfsync ignore_check_constraints journal_size_limit "
    "legacy_alter_table mmap_size query_only read_uncommitted recursive_triggers "
    "reverse_unordered_selects secure_delete short_column_names synchronous temp_store threads "
    "trusted_schema wal_autocheckpoint writable_schema"
).split()
_TEMPORARY = "SELECT type, name, sql FROM temp.sqlite_master"
_DATABASES = "PRAGMA database_list"
# A change to these is not undone. The journal mode, for one, may be meant to last.
_FIXED = {
    "functions": "PRAGMA function_list",
    "collations": "PRAGMA collation_list",
    "journal mode": "PRAGMA journal_mode",
    "locking mode": "PRAGMA locking_mode",
    "LIKE operator": "SELECT 'a' LIKE 'A'",
}


class SqliteSession(Session):
    """SQLite has no reset. A return reads the session's state, undoes what can be undone, and
    gives up the connection if anything else differs."""

    SIGNS = ("in_transaction", "total_changes")
    SEES_IDLE_USE = True
    TRACKS_REPLIES = True
    CAN_HANG = False

    # The steps that a driver supplies.

    async def execute_script(self, conn: Any, sql: str) -> None:
        await self.call(conn.executescript, sql)

    async def close_cursors(self, conn: Any) -> None:
        """A half-read cursor keeps its snapshot and its lock, even after a rollback."""
        raise NotImplementedError

    async def read_hooks(self, conn: Any) -> object:
        """The callbacks and limits, which SQL cannot show."""
        raise NotImplementedError

    # The rules.

    def may_have_work(self, conn: Any) -> bool:
        return bool(conn.in_transaction)

    async def commit(self, conn: Any) -> None:
        await self._end(conn, conn.commit, "COMMIT")

    async def rollback(self, conn: Any) -> None:
        await self._end(conn, conn.rollback, "ROLLBACK")

    async def _end(self, conn: Any, method: Callable[[], object], sql: str) -> None:
        await self.call(method)
        # With autocommit=True, the methods ignore a BEGIN sent as SQL.
        if conn.in_transaction and getattr(conn, "autocommit", None) is True:
            await self.query(conn, sql)

    async def end_transaction(self, conn: Any) -> None:
        await self.close_cursors(conn)
        await self.rollback(conn)

    async def close(self, conn: Any) -> None:
        with suppress(Exception):  # closed already
            await self.close_cursors(conn)  # or the locks would last as long as they do
        await super().close(conn)

    async def prepare(self, conn: Any) -> None:
        for sql in self.recipe.setup:
            await self.execute_script(conn, sql)
        await self.commit(conn)
        await self.close_cursors(conn)
        try:
            databases = await self._read_databases(conn)
            if self.recipe.reset_session:
                await self._learn_start(conn, databases)
        except Exception as error:
            if not (is_named(error, "DatabaseError") and "authoriz" in str(error)):
                raise
            if self.recipe.reset_session:
                raise refusal("the authorizer forbids the PRAGMAs that a reset needs") from error
            return
        if not os.path.exists(databases["main"]):
            raise PoolError(
                "an in-memory or temporary SQLite database cannot be pooled: it lasts only as "
                "long as a connection, and the pool opens and closes those at will. Use a file, "
                "or lend one connection with hotpool.Pool.of([conn])"
            )

    async def reset(self, conn: Any) -> None:
        await self.end_transaction(conn)
        if await self.read_hooks(conn) != self._hooks:  # first, since SQL would call them
            raise UnfitConnection("a borrower changed the connection's callbacks or limits")
        if await self._read_pragmas(conn) != self._pragmas:
            await self._restore_pragmas(conn)
        if await self._read_objects(conn) != self._objects:
            await self._drop_new_objects(conn)
        fixed = await self._read_fixed(conn)
        if changed := [name for name, value in fixed.items() if value != self._fixed[name]]:
            raise UnfitConnection(f"a borrower changed the connection's {', '.join(changed)}")
        await self.rollback(conn)

    async def _learn_start(self, conn: Any, databases: dict[Any, Any]) -> None:
        self._hooks = await self.read_hooks(conn)
        self._pragmas = await self._read_pragmas(conn)
        self._objects = await self._read_objects(conn)
        self._private = [name for name, file in databases.items() if not file and name != "main"]
        if any(_text(kind) == "table" for kind, *_ in self._objects[0]):
            self._private.append("temp")
        self._fixed = await self._read_fixed(conn)
        await self.rollback(conn)

    async def _read_pragmas(self, conn: Any) -> list[Rows]:
        return await self.query_each(conn, [f"PRAGMA {name}" for name in _PRAGMAS])

    async def query_each(self, conn: Any, statements: list[str]) -> list[Rows]:
        return [await self.query(conn, sql) for sql in statements]

    async def _read_databases(self, conn: Any) -> dict[Any, Any]:
        found = {_text(name): _text(file) for _, name, file in await self.query(conn, _DATABASES)}
        found.pop("temp", None)  # listed only once it has been used
        return found

    async def _read_objects(self, conn: Any) -> tuple[Rows, dict[Any, Any]]:
        return await self.query(conn, _TEMPORARY), await self._read_databases(conn)

    async def _read_fixed(self, conn: Any) -> dict[str, object]:
        fixed: dict[str, object] = {n: await self.query(conn, sql) for n, sql in _FIXED.items()}
        if self._private:  # any write may have been to one of these, and SQLite does not say
            versions = [f"PRAGMA {_identifier(name)}.schema_version" for name in self._private]
            fixed["private tables"] = conn.total_changes, await self.query_each(conn, versions)
        return fixed

    async def _restore_pragmas(self, conn: Any) -> None:
        now = await self._read_pragmas(conn)
        for name, rows, wanted in zip(_PRAGMAS, now, self._pragmas, strict=True):
            if rows != wanted:
                await self.query(conn, f"PRAGMA {name} = {int(wanted[0][0])}")
        if await self._read_pragmas(conn) != self._pragmas:
            raise UnfitConnection("a borrower changed a PRAGMA that cannot be set back")

    async def _drop_new_objects(self, conn: Any) -> None:
        temporary, databases = await self._read_objects(conn)
        for row in reversed(temporary):
            kind, name = _text(row[0]), _text(row[1])
            if row not in self._objects[0] and not name.startswith("sqlite_"):
                await self.query(conn, f"DROP {kind} IF EXISTS temp.{_identifier(name)}")
        await self.commit(conn)
        for name in databases.keys() - self._objects[1].keys():
            await self.query(conn, f"DETACH {_identifier(name)}")
        if await self._read_objects(conn) != self._objects:
            raise UnfitConnection("a borrower changed the temporary or attached objects")


def _text(value: Any) -> str:
    """Whatever `text_factory` is."""
    return os.fsdecode(bytes(value)) if isinstance(value, bytes | bytearray) else str(value)


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
