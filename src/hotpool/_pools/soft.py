"""The pool whose idle objects give way when memory is short."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from hotpool._config.kinds import PoolKind
from hotpool._maintenance.jobs import Work
from hotpool._pools.factory import Hooks
from hotpool._pools.threaded import Pool
from hotpool.pool_core import drive, own_fast_methods

T = TypeVar("T")

_MEMORY_CHECK_INTERVAL = 0.25
_SHED_STEPS = 16  # memory is read again after each such share of the idle objects


@own_fast_methods
class SoftPool(Pool[T]):
    """A Pool that has no cap and never waits.

    Idle objects are destroyed, oldest first, while the free share of memory is below
    `min_free_memory` or the process's resident bytes are above `memory_limit`. If `create`
    raises MemoryError, all of them are, and it is tried once more.
    """

    __slots__ = ()
    _KIND = PoolKind.SOFT

    def _hooks_to_call(self, hooks: Hooks) -> tuple[Callable[..., Any] | None, ...]:
        # Loaded now, because an import is the last thing to try once memory is short.
        from hotpool._maintenance import memory  # noqa: F401

        create = hooks["create"]
        assert create is not None
        shed = weakref.proxy(self)  # no cycle, so that a dropped pool frees its objects at once

        def create_or_shed() -> Any:
            try:
                return create()
            except MemoryError:
                pass  # leaving the handler frees what the failed attempt had allocated
            drive(shed._shed(shed.num_idle))
            return create()

        return super()._hooks_to_call({**hooks, "create": create_or_shed})

    def evict(self) -> None:
        """Run one whole maintenance pass now, beginning with a look at the memory."""
        drive(_relieve(self))
        super().evict()

    def _periods(self) -> dict[Work, float | None]:
        interval = self.config.eviction_interval
        period = None if interval is None else min(interval, _MEMORY_CHECK_INTERVAL)
        return {**super()._periods(), _relieve: period}

    def _is_memory_short(self) -> bool:
        from hotpool._maintenance import memory

        share, limit = self.config.min_free_memory, self.config.memory_limit
        return (limit is not None and memory.resident_bytes() > limit) or (
            share is not None and memory.free_share() < share
        )


async def _relieve(pool: SoftPool[Any]) -> float | None:
    step = pool.num_idle // _SHED_STEPS + 1
    while pool.num_idle and pool._is_memory_short() and await pool._shed(step):
        pass
    return pool._periods()[_relieve]
