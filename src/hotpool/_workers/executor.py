"""WorkerPool: an executor whose threads are pooled objects."""

from __future__ import annotations

import itertools
import math
import os
import weakref
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from numbers import Real
from types import EllipsisType
from typing import TYPE_CHECKING, Any, NoReturn, ParamSpec, Self, TypeVar, cast

from hotpool._config.options import PoolConfig, PoolOptions, check
from hotpool._config.rules import check_function
from hotpool._cpython import fast_future_class
from hotpool._errors import PoolClosed
from hotpool._observe.labels import with_article
from hotpool._workers.group import WorkerGroup
from hotpool._workers.task_limit import TaskLimit
from hotpool.pool_core import now_ns

if TYPE_CHECKING:
    from datetime import timedelta

    from hotpool._workers.stats import WorkerStats

P = ParamSpec("P")
T = TypeVar("T")

_numbers = itertools.count()
_SHORTEST_IDLE_CHECK = 0.01


# A subclass only because asyncio's set_default_executor demands one; it uses none of its state.
class WorkerPool(ThreadPoolExecutor):
    """A `ThreadPoolExecutor` whose idle threads end, with live resizing and back-pressure.

    The first four arguments are those of `ThreadPoolExecutor`. Building a pool starts no thread.

    Args:
        max_workers: The most tasks that run at once, or `math.inf` for no limit. The default is
            the number of processors plus 4, but at most 32.
        thread_name_prefix: The start of each thread's name, and the pool's name in logs.
        initializer: A function that is called on each new thread. If it raises, queued and later
            tasks fail with `BrokenThreadPool`.
        initargs: The arguments for `initializer`.
        max_queued: The most tasks that may wait for a thread, or None for no limit.
        timeout: How long `submit` and `spawn` wait when `max_queued` tasks are already waiting.
            None waits without limit, and 0 never waits. It does not limit a task.
        min_idle: How many idle threads are kept ready, from the first use on.
        idle_timeout: Other threads end after being idle for this long. None keeps them.
        show_errors: Whether logged failures include their messages, which may hold secrets.

    Raises:
        TypeError: An argument has the wrong type, or `initializer` is async.
        ValueError: An argument is out of range, or `timeout` is given without `max_queued`.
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
        check_function("initializer", initializer)
        name = str(thread_name_prefix or f"WorkerPool-{next(_numbers)}")
        options = _pool_options(PoolConfig(), max_workers, min_idle, idle_timeout)
        options["show_errors"] = show_errors
        config = PoolConfig(**options)
        initialize = None if initializer is None else partial(initializer, *initargs)
        task_limit = _task_limit(name, config, max_queued, timeout)
        self._group = WorkerGroup(name, config, initialize, task_limit)
        self._new_future = fast_future_class()
        weakref.finalize(self, self._group.close).atexit = False

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """Run `fn(*args, **kwargs)` on a worker thread.

        Args:
            fn: The function to call.
            *args: Its positional arguments.
            **kwargs: Its keyword arguments.

        Returns:
            A future for the result.

        Raises:
            PoolTimeout: The queue was still full after `timeout`.
            PoolExhausted: The queue is full, and `timeout` is 0.
            RuntimeError: The pool is shut down or broken, or no thread could be started.
        """
        future = self._new_future()
        self._group.enqueue((future, fn, args, kwargs, now_ns()))
        return future

    def spawn(self, fn: Callable[P, object], /, *args: P.args, **kwargs: P.kwargs) -> None:
        """Run a task without the cost of a future. A failure goes to the `hotpool` logger.

        Args:
            fn: The function to call.
            *args: Its positional arguments.
            **kwargs: Its keyword arguments.

        Raises:
            TypeError: `fn` is not callable.
            PoolTimeout: The queue was still full after `timeout`.
            PoolExhausted: The queue is full, and `timeout` is 0.
            RuntimeError: The pool is shut down or broken, or no thread could be started.
        """
        if not callable(fn):
            raise TypeError(f"spawn needs a callable; got {with_article(type(fn).__name__)}")
        self._group.enqueue((None, fn, args, kwargs, now_ns()))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Take no more tasks, and end the threads once the queued ones have run.

        Args:
            wait: Whether to return only when every thread has ended.
            cancel_futures: Whether to drop the tasks that have not started, spawned ones too.

        Raises:
            RuntimeError: One of the pool's own tasks called this with `wait` true.
        """
        self._group.close()
        if cancel_futures:
            self._group.cancel_backlog()
        if wait:
            self._group.join()

    def prepare(self) -> None:
        """Start `min_idle` threads now. Entering a `with` block does this too."""
        with suppress(PoolClosed):  # shut down or broken, which `submit` will say
            self._group.pool.prepare()

    def configure(
        self,
        *,
        max_workers: float | EllipsisType | None = ...,
        min_idle: int | EllipsisType = ...,
        idle_timeout: float | timedelta | EllipsisType | None = ...,
    ) -> None:
        """Change the live pool: all of the options or, if one is bad, none.

        Growing starts queued tasks at once. Shrinking ends busy threads as their tasks finish.
        An option that is left out keeps its value.

        Args:
            max_workers: The most tasks that run at once.
            min_idle: How many idle threads are kept ready.
            idle_timeout: How long other threads stay idle before they end.

        Raises:
            TypeError: A value has the wrong type.
            ValueError: A value is out of range, or `min_idle` is above `max_workers`.
        """
        pool = self._group.pool
        pool.configure(**_pool_options(pool.config, max_workers, min_idle, idle_timeout))
        self._group.apply_max_workers()

    def stats(self) -> WorkerStats:
        """Return the statistics of tasks and threads. Any thread may call this."""
        return self._group.stats(self._group.pool.stats())

    @property
    def max_workers(self) -> float:
        """The most threads that run tasks at once: an int, or `math.inf`."""
        return self._group.max_workers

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
        group, pool = self._group, self._group.pool
        return (
            f"<{type(self).__name__} {pool.name!r}: {'shut down, ' if group.backlog.closed else ''}"
            f"{pool.num_active} busy, {pool.num_idle} idle, {len(group.backlog)} queued, "
            f"max_workers={group.max_workers}>"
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


def _task_limit(
    name: str, config: PoolConfig, max_queued: object, timeout: object
) -> TaskLimit | None:
    seconds: Any = check("timeout", timeout)
    try:
        limit: Any = check("max_waiters", max_queued)
    except (TypeError, ValueError) as error:
        message = f"max_queued must be an integer >= 0, or None for no limit; got {max_queued!r}"
        raise type(error)(message) from None
    if limit is not None:
        return TaskLimit(name, config.max_size or math.inf, limit, seconds)
    if seconds is not None:
        raise ValueError(
            f"timeout={timeout!r} is how long a submit waits for room, so it needs max_queued"
        )
    return None
