"""When a pool's maintenance runs. The same schedule serves threads and event loops."""

from __future__ import annotations

import math
import weakref
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import ContextVar
from functools import partial
from typing import Any, Protocol, TypeAlias

from hotpool._maintenance import clock

# Does one round of a job, and returns the seconds until the next, or None.
Work: TypeAlias = Callable[[Any], Awaitable[float | None]]

_RETRY_DELAY = 1.0
_QUICK_RUN = 0.001  # a request waits this long for a run to end, rather than start another
_MOST_RUNS = 8  # unless all of them are stalled
_STALL = 0.25
_MOST_DOUBLINGS = 5

# The job that this thread or task is running. Each run has a context of its own.
_current_job: ContextVar[PeriodicJob | None] = ContextVar("hotpool.current_job", default=None)


class Timer(Protocol):
    def cancel(self) -> object: ...


class Scheduler(Protocol):
    """A thread that runs callbacks one at a time, and flows beside them."""

    def post(self, callback: Callable[[], None], *, urgent: bool = True) -> None:
        """Safe from any thread or finalizer. Only an urgent callback may start a thread."""

    def call_later(self, delay: float, callback: Callable[[], None]) -> Timer: ...

    def launch(self, flow: Coroutine[Any, Any, None]) -> None: ...


class PeriodicJob:
    """One recurring job of one pool, which it holds weakly.

    Runs may overlap, so that a slow hook holds up only its own object. A run that has more to do
    than the hook it is starting asks for another with `request`. A job that cannot ask has
    `resume`, which is run to finish a round that has stalled.
    """

    def __init__(
        self, scheduler: Scheduler, pool: object, work: Work, resume: Work | None = None
    ) -> None:
        self._scheduler = scheduler
        self._pool = weakref.ref(pool)
        self._work = work
        self._resume = resume
        self._stopped = False
        self._last_progress = 0.0
        # These belong to the scheduler's thread.
        self._due = math.inf
        self._timer: Timer | None = None
        self._runs = 0
        self._last_start = 0.0  # infinite while a run waits for a thread: a second would not help
        self._round_runs = 0  # with `resume`: how many have set about the round that is unfinished

    def request(self, delay: float) -> None:
        """Run within `delay` seconds."""
        now = clock.now()
        if _current_job.get() is self:
            self._last_progress = now
        self._scheduler.post(partial(self._plan, now + delay))

    def stop(self) -> None:
        self._stopped = True
        self._scheduler.post(self._cancel_timer, urgent=False)

    def _plan(self, due: float) -> None:
        if due < self._due:
            self._due = due
            self._set_timer()

    def _next_start(self) -> float:
        if not self._runs:
            return self._due
        if self._round_runs:
            # Such a round shows no progress, and may only be long, so further runs come ever later.
            doublings = min(max(self._round_runs - _MOST_RUNS + 1, 0), _MOST_DOUBLINGS)
            return self._last_start + _STALL * 2.0**doublings
        if self._runs < _MOST_RUNS:
            return max(self._due, self._last_start + _QUICK_RUN)
        return max(self._due, max(self._last_start, self._last_progress) + _STALL)

    def _set_timer(self) -> None:
        self._cancel_timer()
        if (start := self._next_start()) < math.inf and not self._stopped:
            self._timer = self._scheduler.call_later(
                start - clock.now(), partial(self._start, start)
            )

    def _cancel_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _start(self, planned: float) -> None:
        self._timer = None
        if self._next_start() > planned:  # a run has made progress meanwhile
            self._set_timer()
            return
        work = self._resume if self._resume and self._round_runs else self._work
        self._round_runs += self._resume is not None
        self._due = self._last_start = math.inf
        self._runs += 1
        self._scheduler.launch(self._run(work))

    async def _run(self, work: Work) -> None:
        delay: float | None = None
        pool = self._pool()
        _current_job.set(self)
        self._scheduler.post(partial(self._note_start, clock.now()))
        try:
            if pool is not None and not self._stopped:
                delay = _RETRY_DELAY
                delay = await work(pool)
        finally:
            pool = None
            self._scheduler.post(partial(self._finish, delay))

    def _note_start(self, now: float) -> None:
        self._last_start = now
        self._set_timer()

    def _finish(self, delay: float | None) -> None:
        self._runs -= 1
        self._round_runs = 0
        if delay is not None:
            self._due = min(self._due, clock.now() + delay)
        self._set_timer()
