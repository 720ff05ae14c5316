"""The rules for any PEP 249 database. An unknown driver gets just these."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, ClassVar

from hotpool.dbapi._sessions.attributes import Attributes
from hotpool.dbapi._sessions.cursors import LiveCursors
from hotpool.dbapi._sessions.errors import UnfitConnection, Unsuitable
from hotpool.dbapi._sessions.watch import is_named

Rows = list[tuple[Any, ...]]

_numbers = itertools.count(1_000_003)


@dataclass(frozen=True)
class Recipe:
    """What a pool was told about its connections."""

    connect: Callable[[], Any]
    ping: str | Callable[[Any], object] | None
    reset_session: bool
    setup: tuple[str, ...]
    reset: Callable[[Any], object] | None


class Session:
    """One connection's starting state, and the way back to it.

    It is handed the connection at each call, so that it keeps no dropped one open.
    """

    # The driver's attributes: see `Attributes`. Inboxes are collections that start empty.
    SETTINGS: ClassVar[tuple[str, ...]] = (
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
    COLLECTIONS: ClassVar[tuple[str, ...]] = ()
    INBOXES: ClassVar[tuple[str, ...]] = ()
    FIXED: ClassVar[tuple[str, ...]] = ()
    # Where a property keeps its value, which is quicker to read.
    STORED_AS: ClassVar[Mapping[str, str]] = {}
    # Attributes that change when a transaction opens.
    SIGNS: ClassVar[tuple[str, ...]] = ()
    # What the driver's class assumes of it. A version without these cannot be reset.
    NEEDS: ClassVar[tuple[str, ...]] = ()

    SEES_USE: ClassVar[bool] = False  # `watch` sees all I/O, so an unused loan needs no reset
    SEES_IDLE_USE: ClassVar[bool] = False  # `watch` or SIGNS show a late cursor's work
    TRACKS_REPLIES: ClassVar[bool] = False  # the driver never takes one reply for another
    CAN_HANG: ClassVar[bool] = True

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.pid = os.getpid()
        self.cursors = LiveCursors()  # empty, unless the driver's `watch` follows them
        self.is_clean = False  # nothing has been sent since the last reset
        self.is_committed = False  # nothing has been sent since the last commit
        self.block_failed = False
        self.unfinished_calls = 0
        self.reset_error: Exception | None = None  # from a reset that was sent with a commit
        self.was_writable = True  # when it was opened
        self.may_be_read_only = False  # the server has refused a write, or has reported a change
        self.has_stale_plans = False
        self._echo_sql: str | None = "SELECT {}"

    # The steps. A driver overrides them where PEP 249's way is wrong or slow for it.

    async def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a method of the driver, or a function of the user's."""
        return function(*arguments)

    def cursor(self, conn: Any) -> Any:
        """A cursor whose rows are sequences."""
        return conn.cursor()

    async def query(self, conn: Any, sql: str) -> Rows:
        """Run one statement. It may leave a transaction open."""
        cursor = await self.call(self.cursor, conn)
        try:
            await self.call(cursor.execute, sql)
            rows = [] if cursor.description is None else await self.call(cursor.fetchall)
        finally:
            await self.call(cursor.close)
        return [tuple(row.values() if isinstance(row, dict) else row) for row in rows]

    def close_cursor(self, cursor: Any) -> None:
        """Close a borrower's cursor, of a blocking driver, without harm to the transaction."""
        cursor.close()

    async def commit(self, conn: Any) -> None:
        await self.call(conn.commit)

    async def rollback(self, conn: Any) -> None:
        # PEP 249 lets a database without transactions leave the method out, or refuse it.
        if not hasattr(conn, "rollback"):
            return
        try:
            await self.call(conn.rollback)
        except Exception as error:
            if not is_named(error, "NotSupportedError"):
                raise

    async def recover(self, conn: Any) -> None:
        """End the statement of a cancelled task, if the driver can. It is then no longer busy."""

    async def close(self, conn: Any) -> None:
        await self.call(conn.close)

    # What a driver knows without asking the server.

    def watch(self, conn: Any) -> None:
        """Start to follow the connection's use."""

    def unwatch(self, conn: Any) -> None:
        """The connection has left the pool, and stays open."""
        self.cursors.unwatch(conn)

    def saw_error(self, conn: Any, error: Exception) -> None:
        """A watched call, or a block, ended with an error. It may be told of one twice."""

    def saw_failed_block(self, conn: Any, error: BaseException) -> None:
        self.block_failed = True
        for found in error, error.__cause__:  # a framework may have wrapped the driver's error
            if isinstance(found, Exception):
                self.saw_error(conn, found)

    def saw_interruption(self, conn: Any) -> None:
        """A task was cancelled in a watched call."""

    def end_loan(self, conn: Any) -> None:
        """A loan is over, whether or not it ran anything."""
        if self.cursors.entries:
            for cursor in self.cursors.members():
                self.cut_off(cursor)
            self.cursors.clear()

    def cut_off(self, cursor: Any) -> None:
        """Take the connection from a cursor. Unlike closing it, that sends nothing, so it cannot
        fail or hang, and rows that have arrived stay readable."""
        raise NotImplementedError

    def is_closed(self, conn: Any) -> bool:
        """True if the driver has seen the server hang up."""
        return False

    def saw_call(self, name: str, arguments: Sequence[Any]) -> None:
        """A watched call worked."""

    def is_busy(self, conn: Any) -> bool:
        """Whether a reply is unread, so that the next command could hang or get it."""
        return self.unfinished_calls > 0

    def may_have_work(self, conn: Any) -> bool:
        """Whether closing the connection now could lose a borrower's work."""
        return not self.is_committed

    def descriptor(self, conn: Any) -> int:
        """That of the connection's socket. Raises AttributeError if the driver hides it."""
        return conn.fileno()  # type: ignore[no-any-return]

    # A family's own rules.

    async def prepare(self, conn: Any) -> None:
        """Learn the state that `connect` left, and apply `setup`."""
        self._echo_sql = await self._find_echo(conn)
        await self.run_setup(conn)

    async def is_read_only(self, conn: Any) -> bool:
        """Whether the server refuses writes to a session in its starting state."""
        return False

    async def commit_block(self, conn: Any) -> None:
        await self.commit(conn)
        self.is_committed = True

    async def reset(self, conn: Any) -> None:
        """End any transaction, and put the server's session back to its starting state."""
        await self.end_transaction(conn)
        await self.confirm_in_step(conn)
        await self.run_setup(conn)

    async def restore_attributes(self, conn: Any) -> None:
        """Only outside a transaction: in sqlite3, some of these changes commit."""
        if stuck := self.attributes.restore(conn):
            raise UnfitConnection(f"a borrower changed the connection's {', '.join(stuck)}")

    async def run_user_reset(self, conn: Any, reset: Callable[[Any], object]) -> None:
        await self.call(reset, conn)
        await self.commit(conn)

    async def run_ping(self, conn: Any, sql: str) -> None:
        await self.query(conn, sql)

    async def echo(self, conn: Any) -> None:
        """Ask for a number that no earlier reply can hold, and leave no transaction."""
        number = self.new_number()
        rows = await self.query(conn, (self._echo_sql or "SELECT {}").format(number))
        self.check_echo(rows, number)
        await self.rollback(conn)

    # The life of a connection, which is the same for every database.

    async def open(self, conn: Any) -> None:
        await self.commit(conn)  # or the first rollback would undo what `connect` set up
        await self.prepare(conn)
        self.was_writable = not await self.is_read_only(conn)
        for name in self.INBOXES:
            getattr(conn, name, []).clear()
        collections = self.COLLECTIONS + self.INBOXES
        self.attributes = Attributes(conn, self.SETTINGS, collections, self.FIXED)
        # If the driver SEES_USE, one call in C tells that a return has nothing to do.
        stored = [self.STORED_AS.get(name, name) for name in self.attributes.values]
        self.read = attrgetter("__class__", *self.SIGNS, *stored)
        signs = [attrgetter(name)(conn) for name in self.SIGNS]
        self.read_signs = attrgetter(*self.SIGNS or ["__class__"])
        self.watch(conn)
        self.clean_state = (conn.__class__, *signs, *self.attributes.values.values())
        self._mark_clean(conn)

    async def ping(self, conn: Any) -> bool:
        ping = self.recipe.ping
        untouched = self.is_untouched(conn)
        self.check_not_busy(conn)
        if ping is None:
            await self.echo(conn)
        else:
            if isinstance(ping, str):
                await self.run_ping(conn, ping)
            elif await self.call(ping, conn) is False:  # drivers' own pings return None
                return False
            await self.rollback(conn)
        if untouched:
            self._mark_clean(conn)
        return True

    def is_untouched(self, conn: Any) -> bool:
        return self.is_clean and self.read_signs(conn) == self.clean_signs

    def has_nothing_to_commit(self, conn: Any) -> bool:
        return self.is_untouched(conn)

    def is_ready(self, conn: Any) -> bool:
        """Whether `clean` would have nothing to do."""
        return (
            self.is_clean
            and self.SEES_USE
            and self.read(conn) == self.clean_state
            and self.recipe.reset is None
            and not (self.may_be_read_only or self.has_stale_plans)
        )

    async def finish_block(self, conn: Any) -> None:
        """Commit the work of a block that ended normally, or raise."""
        if self.is_busy(conn):
            raise UnfitConnection(
                "nothing was committed, because a statement was interrupted, or its result "
                "was still being read when the block ended"
            )
        await self.commit_block(conn)

    async def clean(self, conn: Any) -> None:
        """Make a returned connection fit for the next borrower, or raise."""
        if self.reset_error is not None:
            error, self.reset_error = self.reset_error, None
            raise error
        if self.has_stale_plans:
            raise Unsuitable("the schema has changed under a prepared statement")
        self.check_not_busy(conn)
        if not self.is_untouched(conn):
            self.is_clean = False
        if self.attributes.changed(conn):
            await self.end_transaction(conn)
            await self.restore_attributes(conn)
        if not self.is_clean:
            if self.recipe.reset_session:
                await self.reset(conn)
            else:
                await self.end_transaction(conn)
                if self.block_failed or not self.SEES_IDLE_USE:
                    await self.confirm_in_step(conn)
        if self.recipe.reset is not None:
            await self.run_user_reset(conn, self.recipe.reset)
        if self.may_be_read_only:  # only now, since the borrower may have asked for that itself
            self.may_be_read_only = False
            if await self.is_read_only(conn):
                raise Unsuitable("the server is read-only", is_read_only=True)
        if self.attributes.changed(conn):  # by `reset`, or by notices that have just arrived
            await self.restore_attributes(conn)
        self._mark_clean(conn)

    # Helpers for the rules.

    async def end_transaction(self, conn: Any) -> None:
        if not self.is_committed:
            await self.rollback(conn)

    async def run_setup(self, conn: Any) -> None:
        for statement in self.recipe.setup:
            await self.query(conn, statement)
        if self.recipe.setup:
            await self.commit(conn)

    async def confirm_in_step(self, conn: Any) -> None:
        if self.TRACKS_REPLIES:
            return
        if self._echo_sql is not None:
            await self.echo(conn)
        elif self.block_failed:
            raise UnfitConnection("a block failed, and this database cannot be checked after that")

    def check_not_busy(self, conn: Any) -> None:
        if self.is_busy(conn):
            raise UnfitConnection("a statement was interrupted, or its result is still being read")

    def check_echo(self, rows: Rows, number: int) -> None:
        if [row[:1] for row in rows] not in ([(number,)], [(str(number),)], [(b"%d" % number,)]):
            raise UnfitConnection("the connection is out of step: it gave another query's reply")

    def new_number(self) -> int:
        return next(_numbers)

    async def _find_echo(self, conn: Any) -> str | None:
        for table in "", " FROM DUAL", " FROM SYSIBM.SYSDUMMY1", " FROM RDB$DATABASE":
            self._echo_sql = "SELECT {}" + table
            try:
                await self.echo(conn)
            except Exception:
                await self.rollback(conn)
            else:
                return self._echo_sql
        return None

    def _mark_clean(self, conn: Any) -> None:
        self.clean_signs = self.read_signs(conn)
        self.is_clean = self.is_committed = True
        self.block_failed = False
