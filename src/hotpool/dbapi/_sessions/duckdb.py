"""The rules for DuckDB, which commits each statement unless the borrower calls `begin()`."""

from __future__ import annotations

import uuid
from typing import Any

from hotpool import PoolError
from hotpool.dbapi._sessions.base import Rows, Session
from hotpool.dbapi._sessions.errors import UnfitConnection, refusal
from hotpool.dbapi._sessions.watch import is_named

_STATE = """
    SELECT 'setting', name, value FROM duckdb_settings() WHERE scope = 'LOCAL'
    UNION ALL SELECT 'variable', name, value FROM duckdb_variables()
    UNION ALL SELECT 'statement', name, statement FROM duckdb_prepared_statements()
    UNION ALL SELECT 'table', table_name, sql FROM duckdb_tables() WHERE temporary
    UNION ALL SELECT 'view', view_name, view_oid::text FROM duckdb_views()
        WHERE temporary AND NOT internal
    UNION ALL SELECT 'sequence', sequence_name, sql FROM duckdb_sequences() WHERE temporary
    UNION ALL SELECT 'type', type_name, type_oid::text FROM duckdb_types()
        WHERE database_name = 'temp' AND NOT internal
    UNION ALL SELECT 'macro', function_name, macro_definition FROM duckdb_functions()
        WHERE database_name = 'temp'
"""
_IN_MEMORY = """
    SELECT 1 FROM duckdb_databases() WHERE database_name = current_database()
        AND type = 'duckdb' AND coalesce(path, ':memory:') LIKE ':memory:%'
"""


class DuckDBSession(Session):
    """DuckDB has no reset, so a connection whose session was changed is replaced."""

    SETTINGS = ()
    TRACKS_REPLIES = True
    CAN_HANG = False

    async def query(self, conn: Any, sql: str) -> Rows:
        # `cursor()` would open another connection, with a session of its own.
        await self.call(conn.execute, sql)
        return await self.call(conn.fetchall)  # type: ignore[no-any-return]

    async def commit(self, conn: Any) -> None:
        # This raises in a failed transaction, which `commit` would roll back without a word.
        await self.query(conn, "SELECT 1")
        await super().commit(conn)

    async def rollback(self, conn: Any) -> None:
        try:
            await super().rollback(conn)
        except Exception as error:
            if not (is_named(error, "TransactionException") and "no transaction" in str(error)):
                raise

    async def prepare(self, conn: Any) -> None:
        if await self.query(conn, _IN_MEMORY) and not await self._is_shared(conn):
            raise PoolError(
                "each connection to this in-memory DuckDB database would be a separate database. "
                "Use a file, or keep one connection open and pass its `cursor` method as connect"
            )
        await self.run_setup(conn)
        if self.recipe.reset_session:
            self._state = set(await self.query(conn, _STATE))
            if any(kind == "table" for kind, *_ in self._state):
                raise refusal("the rows of a temporary table would pass between borrowers")

    async def reset(self, conn: Any) -> None:
        await self.end_transaction(conn)
        if changed := self._state.symmetric_difference(await self.query(conn, _STATE)):
            raise UnfitConnection(
                f"a borrower changed a {min(row[0] for row in changed)} of the session"
            )

    async def _is_shared(self, conn: Any) -> bool:
        name = f"hotpool_{uuid.uuid4().hex}"
        other = await self.call(self.recipe.connect)
        if other is conn:
            return True  # the pool refuses it when it comes a second time
        try:
            await self.query(other, f"CREATE SCHEMA {name}")
            sql = f"SELECT 1 FROM duckdb_schemas() WHERE schema_name = '{name}'"
            found = await self.query(conn, sql)
            await self.query(other, f"DROP SCHEMA {name}")
        finally:
            await self.call(other.close)
        return bool(found)
