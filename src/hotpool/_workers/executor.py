"""WorkerPool: an executor whose threads are pooled objects."""

from __future__ import annotations

import itertools
import math
import os
import weakref
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from numbers import Real
from types import EllipsisType
from typing import TYPE_CHECKING, Any, NoReturn, ParamSpec, Self, TypeVar, cast

from hotpool._config.options import PoolConfig, PoolOptions, check
from hotpool._config.rules import is_async
from hotpool._errors import PoolClosed
from hotpool._workers.admission import Admission
from hotpool._workers.crew import Crew
from hotpool._workers.futures import future_class

if TYPE_CHECKING:
    from datetime import timedelta

    from hotpool._observe.stats import PoolStats

P = ParamSpec("P")
T = TypeVar("T")

_numbers = itertools.count()
_SHORTEST_IDLE_CHECK = 0.01


@dataclass(frozen=True)
class WorkerStats:
    """A WorkerPool's tasks and, in `threads`, the statistics of its pool of threads."""

    queued: int
    waiting: int
    completed: int
    failed: int
    refused: int
    threads: PoolStats

    def as_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        return {**vars(self), "threads": self.threads.as_dict()}


# A subclass only because asyncio's set_default_executor demands one; it uses none of its state.
class WorkerPool(ThreadPoolExecutor):
    """A ThreadPoolExecutor whose idle threads retire, with resizing and back-pressure.

    `min_idle` threads are kept ready, and others end after `idle_timeout` idle seconds. With
    `max_queued` set, a submit that finds that many tasks waiting for a thread waits up to
    `timeout` and then raises PoolTimeout, or raises PoolExhausted at once if `timeout` is 0.
    Logged failures have their messages, which may hold secrets, only with `show_errors`.
    """

    def __init__(
        self,
        max_workers: float | None = None,
        thread_name_prefix: str = "",
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[Any] = (),
        *,
        max_queued: int | None = None,
        timeout: float | timedelta | None = None,
        min_idle: int = 0,
        idle_timeout: float | timedelta | None = 60.0,
        show_errors: bool = False,
    ) -> None:
        if initializer is not None and (not callable(initializer) or is_async(initializer)):
            raise TypeError(f"initializer must be a callable, and not async; got {initializer!r}")
        name = str(thread_name_prefix or f"WorkerPool-{next(_numbers)}")
        options = _pool_options(PoolConfig(), max_workers, min_idle, idle_timeout)
        options["show_errors"] = show_errors
        config = PoolConfig(**options)
        initialize = None if initializer is None else partial(initializer, *initargs)
        admission = _admission(name, config, max_queued, timeout)
        self._crew = Crew(name, config, initialize, admission)
        self._new_future = future_class()
        weakref.finalize(self, self._crew.close).atexit = False

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """Run `fn(*args, **kwargs)` on a worker, and return its Future."""
        future = self._new_future()
        self._crew.accept((future, fn, args, kwargs))
        return future

    def spawn(self, fn: Callable[P, object], /, *args: P.args, **kwargs: P.kwargs) -> None:
        """Like `submit`, without the cost of a Future. A failure goes to the `hotpool` logger."""
        if not callable(fn):
            raise TypeError(f"spawn needs a callable; got a {type(fn).__name__}")
        self._crew.accept((None, fn, args, kwargs))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Take no more tasks, and end the threads once the queued ones have run.

        `cancel_futures` drops the tasks that have not started, spawned ones too.
        """
        self._crew.close()
        if cancel_futures:
            self._crew.cancel_backlog()
        if wait:
            self._crew.join()

    def prepare(self) -> None:
        """Start `min_idle` threads now. Entering a `with` block does this too."""
        with suppress(PoolClosed):  # shut down or broken, which `submit` will say
            self._crew.pool.prepare()

    def configure(
        self,
        *,
        max_workers: float | EllipsisType | None = ...,
        min_idle: int | EllipsisType = ...,
        idle_timeout: float | timedelta | EllipsisType | None = ...,
    ) -> None:
        """Change the live pool: all of the options or, if one is bad, none.

        Growing starts queued tasks at once. Shrinking ends busy threads as their tasks finish.
        """
        pool = self._crew.pool
        pool.configure(**_pool_options(pool.config, max_workers, min_idle, idle_timeout))
        self._crew.resized()

    def stats(self) -> WorkerStats:
        """The counts of tasks and threads. Safe from any thread."""
        crew = self._crew
        return WorkerStats(
            queued=len(crew.backlog),
            waiting=crew.admission.waiting if crew.admission else 0,
            completed=sum(tally.completed for tally in crew.tallies),
            failed=sum(tally.failed for tally in crew.tallies),
            refused=crew.admission.refused if crew.admission else 0,
            threads=crew.pool.stats(),
        )

    @property
    def max_workers(self) -> float:
        """The most threads that run tasks at once: an int, or `math.inf`."""
        return self._crew.max_workers

    # Private to ThreadPoolExecutor, but Dask and others size their batches by it.
    _max_workers = max_workers  # type: ignore[assignment]

    def __enter__(self) -> Self:
        try:
            self.prepare()
        except BaseException:
            self.shutdown(wait=False)
            raise
        return self

    def __repr__(self) -> str:
        crew, pool = self._crew, self._crew.pool
        return (
            f"<{type(self).__name__} {pool.name!r}: {'shut down, ' if crew.backlog.closed else ''}"
            f"{pool.num_active} busy, {pool.num_idle} idle, {len(crew.backlog)} queued, "
            f"max_workers={crew.max_workers}>"
        )

    def __reduce__(self) -> NoReturn:
        raise TypeError("a WorkerPool cannot be pickled or copied; build one in each process")


def _pool_options(
    current: PoolConfig, max_workers: object, min_idle: object, idle_timeout: object
) -> PoolOptions:
    """The options of the pool of threads. An Ellipsis leaves one as it is."""
    options: Any = {}
    if max_workers is not ...:
        options["max_size"] = _thread_limit(max_workers)
    if min_idle is not ...:
        options["min_idle"] = check("min_idle", min_idle)
    if idle_timeout is not ...:
        seconds = options["idle_timeout"] = check("idle_timeout", idle_timeout)
        options["eviction_interval"] = (
            max(seconds / 4, _SHORTEST_IDLE_CHECK) if isinstance(seconds, float) else None
        )
    least, most = (options.get(name, getattr(current, name)) for name in ("min_idle", "max_size"))
    if most is not None and least > most:
        raise ValueError(f"min_idle must be at most max_workers ({most}); got {least}")
    return cast("PoolOptions", options)


def _thread_limit(max_workers: Any) -> int | None:
    if max_workers is None:
        return min(32, (getattr(os, "process_cpu_count", os.cpu_count)() or 1) + 4)
    problem = f"max_workers must be greater than 0, or math.inf for no limit; got {max_workers!r}"
    if not isinstance(max_workers, Real):
        raise TypeError(problem)
    if not float(max_workers) > 0:
        raise ValueError(problem)
    # ThreadPoolExecutor takes `os.cpu_count() / 2`, and in effect rounds it up.
    return None if max_workers == math.inf else math.ceil(float(max_workers))


def _admission(
    name: str, config: PoolConfig, max_queued: object, timeout: object
) -> Admission | None:
    seconds: Any = check("timeout", timeout)
    try:
        places: Any = check("max_waiters", max_queued)
    except (TypeError, ValueError) as error:
        message = f"max_queued must be an integer >= 0, or None for no limit; got {max_queued!r}"
        raise type(error)(message) from None
    if places is not None:
        return Admission(name, config.max_size or math.inf, places, seconds)
    if seconds is not None:
        raise ValueError(
            f"timeout={timeout!r} is how long a submit waits for room, so it needs max_queued"
        )
    return None
