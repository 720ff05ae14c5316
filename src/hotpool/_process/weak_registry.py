"""A weak set by identity that one thread may list while others change it, unlike a WeakSet."""

from __future__ import annotations

import weakref
from functools import partial
from typing import Any, Generic, TypeVar

from hotpool._cpython import count_other_references

T = TypeVar("T")


class _StrongReference(list[T]):
    """To one object. Registries share it, or each would keep the object for the other's sake."""


_strong_references: weakref.WeakValueDictionary[int, _StrongReference[Any]] = (
    weakref.WeakValueDictionary()
)


class WeakRegistry(Generic[T]):
    """A member that takes no weak reference is held, until `prune` finds nothing else holds it."""

    __slots__ = ("_prune_at", "entries")

    def __init__(self) -> None:
        self.entries: dict[int, weakref.ref[T] | _StrongReference[T]] = {}
        self._prune_at = 0

    def add(self, member: T) -> None:
        try:
            self.entries[id(member)] = weakref.ref(member, partial(self.entries.pop, id(member)))
        except TypeError:
            reference = _StrongReference([member])
            self.entries[id(member)] = _strong_references.setdefault(id(member), reference)
            if len(self.entries) > self._prune_at:
                self.prune()

    def holds(self, member: T) -> bool:
        return id(member) in self.entries

    def discard(self, member: T) -> bool:
        return self.entries.pop(id(member), None) is not None

    def members(self) -> list[T]:
        entries = self.entries.copy().values()
        alive = [entry[0] if isinstance(entry, _StrongReference) else entry() for entry in entries]
        return [member for member in alive if member is not None]

    def clear(self) -> None:
        self.entries.clear()
        self._prune_at = 0

    def prune(self) -> None:
        for identity, entry in self.entries.copy().items():
            if isinstance(entry, _StrongReference) and not count_other_references(entry):
                self.entries.pop(identity, None)
        self._prune_at = 2 * len(self.entries)
