"""A pool's hooks for blocking drivers, which run each connection's `Session`."""

from __future__ import annotations

import os
from collections.abc import Callable, Coroutine
from contextlib import suppress
from operator import methodcaller
from typing import Any, TypeVar

from hotpool import Factory, LeaseExpired, NotBorrowed, Pool, time_left
from hotpool._maintenance.reclaimed import ReclaimedObjects
from hotpool.dbapi._arguments import is_async
from hotpool.dbapi._drivers import session_for
from hotpool.dbapi._ping import Ping
from hotpool.dbapi._sessions.base import Recipe, Session, UnfitConnection

C = TypeVar("C")
T = TypeVar("T")


_start = methodcaller("send", None)


def run(rule: Callable[[C], Coroutine[Any, Any, T]], conn: C) -> T:
    """Run a session's rule, none of whose steps suspends."""
    try:
        # All in C, so that no interrupt falls between making the coroutine and starting it.
        next(map(_start, map(rule, [conn])))
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]
    raise AssertionError("a blocking driver's step suspended")


class Connections(Factory[C]):
    """Opens, checks, commits, cleans and closes the connections of one pool."""

    pool: Callable[[], Pool[C] | None]  # a weak reference, so that a dropped pool closes at once

    def __init__(self, recipe: Recipe, ping_timeout: float | None) -> None:
        for name in "connect", "ping", "reset":
            if callable(function := getattr(recipe, name)) and is_async(function):
                raise TypeError(f"{name} is async, but PEP 249 is not; use hotpool.AsyncPool")
        self._recipe = recipe
        self._ping_timeout = ping_timeout
        # By id, since a sqlite3 connection takes neither attributes nor weak references.
        self._sessions: dict[int, Session] = {}
        self._pings: dict[int, Ping] = {}
        self._closed_with_work = ReclaimedObjects()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._recipe, self._ping_timeout)

    def create(self) -> C:
        conn: Any = self._recipe.connect()
        if not all(hasattr(conn, name) for name in ("cursor", "commit", "close")):
            raise TypeError(
                f"connect must return a PEP 249 connection; got a {type(conn).__name__}"
            )
        if is_async(conn.commit):
            raise TypeError("connect returned an async connection; use hotpool.AsyncPool")
        if not self._is_pooled(conn):  # that one may be in use, and the pool will refuse it
            try:
                session = session_for(conn, self._recipe)
                run(session.open, conn)
                self._sessions[id(conn)] = session
            except BaseException:
                with suppress(Exception):
                    conn.close()
                raise
        return conn  # type: ignore[no-any-return]

    def _is_pooled(self, conn: C) -> bool:
        pool = self.pool()
        with suppress(NotBorrowed):
            return pool is not None and pool.info(conn) is not None
        return False

    def activate(self, conn: C, /) -> None:
        """See that no work of a cursor which outlived its loan becomes the new borrower's."""
        session = self._sessions[id(conn)]
        if not session.SEES_IDLE_USE:
            self._in_time(conn, session, session.rollback)
        elif not session.is_clean or session.read_signs(conn) != session.clean_signs:
            raise UnfitConnection(
                "the connection was used while it was idle, perhaps through a cursor that was "
                "kept after its block; what that left uncommitted is rolled back"
            )
        if not session.SEES_USE:
            session.is_clean = session.is_committed = False

    def validate(self, conn: C, /) -> bool:
        session = self._sessions[id(conn)]
        return self._in_time(conn, session, session.ping)

    def _in_time(
        self, conn: Any, session: Session, rule: Callable[[C], Coroutine[Any, Any, bool | None]]
    ) -> bool:
        """False if the rule says so. Raises TimeoutError if the server takes too long."""

        def check() -> bool:
            return run(rule, conn) is not False

        limits = [limit for limit in (time_left(), self._ping_timeout) if limit is not None]
        if not (limits and session.CAN_HANG):
            return check()
        ping = self._pings[id(conn)] = Ping(check, conn.close, session.duplicate_socket(conn))
        passed = ping.run(min(limits))
        del self._pings[id(conn)]  # after an error it stays, for `destroy`
        return passed

    def end_block(self, conn: C, error: BaseException | None, held: bool, /) -> None:
        if not held:
            if error is None and self._lost_work(conn):
                raise LeaseExpired(
                    "this block's work was not committed: before it ended, its connection was "
                    "invalidated, or taken back as abandoned"
                )
            return
        session = self._sessions[id(conn)]
        if error is not None:
            session.block_failed = True
        elif not session.is_clean or session.read_signs(conn) != session.clean_signs:
            run(session.finish_block, conn)

    def _lost_work(self, conn: C) -> bool:
        session = self._sessions.get(id(conn))
        if session is None:  # closed or detached
            return self._closed_with_work.holds(conn)
        return session.pid == os.getpid()  # another thread is about to close it, or this is a fork

    def is_busy(self, conn: C) -> bool:
        session = self._sessions.get(id(conn))
        return session is not None and session.is_busy(conn)

    def passivate(self, conn: C, /) -> None:
        session = self._sessions[id(conn)]
        if (
            session.is_clean
            and session.SEES_USE
            and session.read(conn) == session.clean_state
            and self._recipe.reset is None
        ):
            session.block_failed = False
        else:
            run(session.clean, conn)

    def destroy(self, conn: Any, /) -> None:
        session = self._sessions.get(id(conn))
        if session is None:  # its lease was dropped
            conn.close()
            return
        may_have_work = True
        with suppress(Exception):  # closed already
            may_have_work = session.may_have_work(conn)
        if may_have_work:  # before the session goes, so that `_lost_work` always finds one
            self._closed_with_work.add(conn)
        del self._sessions[id(conn)]
        if (ping := self._pings.pop(id(conn), None)) is not None:
            ping.close()
        else:
            run(session.close, conn)

    def forget(self, conn: C, /) -> None:
        if (session := self._sessions.pop(id(conn), None)) is not None:
            session.unwatch(conn)
