"""The threads that run maintenance for every threaded pool of the process.

One thread keeps time and never runs a hook. One worker runs the jobs, and more are started
only while all are stalled. All are daemons, and end when they have nothing to do.
"""

from __future__ import annotations

import contextvars
import heapq
import itertools
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from queue import Empty
from typing import Any

from hotpool._maintenance import clock
from hotpool._observe.reports import logger
from hotpool._process.fork import after_fork
from hotpool.pool_core import BlockingDeque, drive, start_thread

_IDLE_TIMEOUT = 0.25  # how long a thread with nothing to do stays
# While jobs are queued, the timekeeper looks at the workers this often. A stall is measured in
# looks, not seconds, because a busy GIL or machine delays the timekeeper as much as a worker.
_LOOK_INTERVAL = 0.001
_LOOKS_TO_STALL = 10
_PROMPT_LOOK = 5  # one that came on time counts as this many, since the GIL was there to be had
_START_RETRY_DELAY = 0.05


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
        self._backlog: BlockingDeque[Coroutine[Any, Any, None]] = BlockingDeque()
        self._timekeeper: dict[None, object] = {}
        self._starting = False
        self._progressed = False  # a worker has taken a job since the last look
        self._busy: set[object] = set()  # the flows that are being run
        # These belong to the timekeeper.
        self._timers: list[tuple[float, int, _Timer]] = []
        self._cancelled = 0
        self._order = itertools.count()
        self._workers = 0
        self._watching = False
        self._slept = False  # since the last look
        self._stalled_looks = 0
        self._next_batch = 1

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
        heapq.heappush(self._timers, (clock.now() + delay, next(self._order), timer))
        return timer

    def note_cancelled(self) -> None:
        self._cancelled += 1
        if self._cancelled * 2 >= len(self._timers):
            self._timers = [entry for entry in self._timers if entry[2].callback is not None]
            heapq.heapify(self._timers)
            self._cancelled = 0

    def launch(self, flow: Coroutine[Any, Any, None]) -> None:
        self._backlog.append(flow)
        self._watch_backlog()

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
        wait = self._timers[0][0] - clock.now() if self._timers else _IDLE_TIMEOUT
        if wait <= 0:
            callback = heapq.heappop(self._timers)[2].callback
        else:
            self._slept |= not self._posts
            try:
                callback = self._posts.popleft(wait)
            except Empty:
                return bool(self._timers or self._workers)
        if callback is not None:
            callback()
        return True

    def _watch_backlog(self) -> None:
        if self._backlog and not self._watching:
            self._watching = True
            self._look_again(0 if self._workers else 1)

    def _look_again(self, new_workers: int) -> None:
        started = sum(_start_thread(self._work, "hotpool-maintenance") for _ in range(new_workers))
        self._workers += started
        delay = _LOOK_INTERVAL if started == new_workers else _START_RETRY_DELAY
        self.call_later(delay, partial(self._look, clock.now() + delay))

    def _look(self, due: float) -> None:
        progressed, self._progressed = self._progressed, False
        slept, self._slept = self._slept, False
        if progressed or len(self._busy) < self._workers or not self._backlog:
            self._stalled_looks = 0
        elif slept:  # or it may have held the GIL that the workers were waiting for
            self._stalled_looks += _PROMPT_LOOK if clock.now() - due < _LOOK_INTERVAL else 1
        if not self._backlog:
            self._watching = False
            self._next_batch = 1
        elif self._stalled_looks < _LOOKS_TO_STALL:
            self._look_again(0)
        else:
            # Twice as many each time, so that a job behind n hung ones waits for log n stalls.
            batch = min(self._next_batch, len(self._backlog))
            self._next_batch = 2 * batch or 1
            self._stalled_looks = 0
            self._look_again(batch)

    def _work(self) -> None:
        with suppress(Empty):
            while self is _current:
                flow = self._backlog.popleft(_IDLE_TIMEOUT)
                self._progressed = True
                self._busy.add(flow)
                try:
                    contextvars.Context().run(drive, flow)
                except BaseException:
                    logger.exception("a maintenance pass was cut short")
                self._busy.remove(flow)
                if self._workers - len(self._busy) > 1 and not self._backlog:
                    break  # one free worker is enough
        self.post(self._worker_left, urgent=False)

    def _worker_left(self) -> None:
        self._workers -= 1
        self._watch_backlog()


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
