"""Closing the cursors of a proxy, or of a Django request, when its loan ends."""

from __future__ import annotations

import os
from typing import Any

from hotpool._process.weak_registry import WeakRegistry
from hotpool.dbapi._factory import Connections


class LoanCursors:
    """The cursors of one loan, of any driver."""

    _live: WeakRegistry[Any] | None = None  # made at the first cursor: an unused loan stays quick

    def __init__(self, connections: Connections[Any]) -> None:
        self._connections = connections

    def add(self, cursor: Any) -> None:
        if self._live is None:
            self._pid = os.getpid()
            self._live = WeakRegistry()
        self._live.add(cursor)

    def close(self, conn: Any) -> None:
        if self._live is not None:
            self._close(conn, self._all())
            self._live = None

    def end_block(self, conn: Any, error: BaseException | None, held: bool) -> None:
        # PostgreSQL's named cursors go first, since the reset comes with the commit. The others
        # go last, because closing one can swallow an error that must fail the commit.
        try:
            if held:
                self._close(conn, [each for each in self._all() if getattr(each, "name", None)])
            self._connections.end_block(conn, error, held)
        finally:
            self.close(conn)

    def _all(self) -> list[Any]:
        return [] if self._live is None else self._live.members()

    def _close(self, conn: Any, cursors: list[Any]) -> None:
        # In a forked child, closing a server-side cursor would write to the parent's socket.
        if cursors and self._pid == os.getpid():
            self._connections.close_cursors(conn, cursors)
