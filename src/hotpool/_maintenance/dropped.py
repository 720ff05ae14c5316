"""The objects of leases that were dropped with their loans open.

Such an object leaves the pool at once, but its borrower may still be using it. So it is destroyed
only when nothing else refers to it.
"""

from __future__ import annotations

import inspect
import sys
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from hotpool._maintenance.jobs import Host

_CHECK_INTERVAL = 1.0
_NEWEST = 64  # how many a borrower looks at, so that many drops do not slow every create


class _Holder:
    """Holds an object without keeping it reachable, by being cyclic garbage itself.

    A reference count cannot show that an object in a cycle is out of use. The collector can: it
    clears the weak references to such an object before it runs this finalizer.
    """

    def __init__(self, owner: DroppedObjects, obj: object, reachable: Callable[[], object]) -> None:
        self.objects = [obj]
        self._owner = owner
        self._reachable = reachable
        self._cycle = self
        owner.holders[id(obj)] = weakref.ref(self)

    def __del__(self) -> None:
        for obj in self.objects:
            if self._reachable() is not None:
                _Holder(self._owner, obj, self._reachable)
            elif self._owner.forget(obj):
                self._owner.unused.append(obj)


class DroppedObjects:
    """Those of one pool. While there are any, its host's timer keeps it alive, but not the pool."""

    def __init__(self, destroy: Callable[[Any], Any], report: Callable[[Exception], None]) -> None:
        self._destroy = destroy
        self._report = report
        self._host: Host | None = None
        self._watches: dict[int, Callable[[], object]] = {}
        self.holders: dict[int, Callable[[], _Holder | None]] = {}
        self.unused: deque[object] = deque()

    def __bool__(self) -> bool:
        return bool(self._watches or self.unused)

    def add(self, obj: object, host: Host) -> None:
        reachable: Callable[[], object]
        try:
            # With a callback, since Python 3.14 clears other weak references after the finalizers.
            reachable = weakref.ref(obj, id)
        except TypeError:
            reachable = object
        self._watches[id(obj)] = reachable
        _Holder(self, obj, reachable)
        host.post(partial(self._check_later, host))

    def forget(self, obj: object) -> bool:
        """True for just one of the threads and finalizers that find the object unused."""
        self.holders.pop(id(obj), None)
        return self._watches.pop(id(obj), None) is not None

    def live_holders(self, most: int = sys.maxsize) -> list[_Holder]:
        return list(filter(None, (holder() for holder in list(self.holders.values())[-most:])))

    async def destroy_unused(self, most: int = _NEWEST) -> None:
        alone = [object()]
        for holder in self.live_holders(most):
            with suppress(IndexError):  # another thread took it
                objects = holder.objects
                if sys.getrefcount(objects[0]) <= sys.getrefcount(alone[0]):
                    self.unused.extend(filter(self.forget, [objects.pop()]))
        for _ in range(len(self.unused)):
            try:
                if self.unused and inspect.isawaitable(end := self._destroy(self.unused.popleft())):
                    await end
            except Exception as error:
                self._report(error)

    def _check_later(self, host: Host) -> None:
        if self and self._host is not host:
            self._host = host
            host.call_later(_CHECK_INTERVAL, lambda: host.launch(self._check(host)))

    async def _check(self, host: Host) -> None:
        self._host = None
        try:
            await self.destroy_unused(sys.maxsize)
        finally:
            host.post(partial(self._check_later, host))
