"""The objects of leases that were dropped with their loans open.

Such an object leaves the pool at once, but its borrower may still be using it. So it is destroyed
only when nothing else refers to it.
"""

from __future__ import annotations

import gc
import inspect
import sys
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from hotpool._cpython import count_other_references
from hotpool._maintenance.jobs import Scheduler

_CHECK_INTERVAL = 1.0
_MOST_WATCHED = 16
_NEWEST = 64  # how many a borrower looks at, so that many drops do not slow every create


class _Holder:
    """Holds an object without keeping it reachable, by being cyclic garbage itself.

    A reference count cannot show that an object in a cycle is out of use. The collector can: it
    clears the weak references to what is unreachable before it runs this finalizer. Not every
    object takes a weak reference, but nothing that it refers to is unreachable unless it is too.
    """

    def __init__(self, owner: DroppedObjects, obj: object) -> None:
        self.objects = [obj]
        self._owner = owner
        self._cycle = self
        takers = [it for it in (obj, *gc.get_referents(obj)) if type(it).__weakrefoffset__]
        self._watched = takers[: 1 if type(obj).__weakrefoffset__ else _MOST_WATCHED]
        # With a callback, since Python 3.14 clears other weak references after the finalizers.
        owner.watches[id(obj)] = self._watches = [weakref.ref(it, id) for it in self._watched]
        owner.holders[id(obj)] = weakref.ref(self)

    def __del__(self) -> None:
        if not self.objects:
            return
        pairs = zip(self._watched, self._watches, strict=True)
        unreachable = {id(it) for it, watch in pairs if watch() is None}
        for obj in self.objects:
            if unreachable.isdisjoint(map(id, (obj, *gc.get_referents(obj)))):
                _Holder(self._owner, obj)
            elif self._owner.forget(obj):
                self._owner.unused.append(obj)

    def take(self) -> object:
        """Let go of the object, which would otherwise stay until the next collection."""
        obj = self.objects.pop()
        self._watched.clear()
        return obj

    def is_last_reference(self) -> bool:
        ours = type(self.objects[0]).__weakrefoffset__ != 0  # the one in `_watched`
        return count_other_references(self.objects) <= ours


class DroppedObjects:
    """Those of one pool. While there are any, a timer keeps this alive, but not the pool."""

    def __init__(self, destroy: Callable[[Any], Any], report: Callable[[Exception], None]) -> None:
        self._destroy = destroy
        self._report = report
        self._scheduler: Scheduler | None = None
        self.watches: dict[int, list[weakref.ref[object]]] = {}
        self.holders: dict[int, Callable[[], _Holder | None]] = {}
        self.unused: deque[object] = deque()

    def __bool__(self) -> bool:
        return bool(self.watches or self.unused)

    def add(self, obj: object, scheduler: Scheduler) -> None:
        _Holder(self, obj)
        scheduler.post(partial(self._check_later, scheduler))

    def forget(self, obj: object) -> bool:
        """True for just one of the threads and finalizers that find the object unused."""
        self.holders.pop(id(obj), None)
        return self.watches.pop(id(obj), None) is not None

    def live_holders(self, most: int = sys.maxsize) -> list[_Holder]:
        return list(filter(None, (holder() for holder in list(self.holders.values())[-most:])))

    async def destroy_unused(self, most: int = _NEWEST) -> None:
        for holder in self.live_holders(most):
            with suppress(IndexError):  # another thread took it
                if holder.is_last_reference():
                    self.unused.extend(filter(self.forget, [holder.take()]))
        for _ in range(len(self.unused)):
            try:
                if self.unused and inspect.isawaitable(end := self._destroy(self.unused.popleft())):
                    await end
            except Exception as error:
                self._report(error)

    def _check_later(self, scheduler: Scheduler) -> None:
        if self and self._scheduler is not scheduler:
            self._scheduler = scheduler
            scheduler.call_later(_CHECK_INTERVAL, lambda: scheduler.launch(self._check(scheduler)))

    async def _check(self, scheduler: Scheduler) -> None:
        self._scheduler = None
        # Planned first, so that a hook which hangs does not keep the other objects waiting.
        scheduler.post(partial(self._check_later, scheduler))
        await self.destroy_unused(sys.maxsize)
