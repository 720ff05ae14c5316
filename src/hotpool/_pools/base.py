"""What every pool has above the core: set-up, configuration, statistics and listeners."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, Self, TypeVar, Unpack, cast

from hotpool._config.kinds import PoolKind
from hotpool._config.options import PoolConfig, PoolOptions, resolve
from hotpool._config.rules import check_function
from hotpool._errors import PoolError
from hotpool._observe.stats import ObjectInfo, PoolStats, site_of
from hotpool._pools.budgeted import Budgeted
from hotpool._pools.factory import Factory, GivenHooks, Hooks, read_hooks
from hotpool._pools.maintained import PoolState
from hotpool._pools.pickling import reduce_pool
from hotpool._process.weak_registry import WeakRegistry
from hotpool.pool_core import PoolEvent, open_pools

T = TypeVar("T")

# Called with each new pool, for exporters that must listen to all of them.
build_watchers: list[Callable[[BasePool[Any]], None]] = []
# Called as a pool closes, once it is empty, and when its event loop ends; perhaps in a finalizer.
close_watchers: list[Callable[[BasePool[Any]], None]] = []

_numbers = itertools.count(1)


class BasePool(Budgeted[T]):
    """What all kinds of pool have in common. Use it for `isinstance` and in annotations."""

    # No instance dictionary, which makes a method call quicker.
    __slots__ = ()

    _KIND: ClassVar[PoolKind] = PoolKind.PLAIN

    def _set_up(
        self,
        factory: object,
        given: GivenHooks[T],
        name: str | None,
        config: PoolConfig | None,
        options: Mapping[str, object],
        members: list[T] | None = None,
    ) -> None:
        hooks = read_hooks(factory, given, allow_async=PoolKind.ASYNC in self._KIND)
        self._set_up_hooks(hooks, name, config, options, members)

    def _set_up_hooks(
        self,
        hooks: Hooks,
        name: str | None,
        config: PoolConfig | None,
        options: Mapping[str, object],
        members: list[T] | None = None,
    ) -> None:
        kind = self._KIND if members is None else self._KIND | PoolKind.FIXED
        config = resolve(kind, config, options, can_validate=hooks["validate"] is not None)
        if name is None:
            name = f"pool-{next(_numbers)}"
        elif not isinstance(name, str):
            raise TypeError(f"name must be a str or None; got {name!r}")
        self._open(
            str.__str__(name),
            self._hooks_to_call(hooks),
            config,
            PoolState(kind, hooks),
            WeakRegistry(),
            self._new_loop_owner(),
            PoolKind.KEYED in kind,
            members,
        )
        if config.budget is not None:
            self._join_budget()
        for watch in tuple(build_watchers):
            watch(self)

    def _set_up_fixed(
        self,
        objects: Iterable[T],
        given: GivenHooks[T],
        name: str | None,
        config: PoolConfig | None,
        options: Mapping[str, object],
    ) -> Self:
        members = list(objects)
        if not members:
            raise ValueError("a fixed set needs at least one object; got none")
        if len({id(member) for member in members}) < len(members):
            raise ValueError("a fixed set cannot hold the very same object twice")
        _keep_fixed_size(options, len(members))
        options = {**options, "max_size": len(members)}
        self._set_up(_nothing_to_create, given, name, config, options, members)
        return self

    def _hooks_to_call(self, hooks: Hooks) -> tuple[Callable[..., Any] | None, ...]:
        """A subclass may wrap the hooks here. Those that are pickled stay as they were given."""
        return tuple(hooks.values())

    def _new_loop_owner(self) -> Any:
        return None

    def _stop_maintenance(self) -> None:
        super()._stop_maintenance()
        for watch in close_watchers:
            watch(self)

    @property
    def factory_name(self) -> str:
        """The name of the Factory's class, or of the callable that creates the objects."""
        create: Any = self._state.hooks["create"]
        while isinstance(create, functools.partial):
            create = create.func
        if isinstance(owner := getattr(create, "__self__", None), Factory):
            create = type(owner)
        return str(getattr(create, "__qualname__", type(create).__qualname__))

    @property
    def build_site(self) -> str | None:
        """The file, line and function where the pool was built."""
        return site_of(self._build_stack())

    def configure(self, **options: Unpack[PoolOptions]) -> None:
        """Change options of the live pool: all of them or, if one is bad, none.

        A larger `max_size` serves waiters at once. A smaller one destroys idle objects now, and
        lent ones as they come back. Other limits apply from the next borrow, return or pass.

        Args:
            **options: The options to change, as `PoolConfig` takes them.

        Raises:
            TypeError: An option is unknown, or its value has the wrong type.
            ValueError: A value is out of range, or does not suit this kind of pool.
        """
        old = self.config
        state = self._state
        if PoolKind.FIXED in state.kind:
            _keep_fixed_size(options, old.max_size)
        can_validate = state.hooks["validate"] is not None
        while not self._swap_config(
            old, resolve(state.kind, old, options, can_validate=can_validate)
        ):
            old = self.config
        if "budget" in options or "weight" in options:
            self._follow_budget(old)
        if self._is_started():
            self._start_maintenance()
        self._trim()

    def stats(self) -> PoolStats:
        """Take one consistent reading of the counts and timings. It is safe from any thread."""
        return self._stats()

    def objects(self) -> list[ObjectInfo]:
        """Describe each of the pool's objects, oldest first."""
        # One at a time, so that borrowers are not held up by a large pool.
        found = [self._describe(obj) for obj in self._list(False)]
        return sorted(filter(None, found), key=lambda info: -info.age)

    def add_listener(self, listener: Callable[[PoolEvent], object]) -> None:
        """Have a function called with each event, on the thread where the event happens.

        Args:
            listener: A quick function that is not async. An `Exception` from it is only logged.
        """
        check_function("a listener", listener, optional=False)
        while not self._swap_listeners(old := self._listeners(), (*old, listener)):
            pass

    def remove_listener(self, listener: Callable[[PoolEvent], object]) -> None:
        """Stop calling a listener.

        Args:
            listener: What was given to `add_listener`.

        Raises:
            ValueError: It is not a listener of this pool.
        """
        while listener in (old := self._listeners()):
            place = old.index(listener)
            if self._swap_listeners(old, old[:place] + old[place + 1 :]):
                return
        raise ValueError(f"{listener!r} is not a listener of pool {self.name!r}")

    def __repr__(self) -> str:
        if self._state is None:
            return f"<{type(self).__name__}, not initialised>"
        switch = "closed, " if self.closed else "paused, " if self.paused else ""
        return (
            f"<{type(self).__name__} {self.name!r}: {switch}{self.num_active} active, "
            f"{self.num_idle} idle, {self.num_waiting} waiting, max_size={self.config.max_size}>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_pool(self)

    def __copy__(self) -> Self:
        """A copy with limits of its own would double them, so a copy is the same pool."""
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self


def _keep_fixed_size(options: Mapping[str, object], size: int | None) -> None:
    if options.get("max_size", size) != size:
        raise ValueError(
            f"max_size of a fixed set is the number of its objects, {size}; "
            f"got {options['max_size']!r}"
        )


def _nothing_to_create() -> None:
    raise PoolError(
        "the objects of a fixed set stay with the process that built it; "
        "after a fork, build a pool over this process's share"
    )


def pools() -> list[BasePool[Any]]:
    """List the open pools of this process, oldest first. Being listed keeps no pool alive."""
    return cast("list[BasePool[Any]]", open_pools())
