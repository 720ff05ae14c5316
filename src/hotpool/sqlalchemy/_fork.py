"""Keeps a forked child away from connections that were checked out at the fork.

The pool already forgets them, but SQLAlchemy would roll them back, over the parent's sockets,
when the child closes them or merely collects them as garbage.
"""

from __future__ import annotations

from typing import Any, NoReturn
from weakref import WeakSet

from sqlalchemy.exc import InvalidRequestError
from sqlalchemy.pool import ConnectionPoolEntry

from hotpool._process.fork import after_fork

records: WeakSet[ConnectionPoolEntry] = WeakSet()
_inherited: list[object] = []  # never freed, since some drivers close when they are


class _Inherited:
    """Stands in for the parent's connection."""

    def close(self) -> None:
        pass

    rollback = terminate = close

    def __getattr__(self, name: str) -> NoReturn:
        raise InvalidRequestError(
            "this connection was checked out before a fork and belongs to the parent process; "
            "call engine.connect() for a new one"
        )


def _replace_inherited() -> None:
    record: Any
    for record in list(records):
        fairy = record.fairy_ref and record.fairy_ref()
        if fairy is not None and record.dbapi_connection is not None:
            _inherited.append(record.dbapi_connection)
            record.dbapi_connection = fairy.dbapi_connection = _Inherited()
            record.finalize_callback.clear()


after_fork(_replace_inherited)
