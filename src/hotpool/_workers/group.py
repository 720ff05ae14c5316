"""The threads of a WorkerPool, and how tasks reach them.

A task joins the backlog, which is the queue of tasks, and then a worker is borrowed for it if one
can be had. A worker runs tasks until the backlog is empty, gives itself back, and then looks at the
backlog once more. Each side writes before it reads, so a task is never missed by both.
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
from hotpool._cpython import call_before_joining_threads
from hotpool._errors import PoolClosed, PoolExhausted
from hotpool._observe.redaction import format_error
from hotpool._observe.reports import NotAwaited, logger
from hotpool._observe.stats import PoolStats
from hotpool._pools.threaded import Pool
from hotpool._process.fork import after_fork
from hotpool._process.helper_thread import call_on_helper_thread
from hotpool._process.weak_registry import WeakRegistry
from hotpool._workers.stats import WorkerStats
from hotpool._workers.task_limit import TaskLimit
from hotpool.pool_core import BlockingDeque, TaskTimer, own_fast_methods

# The future, the function, its arguments, and `now_ns()` at the submission.
Task: TypeAlias = tuple[
    Future[Any] | None, Callable[..., Any], tuple[Any, ...], dict[str, Any], int
]
# Takes the pool's name, and the kind and duration of the event that a task would cause as a loan.
TaskListener: TypeAlias = Callable[[str, str, float | None], object]

_BROKEN = "A thread initializer failed, the thread pool is not usable anymore"
_SLOT_POLL = 1e-4
_wake = methodcaller("wake")
_stop = methodcaller("stop")


class TaskCounts:
    """Counts that one worker at a time writes, and so without a lock."""

    __slots__ = ("cancelled", "completed", "failed", "timer")

    def __init__(self) -> None:
        self.cancelled = self.completed = self.failed = 0
        self.timer = TaskTimer()


class Worker(threading.Thread):
    """The pooled object: a thread that is woken once for each loan."""

    def __init__(self, name: str, work: Callable[[Worker], None]) -> None:
        # An empty context, so that tasks do not see whichever request started the thread.
        run = contextvars.Context().run
        super().__init__(target=run, args=(work, self), name=name, daemon=False)
        signals: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self.wait_for_loan = signals.get  # false once the worker is to stop
        self.wake = partial(signals.put, True)
        self.stop = partial(signals.put, False)


@own_fast_methods
class WorkerThreads(Pool[Worker]):
    """What `hotpool.pools()` lists of a WorkerPool. Monitoring reaches the tasks through it."""

    __slots__ = ("group",)

    def __init__(self, group: WorkerGroup, name: str, config: PoolConfig) -> None:
        self.group = group
        super().__init__(group.create_worker, destroy=_stop, name=name, config=config)


class WorkerGroup:
    """All that the threads refer to. The WorkerPool is not part of it, so it can be dropped."""

    def __init__(
        self,
        name: str,
        config: PoolConfig,
        initialize: Callable[[], object] | None,
        task_limit: TaskLimit | None,
    ) -> None:
        self.max_workers = config.max_size or math.inf
        self.backlog: BlockingDeque[Task] = BlockingDeque()
        self.task_limit = task_limit
        self.listeners: set[TaskListener] = set()
        self._initialize = initialize
        self._broken = False
        self._numbers = itertools.count()
        self._inherited: list[Task] = []
        self._reset()
        self.pool = WorkerThreads(self, name, config)  # last, as exporters can then see the group
        _groups.add(self)
        if _exiting:
            self.close()

    def _reset(self) -> None:
        self._workers: WeakRegistry[Worker] = WeakRegistry()
        self._task_counts: list[TaskCounts] = []
        self._spare_counts: list[TaskCounts] = []

    def stats(self, threads: PoolStats) -> WorkerStats:
        queue_time, run_time = TaskTimer.combine(counts.timer for counts in self._task_counts)
        return WorkerStats(
            completed=sum(counts.completed for counts in self._task_counts),
            failed=sum(counts.failed for counts in self._task_counts),
            cancelled=sum(counts.cancelled for counts in self._task_counts),
            queue_time=queue_time,
            run_time=run_time,
            queued=len(self.backlog),
            waiting=self.task_limit.waiting if self.task_limit else 0,
            refused=self.task_limit.refused if self.task_limit else 0,
            threads=threads,
        )

    def _tell_listeners(self, kind: str, seconds: float | None = None) -> None:
        for listener in self.listeners.copy():
            try:
                listener(self.pool.name, kind, seconds)
            except Exception as error:
                self._log("a listener failed", error)

    # The submitter's side

    def enqueue(self, task: Task) -> None:
        try:
            if self.task_limit is not None:
                self.task_limit.acquire(task)
            self.backlog.append(task)
        except BaseException as error:
            if self.task_limit is not None:
                self.task_limit.release(task)
            if isinstance(error, PoolClosed):
                raise self._closed_error() from None
            if isinstance(error, PoolExhausted):
                self._tell_listeners("refusal")
            raise
        self._dispatch()

    def _closed_error(self) -> RuntimeError:
        if self._broken:
            return BrokenThreadPool(_BROKEN)
        when = "interpreter shutdown" if _exiting else "shutdown"
        return RuntimeError(f"cannot schedule new futures after {when}")

    def _dispatch(self) -> None:
        """Wake one more worker, if there is a task for it and the limit allows."""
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
                        self._drop_backlog(self._closed_error)
            except RuntimeError as error:  # the system is out of threads
                if not pool.num_active:
                    self._drop_backlog(partial(RuntimeError, *error.args))
                    raise
            return

    def apply_max_workers(self) -> None:
        """Follow the pool's new limit."""
        limit = None
        while limit != (limit := self.pool.config.max_size or math.inf):  # another may resize too
            self.max_workers = limit
            if self.task_limit is not None:
                self.task_limit.resize(limit)
        for _ in range(int(min(len(self.backlog), self.max_workers))):
            self._dispatch()

    # The worker's side

    def create_worker(self) -> Worker:
        worker = Worker(f"{self.pool.name}_{next(self._numbers)}", self._work)
        try:
            call_on_helper_thread(partial(self._start, worker))
        except BaseException:
            worker.stop()
            raise
        return worker

    def _start(self, worker: Worker) -> None:
        worker.start()
        self._workers.add(worker)

    def _work(self, worker: Worker) -> None:
        self._run_initializer()
        try:
            counts = self._spare_counts.pop()
        except IndexError:
            self._task_counts.append(counts := TaskCounts())
        while worker.wait_for_loan():
            self._run_backlog(worker, counts)
        self._spare_counts.append(counts)

    def _run_initializer(self) -> None:
        try:
            if self._initialize is not None:
                self._initialize()
        except BaseException as error:
            self._broken = True
            self.close()
            self._log("the initializer failed", error)
            self._drop_backlog(partial(_broken_by, error))

    def _run_backlog(self, worker: Worker, counts: TaskCounts) -> None:
        """One loan of a worker: run tasks until none is left or the pool has been shrunk."""
        backlog, pool = self.backlog, self.pool
        while backlog:
            try:
                self._run(backlog.popleft(0), counts)
            except BaseException as error:
                # An Empty or PoolClosed is from the backlog: another worker was quicker.
                if not isinstance(error, queue.Empty | PoolClosed):
                    self._log("could not finish a future", error)
            if pool.num_active > self.max_workers:
                break
        pool.release(worker)
        if backlog or backlog.closed:
            self._dispatch_or_close()

    def _run(self, task: Task, counts: TaskCounts) -> None:
        future, function, args, kwargs, submitted = task
        try:
            try:
                if future is not None and not future.set_running_or_notify_cancel():
                    counts.cancelled += 1
                    self._tell_listeners("cancel")
                    return
                counts.timer.start(submitted)
                try:
                    result = function(*args, **kwargs)
                finally:
                    counts.timer.stop()
                    if self.listeners:
                        queued, ran = counts.timer.latest()
                        self._tell_listeners("borrow", queued)
                        self._tell_listeners("return", ran)
                if future is None and type(result) is CoroutineType:
                    result.close()
                    raise NotAwaited("a spawned task is never awaited, so it cannot be async")
            finally:
                # Before the future ends, so that whoever sees it end can submit another.
                if self.task_limit is not None:
                    self.task_limit.release(task)
        except BaseException as error:
            counts.failed += 1
            self._fail(task, error)
            del task, future  # the traceback holds this frame, which would close a cycle
        else:
            counts.completed += 1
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
        except BaseException as failure:  # from a logging filter; it would end the thread
            with suppress(Exception):
                print(format_error(failure), file=sys.stderr)

    def _dispatch_or_close(self) -> None:
        """Leave no task without a worker, and no worker once the last task has been taken."""
        with suppress(RuntimeError):  # out of threads; the queued tasks have been failed
            self._dispatch()
        self._close_pool_if_done()

    # Ending

    def close(self) -> None:
        """Take no more tasks. It waits for nothing, so a finalizer may call it."""
        self.backlog.close()
        if self.task_limit is not None:
            self.task_limit.close()
        self._close_pool_if_done()

    def cancel_backlog(self) -> None:
        self._drop_backlog(None)

    def join(self) -> None:
        """After `close`, wait until every task has run and every thread has ended."""
        if threading.current_thread() in self._workers.members():
            raise RuntimeError("a task cannot wait for its own pool; use shutdown(wait=False)")
        while not self.pool.closed:
            # Ctrl-C may have stopped a submitter before it borrowed a worker.
            self._dispatch_or_close()
            self._join_workers()
        self.pool.close(None)
        self._join_workers()

    def _join_workers(self) -> None:
        for worker in self._workers.members():
            worker.join()

    def _close_pool_if_done(self) -> None:
        if self.backlog.closed and not self.backlog:
            self.pool._close()

    def _drop_backlog(self, make_error: Callable[[], BaseException] | None) -> None:
        """Fail the queued tasks or, given no error, cancel them."""
        for task in self.backlog.drain():
            future = task[0]
            if self.task_limit is not None:
                self.task_limit.release(task)
            if future is not None and make_error is None:
                future.cancel()
            # Also what tells `wait` and `as_completed` of a cancellation.
            if (future is None or future.set_running_or_notify_cancel()) and make_error:
                self._fail(task, make_error())
        self._close_pool_if_done()

    def reset_after_fork(self) -> None:
        # The parent runs these. They stay referenced, so that no finalizer runs in both.
        self._inherited += self.backlog.drain()
        for worker in self._workers.members():
            worker.stop()  # the thread that forked lives on in the child, as do greenlets
        self._reset()
        if self.task_limit is not None:
            self.task_limit.reset()


def _broken_by(cause: BaseException) -> BrokenThreadPool:
    error = BrokenThreadPool(_BROKEN)
    error.__cause__ = cause
    return error


_groups: WeakRegistry[WorkerGroup] = WeakRegistry()
_exiting = False


def _finish_at_exit() -> None:
    global _exiting
    _exiting = True
    groups = _groups.members()
    for group in groups:
        group.close()
    for group in groups:
        group.join()


def _reset_after_fork() -> None:
    for group in _groups.members():
        group.reset_after_fork()


call_before_joining_threads(_finish_at_exit)
after_fork(_reset_after_fork)
