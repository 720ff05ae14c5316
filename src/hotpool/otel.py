"""OpenTelemetry metrics for every pool of the process: call `instrument()` once."""

import re
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

from hotpool._config.rules import check_function
from hotpool._extras import needs_extra
from hotpool._observe.labels import label_pool
from hotpool._observe.reports import hook_failed
from hotpool._observe.stats import BudgetStats
from hotpool._pools.base import BasePool, build_watchers, pools
from hotpool._workers.group import WorkerThreads
from hotpool._workers.monitoring import read_pool
from hotpool.pool_core import PoolEvent

with needs_extra("otel"):
    from opentelemetry.context import get_current
    from opentelemetry.metrics import (
        CallbackOptions,
        Histogram,
        MeterProvider,
        Observation,
        get_meter,
    )

__all__ = ["instrument", "uninstrument"]

_Include: TypeAlias = Callable[[BasePool[Any]], object]
_Read: TypeAlias = Callable[[BasePool[Any]], int | None]

_DATABASE = "db.client.connection"
_OTHER = "hotpool"
_DATABASE_PACKAGES = ("hotpool.dbapi", "hotpool.sqlalchemy")
_PREFIX = re.compile(r"[A-Za-z][\w.-]{,200}(?<!\.)", re.ASCII)
_MAX_DEFERRED = 1000  # a pool that lends nothing may have cancellations without end
# The SDK's own bounds are meant for milliseconds.
_BOUNDS = (0.0001, 0.0005, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1.0, 5.0, 10.0, 30.0, 60.0)


def _read_waiting(pool: BasePool[Any]) -> int:
    return read_pool(pool)[0].waiting if isinstance(pool, WorkerThreads) else pool.num_waiting


def _read_tasks(field: str, pool: BasePool[Any]) -> int | None:
    return getattr(read_pool(pool)[1], field, None)


_GAUGES: dict[str, tuple[str, dict[str | None, _Read]]] = {
    "count": (
        "Objects in each state",
        {"idle": lambda pool: pool.num_idle, "used": lambda pool: pool.num_active},
    ),
    "idle.max": ("The cap on idle objects", {None: lambda pool: pool.config.max_idle}),
    "idle.min": ("Idle objects to keep ready", {None: lambda pool: pool.config.min_idle}),
    "limit": ("The cap on objects", {None: lambda pool: pool.config.max_size}),
    "pending_requests": ("Borrowers that are waiting", {None: _read_waiting}),
}
_TASK_GAUGES: dict[str, tuple[str, str, _Read]] = {
    "queued_tasks": ("{task}", "Tasks that no thread has taken", partial(_read_tasks, "queued")),
    "waiting_submitters": (
        "{request}",
        "Callers waiting for room",
        partial(_read_tasks, "waiting"),
    ),
}
_BUDGET_GAUGES: dict[str, tuple[str, Callable[[BudgetStats], int]]] = {
    "limit": ("The limit of a budget", lambda stats: stats.limit),
    "used": ("What all its holders have taken from it", lambda stats: stats.used),
    "waiting": ("Borrowers, in any pool, that wait for it", lambda stats: stats.waiting),
    "unreachable": ("Whether its store is out of reach", lambda stats: int(not stats.reachable)),
}
# By the kind of event.
_COUNTERS = {
    "timeout": ("timeouts", "{timeout}", "Borrows that ran out of time"),
    "refusal": ("refusals", "{request}", "Borrows that were not allowed to wait"),
    "cancel": ("cancellations", "{request}", "Borrows given up before they were served"),
    "shed": ("shed", "{request}", "Borrows refused because of target_wait"),
}
_HISTOGRAMS = {
    "create_time": ("Calls of create that succeeded", ("create",)),
    "wait_time": (
        "Waits of borrowers, failed ones included",
        ("borrow", "timeout", "cancel", "shed"),
    ),
    "use_time": ("Lengths of loans", ("return",)),
}


