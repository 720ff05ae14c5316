"""Objects whose loans were abandoned, remembered so that a late return can be ignored."""

from __future__ import annotations

import sys
import weakref
from functools import partial


class ReclaimedObjects:
    """A set by identity that keeps nothing alive for longer than one maintenance interval."""

    __slots__ = ("_entries",)

    def __init__(self) -> None:
        # A weak reference where the type allows one, else a tuple that holds the object.
        self._entries: dict[int, weakref.ref[object] | tuple[object]] = {}

    def add(self, obj: object) -> None:
        try:
            self._entries[id(obj)] = weakref.ref(obj, partial(self._entries.pop, id(obj)))
        except TypeError:
            self._entries[id(obj)] = (obj,)
            if len(self._entries).bit_count() == 1:  # at each doubling, should no pass ever run
                self.prune()

    def holds(self, obj: object) -> bool:
        return id(obj) in self._entries

    def discard(self, obj: object) -> bool:
        return self._entries.pop(id(obj), None) is not None

    def prune(self) -> None:
        """Forget the objects that no borrower has any more."""
        alone = (object(),)
        for identity, entry in self._entries.copy().items():
            if isinstance(entry, tuple) and sys.getrefcount(entry[0]) <= sys.getrefcount(alone[0]):
                self._entries.pop(identity, None)
