"""The pools for asyncio."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Hashable, Iterable
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    Self,
    TypeVar,
    Unpack,
    cast,
    overload,
)

from hotpool._config.kinds import PoolKind
from hotpool._config.options import PoolConfig, PoolOptions
from hotpool._maintenance.jobs import Scheduler
from hotpool._pools.base import BasePool
from hotpool._pools.factory import Factory, Hook, Hooks
from hotpool._pools.threaded import Keyed
from hotpool.pool_core import AsyncCore, KeyedAsyncCore, PlainAsyncCore, own_fast_methods

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")
P = ParamSpec("P")
R = TypeVar("R")
Member = TypeVar("Member")


class AsyncBase(BasePool[T], AsyncCore[T]):
    """What the two async pools add."""

    __slots__ = ()

    def _new_loop_owner(self) -> Any:
        from hotpool._asyncio.loop_owner import LoopOwner  # only now, since it loads asyncio

        return LoopOwner()

    def _hooks_to_call(self, hooks: Hooks) -> tuple[Callable[..., Any] | None, ...]:
        from hotpool._asyncio.blocking_hooks import with_threads

        return super()._hooks_to_call(with_threads(self, hooks))

    def _scheduler(self) -> Scheduler:
        binding = self._loop_owner().binding
        assert binding is not None  # a pool is bound before it starts
        return cast("Scheduler", binding)

    def _stop_maintenance(self) -> None:
        super()._stop_maintenance()
        binding = self._loop_owner().binding
        if binding is not None and self.closed and self._is_empty():
            binding.end()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: Any) -> None:
        await self.close()

    if not TYPE_CHECKING:

        def __enter__(self) -> None:
            raise TypeError(f"{type(self).__name__} is for asyncio: use `async with`")

        __exit__ = __enter__


@own_fast_methods
class AsyncPool(AsyncBase[T], PlainAsyncCore[T], Generic[T]):
    """A pool of objects for asyncio, with the options of Pool. Each hook may be sync or async.

    It belongs to the loop that first borrows from it, until that loop ends.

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

    async def run_in_thread(
        self, function: Callable[Concatenate[T, P], R], /, *args: P.args, **kwargs: P.kwargs
    ) -> R:
        """Borrow an object, and return `function(obj, *args, **kwargs)` from a thread.

        The loan lasts until the function ends, even if the caller is cancelled.

        Args:
            function: A blocking function, which runs in the loop's default executor.
            *args: Its arguments, after the object.
            **kwargs: Its keyword arguments.
        """
        from hotpool._asyncio.thread_loan import run_in_thread

        return await run_in_thread(self, self.lease(), function, args, kwargs)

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
        pool: AsyncPool[Any] = cls.__new__(cls)
        return pool._set_up_fixed(objects, hooks, name, config, options)


@own_fast_methods
class AsyncKeyedPool(Keyed[K, T], AsyncBase[T], KeyedAsyncCore[K, T], Generic[K, T]):
    """One sub-pool for each key, under one shared total, for asyncio.

    It has the options of KeyedPool. Each hook may be sync or async.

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

    async def run_in_thread(
        self, key: K, function: Callable[Concatenate[T, P], R], /, *args: P.args, **kwargs: P.kwargs
    ) -> R:
        """Borrow an object for `key`, and return `function(obj, *args, **kwargs)` from a thread.

        The loan lasts until the function ends, even if the caller is cancelled.

        Args:
            key: The key to borrow for.
            function: A blocking function, which runs in the loop's default executor.
            *args: Its arguments, after the object.
            **kwargs: Its keyword arguments.
        """
        from hotpool._asyncio.thread_loan import run_in_thread

        return await run_in_thread(self, self.lease(key), function, args, kwargs)
