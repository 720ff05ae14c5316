"""Keeping the cursors of one loan out of the next."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn

from hotpool._process.weak_registry import WeakRegistry
from hotpool.dbapi._sessions.watch import unbind


class ReturnedConnection:
    """What a cursor has in place of its connection, once the loan is over."""

    DRIVER: ClassVar[str]

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        raise sys.modules[self.DRIVER].InterfaceError(
            "the cursor is closed, since its connection has gone back to the pool"
        )


class LiveCursors(WeakRegistry[Any]):
    """The cursors that a connection has made in one loan, and that are still referred to."""

    _shadowed: dict[str, Any] | None = None

    def watch(self, conn: Any, unwrap: Callable[[Any], Any] | None = None) -> None:
        """`unwrap` finds the cursor in what the driver's `cursor()` returns."""
        method, owner = unbind(conn, "cursor")

        def cursor(*arguments: Any, **keywords: Any) -> Any:
            made = method(owner(), *arguments, **keywords)
            self.add(made if unwrap is None else unwrap(made))
            return made

        # Not on `conn`, where it would hide a tracing wrapper's own `cursor`.
        attributes = vars(owner())
        self._shadowed = {"cursor": attributes["cursor"]} if "cursor" in attributes else {}
        attributes["cursor"] = cursor

    def unwatch(self, conn: Any) -> None:
        if self._shadowed is not None:
            attributes = vars(conn.close.__self__)
            attributes.pop("cursor", None)
            attributes.update(self._shadowed)
