"""What the hooks of the blocking pool and of the async pool have in common."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from hotpool import BasePool, Factory, LeaseExpired, NotBorrowed
from hotpool._process.weak_registry import WeakRegistry
from hotpool.dbapi._sessions.base import Recipe, Session
from hotpool.dbapi._sessions.errors import UnfitConnection, Unsuitable

C = TypeVar("C")


class BaseConnections(Factory[C]):
    """Keeps a `Session` for each connection of one pool. It does no I/O."""

    # A weak reference, so that a dropped pool closes at once.
    pool: Callable[[], BasePool[C] | None]

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        # By id, since a sqlite3 connection takes neither attributes nor weak references.
        self._sessions: dict[int, Session] = {}
        self._closed_with_work: WeakRegistry[object] = WeakRegistry()
        self._has_had_primary = False

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._recipe,)

    def time_limit(self) -> float | None:
        """How long the pool's own calls to the server may take."""
        pool = self.pool()
        if pool is None:
            return None
        config = pool.config
        return config.check_timeout or config.timeout or None

    def _is_pooled(self, conn: C) -> bool:
        pool = self.pool()
        with suppress(NotBorrowed):
            return pool is not None and pool.info(conn) is not None
        return False

    def _add(self, conn: C, session: Session) -> None:
        self._sessions[id(conn)] = session
        self._has_had_primary |= session.was_writable

    def _begin_loan(self, conn: C, session: Session) -> None:
        """See that no work of a cursor which outlived its loan becomes the new borrower's."""
        if session.SEES_IDLE_USE and not session.is_untouched(conn):
            if session.is_closed(conn):
                raise UnfitConnection("the connection was closed while it was idle")
            raise UnfitConnection(
                "the connection was used while it was idle, perhaps through a cursor that was "
                "kept after its block; what that left uncommitted is rolled back"
            )
        if not session.SEES_USE:
            session.is_clean = session.is_committed = False

    def check_no_work_was_lost(self, conn: C) -> None:
        """For a block that ends normally, after its loan was ended by other means."""
        session = self._sessions.get(id(conn))
        # With a session, another thread is about to close the connection, or this is a fork.
        if self._closed_with_work.holds(conn) if session is None else session.pid == os.getpid():
            raise LeaseExpired(
                "this block's work was not committed: before it ended, its connection was "
                "invalidated, or taken back as abandoned"
            )

    def _replace_others(self, problem: Unsuitable) -> None:
        # On a replica, a stray write says nothing about the other connections.
        if (self._has_had_primary or not problem.is_read_only) and (pool := self.pool()):
            pool._outdate()

    def _remove(self, conn: C) -> Session | None:
        """The session of a connection that is about to be closed. None if its lease was dropped."""
        session = self._sessions.get(id(conn))
        if session is not None:
            may_have_work = True
            with suppress(Exception):  # closed already
                may_have_work = session.may_have_work(conn)
            if may_have_work:  # before the session goes, so that a block always finds one of them
                self._closed_with_work.add(conn)
            del self._sessions[id(conn)]
        return session

    def forget(self, conn: C, /) -> None:
        if (session := self._sessions.pop(id(conn), None)) is not None:
            session.unwatch(conn)
