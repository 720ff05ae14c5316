"""The connection that `ConnectionPool.connect` returns."""

from __future__ import annotations

from types import TracebackType
from typing import Any, NoReturn, Self

from hotpool import Lease, LeaseExpired, NotBorrowed
from hotpool.dbapi._factory import Connections
from hotpool.dbapi._loan_cursors import LoanCursors

# The methods, across drivers, whose result can go on using the connection.
_OPENERS = frozenset({"cursor", "execute", "executemany", "executescript", "blobopen"})


class _Loan:
    """A proxy's own state, apart from it since the proxy forwards every attribute."""

    conn: Any = None

    def __init__(self, lease: Lease[Any], connections: Connections[Any]) -> None:
        self._lease = lease
        self._cursors = LoanCursors(connections)
        self.conn = lease._on_exit(self._cursors.end_block).acquire()
        self.driver_class: type = self.conn.__class__

    def target(self) -> Any:
        conn = self.conn
        if conn is None:
            raise LeaseExpired("this connection was closed, which returned it to its pool")
        return conn

    def call(self, name: str, /, *arguments: Any, **keywords: Any) -> Any:
        conn = self.target()
        result = getattr(conn, name)(*arguments, **keywords)
        if name in _OPENERS and result is not conn and hasattr(result, "close"):
            self._cursors.add(result)
        return result

    # An interrupt may cut either of these short, so each can be called again.

    def close(self) -> None:
        conn, self.conn = self.conn, None
        self._cursors.close(conn)
        try:  # noqa: SIM105 - `suppress` is slow for this path
            self._lease.release()
        except NotBorrowed:
            pass

    def leave(self, error_type: type[BaseException] | None, error: BaseException | None) -> None:
        self.conn = None
        self._lease.__exit__(error_type, error, None)


class PooledConnection:
    """Acts as the driver's connection until `close()`, and raises LeaseExpired after that.

    As a `with` block it commits or rolls back, and then closes.
    """

    __module__ = "hotpool.dbapi"
    __slots__ = ("__weakref__", "_hotpool_loan")
    _hotpool_loan: _Loan

    def __new__(cls, lease: Lease[Any], connections: Connections[Any]) -> Self:
        loan = _Loan(lease, connections)  # first, since a proxy without one fails `isinstance`
        self = object.__new__(cls)
        object.__setattr__(self, "_hotpool_loan", loan)
        return self

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """The driver's, for code that calls `isinstance`, as psycopg's `TypeInfo.fetch` does."""
        return self._hotpool_loan.driver_class

    @property
    def driver_connection(self) -> Any:
        """The driver's own connection, for code that checks its type. Do not keep or close it."""
        return self._hotpool_loan.target()

    @property
    def closed(self) -> bool:
        """Whether `close` has been called, or the driver says that the connection is closed."""
        conn = self._hotpool_loan.conn
        return conn is None or bool(getattr(conn, "closed", False))

    def close(self) -> None:
        """Close the cursors, roll back and return the connection. A second call does nothing."""
        self._hotpool_loan.close()

    def __enter__(self) -> Self:
        self._hotpool_loan.target()
        return self

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._hotpool_loan.leave(error_type, error)

    def __getattr__(self, name: str) -> Any:
        loan = self._hotpool_loan
        conn = loan.target()
        value = getattr(conn, name)
        # A method that is saved must expire too. A `row_factory` is no method, and stays itself.
        if name in _OPENERS or isinstance(getattr(value, "__self__", None), conn.__class__):
            return lambda *arguments, **keywords: loan.call(name, *arguments, **keywords)
        return value

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._hotpool_loan.target(), name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._hotpool_loan.target(), name)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a pooled connection cannot be copied or pickled; pickle its pool")

    def __repr__(self) -> str:
        conn = self._hotpool_loan.conn
        return f"<PooledConnection, {'closed' if conn is None else type(conn).__name__}>"
