"""The pools for threads and gevent."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from types import EllipsisType
from typing import Any, Generic, Self, TypeVar, Unpack

from hotpool._config.kinds import PoolKind
from hotpool._config.options import PoolConfig, PoolOptions
from hotpool._observe.stats import PoolStats
from hotpool._pools.base import BasePool
from hotpool._pools.factory import Factory, Hook
from hotpool.pool_core import KeyedThreadCore, PlainThreadCore, own_fast_methods

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")
Member = TypeVar("Member")


class Keyed(BasePool[T], Generic[K, T]):
    """What the two keyed pools add."""

    __slots__ = ()

    def keys(self) -> list[K]:
        """List the keys that have objects or waiters, or are kept warm, in no particular order."""
        return self._list(True)

    def stats(self, key: K | EllipsisType = ...) -> PoolStats:
        """Take one consistent reading of the counts and timings.

        Args:
            key: Read only this key, since it last had no objects, and not the whole pool.
        """
        return self._stats() if key is ... else self._stats(key)


@own_fast_methods
class Pool(BasePool[T], PlainThreadCore[T], Generic[T]):
    """A pool of objects for threads and gevent.

    Building one does no I/O and starts no thread.

    Args:
        factory: A callable that makes an object, or a `Factory`, whose hooks the others override.
        activate: Makes an object ready, before each loan.
        validate: Says whether an object still works. A falsy result or an exception fails it.
        passivate: Resets an object, after each loan.
        destroy: Releases what an object holds, when it leaves the pool.
        name: Names the pool in errors, logs and metrics.
        config: Options, which the keywords override.
        **options: Options, as `PoolConfig` takes them.
    """

    __slots__ = ()

    def __init__(
        self,
        factory: Callable[[], T] | Factory[T],
        *,
        activate: Hook[T] = None,
        validate: Hook[T] = None,
        passivate: Hook[T] = None,
        destroy: Hook[T] = None,
        name: str | None = None,
        config: PoolConfig | None = None,
        **options: Unpack[PoolOptions],
    ) -> None:
        self._set_up(factory, (activate, validate, passivate, destroy), name, config, options)

    def __enter__(self) -> Self:
        try:
            self.prepare()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception: Any) -> None:
        self.close()

    @classmethod
    def of(
        cls,
        objects: Iterable[Member],
        *,
        activate: Hook[Member] = None,
        validate: Hook[Member] = None,
        passivate: Hook[Member] = None,
        name: str | None = None,
        config: PoolConfig | None = None,
        **options: Unpack[PoolOptions],
    ) -> Pool[Member]:
        """Build a pool over a fixed set, such as devices or licences. None is ever destroyed.

        Args:
            objects: The members of the set.
            activate: Makes an object ready, before each loan.
            validate: Says whether an object works now.
            passivate: Resets an object, after each loan.
            name: Names the pool in errors, logs and metrics.
            config: Options, which the keywords override.
            **options: Options, as `PoolConfig` takes them.
        """
        hooks = (activate, validate, passivate, None)
        pool: Pool[Any] = cls.__new__(cls)
        return pool._set_up_fixed(objects, hooks, name, config, options)


@own_fast_methods
class KeyedPool(Keyed[K, T], KeyedThreadCore[K, T], Generic[K, T]):
    """One sub-pool for each key, under one shared total, for threads and gevent.

    `max_size` is the total, and has no limit by default.

    Args:
        factory: A callable that makes an object for the key that it is given, or a `Factory`.
        activate: Makes an object ready, before each loan.
        validate: Says whether an object still works. A falsy result or an exception fails it.
        passivate: Resets an object, after each loan.
        destroy: Releases what an object holds, when it leaves the pool.
        name: Names the pool in errors, logs and metrics.
        config: Options, which the keywords override.
        **options: Options, as `PoolConfig` takes them.
    """

    __slots__ = ()
    _KIND = PoolKind.KEYED

    def __init__(
        self,
        factory: Callable[[K], T] | Factory[T],
        *,
        activate: Hook[T] = None,
        validate: Hook[T] = None,
        passivate: Hook[T] = None,
        destroy: Hook[T] = None,
        name: str | None = None,
        config: PoolConfig | None = None,
        **options: Unpack[PoolOptions],
    ) -> None:
        self._set_up(factory, (activate, validate, passivate, destroy), name, config, options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        self.close()
