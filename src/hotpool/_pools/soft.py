"""The pool whose idle objects give way when memory is short."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from hotpool._config.kinds import PoolKind
from hotpool._pools.factory import Hooks
from hotpool._pools.threaded import Pool
from hotpool.pool_core import drive, own_fast_methods

if TYPE_CHECKING:
    from hotpool._maintenance.pressure import Limits, Pressure, Reading

T = TypeVar("T")

_SHED_STEPS = 16  # memory is read again after each such share of the idle objects

# The id of the pool that this thread is refilling, whose `create` may borrow from another.
_refilling = ContextVar("hotpool.refilling", default=0)


class _NoRoom(BaseException):
    """Ends a refill that is under way. An `Exception` would count as a failure of `create`."""


@own_fast_methods
class SoftPool(Pool[T]):
    """A Pool that has no cap and never waits.

    Idle objects are destroyed, oldest first, while the free share of memory is below
    `min_free_memory` or the process's resident bytes are above `memory_limit`. If `create`
    raises MemoryError, all of them are, and it is tried once more. `min_idle` is not kept while
    memory is short.
    """

    __slots__ = ()
    _KIND = PoolKind.SOFT

    def _hooks_to_call(self, hooks: Hooks) -> tuple[Callable[..., Any] | None, ...]:
        # Loaded now, because an import is the last thing to try once memory is short.
        from hotpool._maintenance import pressure  # noqa: F401

        create = hooks["create"]
        assert create is not None
        pool = weakref.proxy(self)  # no cycle, so that a dropped pool frees its objects at once
        identity = id(self)

        def create_or_shed() -> Any:
            if _refilling.get() == identity:
                if not pool._may_refill():
                    raise _NoRoom
                return create()  # to shed for this would only destroy what it had just made
            try:
                return create()
            except MemoryError:
                pass  # leaving the handler frees what the failed attempt had allocated
            drive(pool._shed(pool.num_idle))
            return create()

        return super()._hooks_to_call({**hooks, "create": create_or_shed})

    def evict(self) -> None:
        """Run one whole maintenance pass now, beginning with a look at the memory."""
        drive(_relieve(self))
        if self.closed or self._may_refill():
            super().evict()
        else:
            drive(self._sweep())

    def _start_maintenance(self) -> None:
        super()._start_maintenance()
        self._update_watch()

    def _stop_maintenance(self) -> None:
        super()._stop_maintenance()
        self._update_watch()

    def _request_refill(self) -> None:
        self._job(_refill).request(0)

    def _pressure(self) -> Pressure:
        from hotpool._maintenance.pressure import Pressure

        notes = self._state.notes
        pressure: Pressure = notes.get(Pressure) or notes.setdefault(Pressure, Pressure())
        return pressure

    def _update_watch(self) -> None:
        pressure = self._pressure()
        sheds = self.config.eviction_interval is not None and self._memory_limits() != (None, None)
        if not sheds or self.closed:
            pressure.unwatch(self)
        # Looked at last, so that a refill which another thread has just held is not forgotten.
        if (sheds or pressure.holds_refill) and not self.closed:
            pressure.watch(self)

    def _may_refill(self) -> bool:
        return self._pressure().has_room(self._memory_limits(), self._num_missing())

    def _num_missing(self) -> int:
        return max(self.config.min_idle - self.num_idle, 0)

    def _memory_limits(self) -> Limits:
        return self.config.min_free_memory, self.config.memory_limit

    def _respond_to_memory(self, reading: Reading) -> None:
        pressure = self._pressure()
        if reading.is_short(self._memory_limits()):
            if self.num_idle and self.config.eviction_interval is not None:
                self._job(_relieve, resume=_relieve).request(0)
        elif pressure.holds_refill and self._may_refill():
            pressure.holds_refill = False
            self._update_watch()
            self._request_refill()


async def _relieve(pool: SoftPool[Any]) -> None:
    step = pool.num_idle // _SHED_STEPS + 1
    if pool.num_idle:
        await pool._pressure().relieve(pool._memory_limits(), partial(pool._shed, step))


async def _refill(pool: SoftPool[Any]) -> float | None:
    _refilling.set(id(pool))
    if pool._may_refill():
        with suppress(_NoRoom):
            return await pool._refill()
    pool._pressure().holds_refill = True
    pool._update_watch()
    return None
