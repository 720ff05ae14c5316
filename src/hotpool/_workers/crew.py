"""The threads of a WorkerPool, and how tasks reach them.

A task joins the backlog, and then a worker is borrowed for it if one can be had. A worker runs
tasks until the backlog is empty, gives itself back, and then looks at the backlog once more. Each
side writes before it reads, so one of the two always sees a task that would be stranded.
"""

from __future__ import annotations

import contextvars
import itertools
import math
import queue
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from concurrent.futures.thread import BrokenThreadPool
from contextlib import suppress
from functools import partial
from operator import methodcaller
from types import CoroutineType
from typing import Any, TypeAlias

from hotpool._config.options import PoolConfig
from hotpool._errors import PoolClosed, PoolExhausted
from hotpool._observe.redaction import format_error
from hotpool._observe.reports import NotAwaited, logger
from hotpool._pools.threaded import Pool
from hotpool._process.fork import after_fork
from hotpool._process.helper_thread import call_on_helper_thread
from hotpool._process.weak_registry import WeakRegistry
from hotpool._workers.admission import Admission
from hotpool.pool_core import BlockingDeque, own_fast_methods

Task: TypeAlias = tuple[Future[Any] | None, Callable[..., Any], tuple[Any, ...], dict[str, Any]]

_BROKEN = "A thread initializer failed, the thread pool is not usable anymore"
_SLOT_POLL = 1e-4
_wake = methodcaller("wake")
_dismiss = methodcaller("dismiss")


class Tally:
    """Counts that one worker at a time writes, and so without a lock."""

    __slots__ = ("completed", "failed")

    def __init__(self) -> None:
        self.completed = self.failed = 0


def _channel() -> tuple[Callable[[bool], None], Callable[[], bool]]:
    """The two ends of the quickest way to put one thread to sleep."""
    calls: BlockingDeque[bool] = BlockingDeque()
    if calls._keep_to_futex():
        return calls.append, calls.popleft
    simple: queue.SimpleQueue[bool] = queue.SimpleQueue()  # looked up now, as gevent patches it
    return simple.put, simple.get


class Worker(threading.Thread):
    """The pooled object: a thread that is woken once for each loan."""

    def __init__(self, name: str, work: Callable[[Worker], None]) -> None:
        # An empty context, so that tasks do not see whichever request started the thread.
        run = contextvars.Context().run
        super().__init__(target=run, args=(work, self), name=name, daemon=False)
        call, self.await_loan = _channel()
        self.wake = partial(call, True)
        self.dismiss = partial(call, False)


@own_fast_methods
class WorkerThreads(Pool[Worker]):
    """`hotpool top` knows this class by name: a long loan here is a run of tasks, not a leak."""

    __slots__ = ()


