"""The life of a pooled connection."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from hotpool import Factory, LeaseExpired, NotBorrowed, Pool, time_left
from hotpool._config.rules import check, is_async
from hotpool.dbapi._drivers import Session, execute, open_session
from hotpool.dbapi._ping import Ping

C = TypeVar("C")


class Connections(Factory[C]):
    """Opens, checks, commits, cleans and closes the connections of one pool."""

    pool: Callable[[], Pool[C] | None]  # a weak reference, so that a dropped pool closes at once

    def __init__(
        self,
        connect: Callable[[], C],
        ping: str | Callable[[C], object],
        ping_timeout: float | None,
        reset: Callable[[C], object] | None,
    ) -> None:
        # A sqlite3 connection is itself callable.
        if not callable(connect) or (hasattr(connect, "cursor") and not isinstance(connect, type)):
            # Only the type, since a connection string may hold a password.
            raise TypeError(
                "connect must be a callable that opens a new connection, such as "
                f"functools.partial(driver.connect, ...); got a {type(connect).__name__}"
            )
        if not (callable(ping) or (isinstance(ping, str) and ping.strip())):
            raise TypeError(
                "ping must be an SQL statement or a callable (validate_on_borrow=False turns it "
                f"off); got {ping!r}"
            )
        if not (reset is None or callable(reset)):
            raise TypeError(f"reset must be a callable or None; got {reset!r}")
        for name, function in ("connect", connect), ("ping", ping), ("reset", reset):
            if callable(function) and is_async(function):
                raise TypeError(f"{name} is async, but PEP 249 is not; use hotpool.AsyncPool")
        self._connect = connect
        self._ping = ping
        self._ping_timeout = _read_ping_timeout(ping_timeout)
        self._reset = reset
        # By id, since a sqlite3 connection takes neither attributes nor weak references.
        self._sessions: dict[int, Session] = {}
        self._pings: dict[int, Ping] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._connect, self._ping, self._ping_timeout, self._reset)

    def create(self) -> C:
        conn: Any = self._connect()
        if not all(hasattr(conn, name) for name in ("cursor", "commit", "close")):
            raise TypeError(
                f"connect must return a PEP 249 connection; got a {type(conn).__name__}"
            )
        if is_async(conn.commit):
            raise TypeError("connect returned an async connection; use hotpool.AsyncPool")
        if not self._is_pooled(conn):  # that one may be in use, and the pool will refuse it
            try:
                self._sessions[id(conn)] = open_session(conn)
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

    def validate(self, conn: Any, /) -> bool:
        session = self._sessions[id(conn)]
        limits = [limit for limit in (time_left(), self._ping_timeout) if limit is not None]
        if not (limits and session.CAN_HANG):
            return self._check(conn, session)
        ping = Ping(partial(self._check, conn, session), conn.close, session.line(conn))
        self._pings[id(conn)] = ping
        alive = ping.run(min(limits))
        del self._pings[id(conn)]  # after an error it stays, for `destroy`
        return alive

    def _check(self, conn: C, session: Session) -> bool:
        if isinstance(self._ping, str):
            execute(conn, self._ping)
        elif self._ping(conn) is False:  # not any falsy result: drivers' own pings return None
            return False
        session.rollback(conn)
        return True

    def end_block(self, conn: C, error: BaseException | None, held: bool, /) -> None:
        if error is not None:
            return
        if held:
            self._sessions[id(conn)].commit(conn)
        elif (pool := self.pool()) is not None and pool._state.taken_back.holds(conn):
            raise LeaseExpired(
                f"pool {pool.name!r} took this loan back as abandoned before the block ended"
            )

    def passivate(self, conn: C, /) -> None:
        session = self._sessions[id(conn)]
        if session.untouched is None or session.read(conn) != session.untouched:
            session.rollback(conn)
            session.restore(conn)
        if self._reset is not None:
            self._reset(conn)
            session.commit(conn)
            session.restore(conn)

    def destroy(self, conn: Any, /) -> None:
        self.forget(conn)
        self._pings.pop(id(conn), conn).close()

    def forget(self, conn: C, /) -> None:
        self._sessions.pop(id(conn), None)


def _read_ping_timeout(value: object) -> float | None:
    try:
        seconds: Any = check("timeout", value)
        if seconds != 0:
            return seconds  # type: ignore[no-any-return]
        error: type[Exception] = ValueError
    except (TypeError, ValueError) as refusal:
        error = type(refusal)
    raise error(f"ping_timeout must be a number of seconds above 0, or None; got {value!r}")
