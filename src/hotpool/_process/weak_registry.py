"""A weak set that one thread may list while others change it, which WeakSet cannot promise."""

from __future__ import annotations

import weakref
from typing import Generic, TypeVar

T = TypeVar("T")


class WeakRegistry(Generic[T]):
    def __init__(self) -> None:
        self._references: set[weakref.ref[T]] = set()

    def add(self, member: T) -> None:
        self._references.add(weakref.ref(member, self._references.discard))

    def members(self) -> list[T]:
        alive = [reference() for reference in self._references.copy()]
        return [member for member in alive if member is not None]
