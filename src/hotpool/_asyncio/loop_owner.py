"""The asyncio runtime's tasks, and an async pool's tie to its event loop."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from hotpool._errors import WrongLoop

if TYPE_CHECKING:
    from hotpool._pools.asynchronous import OnLoop

T = TypeVar("T")

_EXIT_GRACE = 5.0  # how long the end of a loop waits for hooks that clean up
# A time-out must not come early. Some loops round timers down, and asyncio fires them up to one
# step of its clock too soon: 16 ms on Windows before 3.13.
_TIMER_SLACK = 0.002 + time.get_clock_info("monotonic").resolution


class _Errand(Protocol):
    def run(self) -> Coroutine[Any, Any, Any]: ...

    def finish(self, task: object = None) -> None: ...


class _Cleanup(asyncio.Task[Any]):
    """A task that `asyncio.run` waits for at its end, rather than cancels."""

    def cancel(self, msg: Any = None) -> bool:
        if self.get_loop().is_running() or self.done():
            return super().cancel(msg)
        self.get_loop().call_later(_EXIT_GRACE, super().cancel, msg)
        return True


class _Keeper(asyncio.Task[None]):
    """The task whose cancellation tells a pool that its loop is ending."""

    # The result says whether the whole loop is shutting down.
    cancellation: asyncio.Future[bool]

    def cancel(self, msg: Any = None) -> bool:
        if not self.cancellation.done():
            self.cancellation.set_result(not self.get_loop().is_running())
        return not self.done()

    def __del__(self) -> None:
        """A loop may be closed without cancelling its tasks; that is not the pool's fault."""


