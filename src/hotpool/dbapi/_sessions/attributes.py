"""The part of a session that lives in the driver's connection object."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from operator import attrgetter, is_not
from typing import Any


class Attributes:
    """The values that some attributes of a connection have now. Missing ones are left out.

    `settings` are restored by assignment. `collections` are refilled, since the driver may have
    other references to them. A change to one of `fixed` cannot be undone.
    """

    def __init__(
        self, conn: Any, settings: Iterable[str], collections: Iterable[str], fixed: Iterable[str]
    ) -> None:
        self._settings = _values(conn, settings)
        self._collections = {
            name: copy.copy(value) for name, value in _values(conn, collections).items()
        }
        self._fixed = _values(conn, fixed)
        self.values = self._settings | self._collections | self._fixed
        # With the class twice, since attrgetter gives a tuple only for two names or more.
        self._read = attrgetter(*self.values, "__class__", "__class__")
        self._expected = tuple(self.values.values())
        # Equality is not enough for these: see `_same`.
        self._has_copied_dictionaries = any(
            type(value) is dict and value for value in self._collections.values()
        )

    def changed(self, conn: Any) -> list[str]:
        now = self._read(conn)[:-2]
        if now == self._expected and not self._has_copied_dictionaries:
            return []
        pairs = zip(self.values.items(), now, strict=True)
        return [name for (name, then), value in pairs if not _same(value, then)]

    def restore(self, conn: Any) -> list[str]:
        """Returns the names of those that cannot be restored."""
        changed = self.changed(conn)
        for name in changed:
            if name in self._settings:
                owner, _, last = name.rpartition(".")
                setattr(attrgetter(owner)(conn) if owner else conn, last, self._settings[name])
            elif name in self._collections:
                collection = getattr(conn, name)
                collection.clear()
                refill = getattr(collection, "update", None) or collection.extend
                refill(self._collections[name])
        return [name for name in changed if name in self._fixed]


def _same(now: Any, then: Any) -> bool:
    if now is then:
        return True
    # By identity too, since psycopg2's converters for one type are all equal.
    return now == then and not (
        type(then) is dict and any(map(is_not, now.values(), then.values()))
    )


def _values(conn: Any, names: Iterable[str]) -> dict[str, Any]:
    found = {}
    for name in names:
        try:
            value = attrgetter(name)(conn)
        except AttributeError:
            continue
        # A method, as `autocommit` is in some drivers, is no setting and would hold the connection.
        if getattr(value, "__self__", None) is not conn:
            found[name] = value
    return found
