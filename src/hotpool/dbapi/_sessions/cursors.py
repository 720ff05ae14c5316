"""Keeping the cursors of one loan out of the next."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from hotpool.dbapi._sessions.watch import unbind


class LiveCursors:
    """The cursors that a connection has made in one loan, and that are still referred to."""

    def __init__(self) -> None:
        self.references: set[weakref.ref[Any]] = set()
        self._shadowed: dict[str, Any] | None = None

    def add(self, cursor: Any) -> None:
        self.references.add(weakref.ref(cursor, self.references.discard))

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

    def all(self) -> list[Any]:
        references = self.references.copy()  # a collection may change the set
        return [cursor for reference in references if (cursor := reference()) is not None]