class Crew:
    """All that the threads refer to. The WorkerPool is not part of it, so it can be dropped."""

    def __init__(
        self,
        name: str,
        config: PoolConfig,
        initialize: Callable[[], object] | None,
        admission: Admission | None,
    ) -> None:
        self.pool = WorkerThreads(self._hire, destroy=_dismiss, name=name, config=config)
        self.max_workers = config.max_size or math.inf
        self.backlog: BlockingDeque[Task] = BlockingDeque()
        self.admission = admission
        self._initialize = initialize
        self._broken = False
        self._numbers = itertools.count()
        self._inherited: list[Task] = []
        self._start_afresh()
        _crews.add(self)
        if _exiting:
            self.close()

    def _start_afresh(self) -> None:
        self._workers: WeakRegistry[Worker] = WeakRegistry()
        self.tallies: list[Tally] = []
        self._spare_tallies: list[Tally] = []

    # The submitter's side

    def accept(self, task: Task) -> None:
        try:
            if self.admission is not None:
                self.admission.enter(task)
            self.backlog.append(task)
        except BaseException as error:
            if self.admission is not None:
                self.admission.leave(task)
            if isinstance(error, PoolClosed):
                raise self._refusal() from None
            raise
        self._recruit()

    def _refusal(self) -> RuntimeError:
        if self._broken:
            return BrokenThreadPool(_BROKEN)
        when = "interpreter shutdown" if _exiting else "shutdown"
        return RuntimeError(f"cannot schedule new futures after {when}")

    def _recruit(self) -> None:
        """Set one more worker going, if there is a task for it and the limit allows."""
        pool = self.pool
        while pool.num_active < self.max_workers and self.backlog:
            try:
                # Chained in C, so that Ctrl-C cannot leave a worker borrowed but asleep.
                next(map(_wake, map(pool.borrow, (0,))))
            except PoolExhausted:
                if pool.num_active < self.max_workers:  # the last slot is starting or ending
                    time.sleep(_SLOT_POLL)
                continue
            except PoolClosed:
                if self.backlog:  # so it was closed from outside, as one of `hotpool.pools()`
                    self.close()
                    if not pool.num_active:
                        self._drop_backlog(self._refusal)
            except RuntimeError as error:  # the system is out of threads
                if not pool.num_active:
                    self._drop_backlog(partial(RuntimeError, *error.args))
                    raise
            return

    def resized(self) -> None:
        """Follow the pool's new limit."""
        limit = None
        while limit != (limit := self.pool.config.max_size or math.inf):  # another may resize too
            self.max_workers = limit
            if self.admission is not None:
                self.admission.resize(limit)
        for _ in range(int(min(len(self.backlog), self.max_workers))):
            self._recruit()

    # The worker's side

    def _hire(self) -> Worker:
        worker = Worker(f"{self.pool.name}_{next(self._numbers)}", self._work)
        try:
            call_on_helper_thread(partial(self._start, worker))
        except BaseException:
            worker.dismiss()
            raise
        return worker

    def _start(self, worker: Worker) -> None:
        worker.start()
        self._workers.add(worker)

    def _work(self, worker: Worker) -> None:
        self._run_initializer()
        try:
            tally = self._spare_tallies.pop()
        except IndexError:
            self.tallies.append(tally := Tally())
        while worker.await_loan():
            self._serve(worker, tally)
        self._spare_tallies.append(tally)

    def _run_initializer(self) -> None:
        try:
            if self._initialize is not None:
                self._initialize()
        except BaseException as error:
            self._broken = True
            self.close()
            self._log("the initializer failed", error)
            self._drop_backlog(partial(_broken_by, error))

    def _serve(self, worker: Worker, tally: Tally) -> None:
        """One loan of a worker."""
        backlog, pool = self.backlog, self.pool
        while backlog:
            try:
                self._run(backlog.popleft(0), tally)
            except BaseException as error:
                # An Empty or PoolClosed is from the backlog: another worker was quicker.
                if not isinstance(error, queue.Empty | PoolClosed):
                    self._log("could not finish a future", error)
            if pool.num_active > self.max_workers:
                break
        pool.release(worker)
        if backlog or backlog.closed:
            self._follow_up()

    def _run(self, task: Task, tally: Tally) -> None:
        future, function, args, kwargs = task
        try:
            try:
                if future is not None and not future.set_running_or_notify_cancel():
                    return
                result = function(*args, **kwargs)
                if future is None and type(result) is CoroutineType:
                    result.close()
                    raise NotAwaited("a spawned task is never awaited, so it cannot be async")
            finally:
                # Before the future ends, so that whoever sees it end finds the place free.
                if self.admission is not None:
                    self.admission.leave(task)
        except BaseException as error:
            tally.failed += 1
            self._fail(task, error)
            del task, future  # the traceback holds this frame, which would close a cycle
        else:
            tally.completed += 1
            if future is not None:
                future.set_result(result)

    def _fail(self, task: Task, error: BaseException) -> None:
        future, function = task[:2]
        if future is not None:
            future.set_exception(error)
            return
        # By name, because the repr of a partial or a bound method may hold a password.
        name = getattr(function, "__qualname__", type(function).__name__)
        self._log(f"task {name} failed", error)

    def _log(self, what: str, error: BaseException) -> None:
        try:
            extra = {"show_errors": self.pool.config.show_errors}
            logger.error("worker pool %r: %s", self.pool.name, what, exc_info=error, extra=extra)
        except BaseException as failure:  # a filter's error comes through, and would end the thread
            with suppress(Exception):
                print(format_error(failure), file=sys.stderr)

    def _follow_up(self) -> None:
        """Leave no task without a worker, and no worker once the last task has been taken."""
        with suppress(RuntimeError):  # the tasks have been told
            self._recruit()
        self._close_pool_if_done()

    # Ending

    def close(self) -> None:
        """Take no more tasks. It waits for nothing, so a finalizer may call it."""
        self.backlog.close()
        if self.admission is not None:
            self.admission.close()
        self._close_pool_if_done()

    def cancel_backlog(self) -> None:
        self._drop_backlog(None)

    def join(self) -> None:
        """After `close`, wait until every task has run and every thread has ended."""
        if threading.current_thread() in self._workers.members():
            raise RuntimeError("a task cannot wait for its own pool; use shutdown(wait=False)")
        while not self.pool.closed:
            self._follow_up()  # Ctrl-C may have stopped a submitter short of borrowing a worker
            self._join_workers()
        self.pool.close(None)
        self._join_workers()

    def _join_workers(self) -> None:
        for worker in self._workers.members():
            worker.join()

    def _close_pool_if_done(self) -> None:
        if self.backlog.closed and not self.backlog:
            self.pool.close()

    def _drop_backlog(self, make_error: Callable[[], BaseException] | None) -> None:
        """Fail the queued tasks or, given no error, cancel them."""
        for task in self.backlog.drain():
            future = task[0]
            if self.admission is not None:
                self.admission.leave(task)
            if future is not None and make_error is None:
                future.cancel()
            # Also what tells `wait` and `as_completed` of a cancellation.
            if (future is None or future.set_running_or_notify_cancel()) and make_error:
                self._fail(task, make_error())
        self._close_pool_if_done()

    def forked(self) -> None:
        # The parent runs these. They stay referenced, so that no finalizer runs in both.
        self._inherited += self.backlog.drain()
        for worker in self._workers.members():
            worker.dismiss()  # the one that forked lives on, and so do greenlets
        self._start_afresh()
        if self.admission is not None:
            self.admission.start_afresh()


def _broken_by(cause: BaseException) -> BrokenThreadPool:
    error = BrokenThreadPool(_BROKEN)
    error.__cause__ = cause
    return error


_crews: WeakRegistry[Crew] = WeakRegistry()
_exiting = False


def _finish_at_exit() -> None:
    global _exiting
    _exiting = True
    crews = _crews.members()
    for crew in crews:
        crew.close()
    for crew in crews:
        crew.join()


def _forget_parents_work() -> None:
    for crew in _crews.members():
        crew.forked()


# As ThreadPoolExecutor does: `atexit` runs only after the threads have been joined.
threading._register_atexit(_finish_at_exit)  # type: ignore[attr-defined]
after_fork(_forget_parents_work)