class _Instruments:
    """One prefix's instruments. They are kept for reuse, since a meter cannot drop any."""

    def __init__(self, provider: MeterProvider | None, prefix: str) -> None:
        meter = get_meter("hotpool", meter_provider=provider)
        self._prefix = prefix
        self._include: _Include | None = None
        self._pending: deque[Callable[[], None]] = deque()
        thing = "{connection}" if prefix == _DATABASE else "{object}"
        for name, (description, states) in _GAUGES.items():
            unit = "{request}" if name == "pending_requests" else thing
            meter.create_observable_up_down_counter(
                f"{prefix}.{name}", [partial(self._observe, states)], unit, description
            )
        for name, (unit, description, read) in _TASK_GAUGES.items():
            observe = partial(self._observe, {None: read}, of_class=WorkerThreads)
            meter.create_observable_up_down_counter(
                f"{prefix}.{name}", [observe], unit, description
            )
        # Gauges, since each process gives the whole, and they must not be added up.
        for name, (description, of_stats) in _BUDGET_GAUGES.items():
            meter.create_observable_gauge(
                f"{prefix}.budget.{name}",
                [partial(self._observe_budgets, of_stats)],
                "",
                description,
            )
        self._counters = {
            kind: meter.create_counter(f"{prefix}.{name}", unit, description)
            for kind, (name, unit, description) in _COUNTERS.items()
        }
        self._histograms: dict[str, Histogram] = {}
        for name, (description, kinds) in _HISTOGRAMS.items():
            histogram = meter.create_histogram(
                f"{prefix}.{name}", "s", description, explicit_bucket_boundaries_advisory=_BOUNDS
            )
            self._histograms.update(dict.fromkeys(kinds, histogram))
        build_watchers.append(self._update_listener)

    def set_filter(self, include: _Include | None) -> None:
        """Listen to the pools that `include` accepts, and to no other; with None, to none."""
        self._include = include
        for pool in pools():
            self._update_listener(pool)
        self._flush()

    def _update_listener(self, pool: BasePool[Any]) -> None:
        include = self._include
        try:
            wanted = include is not None and bool(include(pool))
        except Exception as error:  # it must not fail the pool's constructor
            hook_failed(pool, "the include of hotpool.otel", error)
            wanted = False
        ours = self._listener_for(pool)
        while (ours in (old := pool._listeners())) != wanted:
            # Not `add_listener`, since `set_filter` and the pool's builder may both be here.
            others = tuple(listener for listener in old if listener != ours)
            pool._swap_listeners(old, (*others, ours) if wanted else others)
        if isinstance(pool, WorkerThreads):
            (pool.group.listeners.add if wanted else pool.group.listeners.discard)(self._record)

    def _listener_for(self, pool: BasePool[Any]) -> Callable[[PoolEvent], None]:
        return self._on_thread_event if isinstance(pool, WorkerThreads) else self._on_event

    def _is_listening(self, pool: BasePool[Any]) -> bool:
        return self._listener_for(pool) in pool._listeners()

    def _attributes(self, pool_name: str) -> dict[str, str]:
        return {f"{self._prefix}.pool.name": label_pool(pool_name)}

    def _on_event(self, event: PoolEvent) -> None:
        self._record(event.pool_name, event.kind, event.duration)

    def _on_thread_event(self, event: PoolEvent) -> None:
        if event.kind == "create":  # a WorkerPool's tasks are shown as its loans
            self._on_event(event)

    def _record(self, pool_name: str, kind: str, duration: float | None) -> None:
        counter, histogram = self._counters.get(kind), self._histograms.get(kind)
        if counter is None and histogram is None:
            return
        attributes = self._attributes(pool_name)
        if counter is not None:
            self._pending.append(partial(counter.add, 1, attributes, get_current()))
        if histogram is not None and duration is not None:
            self._pending.append(partial(histogram.record, duration, attributes, get_current()))
        # A finalizer may return a loan or end a wait while its thread holds one of the SDK's
        # locks, which are not re-entrant. So those are recorded by the next borrow or collection.
        if kind != "return" and (kind != "cancel" or len(self._pending) > _MAX_DEFERRED):
            self._flush()

    def _flush(self) -> None:
        with suppress(IndexError):  # another thread took the last
            while self._pending:
                self._pending.popleft()()

    def _observe(
        self, states: dict[str | None, _Read], options: CallbackOptions, of_class: type = BasePool
    ) -> Iterator[Observation]:
        self._flush()
        exported = [p for p in pools() if isinstance(p, of_class) and self._is_listening(p)]
        for state, read in states.items():
            sums: Counter[str] = Counter()
            unlimited = set()
            for pool in exported:
                name, value = label_pool(pool.name), read(pool)
                sums[name] += value or 0
                if value is None:
                    unlimited.add(name)
            labels = {} if state is None else {f"{self._prefix}.state": state}
            for name in sums.keys() - unlimited:
                yield Observation(sums[name], self._attributes(name) | labels)

    def _observe_budgets(
        self, read: Callable[[BudgetStats], int], options: CallbackOptions
    ) -> Iterator[Observation]:
        for pool in pools():
            if (budget := pool.config.budget) is not None and self._is_listening(pool):
                labels = {f"{self._prefix}.budget.name": budget.name}
                value = read(budget._recent_stats())
                yield Observation(value, self._attributes(pool.name) | labels)