class Binding:
    """A pool's life on one loop. It is also the Host of the pool's chores."""

    def __init__(self, home: Home, pool: OnLoop[Any], loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.ended = False
        self._home = home
        self._pool = weakref.ref(pool, lambda _: self.dismiss())
        self._context = contextvars.Context()
        self.keeper = _Keeper(
            self._keep(), loop=loop, name=f"hotpool {pool.name!r}", context=contextvars.Context()
        )
        self.keeper.cancellation = loop.create_future()

    def probe(self) -> tuple[Callable[[], object], object]:
        """The quickest call that tells a task on the loop's thread that it runs; and its answer."""
        if sys.version_info < (3, 12):  # there, asking for the running loop is a system call
            loops_in_a_task = asyncio.tasks._current_tasks  # type: ignore[attr-defined]
            return partial(loops_in_a_task.__contains__, self.loop), True
        return asyncio._get_running_loop, self.loop

    def post(self, callback: Callable[[], object], *, urgent: bool = True) -> None:
        with suppress(RuntimeError):  # the loop is closed
            self.loop.call_soon_threadsafe(callback, context=self._context)

    def call_later(self, delay: float, callback: Callable[[], None]) -> asyncio.TimerHandle:
        return self.loop.call_later(delay, callback, context=self._context)

    def launch(self, flow: Coroutine[Any, Any, None]) -> None:
        self._home.track(asyncio.Task(flow, loop=self.loop, context=contextvars.Context()))

    def dismiss(self) -> None:
        """End without a wind-down: the pool is closed and empty, gone, or on another loop."""
        if not self.ended:
            self.ended = True
            self.post(self.keeper.cancel)

    async def _keep(self) -> None:
        if await self.keeper.cancellation and not self.ended:
            # The other cancelled tasks may still return loans, or borrow to clean up.
            others = {task for task in asyncio.all_tasks() if task.cancelling()}
            if others:
                await asyncio.wait(others)
        pool = self._pool()
        if pool is None or self.ended:
            return
        self._home.vacate(pool, self)
        await self._home.wind_down(self.loop)


class Home:
    """Which loop a pool is on, and the tasks that it has there."""

    def __init__(self) -> None:
        self.binding: Binding | None = None
        self._moving = threading.RLock()
        self._tasks: dict[asyncio.Task[Any], _Errand | None] = {}
        self._waiting_for_the_loop: deque[_Errand] = deque()

    def bind(self, pool: OnLoop[Any], to_borrow: bool) -> Binding | None:
        """Check that the running loop may use the pool. A borrow also ties the pool to it."""
        loop = asyncio._get_running_loop()
        with self._moving:
            binding = self.binding
            if binding is not None and binding.ended:
                binding = None
            if binding is not None and binding.loop is loop:
                return binding
            if loop is None or (binding is not None and binding.loop.is_running()):
                where = "outside an event loop" if loop is None else "from a second running loop"
                raise WrongLoop(
                    f"pool {pool.name!r} was used {where}; give each loop its own pool, or use "
                    "it from a task on its own. Only release_nowait works from anywhere"
                )
            if not to_borrow:
                return None
            if binding is not None:
                self.vacate(pool, binding)
            binding = self.binding = Binding(self, pool, loop)
        self._spawn_waiting()
        return binding

    def vacate(self, pool: OnLoop[Any], binding: Binding) -> None:
        """Retire the objects of a loop that is over, since no other loop can use them."""
        pool._unbind()
        pool._stop_maintenance()
        binding.dismiss()
        retiring = pool._retire()
        self.track(_Cleanup(_run(lambda: retiring), context=contextvars.Context()))
        for task in [task for task in self._tasks if task.get_loop().is_closed()]:
            errand, flow = self._tasks.pop(task), task.get_coro()
            assert inspect.iscoroutine(flow)
            unstarted = inspect.getcoroutinestate(flow) == inspect.CORO_CREATED
            flow.close()  # it can never run again, and closing frees what it holds
            if unstarted and errand is not None:
                self.spawn(errand, True)

    async def wind_down(self, loop: asyncio.AbstractEventLoop) -> None:
        deadline = loop.time() + _EXIT_GRACE
        self._spawn_waiting()
        while tasks := [task for task in self._tasks if task.get_loop() is loop]:
            overdue = loop.time() >= deadline
            for task in tasks:
                if (overdue or not isinstance(task, _Cleanup)) and not task.cancelling():
                    task.cancel()
            await asyncio.wait(tasks, timeout=max(deadline - loop.time(), 0))
            if overdue:
                return

    async def leave(self) -> None:
        """After a close, wait for the keeper to end."""
        binding = self.binding
        if (
            binding is not None
            and binding.ended
            and binding.loop is asyncio.get_running_loop()
            and not binding.keeper.cancellation.done()
        ):
            await asyncio.wait([binding.keeper])

    def track(self, task: asyncio.Task[T], errand: _Errand | None = None) -> asyncio.Task[T]:
        self._tasks[task] = errand
        task.add_done_callback(self._tasks.pop)
        return task

    def spawn(self, errand: _Errand, is_cleanup: bool) -> asyncio.Task[Any] | None:
        """Run an errand in a task. From elsewhere than the pool's loop, that happens later."""
        running = asyncio._get_running_loop()
        binding = self.binding
        if running is None or (
            binding is not None and binding.loop is not running and binding.loop.is_running()
        ):
            # Queued rather than posted, so that a loop which never runs again cannot lose it.
            self._waiting_for_the_loop.append(errand)
            self.stir()
            return None
        task = (_Cleanup if is_cleanup else asyncio.Task)(_run(errand.run), loop=running)
        task.add_done_callback(errand.finish)
        return self.track(task, errand)

    def stir(self) -> None:
        """Make the loop take a turn, from any thread."""
        if self.binding is not None:
            self.binding.post(self._spawn_waiting)

    def _spawn_waiting(self) -> None:
        with suppress(IndexError):
            for _ in range(len(self._waiting_for_the_loop)):
                self.spawn(self._waiting_for_the_loop.popleft(), True)

    @staticmethod
    def breathe() -> Awaitable[None]:
        return asyncio.sleep(0)

    @staticmethod
    async def finish(hook: Awaitable[T], seconds: float | None) -> T:
        """Await a hook for at most so long. It cannot swallow a cancellation of its caller."""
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


async def _run(flow: Callable[[], Awaitable[object]]) -> None:
    """A Python frame on top, without which `Task.print_stack` fails."""
    await flow()


async def join(task: asyncio.Task[Any]) -> None:
    await asyncio.shield(task)
