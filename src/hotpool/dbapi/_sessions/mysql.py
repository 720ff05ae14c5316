"""The rules for MySQL and MariaDB."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, ClassVar

from hotpool.dbapi._sessions.base import Recipe, Session
from hotpool.dbapi._sessions.errors import UnfitConnection, refusal

COM_RESET_CONNECTION = 0x1F
_DEADLOCK = 1213
_READ_ONLY_ERRORS = ((1290,), (1792,), (1836,))  # the server's, the transaction's and InnoDB's

# These change by themselves, follow another, or come with the account.
_NOT_SETTINGS = re.compile(
    r"(error|warning)_count|(last_)?insert_id|identity|timestamp|rand_seed\d|pseudo_thread_id"
    r"|statement_id|in_transaction|last_gtid|.*gtid_.*|(character_set|collation)_database"
    r"|character_set_connection|max_user_connections"
)
# A reset takes these from the server's defaults, which can change, and drivers depend on them.
_ALWAYS_SET = (
    "autocommit",
    "character_set_client",
    "character_set_results",
    "collation_connection",
)

# Each query gives a number above 0 if `connect` left such a thing. No server has them all.
_CANNOT_RESTORE = (
    ("a user variable", "SELECT COUNT(*) FROM information_schema.USER_VARIABLES"),
    (
        "a user variable",
        "SELECT COUNT(*) FROM performance_schema.user_variables_by_thread "
        "WHERE THREAD_ID = PS_CURRENT_THREAD_ID()",
    ),
    ("a temporary table", "SHOW SESSION STATUS LIKE 'Com_create_temporary_table'"),
    ("a prepared statement", "SHOW SESSION STATUS LIKE 'Com_prepare_sql'"),
    ("a named lock", "SELECT RELEASE_ALL_LOCKS()"),
)

# What a reset leaves as it is. Each server runs only the comment that is meant for it.
_IDENTITY = (
    "SELECT {}, CURRENT_USER(), DATABASE() /*!80000 , CURRENT_ROLE() */ /*M! , CURRENT_ROLE() */"
)

_STATEMENT = re.compile(
    r"""(?: '(?:\\.|[^'\\])*' | "(?:\\.|[^"\\])*" | `[^`]*`
          | /\*.*?\*/ | (?:--\s|\#)[^\n]* | [^;] )+""",
    re.VERBOSE | re.DOTALL,
)
_ENDS_TRANSACTION = re.compile(r"(?i)\s*(ROLLBACK|COMMIT|BEGIN|START\s+TRANSACTION)\b(?!\s+TO)")


