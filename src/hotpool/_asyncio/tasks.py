"""The kinds of task that a pool runs, and awaiting hooks."""

from __future__ import annotations

import asyncio
import sys
import time
import weakref
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

EXIT_GRACE = 5.0  # how long the end of a loop waits for hooks that clean up
# A time-out must not come early. Some loops round timers down, and asyncio fires them up to one
# step of its clock too soon: 16 ms on Windows before 3.13.
_TIMER_SLACK = 0.002 + time.get_clock_info("monotonic").resolution

# For each loop that is ending, by its id. The pools that await one keep it here.
_shared_waits: weakref.WeakValueDictionary[int, asyncio.Task[Any]] = weakref.WeakValueDictionary()


class CleanupTask(asyncio.Task[Any]):
    """A task that `asyncio.run` waits for at its end, rather than cancels."""

    def cancel(self, msg: Any = None) -> bool:
        if self.get_loop().is_running() or self.done():
            return super().cancel(msg)
        self.get_loop().call_later(EXIT_GRACE, super().cancel, msg)
        return True


class ShutdownWatcher(asyncio.Task[None]):
    """The task whose cancellation tells a pool that its loop is ending."""

    # The result says whether the whole loop is shutting down.
    cancellation: asyncio.Future[bool]

    def cancel(self, msg: Any = None) -> bool:
        if not self.cancellation.done():
            self.cancellation.set_result(not self.get_loop().is_running())
        return not self.done()

    def __del__(self) -> None:
        """A loop may be closed without cancelling its tasks; that is not the pool's fault."""


async def cancelled_tasks_ended() -> None:
    """Wait for the tasks that are being cancelled. All the pools of a loop share one search."""
    loop = asyncio.get_running_loop()
    wait = _shared_waits.get(id(loop))
    if wait is None or wait.done():
        cancelled = [task for task in asyncio.all_tasks() if task.cancelling()]
        flow = asyncio.wait(cancelled) if cancelled else asyncio.sleep(0)
        wait = _shared_waits[id(loop)] = asyncio.Task(flow, loop=loop)
    with suppress(asyncio.CancelledError):  # the shared task's, by code that cancels every task
        await wait


async def run_flow(run: Callable[[], Awaitable[object]]) -> None:
    """A Python frame on top, without which `Task.print_stack` fails."""
    await run()


async def join(task: asyncio.Task[Any]) -> None:
    """Wait for a task, which goes on if the caller is cancelled."""
    await asyncio.shield(task)


async def limit(hook: Awaitable[T], seconds: float | None) -> T:
    """Await a hook for at most so long. It cannot swallow a cancellation of its task."""
    task = asyncio.current_task()
    assert task is not None
    cancellations = task.cancelling()
    try:
        async with asyncio.timeout(None if seconds is None else seconds + _TIMER_SLACK):
            result = await hook
    except Exception as error:
        if task.cancelling() > cancellations:
            if sys.version_info >= (3, 13) or not isinstance(error, ExceptionGroup):
                raise asyncio.CancelledError from None
            task.uncancel()  # a TaskGroup whose child failed left its own request behind
        raise
    if task.cancelling() > cancellations:
        raise asyncio.CancelledError
    return result