_instruments: dict[tuple[MeterProvider | None, str], _Instruments] = {}


def instrument(
    meter_provider: MeterProvider | None = None,
    *,
    prefix: str | None = None,
    include: _Include | None = None,
) -> None:
    """Export every pool, present and future, by the conventions for connection pools.

    A second call with the same provider and prefix replaces `include`.

    Args:
        meter_provider: The provider to use. The default is the global one, which may be set later.
        prefix: The start of each instrument's name. By default, the pools of `hotpool.dbapi` and
            `hotpool.sqlalchemy` go under `db.client.connection`, and all others under `hotpool`.
        include: A function that is called once with each pool, and returns whether to export it.

    Raises:
        TypeError: `meter_provider` is not a provider, or `include` is async or not callable.
        ValueError: `prefix` is not a dotted name.
    """
    if meter_provider is not None and not isinstance(meter_provider, MeterProvider):
        raise TypeError(f"meter_provider must be a MeterProvider or None; got {meter_provider!r}")
    if prefix is not None and not (isinstance(prefix, str) and _PREFIX.fullmatch(prefix)):
        raise ValueError(f"prefix must be a dotted name such as 'gpu.pool'; got {prefix!r}")
    check_function("include", include)
    for name, belongs in _prefixes(prefix).items():
        if (meter_provider, name) not in _instruments:
            _instruments[meter_provider, name] = _Instruments(meter_provider, name)
        _instruments[meter_provider, name].set_filter(partial(_is_wanted, belongs, include))


def uninstrument(meter_provider: MeterProvider | None = None, *, prefix: str | None = None) -> None:
    """Undo the `instrument` call with this provider and prefix, if there was one.

    Args:
        meter_provider: The provider that `instrument` was given.
        prefix: The prefix that `instrument` was given.
    """
    for name in _prefixes(prefix):
        if (meter_provider, name) in _instruments:
            _instruments[meter_provider, name].set_filter(None)


def _prefixes(prefix: str | None) -> dict[str, _Include]:
    """Each prefix that a call stands for, and a test for the pools that belong under it."""
    if prefix is not None:
        return {prefix: lambda pool: True}
    return {_DATABASE: _is_database_pool, _OTHER: lambda pool: not _is_database_pool(pool)}


def _is_database_pool(pool: BasePool[Any]) -> bool:
    return any(cls.__module__.startswith(_DATABASE_PACKAGES) for cls in type(pool).__mro__)


def _is_wanted(belongs: _Include, include: _Include | None, pool: BasePool[Any]) -> object:
    return belongs(pool) and (include is None or include(pool))
