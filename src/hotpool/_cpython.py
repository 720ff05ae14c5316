"""The uses that the Python layer makes of CPython's private parts, each with its reason.

Only `asyncio._get_running_loop`, which asyncio exports, is also used elsewhere.

`import hotpool` may load this module, so asyncio and concurrent.futures are imported only inside
the functions that need them.
"""

from __future__ import annotations

import _thread
import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from concurrent.futures import Future

# What the functions that `contextmanager` and `asynccontextmanager` decorate return.
# Private: these classes have no public names.
CONTEXT_WRAPPERS = (contextlib._GeneratorContextManager, contextlib._AsyncGeneratorContextManager)


def call_before_joining_threads(function: Callable[[], object]) -> None:
    """Call `function` at exit, before the interpreter waits for threads that are not daemons.

    Private: `threading._register_atexit`, which ThreadPoolExecutor uses too. An `atexit` handler
    runs only after that wait, so it could not tell the threads to end.
    """
    threading._register_atexit(function)  # type: ignore[attr-defined]


def count_other_references(holder: Sequence[object]) -> int:
    """How many references there are to `holder[0]`, besides that one.

    Private: what a reference count includes differs between releases, so a lone object is the zero.
    """
    alone = [object()]
    return sys.getrefcount(holder[0]) - sys.getrefcount(alone[0])


def fast_future_class() -> type[Future[Any]]:
    """A Future that is cheap to make. The standard one spends most of its time on its Condition.

    Private: the attributes that `Future.__init__` sets, which a test compares with ours, and the
    two methods of RLock that Condition uses. They take 40% off the cost of `WorkerPool.submit`.
    """
    from concurrent.futures import Future

    # Under gevent the locks are patched, and a C lock cannot tell one greenlet from another.
    return _task_future_class() if isinstance(threading.RLock(), _thread.RLock) else Future


@functools.cache
def _task_future_class() -> type[Future[Any]]:
    from concurrent.futures._base import PENDING, Future

    class TaskFuture(Future[Any]):
        _condition: Any

        def __init__(self) -> None:
            self._condition = _OneShotCondition()
            self._state = PENDING
            self._result = None
            self._exception = None
            self._waiters = []
            self._done_callbacks: list[Any] = []

    return TaskFuture


class _OneShotCondition(_thread.RLock):  # type: ignore[misc]
    """The part of Condition that Future uses. It notifies only once, when the future ends."""

    waiters: tuple[threading.Lock, ...] = ()

    def wait(self: Any, timeout: float | None = None) -> None:
        if timeout is not None and not timeout > 0:
            return
        waiter = threading.Lock()
        waiter.acquire()
        self.waiters += (waiter,)
        woken = False
        depth = self._release_save()
        try:
            woken = waiter.acquire() if timeout is None else waiter.acquire(True, timeout)
        finally:
            self._acquire_restore(depth)
            if not woken:
                self.waiters = tuple(other for other in self.waiters if other is not waiter)

    def notify_all(self) -> None:
        for waiter in self.waiters:
            waiter.release()


def running_loop_probe(loop: object) -> tuple[Callable[[], object], object]:
    """The quickest call that tells a task on the loop's thread that it runs; and its answer.

    Private: asyncio's table of current tasks, on 3.11. There, asking for the running loop is a
    system call, which takes longer than the rest of a borrow.
    """
    import asyncio

    if sys.version_info < (3, 12):
        loops_in_a_task = asyncio.tasks._current_tasks  # type: ignore[attr-defined]
        return functools.partial(loops_in_a_task.__contains__, loop), True
    return asyncio._get_running_loop, loop
