"""The rules for PostgreSQL."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from hotpool.dbapi._sessions.base import Recipe, Rows, Session
from hotpool.dbapi._sessions.errors import UnfitConnection, refusal

_RESET_ROLE = ("SET SESSION AUTHORIZATION DEFAULT", "RESET ROLE")
# The rest of DISCARD ALL, which cannot share a query and drops the driver's prepared statements.
_DROP_OBJECTS = (
    "CLOSE ALL",
    "UNLISTEN *",
    "SELECT pg_catalog.pg_advisory_unlock_all()",
    "DISCARD TEMP",
    "DISCARD SEQUENCES",
)

# What `connect` may leave that a reset would lose, and cannot make again.
_CANNOT_RESTORE = {
    "a temporary object": (
        "pg_catalog.pg_depend WHERE refobjid = pg_catalog.pg_my_temp_schema() "
        "AND refclassid = 'pg_catalog.pg_namespace'::regclass"
    ),
    "a LISTEN": "pg_catalog.pg_listening_channels()",
    "an advisory lock": (
        "pg_catalog.pg_locks WHERE locktype = 'advisory' AND pid = pg_catalog.pg_backend_pid()"
    ),
    "a held cursor": "pg_catalog.pg_cursors WHERE is_holdable",
    "a prepared statement": "pg_catalog.pg_prepared_statements WHERE from_sql",
}

# The server writes the SQL, in ASCII, so that it means the same in any encoding.
_TEXT = (
    "'pg_catalog.convert_from(pg_catalog.decode(''' || encode(convert_to({}, 'UTF8'), 'hex') "
    "|| ''', ''hex''), ''UTF8'')'"
)
_SETTINGS = (
    f"SELECT name, {_TEXT.format('current_setting(name)')} FROM pg_catalog.pg_settings "
    "WHERE source = 'session' AND name !~ '^transaction_(isolation|read_only|deferrable)$'"
)
_ROLES = "SELECT " + ", ".join(
    _TEXT.format(f"current_setting('{name}')") for name in ("session_authorization", "role")
)


_READ_ONLY_TRANSACTION = "25006"
# "cached plan must not change result type", in any language
_STALE_PLAN = ("0A000", "RevalidateCachedQuery")

# libpq's PGTransactionStatusType
IDLE, ACTIVE, IN_TRANSACTION, FAILED, UNKNOWN = range(5)


class PostgresSession(Session):
    """The reset is one query, which is sent with the COMMIT or ROLLBACK if there is one.

    That also keeps it on the borrower's server connection behind PgBouncer in transaction mode.
    """

    SEES_IDLE_USE = True

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self._reset_sql = self._start_again_sql = ""
        self._setup_prepares = bool(re.search(r"(?i)\bPREPARE\b", " ".join(recipe.setup)))
        self._can_deallocate = True
        self.saw_prepare = False  # the next reset must drop all prepared statements

    # The steps that a driver supplies.

    def status(self, conn: Any) -> int:
        raise NotImplementedError

    def error_class(self, conn: Any) -> type[Exception]:
        """The driver's InternalError."""
        return conn.InternalError  # type: ignore[no-any-return]

    def read_error(self, error: Any) -> tuple[object, object]:
        """An error's SQLSTATE and the server's function that raised it. It may be any error."""
        details = getattr(error, "diag", None)
        return getattr(details, "sqlstate", None), getattr(details, "source_function", None)

    async def execute(self, conn: Any, sql: str) -> None:
        """Send statements as one simple query, with no BEGIN before them."""
        raise NotImplementedError

    async def query_alone(self, conn: Any, sql: str) -> Rows:
        """Run one statement on an idle connection, and leave it idle."""
        raise NotImplementedError

    def is_plain_transaction(self, conn: Any) -> bool:
        """False if the driver must end the transaction itself, as with two-phase commit."""
        return True

    def must_deallocate(self, conn: Any, rolls_back: bool) -> bool:
        """Whether the reset is to drop all prepared statements."""
        return True

    def forget_prepared(self, conn: Any) -> None:
        """The driver's prepared statements are about to be dropped."""

    async def end(self, conn: Any, sql: str) -> None:
        """COMMIT or ROLLBACK, if a transaction is open."""
        await self.call(conn.commit if sql == "COMMIT" else conn.rollback)
        if self.status(conn) != IDLE:  # in autocommit, psycopg2 ignores a BEGIN sent as SQL
            await self.execute(conn, sql)

    async def commit_and_run(self, conn: Any, sql: str) -> None:
        """Raise if the commit fails. A failure of `sql` goes to `reset_error`."""
        try:
            await self.execute(conn, f"COMMIT; BEGIN; SAVEPOINT hotpool_reset; {sql}; COMMIT")
        except Exception as error:
            if self.status(conn) in (FAILED, IN_TRANSACTION) and not self.is_busy(conn):
                with suppress(Exception):  # the savepoint exists only if the commit worked
                    await self.execute(conn, "ROLLBACK TO hotpool_reset")
                    self.reset_error = error
                    return
            raise

    # The rules.

    def saw_error(self, conn: Any, error: Exception) -> None:
        found = self.read_error(error)
        self.may_be_read_only |= found[0] == _READ_ONLY_TRANSACTION
        self.has_stale_plans |= found == _STALE_PLAN

    def saw_read_only_default(self, value: str | None) -> None:
        """For drivers whose errors cannot be watched: PostgreSQL 14 reports this setting."""
        self.may_be_read_only |= value == "on" and self.was_writable

    async def is_read_only(self, conn: Any) -> bool:
        return await self._ask(conn, "SHOW transaction_read_only") == [("on",)]

    def is_busy(self, conn: Any) -> bool:
        return self.status(conn) == ACTIVE or super().is_busy(conn)

    def may_have_work(self, conn: Any) -> bool:
        return self.status(conn) != IDLE

    async def commit(self, conn: Any) -> None:
        status = self.status(conn)
        if status == FAILED:  # the server would answer COMMIT with a rollback, and no error
            raise self.error_class(conn)(
                "nothing was committed, because a statement in this transaction had failed; "
                "after catching a database error, call rollback() or use a savepoint"
            )
        if status != IDLE:
            await self.end(conn, "COMMIT")

    async def rollback(self, conn: Any) -> None:
        await self.end(conn, "ROLLBACK")

    async def end_transaction(self, conn: Any) -> None:
        await self.rollback(conn)  # free if there is none

    async def run_ping(self, conn: Any, sql: str) -> None:
        await self.execute(conn, f"{sql}\n")

    async def echo(self, conn: Any) -> None:
        number = self.new_number()
        await self.rollback(conn)
        self.check_echo(await self.query_alone(conn, f"SELECT '{number}'"), number)

    async def commit_block(self, conn: Any) -> None:
        if self.status(conn) != IN_TRANSACTION or not self.is_plain_transaction(conn):
            await self.commit(conn)
        elif self._reset_sql:
            await self.commit_and_run(conn, self._script(conn, self._reset_sql, False))
            self.is_clean = self.is_committed = self.reset_error is None
            self.saw_prepare = False
        else:
            await self.commit(conn)
            self.is_clean = self.is_committed = True

    async def reset(self, conn: Any) -> None:
        if not self.is_plain_transaction(conn):
            await self.rollback(conn)
        rolls_back = self.status(conn) != IDLE
        sql = self._script(conn, self._reset_sql, rolls_back)
        await self.execute(conn, f"ROLLBACK; {sql}" if rolls_back else sql)
        self.saw_prepare = False
        if self.block_failed:
            await self.confirm_in_step(conn)

    async def run_user_reset(self, conn: Any, reset: Callable[[Any], object]) -> None:
        was_autocommit = self.is_autocommit(conn)
        await self.set_autocommit(conn, True)  # for the likes of DISCARD ALL
        await super().run_user_reset(conn, reset)
        await self.set_autocommit(conn, was_autocommit)
        if self._start_again_sql:  # RESET ALL or DISCARD ALL has undone it
            await self.execute(conn, self._script(conn, self._start_again_sql, False))
            self.saw_prepare = False

    def is_autocommit(self, conn: Any) -> bool:
        return conn.autocommit  # type: ignore[no-any-return]

    async def set_autocommit(self, conn: Any, value: bool) -> None:
        if self.is_autocommit(conn) != value:
            conn.autocommit = value

    def _script(self, conn: Any, sql: str, rolls_back: bool) -> str:
        if self._can_deallocate and (
            self._setup_prepares or self.saw_prepare or self.must_deallocate(conn, rolls_back)
        ):
            self.saw_prepare = True  # until the script has run: a COMMIT before it may fail
            self.forget_prepared(conn)
            return f"DEALLOCATE ALL; {sql}"
        return sql

    async def prepare(self, conn: Any) -> None:
        await self.rollback(conn)  # psycopg2 may believe in a transaction that SQL has ended
        setup = [f"{sql}\n" for sql in self.recipe.setup]  # a comment may end the last line
        if not self.recipe.reset_session:
            first = "; ".join(setup)
        else:
            await self._refuse_what_would_be_lost(conn)
            [chosen_roles] = await self.query_alone(conn, _ROLES)
            # Before the settings are read, since a lesser role cannot see them all.
            roles = await self._supported(conn, *_RESET_ROLE)
            start = await self._read_start(conn, chosen_roles) + setup
            if not await self._supported(conn, "RESET ALL"):
                raise refusal("this server has no RESET ALL, so it cannot be reset")
            drops = await self._supported(conn, *_DROP_OBJECTS)
            self.forget_prepared(conn)
            self._can_deallocate = bool(await self._supported(conn, "DEALLOCATE ALL"))
            first = self._reset_sql = "; ".join(["RESET ALL", *roles, *drops, *start])
            self._start_again_sql = "; ".join(roles + drops + start) if start else ""
        if first:
            await self.execute(conn, first)
        if self.status(conn) != IDLE:
            raise UnfitConnection("setup must not leave a transaction open")

    async def _refuse_what_would_be_lost(self, conn: Any) -> None:
        checks = {name: f"EXISTS (SELECT 1 FROM {of})" for name, of in _CANNOT_RESTORE.items()}
        if await self._ask(conn, f"SELECT 1 WHERE {' OR '.join(checks.values())}") == []:
            return
        for name, check in checks.items():
            if await self._ask(conn, f"SELECT 1 WHERE {check}"):
                raise refusal(f"connect left {name}, which the first reset would lose")

    async def _read_start(self, conn: Any, roles: tuple[str, ...]) -> list[str]:
        """Statements that restore the settings and the role that `connect` chose."""
        [default_roles] = await self.query_alone(conn, _ROLES)
        settings = await self._ask(conn, _SETTINGS)
        if settings is None:
            raise refusal("this server does not list the session's settings")
        if roles != default_roles:  # last, since they may take away the right to set the others
            settings += [("session_authorization", roles[0]), ("role", roles[1])]
        calls = [f"pg_catalog.set_config('{name}', {value}, false)" for name, value in settings]
        return [f"SELECT {', '.join(calls)}"] if calls else []

    async def _supported(self, conn: Any, *statements: str) -> list[str]:
        """Run the statements, and return those that work: some servers only speak the protocol."""
        with suppress(Exception):
            await self.execute(conn, "; ".join(statements))
            return list(statements)
        await self.echo(conn)  # raises if the connection is what failed
        if len(statements) == 1:
            return []
        return [sql for sql in statements if await self._supported(conn, sql)]

    async def _ask(self, conn: Any, sql: str) -> Rows | None:
        """None if the server cannot answer."""
        with suppress(Exception):
            return await self.query_alone(conn, sql)
        await self.echo(conn)
        return None
