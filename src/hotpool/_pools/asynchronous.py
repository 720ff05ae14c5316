"""The pools for asyncio."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Hashable, Iterable
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, Unpack, overload

from hotpool._config.kinds import PoolKind
from hotpool._config.options import PoolOptions
from hotpool._maintenance.jobs import Host
from hotpool._pools.base import BasePool
from hotpool._pools.factory import Factory, Hook
from hotpool._pools.threaded import Keyed
from hotpool.pool_core import AsyncCore, KeyedAsyncCore, PlainAsyncCore, own_fast_methods

if TYPE_CHECKING:
    from hotpool._config.options import PoolConfig

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")
Member = TypeVar("Member")


class OnLoop(BasePool[T], AsyncCore[T]):
    """What the two async pools add."""

    __slots__ = ()

    def _host(self) -> Host:
        binding = self._home().binding
        assert binding is not None  # a pool is bound before it starts
        return binding

    def _stop_maintenance(self) -> None:
        super()._stop_maintenance()
        binding = self._home().binding
        if binding is not None and self.closed and self._is_empty():
            binding.dismiss()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: Any) -> None:
        await self.close()

    if not TYPE_CHECKING:

        def __enter__(self) -> None:
            raise TypeError(f"{type(self).__name__} is for asyncio: use `async with`")

        __exit__ = __enter__


@own_fast_methods
class AsyncPool(OnLoop[T], PlainAsyncCore[T], Generic[T]):
    """A pool of objects for asyncio, with the options of Pool. Each hook may be sync or async.

    It belongs to the loop that first borrows from it, until that loop ends.
    """

    __slots__ = ()
    _KIND = PoolKind.ASYNC

    @overload
    def __init__(
        self,
        factory: Callable[[], Awaitable[T]] | Factory[T],
        *,
        activate: Hook[T] = None,
        validate: Hook[T] = None,
        passivate: Hook[T] = None,
        destroy: Hook[T] = None,
        name: str | None = None,
        config: PoolConfig | None = None,
        **options: Unpack[PoolOptions],
    ) -> None: ...

    @overload
    def __init__(
        self,
        factory: Callable[[], T],
        *,
        activate: Hook[T] = None,
        validate: Hook[T] = None,
        passivate: Hook[T] = None,
        destroy: Hook[T] = None,
        name: str | None = None,
        config: PoolConfig | None = None,
        **options: Unpack[PoolOptions],
    ) -> None: ...

    def __init__(
        self,
        factory: Callable[[], Awaitable[T]] | Callable[[], T] | Factory[T],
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

    async def __aenter__(self) -> Self:
        try:
            await self.prepare()
        except BaseException:
            await self.close()
            raise
        return self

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
    ) -> AsyncPool[Member]:
        """A pool over a fixed set, such as devices or licences. None is lost or destroyed."""
        hooks = (activate, validate, passivate, None)
        pool: AsyncPool[Any] = cls.__new__(cls)
        return pool._set_up_fixed(objects, hooks, name, config, options)


@own_fast_methods
class AsyncKeyedPool(Keyed[K, T], OnLoop[T], KeyedAsyncCore[K, T], Generic[K, T]):
    """One sub-pool for each key, under one shared total, for asyncio. See KeyedPool."""

    __slots__ = ()
    _KIND = PoolKind.ASYNC | PoolKind.KEYED

    @overload
    def __init__(
        self,
        factory: Callable[[K], Awaitable[T]] | Factory[T],
        *,
        activate: Hook[T] = None,
        validate: Hook[T] = None,
        passivate: Hook[T] = None,
        destroy: Hook[T] = None,
        name: str | None = None,
        config: PoolConfig | None = None,
        **options: Unpack[PoolOptions],
    ) -> None: ...

    @overload
    def __init__(
        self,
        factory: Callable[[K], T],
        *,
        activate: Hook[T] = None,
        validate: Hook[T] = None,
        passivate: Hook[T] = None,
        destroy: Hook[T] = None,
        name: str | None = None,
        config: PoolConfig | None = None,
        **options: Unpack[PoolOptions],
    ) -> None: ...

    def __init__(
        self,
        factory: Callable[[K], Awaitable[T]] | Callable[[K], T] | Factory[T],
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
