"""Back-pressure for a WorkerPool: a limit on its unfinished tasks."""

from __future__ import annotations

import threading

from hotpool._errors import PoolExhausted, PoolTimeout


class TaskLimit:
    """Counts each task from its submission until its function returns, and makes others wait."""

    def __init__(self, name: str, max_workers: float, max_queued: int, timeout: float | None):
        self._name = name
        self._max_workers = max_workers
        self._max_queued = max_queued
        self._timeout = None if timeout is None else min(timeout, threading.TIMEOUT_MAX)
        self._closed = False
        self.reset()

    def reset(self) -> None:
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._unfinished: set[int] = set()  # not a count, so that a second release is harmless
        self.waiting = 0
        self.refused = 0

    def acquire(self, task: object) -> None:
        with self._lock:
            if not self._may_proceed():
                self._wait()
            self._unfinished.add(id(task))

    def release(self, task: object) -> None:
        self._unfinished.discard(id(task))
        if self.waiting:
            with self._lock:
                self._changed.notify()

    def resize(self, max_workers: float) -> None:
        with self._lock:
            self._max_workers = max_workers
            self._changed.notify_all()

    def close(self) -> None:
        """Stop making submitters wait. The closed backlog then refuses their tasks."""
        with self._lock:
            self._closed = True
            self._changed.notify_all()

    def _may_proceed(self) -> bool:
        return len(self._unfinished) < self._max_workers + self._max_queued or self._closed

    def _wait(self) -> None:
        self.waiting += 1
        try:
            if self._changed.wait_for(self._may_proceed, self._timeout):
                return
        except BaseException:
            self._changed.notify()  # pass on the wake-up, in case this thread had one
            raise
        finally:
            self.waiting -= 1
        self.refused += 1
        subject = f"worker pool {self._name!r}"
        counts = (
            f"{len(self._unfinished)} unfinished tasks; "
            f"max_workers={self._max_workers}, max_queued={self._max_queued}"
        )
        if self._timeout:
            raise PoolTimeout(f"{subject} was still full after {self._timeout:g} s: {counts}")
        raise PoolExhausted(f"{subject} is full, and may not wait (timeout=0): {counts}")
