"""A pool's hooks for blocking drivers, which run each connection's `Session`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from operator import methodcaller
from typing import Any, TypeVar

from hotpool._observe.labels import with_article
from hotpool.dbapi._arguments import is_async
from hotpool.dbapi._connections import BaseConnections
from hotpool.dbapi._deadlines import DriverSocket, ThreadedCheck
from hotpool.dbapi._drivers import session_for
from hotpool.dbapi._sessions.base import Recipe, Session
from hotpool.dbapi._sessions.blocking import run
from hotpool.dbapi._sessions.errors import Unsuitable
from hotpool.pool_core import BlockingCall

C = TypeVar("C")

_USE_THE_ASYNC_POOL = "ConnectionPool is for blocking drivers; use AsyncConnectionPool"


class Connections(BaseConnections[C]):
    """Opens, checks, commits, cleans and closes the connections of one pool."""

    def __init__(self, recipe: Recipe) -> None:
        for name in "connect", "ping", "reset":
            if callable(function := getattr(recipe, name)) and is_async(function):
                raise TypeError(f"{name} is async, but {_USE_THE_ASYNC_POOL}")
        super().__init__(recipe)
        self._sockets: dict[int, DriverSocket] = {}
        self._checks: dict[int, ThreadedCheck] = {}

    def create(self) -> C:
        conn: Any = self._recipe.connect()
        if inspect.isawaitable(conn) or is_async(getattr(conn, "commit", None)):
            if isinstance(conn, Coroutine):
                conn.close()  # or Python would warn that it was never awaited
            raise TypeError(f"connect is async, but {_USE_THE_ASYNC_POOL}")
        if not all(hasattr(conn, name) for name in ("cursor", "commit", "close")):
            raise TypeError(
                f"connect must return a PEP 249 connection; got {with_article(type(conn).__name__)}"
            )
        if not self._is_pooled(conn):  # that one may be in use, and the pool will refuse it
            try:
                session = session_for(conn, self._recipe)
                run(session.open, conn)
                if (found := DriverSocket.find(partial(session.descriptor, conn))) is not None:
                    self._sockets[id(conn)] = found
                self._add(conn, session)
            except BaseException:
                with suppress(Exception):
                    conn.close()
                raise
        return conn  # type: ignore[no-any-return]

    def activate(self, conn: C, /) -> None:
        session = self._sessions[id(conn)]
        # `is_untouched` is written out, here and in `end_block`, to speed up an empty loan.
        is_untouched = session.is_clean and session.read_signs(conn) == session.clean_signs
        if is_untouched and session.SEES_USE:
            return
        if not session.SEES_IDLE_USE:
            self._check(conn, session, session.rollback)
        self._begin_loan(conn, session)

    def validate(self, conn: C, /) -> object:
        session = self._sessions[id(conn)]
        check = partial(self._check, conn, session, session.ping)
        return BlockingCall(check) if session.CAN_HANG else check()

    def _check(
        self, conn: Any, session: Session, rule: Callable[[C], Coroutine[Any, Any, bool | None]]
    ) -> bool:
        """False if the rule says so. Raises TimeoutError if the server takes too long."""

        def check() -> bool:
            return run(rule, conn) is not False

        seconds = self.time_limit()
        if seconds is None or not session.CAN_HANG or id(conn) in self._sockets:
            return self.call_in_time(conn, check)  # type: ignore[no-any-return]
        threaded = self._checks[id(conn)] = ThreadedCheck(check, conn.close)
        passed = threaded.run(seconds)
        del self._checks[id(conn)]  # after an error it stays, for `destroy`
        return passed

    def call_in_time(self, conn: C, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call on this thread, within the time limit if the driver shows its socket."""
        driver_socket = self._sockets.get(id(conn))
        if driver_socket is None or (seconds := self.time_limit()) is None:
            return function(*arguments)
        return driver_socket.call(seconds, function, *arguments)

    def end_block(self, conn: C, error: BaseException | None, held: bool, /) -> None:
        if not held:
            if error is None:
                self.check_no_work_was_lost(conn)
            return
        session = self._sessions[id(conn)]
        if error is not None:
            session.saw_failed_block(conn, error)
        elif not session.is_clean or session.read_signs(conn) != session.clean_signs:
            run(session.finish_block, conn)

    def close_cursors(self, conn: C, cursors: list[Any]) -> None:
        session = self._sessions.get(id(conn))
        if session is not None and session.is_busy(conn):
            return  # or it could hang; the pool will close it all
        close = methodcaller("close") if session is None else session.close_cursor
        for cursor in cursors:
            with suppress(Exception):  # closed already, or broken, as the return will find
                self.call_in_time(conn, close, cursor)

    def passivate(self, conn: C, /) -> None:
        session = self._sessions[id(conn)]
        session.end_loan(conn)
        if session.is_ready(conn):
            session.block_failed = False
            return
        try:
            self.call_in_time(conn, run, session.clean, conn)
        except Unsuitable as problem:
            self._replace_others(problem)
            raise

    def destroy(self, conn: Any, /) -> None:
        session = self._remove(conn)
        self._sockets.pop(id(conn), None)
        if (check := self._checks.pop(id(conn), None)) is not None:
            check.close()
        elif session is None:
            conn.close()
        else:
            run(session.close, conn)

    def forget(self, conn: C, /) -> None:
        self._sockets.pop(id(conn), None)
        super().forget(conn)
