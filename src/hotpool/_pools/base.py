"""What every pool has above the core: set-up, configuration, statistics and maintenance."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping
from types import ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar, Unpack, cast

from hotpool import pool_core
from hotpool._config.kinds import PoolKind
from hotpool._config.options import PoolOptions
from hotpool._config.rules import is_async
from hotpool._errors import PoolError
from hotpool._maintenance.jobs import Chore, Host, Work
from hotpool._maintenance.reclaimed import TakenBack
from hotpool._pools.factory import Factory, GivenHooks, Hooks, read_hooks
from hotpool.pool_core import PoolCore, PoolEvent

if TYPE_CHECKING:
    from hotpool._config.options import PoolConfig
    from hotpool._maintenance.dropped import DroppedObjects
    from hotpool._observe.stats import ObjectInfo, PoolStats

T = TypeVar("T")

# Called with each new pool, for exporters that must listen to all of them.
build_watchers: list[Callable[[BasePool[Any]], None]] = []
# Called as a pool closes, once it is empty, and when its event loop ends; perhaps in a finalizer.
close_watchers: list[Callable[[BasePool[Any]], None]] = []

_inherited: list[object] = []  # never freed, since some objects close when they are
_numbers = itertools.count(1)
_SHORTEST_LEAK_CHECK = 0.01


class BasePool(PoolCore[T]):
    """What all kinds of pool have in common. For `isinstance` and annotations."""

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
        kind: PoolKind = PoolKind.PLAIN,
    ) -> None:
        hooks = read_hooks(factory, given, allow_async=PoolKind.ASYNC in self._KIND)
        self._set_up_hooks(hooks, name, config, options, kind)

    def _set_up_hooks(
        self,
        hooks: Hooks,
        name: str | None,
        config: PoolConfig | None,
        options: Mapping[str, object],
        kind: PoolKind = PoolKind.PLAIN,
    ) -> None:
        resolve, reports, stats = _load_the_rest()
        kind = self._KIND if kind is PoolKind.PLAIN else self._KIND | kind
        config = resolve(kind, config, options, can_validate=hooks["validate"] is not None)
        if name is None:
            name = f"pool-{next(_numbers)}"
        elif not isinstance(name, str):
            raise TypeError(f"name must be a str or None; got {name!r}")
        state = _State(kind, hooks)
        self._open(str.__str__(name), self._hooks_to_call(hooks), config, state, reports, stats)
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
        self._set_up(_nothing_to_create, given, name, config, options, PoolKind.FIXED)
        self._adopt(members)
        return self

    def _hooks_to_call(self, hooks: Hooks) -> tuple[Callable[..., Any] | None, ...]:
        return tuple(hooks.values())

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
        """File, line and function where the pool was built."""
        from hotpool._observe.stats import site_of

        return site_of(self._build_stack())

    def configure(self, **options: Unpack[PoolOptions]) -> None:
        """Change options of the live pool: all of them or, if one is bad, none.

        Growing serves waiters at once. A smaller `max_size` destroys idle objects now, and lent
        ones as they come back. Other limits apply from the next borrow, return or pass.
        """
        old = self.config
        state = self._state
        if PoolKind.FIXED in state.kind:
            _keep_fixed_size(options, old.max_size)
        resolve = _load_the_rest()[0]
        can_validate = state.hooks["validate"] is not None
        while not self._swap_config(
            old, resolve(state.kind, old, options, can_validate=can_validate)
        ):
            old = self.config
        if self._is_started():
            self._start_maintenance()
        self._trim()

    def stats(self) -> PoolStats:
        """One consistent reading of the gauges, counters and timings. Safe from any thread."""
        return self._snapshot()

    def objects(self) -> list[ObjectInfo]:
        """An ObjectInfo for each of the pool's objects, oldest first."""
        # One at a time, so that borrowers are not held up by a large pool.
        found = [self._describe(obj) for obj in self._objects()]
        return sorted(filter(None, found), key=lambda info: -info.age)

    def add_listener(self, listener: Callable[[PoolEvent], object]) -> None:
        """Call `listener` with each PoolEvent, on the thread where it happens."""
        if not callable(listener) or is_async(listener):
            raise TypeError(f"a listener must be a callable that is not async; got {listener!r}")
        while not self._swap_listeners(old := self._listeners(), (*old, listener)):
            pass

    def remove_listener(self, listener: Callable[[PoolEvent], object]) -> None:
        """Stop calling `listener`. Raises ValueError if it is not attached."""
        while listener in (old := self._listeners()):
            place = old.index(listener)
            if self._swap_listeners(old, old[:place] + old[place + 1 :]):
                return
        raise ValueError(f"{listener!r} is not a listener of pool {self.name!r}")

    def __repr__(self) -> str:
        try:
            max_size = self.config.max_size
        except PoolError:
            return f"<{type(self).__name__}, not initialised>"
        switch = "closed, " if self.closed else "paused, " if self.paused else ""
        return (
            f"<{type(self).__name__} {self.name!r}: {switch}{self.num_active} active, "
            f"{self.num_idle} idle, {self.num_waiting} waiting, max_size={max_size}>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        from hotpool._pools.pickling import reduce_pool

        return reduce_pool(self)

    def __copy__(self) -> Self:
        """A pool stands for its limits, so a copy is the same pool."""
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    # Maintenance. The core calls the first four.

    def _forked(self) -> None:
        state = self._state
        state.chores = {}
        if state.dropped is not None:
            _inherited.append((state.dropped, state.dropped.live_holders()))
            state.dropped = None

    def _dropped(self, obj: T) -> None:
        from hotpool._maintenance.dropped import DroppedObjects
        from hotpool._observe.reports import hook_failed

        state, destroy = self._state, self._state.hooks["destroy"]
        if destroy is not None:
            if state.dropped is None:
                named: Any = SimpleNamespace(name=self.name, config=self.config)
                report = functools.partial(hook_failed, named, "destroy")
                state.dropped = DroppedObjects(destroy, report)
            state.dropped.add(obj, self._host())

    def _start_maintenance(self) -> None:
        for work, period in self._periods().items():
            if period is not None:
                self._chore(work).request(period)

    def _request_refill(self) -> None:
        self._chore(_refill).request(0)

    def _stop_maintenance(self) -> None:
        chores = self._state.chores
        for work, chore in chores.copy().items():
            chore.stop()
            chores.pop(work, None)
        for watch in close_watchers:
            watch(self)

    def _host(self) -> Host:
        raise NotImplementedError

    def _periods(self) -> dict[Work, float | None]:
        """The recurring chores, and the seconds between their rounds."""
        config = self.config
        limits = [limit for limit in (config.leak_after, config.abandon_after) if limit]
        interval = config.eviction_interval
        leak_check = max(min(limits) / 4, _SHORTEST_LEAK_CHECK) if limits and interval else None
        return {_sweep: interval, _check_loans: leak_check}

    def _chore(self, work: Work) -> Chore:
        chores = self._state.chores
        chore = chores.get(work) or chores.setdefault(work, Chore(self._host(), self, work))
        if self.closed:  # a close on another thread may have just missed this chore
            chore.stop()
        return chore


@functools.cache
def _load_the_rest() -> tuple[Callable[..., PoolConfig], ModuleType, ModuleType]:
    """With the first pool. At the top, `logging` and `dataclasses` would double the time of
    `import hotpool`; any later, a finalizer might be the one to import them."""
    from hotpool._config.options import resolve
    from hotpool._maintenance import dropped  # noqa: F401
    from hotpool._observe import reports, stats

    return resolve, reports, stats


class _State:
    """The Python layer's share of a pool, which the core keeps for it."""

    __slots__ = ("chores", "dropped", "hooks", "identity", "kind", "notes", "taken_back")

    def __init__(self, kind: PoolKind, hooks: Hooks) -> None:
        self.kind = kind
        self.hooks = hooks
        self.chores: dict[Work, Chore] = {}
        self.dropped: DroppedObjects | None = None
        self.taken_back = TakenBack()
        self.identity: dict[str, str] = {}  # gains a token when the pool is first pickled
        self.notes: dict[object, Any] = {}  # what watchers remember of this pool


async def _sweep(pool: BasePool[Any]) -> float | None:
    if pool._periods()[_sweep] is not None:
        await pool._sweep(True)
    return pool._periods()[_sweep]


async def _check_loans(pool: BasePool[Any]) -> float | None:
    if pool._periods()[_check_loans] is not None:
        await pool._sweep(False)
    return pool._periods()[_check_loans]


async def _refill(pool: BasePool[Any]) -> float | None:
    return await pool._refill()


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
    """The open pools of this process, oldest first. Being listed does not keep a pool alive."""
    return cast("list[BasePool[Any]]", pool_core.open_pools())
