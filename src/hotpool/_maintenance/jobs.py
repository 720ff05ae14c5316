"""When a pool's maintenance runs. The same schedule serves threads and event loops."""

from __future__ import annotations

import math
import time
import weakref
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Protocol, TypeAlias

# Does one round of a job, and returns the seconds until the next, or None.
Work: TypeAlias = Callable[[Any], Awaitable[float | None]]

_RETRY_DELAY = 1.0


class Timer(Protocol):
    def cancel(self) -> object: ...


class Scheduler(Protocol):
    """A thread that runs callbacks one at a time, and flows beside them."""

    def post(self, callback: Callable[[], None], *, urgent: bool = True) -> None:
        """Safe from any thread or finalizer. Only an urgent callback may start a thread."""

    def call_later(self, delay: float, callback: Callable[[], None]) -> Timer: ...

    def launch(self, flow: Coroutine[Any, Any, None]) -> None: ...


class PeriodicJob:
    """One recurring job of one pool, which it holds weakly. It never runs twice at once."""

    def __init__(self, scheduler: Scheduler, pool: object, work: Work) -> None:
        self._scheduler = scheduler
        self._pool = weakref.ref(pool)
        self._work = work
        self._stopped = False
        # These belong to the scheduler's thread.
        self._due = math.inf
        self._timer: Timer | None = None
        self._running = False

    def request(self, delay: float) -> None:
        """Run within `delay` seconds."""
        due = time.monotonic() + delay
        self._scheduler.post(lambda: self._plan(due))

    def stop(self) -> None:
        self._stopped = True
        self._scheduler.post(self._cancel_timer, urgent=False)

    def _plan(self, due: float) -> None:
        if due < self._due:
            self._due = due
            self._set_timer()

    def _set_timer(self) -> None:
        self._cancel_timer()
        if self._due < math.inf and not (self._running or self._stopped):
            self._timer = self._scheduler.call_later(self._due - time.monotonic(), self._start)

    def _cancel_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _start(self) -> None:
        self._timer = None
        self._due = math.inf
        self._running = True
        self._scheduler.launch(self._run())

    async def _run(self) -> None:
        delay: float | None = None
        pool = self._pool()
        try:
            if pool is not None and not self._stopped:
                delay = _RETRY_DELAY
                delay = await self._work(pool)
        finally:
            pool = None
            self._scheduler.post(lambda: self._finish(delay))

    def _finish(self, delay: float | None) -> None:
        self._running = False
        if delay is not None:
            self._due = min(self._due, time.monotonic() + delay)
        self._set_timer()