class MySQLSession(Session):
    """The reset is COM_RESET_CONNECTION, one SET, and one SELECT that checks the rest."""

    SEES_IDLE_USE = True
    # Whether the reset can stand in for ROLLBACK, which also finds or clears an unread result.
    RESET_ROLLS_BACK: ClassVar[bool] = False

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self._set_sql = ""
        self._autocommit = False
        self._lost_work = False  # the server has rolled back, and the borrower may not know
        self._began = False  # an explicit transaction, which autocommit does not show
        self._identity: list[str | None] = []

    # The steps that a driver supplies.

    async def reset_connection(self, conn: Any) -> None:
        """Send COM_RESET_CONNECTION, and nothing else."""
        raise NotImplementedError

    def is_autocommit(self, conn: Any) -> bool:
        return bool(conn.get_autocommit())

    async def set_autocommit(self, conn: Any, value: bool) -> None:
        await self.call(conn.autocommit, value)

    # The rules.

    def saw_error(self, conn: Any, error: Exception) -> None:
        # The server rolls back the whole transaction, and the next statement starts another.
        if error.args[:1] == (_DEADLOCK,) and (self._began or not self.is_autocommit(conn)):
            self._lost_work = True
        self.may_be_read_only |= error.args[:1] in _READ_ONLY_ERRORS

    async def is_read_only(self, conn: Any) -> bool:
        with suppress(Exception):  # some servers only speak the protocol
            [flags] = await self.query(conn, "SELECT @@global.read_only, @@innodb_read_only")
            return any(_text(flag) not in ("0", "OFF") for flag in flags)
        await self.echo(conn)  # raises if the connection is what failed
        return False

    def saw_call(self, name: str, arguments: Sequence[Any]) -> None:
        start = _text(arguments[0][:40]) if name.endswith("query") and arguments else name
        if ending := _ENDS_TRANSACTION.match(start or ""):
            self._lost_work = False
            self._began = ending[1].upper() not in ("COMMIT", "ROLLBACK")

    async def commit_block(self, conn: Any) -> None:
        if self._lost_work:
            raise UnfitConnection(
                "nothing was committed, because a deadlock rolled this transaction back; "
                "after catching that error, call rollback() and do all of the work again"
            )
        await super().commit_block(conn)

    async def echo(self, conn: Any) -> None:
        number = self.new_number()  # it reads no table, so it starts no transaction
        self.check_echo(await self.query(conn, f"SELECT {number}"), number)

    async def run_setup(self, conn: Any) -> None:
        # Split here, because most drivers take one statement at a time.
        statements = [sql for part in self.recipe.setup for sql in _STATEMENT.findall(part)]
        for sql in filter(str.strip, statements):
            await self.query(conn, sql)
        if statements:
            await self.commit(conn)

    async def reset(self, conn: Any) -> None:
        if not self.RESET_ROLLS_BACK:
            await self.end_transaction(conn)
        await self.reset_connection(conn)
        await self.query(conn, self._set_sql)
        await self._restore_identity(conn)
        await self.run_setup(conn)

    async def clean(self, conn: Any) -> None:
        if not self.recipe.reset_session and self.is_autocommit(conn) != self._autocommit:
            self.check_not_busy(conn)
            await self.rollback(conn)  # first, since turning autocommit on commits
            await self.set_autocommit(conn, self._autocommit)
        await super().clean(conn)
        self._lost_work = self._began = False

    async def run_user_reset(self, conn: Any, reset: Callable[[Any], object]) -> None:
        await super().run_user_reset(conn, reset)
        if self.is_autocommit(conn) != self._autocommit:
            await self.set_autocommit(conn, self._autocommit)

    async def prepare(self, conn: Any) -> None:
        if self.recipe.reset_session:
            await self._refuse_what_would_be_lost(conn)
            self._identity = await self._read_identity(conn)
            await self._learn_variables(conn)
            await self._restore_identity(conn)
        await self.run_setup(conn)
        self._autocommit = self.is_autocommit(conn)

    async def _refuse_what_would_be_lost(self, conn: Any) -> None:
        for name, sql in _CANNOT_RESTORE:
            found = False
            with suppress(Exception):
                found = any(int(row[-1]) for row in await self.query(conn, sql))
            if found:
                raise refusal(f"connect left {name}, which the first reset would lose")

    async def _learn_variables(self, conn: Any) -> None:
        wanted = await self._read_variables(conn)
        try:
            await self.reset_connection(conn)
        except Exception as error:
            raise refusal("this connection cannot be reset") from error
        default = await self._read_variables(conn)
        self._set_sql = "SET " + ", ".join(
            f"@@session.{name} = {_literal(name, value)}"
            for name, value in wanted.items()
            if name in _ALWAYS_SET or value != default.get(name)
        )
        await self.query(conn, self._set_sql)

    async def _read_variables(self, conn: Any) -> dict[str, str | None]:
        rows = await self.query(conn, "SHOW SESSION VARIABLES")
        variables = {str(_text(name)): _text(value) for name, value in rows}
        return {name: v for name, v in variables.items() if not _NOT_SETTINGS.fullmatch(name)}

    async def _read_identity(self, conn: Any) -> list[str | None]:
        number = self.new_number()
        rows = await self.query(conn, _IDENTITY.format(number))
        self.check_echo(rows, number)
        return [_text(value) for value in rows[0][1:]]

    async def _restore_identity(self, conn: Any) -> None:
        user, database, *role = await self._read_identity(conn)
        first_user, first_database, *first_role = self._identity
        if user != first_user or (database is not None and first_database is None):
            raise UnfitConnection("a borrower changed the user, or chose the first database")
        if role != first_role:  # before the database, which may need it
            name = first_role[0] or "NONE"  # MySQL gives it quoted, and MariaDB bare
            is_sql = name == "NONE" or name.startswith("`")
            await self.query(conn, f"SET ROLE {name if is_sql else _identifier(name)}")
        if database != first_database and first_database is not None:
            await self.query(conn, f"USE {_identifier(first_database)}")


def _text(value: Any) -> str | None:
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="replace")
    return None if value is None else str(value)


def _identifier(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _literal(name: str, value: str | None) -> str:
    if value is None or (name == "character_set_results" and not value):
        return "NULL"
    if re.fullmatch(r"-?\d+(\.\d+)?", value):
        return value
    if re.fullmatch(r"[\w,:+=/ -]*", value, re.ASCII):
        return f"'{value}'"
    return f"CONVERT(X'{value.encode().hex()}' USING utf8mb4)"  # whatever `sql_mode` says
