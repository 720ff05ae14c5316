"""The pools for threads and gevent."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, Unpack

from hotpool._config.kinds import PoolKind
from hotpool._config.options import PoolOptions
from hotpool._maintenance.jobs import Host
from hotpool._pools.base import BasePool
from hotpool._pools.factory import Factory, Hook
from hotpool.pool_core import KeyedThreadCore, PlainThreadCore, own_fast_methods

if TYPE_CHECKING:
    from hotpool._config.options import PoolConfig
    from hotpool._observe.stats import PoolStats

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")
Member = TypeVar("Member")


class _Threaded(BasePool[T]):
    __slots__ = ()

    def _host(self) -> Host:
        from hotpool._maintenance import threads

        return threads.current()


class Keyed(BasePool[T], Generic[K, T]):
    """What the two keyed pools add."""

    __slots__ = ()

    def keys(self) -> list[K]:
        """The keys that have objects or waiters, or are kept warm, in no particular order."""
        return self._keys()

    def stats(self, key: K | EllipsisType = ...) -> PoolStats:
        """The statistics of the whole pool, or of one key since it last had no objects."""
        return self._snapshot() if key is ... else self._snapshot(key)


@own_fast_methods
class Pool(_Threaded[T], PlainThreadCore[T], Generic[T]):
    """A pool of objects for threads and gevent.

    `factory` is a callable that makes an object, or a Factory. The options are those of
    PoolConfig, and override `config`. Building a pool does no I/O and starts no thread.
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
        """A pool over a fixed set, such as devices or licences. None is lost or destroyed."""
        hooks = (activate, validate, passivate, None)
        pool: Pool[Any] = cls.__new__(cls)
        return pool._set_up_fixed(objects, hooks, name, config, options)


@own_fast_methods
class KeyedPool(Keyed[K, T], _Threaded[T], KeyedThreadCore[K, T], Generic[K, T]):
    """One sub-pool for each key, under one shared total, for threads and gevent.

    `factory` receives the key. `max_size` is the total, and has no limit by default.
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
