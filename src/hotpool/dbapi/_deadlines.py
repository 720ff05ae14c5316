"""Two ways to end a blocking driver's call on time, even if the server never answers."""

from __future__ import annotations

import _thread
import contextvars
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self, TypeVar

from hotpool._maintenance import threads
from hotpool._process.fork import after_fork

T = TypeVar("T")

_TICK = 0.1  # how late a deadline may be noticed


def _timed_out(seconds: float) -> TimeoutError:
    return TimeoutError(f"the database did not answer within {seconds:.3f} s")


class DriverSocket:
    """A socket that a driver owns. Shutting it down ends any call that waits on it."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._status = os.fstat(descriptor)

    @classmethod
    def find(cls, descriptor: Callable[[], int]) -> Self | None:
        """None if the driver does not show its socket, or on Windows, which cannot identify one."""
        try:
            return cls(descriptor())
        except (AttributeError, OSError, TypeError):
            return None

    def call(self, seconds: float, function: Callable[..., T], *arguments: Any) -> T:
        """Call the function on this thread. Raises TimeoutError if the socket had to be shut."""
        try:
            _watchdog.watch(self, seconds)
            result = function(*arguments)
        except Exception as error:
            if _watchdog.forget(self):
                raise
            raise _timed_out(seconds) from error
        except BaseException:
            _watchdog.forget(self)
            raise
        if not _watchdog.forget(self):
            raise _timed_out(seconds)
        return result

    def shut_down(self) -> None:
        # The driver may have closed the descriptor, and another file may have its number by now.
        with suppress(OSError):
            copy = os.dup(self._descriptor)
            try:
                if os.path.samestat(os.fstat(copy), self._status):
                    with socket.socket(fileno=os.dup(copy)) as same:
                        same.shutdown(socket.SHUT_RDWR)
            finally:
                os.close(copy)


class _Watchdog:
    """Shuts down the sockets whose calls are overdue. One timer serves all the calls of a tick."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._deadlines: dict[DriverSocket, float] = {}
        self._timer_due = 0.0

    def watch(self, watched: DriverSocket, seconds: float) -> None:
        self._deadlines[watched] = time.monotonic() + seconds
        self._set_timer()

    def forget(self, watched: DriverSocket) -> bool:
        """True for just one of the caller and the timer, so a late answer cannot hide a cut."""
        return self._deadlines.pop(watched, None) is not None

    def _set_timer(self) -> None:
        now = time.monotonic()
        if now >= self._timer_due:
            scheduler = threads.current()
            scheduler.post(lambda: scheduler.call_later(_TICK, self._check))  # type: ignore[arg-type]
            self._timer_due = now + _TICK

    def _check(self) -> None:
        now = time.monotonic()
        for watched, deadline in self._deadlines.copy().items():
            if deadline <= now and self.forget(watched):
                watched.shut_down()
        if self._deadlines:
            self._set_timer()


_watchdog = _Watchdog()
after_fork(_watchdog.clear)


class ThreadedCheck:
    """Runs a check on a helper thread, which is left behind if it hangs. No driver may be closed
    while a thread is in it, so whichever is last, the check or `close`, closes the connection."""

    def __init__(self, check: Callable[[], bool], close: Callable[[], object]) -> None:
        self._check = check
        self._close = close
        self._in_driver = threading.Lock()
        self._ended = threading.Lock()
        self._doomed = False
        self._outcome: list[bool | BaseException] = []

    def run(self, seconds: float) -> bool:
        """The check's result. Raises what the check raised, or TimeoutError."""
        self._ended.acquire()
        # Not a Thread, whose `start` waits in Python code that an interrupt can leave half done.
        _thread.start_new_thread(contextvars.copy_context().run, (self._help,))
        if not self._ended.acquire(timeout=min(seconds, threading.TIMEOUT_MAX)):
            raise _timed_out(seconds)
        if isinstance(self._outcome[0], bool):
            return self._outcome[0]
        raise self._outcome.pop()  # type: ignore[misc]

    def close(self) -> None:
        """Close the connection: now, or as soon as the check lets go of it."""
        self._doomed = True
        self._close_if_free()

    def _help(self) -> None:
        if not self._in_driver.acquire(blocking=False):
            return
        try:
            self._outcome.append(self._check())
        except BaseException as error:
            self._outcome.append(error)
        self._in_driver.release()
        self._ended.release()
        if self._doomed:
            self._outcome[:] = [False]  # an error's traceback would hold this frame in a cycle
            with suppress(Exception):  # its failure has been reported already
                self._close_if_free()

    def _close_if_free(self) -> None:
        if self._in_driver.acquire(blocking=False):
            self._close()
