"""Keeps a background job running in this process, and in every process forked from it."""

import _thread
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing import util
from queue import Empty
from typing import Generic, Protocol, TypeVar

from hotpool._observe.reports import logger
from hotpool._process.fork import after_fork
from hotpool.pool_core import BlockingDeque, start_thread

_RETRY_DELAY = 1.0


def sleep(seconds: float) -> None:
    """Unlike `time.sleep`, it never ends in the middle of a fork that is made in C."""
    with suppress(Empty):
        BlockingDeque().popleft(seconds)


class Job(Protocol):
    def step(self) -> None:
        """Wait for work, and do it."""

    def close(self) -> None:
        """Clean up, in the process that made the job. A step may be under way."""

    def close_in_child(self) -> None:
        """In a forked child, let go of what the parent still uses."""


J = TypeVar("J", bound=Job)


class PerProcess(Generic[J]):
    """At most one job at a time. Make one at import, since fork hooks cannot be removed."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._running: tuple[J, Callable[[], J]] | None = None
        self._lock = _thread.allocate_lock()
        self._stop_at_exit()
        util.register_after_fork(self, PerProcess._stop_at_exit)  # a Process clears finalizers
        after_fork(self._restart_after_fork)

    def start(self, make: Callable[[], J]) -> J:
        """Run a new job in place of the current one, which stays if `make` raises."""
        job = make()
        self._replace((job, make))
        # Thread.start() waits, which under gevent would run other greenlets inside a fork hook.
        start_thread(partial(self._run, job), "hotpool-monitor")
        return job

    def stop(self) -> None:
        self._replace(None)

    def _replace(self, new: tuple[J, Callable[[], J]] | None) -> None:
        with self._lock:
            old, self._running = self._running, new
        if old is not None:
            old[0].close()

    def _is_current(self, job: J) -> bool:
        running = self._running
        return running is not None and running[0] is job

    def _run(self, job: J) -> None:
        failing = False
        while self._is_current(job):
            try:
                job.step()
                failing = False
            except Exception:
                if not self._is_current(job):
                    return
                if not failing:
                    logger.exception("%s failed, and will keep trying", self._name)
                failing = True
                sleep(_RETRY_DELAY)

    def _stop_at_exit(self) -> None:
        # Unlike atexit, this also runs at the end of a multiprocessing.Process.
        util.Finalize(None, self.stop, exitpriority=0)

    def _restart_after_fork(self) -> None:
        self._lock = _thread.allocate_lock()
        self._stop_at_exit()
        inherited, self._running = self._running, None
        if inherited is not None:
            job, make = inherited
            job.close_in_child()
            try:
                self.start(make)
            except (OSError, RuntimeError) as error:
                logger.warning("%s could not follow a fork: %s", self._name, error)
