"""Which event loop an async pool is on, and the tasks that it has there."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import sys
import threading
import weakref
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, TypeAlias

from hotpool._asyncio import tasks
from hotpool._asyncio.tasks import CleanupTask, ShutdownWatcher, run_flow
from hotpool._cpython import running_loop_probe
from hotpool._errors import WrongLoop
from hotpool._maintenance import clock, threads
from hotpool._maintenance.jobs import Timer

# A flow to run, and what to call at its end in case it never started.
_Spawn: TypeAlias = tuple[Callable[[], Awaitable[object]], Callable[[], object] | None]


class _Pool(Protocol):
    @property
    def name(self) -> str: ...
    def _unbind(self) -> None: ...
    def _stop_maintenance(self) -> None: ...
    def _retire(self) -> Awaitable[object]: ...


class _RealTimer:
    """A timer for a loop whose clock a test has frozen. The maintenance thread keeps its time."""

    def __init__(self, binding: Binding, delay: float, callback: Callable[[], None]) -> None:
        self._callback: Callable[[], None] | None = callback
        self._timer: Timer | None = None
        self._scheduler = threads.current()
        self._scheduler.post(partial(self._set, delay, partial(binding.post, self._fire)))

    def cancel(self) -> None:
        self._callback = None
        self._scheduler.post(self._clear, urgent=False)

    def _set(self, delay: float, wake: Callable[[], None]) -> None:
        self._timer = self._scheduler.call_later(delay, wake)

    def _clear(self) -> None:
        if self._timer is not None:
            self._timer.cancel()

    def _fire(self) -> None:
        if self._callback is not None:
            self._callback()


class Binding:
    """A pool's life on one loop. It is also the Scheduler of the pool's maintenance."""

    def __init__(self, owner: LoopOwner, pool: _Pool, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.ended = False
        self._owner = owner
        self._pool = weakref.ref(pool, lambda _: self.end())
        self._context = contextvars.Context()
        self.watcher = ShutdownWatcher(
            self._watch(), loop=loop, name=f"hotpool {pool.name!r}", context=contextvars.Context()
        )
        self.watcher.cancellation = loop.create_future()

    def post(self, callback: Callable[[], object], *, urgent: bool = True) -> None:
        with suppress(RuntimeError):  # the loop is closed
            self.loop.call_soon_threadsafe(callback, context=self._context)

    def call_later(self, delay: float, callback: Callable[[], None]) -> Timer:
        if clock.is_faked():
            return _RealTimer(self, delay, callback)
        return self.loop.call_later(delay, callback, context=self._context)

    def launch(self, flow: Coroutine[Any, Any, None]) -> None:
        self._owner.track(asyncio.Task(flow, loop=self.loop, context=contextvars.Context()))

    def end(self) -> None:
        """End without a wind-down: the pool is closed and empty, gone, or on another loop."""
        if not self.ended:
            self.ended = True
            self.post(self.watcher.cancel)

    async def _watch(self) -> None:
        if await self.watcher.cancellation and not self.ended:
            # The other cancelled tasks may still return loans, or borrow to clean up.
            await tasks.cancelled_tasks_ended()
        pool = self._pool()
        if pool is not None and not self.ended:
            self._owner.leave_loop(pool, self)
            await self._owner.wind_down(self.loop)


def _is_under_trio() -> bool:
    try:
        return "trio" in sys.modules and bool(sys.modules["trio"].lowlevel.current_task())
    except RuntimeError:
        return False


class LoopOwner:
    join = staticmethod(tasks.join)
    limit = staticmethod(tasks.limit)
    yield_now = staticmethod(partial(asyncio.sleep, 0))

    def __init__(self) -> None:
        self.binding: Binding | None = None
        self._lock = threading.RLock()
        self._tasks: dict[asyncio.Task[Any], _Spawn | None] = {}
        self._for_the_loop: deque[_Spawn] = deque()

    def bind(
        self, pool: _Pool, to_borrow: bool
    ) -> tuple[asyncio.AbstractEventLoop, Callable[[], object], object] | None:
        """Check that the running loop may use the pool. A borrow also ties the pool to it."""
        loop = asyncio._get_running_loop()
        if loop is None and _is_under_trio():
            raise WrongLoop(
                f"pool {pool.name!r} was used under trio, which is not supported; "
                "async pools need asyncio, or anyio on asyncio"
            )
        with self._lock:
            old = None if self.binding is None or self.binding.ended else self.binding
            if loop is None or (old and old.loop is not loop and old.loop.is_running()):
                where = "outside an event loop" if loop is None else "from a second running loop"
                raise WrongLoop(
                    f"pool {pool.name!r} was used {where}; give each loop its own pool, or use "
                    "it from a task on its own. Only release_nowait works from anywhere"
                )
            if old is None or old.loop is not loop:
                if not to_borrow:
                    return None
                if old is not None:
                    self.leave_loop(pool, old)
                self.binding = Binding(self, pool, loop)
        self._spawn_queued()
        return loop, *running_loop_probe(loop)

    def leave_loop(self, pool: _Pool, binding: Binding) -> None:
        """Retire the objects of a loop that is over, since no other loop can use them."""
        pool._unbind()
        pool._stop_maintenance()
        binding.end()
        retiring = pool._retire()
        self.track(CleanupTask(run_flow(lambda: retiring), context=contextvars.Context()))
        for task in [task for task in self._tasks if not task.get_loop().is_running()]:
            spawn, flow = self._tasks.pop(task), task.get_coro()
            if task.done():  # its loop stopped just before it could report that
                continue
            assert inspect.iscoroutine(flow)
            unstarted = inspect.getcoroutinestate(flow) == inspect.CORO_CREATED
            task.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
            flow.close()  # its loop may never run again, and closing frees what it holds
            if unstarted and spawn is not None:
                self.spawn(*spawn, True)

    async def wind_down(self, loop: asyncio.AbstractEventLoop) -> None:
        deadline = loop.time() + tasks.EXIT_GRACE
        self._spawn_queued()
        while left := [task for task in self._tasks if task.get_loop() is loop]:
            overdue = loop.time() >= deadline
            for task in left:
                if (overdue or not isinstance(task, CleanupTask)) and not task.cancelling():
                    task.cancel()
            await asyncio.wait(left, timeout=max(deadline - loop.time(), 0))
            if overdue:
                return

    async def wait_for_watcher(self) -> None:
        """After a close, so that the pool leaves no task behind."""
        binding = self.binding
        if (
            binding is not None
            and binding.ended
            and binding.loop is asyncio.get_running_loop()
            and not binding.watcher.cancellation.done()
        ):
            await asyncio.wait([binding.watcher])

    def track(self, task: asyncio.Task[Any], spawn: _Spawn | None = None) -> asyncio.Task[Any]:
        self._tasks[task] = spawn
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.pop(task, None)

    def spawn(
        self,
        run: Callable[[], Awaitable[object]],
        abort: Callable[[], object] | None,
        cleans_up: bool,
    ) -> asyncio.Task[Any] | None:
        """Run a flow in a task. From elsewhere than the pool's loop, that happens later."""
        running = asyncio._get_running_loop()
        binding = self.binding
        if running is None or (
            binding is not None and binding.loop is not running and binding.loop.is_running()
        ):
            # Queued rather than posted, so that a loop which never runs again cannot lose it.
            self._for_the_loop.append((run, abort))
            self.wake_loop()
            return None
        task = (CleanupTask if cleans_up else asyncio.Task)(run_flow(run), loop=running)
        if abort is not None:
            task.add_done_callback(lambda _: abort())
        return self.track(task, (run, abort))

    def wake_loop(self) -> None:
        """Make the loop take a turn, from any thread."""
        if self.binding is not None:
            self.binding.post(self._spawn_queued)

    def _spawn_queued(self) -> None:
        with suppress(IndexError):
            for _ in range(len(self._for_the_loop)):
                self.spawn(*self._for_the_loop.popleft(), True)
