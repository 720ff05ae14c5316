"""A fast object pool for threads and asyncio that never loses a slot."""

import os
from typing import TYPE_CHECKING

from hotpool._config.options import PoolConfig, PoolOptions
from hotpool._errors import (
    BorrowCancelled,
    LeaseExpired,
    NotBorrowed,
    PoolClosed,
    PoolError,
    PoolExhausted,
    PoolOverloaded,
    PoolTimeout,
    ValidationFailed,
    WrongLoop,
)
from hotpool._observe.stats import ObjectInfo, PoolStats, Timing
from hotpool._pools.asynchronous import AsyncKeyedPool, AsyncPool
from hotpool._pools.base import BasePool, pools
from hotpool._pools.factory import Factory
from hotpool._pools.soft import SoftPool
from hotpool._pools.threaded import KeyedPool, Pool
from hotpool.pool_core import AsyncLease, BlockingDeque, CancelToken, Lease, PoolEvent, time_left

__all__ = [
    "AsyncKeyedPool",
    "AsyncLease",
    "AsyncPool",
    "BasePool",
    "BlockingDeque",
    "BorrowCancelled",
    "Budget",
    "CancelToken",
    "Factory",
    "KeyedPool",
    "Lease",
    "LeaseExpired",
    "NotBorrowed",
    "ObjectInfo",
    "Pool",
    "PoolClosed",
    "PoolConfig",
    "PoolError",
    "PoolEvent",
    "PoolExhausted",
    "PoolOptions",
    "PoolOverloaded",
    "PoolStats",
    "PoolTimeout",
    "SoftPool",
    "Timing",
    "ValidationFailed",
    "WorkerPool",
    "WorkerStats",
    "WrongLoop",
    "get_include",
    "pools",
    "time_left",
]


def get_include() -> str:
    """The directory of `hotpool.h`, for the include paths of a Cython or C extension."""
    return os.path.join(os.path.dirname(__file__), "include")


if TYPE_CHECKING:
    from hotpool._workers import WorkerPool, WorkerStats
    from hotpool.budget import Budget
else:
    # Loaded on demand. WorkerPool needs `concurrent.futures` and an exit handler, for one.
    _MODULES = {"WorkerPool": "_workers", "WorkerStats": "_workers", "Budget": "budget"}

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'hotpool' has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module(f"hotpool.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
