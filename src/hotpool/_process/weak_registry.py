"""A weak set by identity that one thread may list while others change it, unlike a WeakSet."""

from __future__ import annotations

import weakref
from functools import partial
from typing import Any, Generic, TypeVar

from hotpool._cpython import count_other_references

T = TypeVar("T")


class _Holder(list[T]):
    """Of one object. Registries share it, or each would keep the object for the other's sake."""


_holders: weakref.WeakValueDictionary[int, _Holder[Any]] = weakref.WeakValueDictionary()


class WeakRegistry(Generic[T]):
    """A member that takes no weak reference is held, until `prune` finds nothing else holds it."""

    __slots__ = ("_entries", "_prune_at")

    def __init__(self) -> None:
        self._entries: dict[int, weakref.ref[T] | _Holder[T]] = {}
        self._prune_at = 0

    def add(self, member: T) -> None:
        try:
            self._entries[id(member)] = weakref.ref(member, partial(self._entries.pop, id(member)))
        except TypeError:
            self._entries[id(member)] = _holders.setdefault(id(member), _Holder([member]))
            if len(self._entries) > self._prune_at:
                self.prune()

    def holds(self, member: T) -> bool:
        return id(member) in self._entries

    def discard(self, member: T) -> bool:
        return self._entries.pop(id(member), None) is not None

    def members(self) -> list[T]:
        entries = self._entries.copy().values()
        alive = [entry[0] if isinstance(entry, _Holder) else entry() for entry in entries]
        return [member for member in alive if member is not None]

    def take_all(self) -> list[T]:
        if not self._entries:
            return []
        members = self.members()
        self._entries.clear()
        self._prune_at = 0
        return members

    def prune(self) -> None:
        for identity, entry in self._entries.copy().items():
            if isinstance(entry, _Holder) and not count_other_references(entry):
                self._entries.pop(identity, None)
        self._prune_at = 2 * len(self._entries)
