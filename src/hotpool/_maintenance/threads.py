"""The threads that run maintenance for every threaded pool of the process.

One thread keeps time and never runs a hook. One worker runs the jobs, and another is started
only while jobs are kept waiting. All are daemons, and end when they have nothing to do.
"""

from __future__ import annotations

import contextvars
import heapq
import itertools
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from queue import Empty
from typing import Any

from hotpool._observe.reports import logger
from hotpool._process.fork import after_fork
from hotpool.pool_core import BlockingDeque, drive, start_thread

_IDLE_TIMEOUT = 0.25  # how long a thread with nothing to do stays
_STALL = 0.05  # with jobs queued and none started for this long, a hook is hanging
_LONGEST_BACKLOG = 0.5


class _Timer:
    __slots__ = ("_scheduler", "callback")

    def __init__(self, scheduler: ThreadScheduler, callback: Callable[[], None]) -> None:
        self._scheduler = scheduler
        self.callback: Callable[[], None] | None = callback

    def cancel(self) -> None:
        self.callback = None
        self._scheduler.note_cancelled()


class ThreadScheduler:
    def __init__(self) -> None:
        # These deques need no Python lock, so a finalizer or a signal handler may append.
        self._posts: BlockingDeque[Callable[[], None]] = BlockingDeque()
        self._backlog: BlockingDeque[tuple[float, Coroutine[Any, Any, None]]] = BlockingDeque()
        self._timekeeper: dict[None, object] = {}
        self._starting = False
        self._last_start = 0.0
        # These belong to the timekeeper.
        self._timers: list[tuple[float, int, _Timer]] = []
        self._cancelled = 0
        self._order = itertools.count()
        self._workers = 0
        self._watching = False

    def post(self, callback: Callable[[], None], *, urgent: bool = True) -> None:
        self._posts.append(callback)
        if urgent and not (self._timekeeper or self._starting):
            try:
                self._starting = True
                if not _start_thread(self._keep_time, "hotpool-evictor"):
                    self._starting = False
            except BaseException:
                self._starting = False
                raise

    def call_later(self, delay: float, callback: Callable[[], None]) -> _Timer:
        timer = _Timer(self, callback)
        heapq.heappush(self._timers, (time.monotonic() + delay, next(self._order), timer))
        return timer

    def note_cancelled(self) -> None:
        self._cancelled += 1
        if self._cancelled * 2 >= len(self._timers):
            self._timers = [entry for entry in self._timers if entry[2].callback is not None]
            heapq.heapify(self._timers)
            self._cancelled = 0

    def launch(self, flow: Coroutine[Any, Any, None]) -> None:
        self._backlog.append((time.monotonic(), flow))
        self._start_worker_if_needed()

    def _keep_time(self) -> None:
        # The thread claims the job itself, so an interrupted or doubled start does no harm.
        me = object()
        self._timekeeper.setdefault(None, me)
        self._starting = False
        while self._timekeeper.setdefault(None, me) is me:
            try:
                while self is _current and self._step():
                    pass
            finally:
                self._timekeeper.clear()
            if self is not _current or not self._posts:  # the first: a greenlet outlived a fork
                return

    def _step(self) -> bool:
        """Run one callback, or wait for one. False when there is nothing left to wait for."""
        while self._timers and self._timers[0][2].callback is None:
            heapq.heappop(self._timers)  # or the thread would stay for a cancelled timer
        wait = self._timers[0][0] - time.monotonic() if self._timers else _IDLE_TIMEOUT
        if wait <= 0:
            callback = heapq.heappop(self._timers)[2].callback
        else:
            try:
                callback = self._posts.popleft(wait)
            except Empty:
                return bool(self._timers or self._workers)
        if callback is not None:
            callback()
        return True

    def _start_worker_if_needed(self) -> None:
        try:
            waiting_since = self._backlog.peekleft()[0]
        except Empty:
            return
        now = time.monotonic()
        if (
            not self._workers
            or now - max(self._last_start, waiting_since) > _STALL
            or (now - waiting_since > _LONGEST_BACKLOG and not self._watching)
        ):
            self._last_start = now
            self._workers += _start_thread(self._work, "hotpool-maintenance")
        if not self._watching:
            self._watching = True
            self.call_later(_STALL, self._watch)

    def _watch(self) -> None:
        self._watching = False
        self._start_worker_if_needed()

    def _work(self) -> None:
        with suppress(Empty):
            while self is _current:
                flow = self._backlog.popleft(_IDLE_TIMEOUT)[1]
                self._last_start = time.monotonic()
                try:
                    drive(flow)
                except BaseException:
                    logger.exception("a maintenance pass was cut short")
                if self._workers > 1 and not self._backlog:
                    break
        self.post(self._worker_left, urgent=False)

    def _worker_left(self) -> None:
        self._workers -= 1
        self._start_worker_if_needed()


def _start_thread(target: Callable[[], None], name: str) -> bool:
    # An empty context, so that hooks do not see whichever request happened to come first.
    try:
        start_thread(partial(contextvars.Context().run, target), name)
    except RuntimeError as error:  # at interpreter exit, or out of threads
        logger.debug("could not start %s: %r", name, error)
        return False
    return True


_current = ThreadScheduler()


def current() -> ThreadScheduler:
    return _current


def _forget_parents_threads() -> None:
    global _current
    _current = ThreadScheduler()


after_fork(_forget_parents_threads)
