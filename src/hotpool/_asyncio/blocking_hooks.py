"""Running an async pool's sync `create` and `destroy` on threads, for `create_in_background`."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from queue import Empty
from types import SimpleNamespace
from typing import Any, TypeAlias

from hotpool._asyncio.tasks import CleanupTask
from hotpool._config.rules import is_async
from hotpool._observe.reports import hook_failed
from hotpool.pool_core import BlockingDeque, start_thread

_Hook: TypeAlias = Callable[..., Any]

_LOOP_CHECK_INTERVAL = 0.25  # a loop tells no one that it has closed


def with_threads(pool: Any, hooks: Mapping[str, _Hook | None]) -> dict[str, _Hook | None]:
    """The hooks to call. They look at the option each time, since `configure` may change it."""
    wrapped = dict(hooks)
    create = hooks["create"]
    if create is not None and not is_async(create):
        blocking = _BlockingHooks(pool, create, hooks["destroy"])
        wrapped["create"] = blocking.create
        for name in ("destroy", "abandon"):
            if (hook := hooks[name]) is not None and not is_async(hook):
                wrapped[name] = partial(blocking.destroy, hook)
    return wrapped


class _ThreadCall:
    """A call on a thread of its own, in a copy of the caller's context.

    With `discard`, the thread stays until the result is taken, and discards it if it never is.
    """

    def __init__(
        self, function: Callable[[], object], discard: Callable[[Any], None] | None = None
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._ended = asyncio.Event()
        self._results: list[object] = []
        self._errors: list[BaseException] = []
        self._released: BlockingDeque[None] = BlockingDeque()
        run = partial(contextvars.copy_context().run, self._run, function, discard)
        start_thread(run, "hotpool-hook")

    async def result(self) -> Any:
        await self._ended.wait()
        if self._errors:
            raise self._errors.pop()
        result = self._results.pop()
        self.release()
        return result

    def release(self) -> None:
        """The result has been taken, or never will be."""
        self._released.append(None)

    def _run(self, function: Callable[[], object], discard: Callable[[Any], None] | None) -> None:
        try:
            self._results.append(function())
        except BaseException as error:
            self._errors.append(error)
        with suppress(RuntimeError):  # the loop is closed
            self._loop.call_soon_threadsafe(self._ended.set)
        while discard is not None and self._results:
            try:
                self._released.popleft(0 if self._loop.is_closed() else _LOOP_CHECK_INTERVAL)
            except Empty:
                if not self._loop.is_closed():
                    continue
            if self._results:
                discard(self._results.pop())


class _BlockingHooks:
    def __init__(self, pool: Any, create: _Hook, destroy: _Hook | None) -> None:
        self._pool = weakref.ref(pool)  # no cycle, so that a dropped pool is closed at once
        self._create = create
        self._destroy = destroy
        self._last_seen: Any = None  # the pool's name and options, for when it has gone
        # Such a `create` is async in all but name, and its objects belong to the loop's thread.
        self._returns_awaitables = False

    def create(self, *key: object) -> Any:
        if self._uses_threads():
            return self._create_on_thread(partial(self._create, *key))
        return self._note_kind(self._create(*key))

    def destroy(self, hook: _Hook, obj: object) -> Any:
        if self._uses_threads():
            # Started now, since a loop that is ending may never run what this returns.
            try:
                return _finish(_ThreadCall(partial(hook, obj)))
            except RuntimeError:  # no loop is running here, or no thread is to be had
                pass
        return hook(obj)

    def _uses_threads(self) -> bool:
        if (pool := self._pool()) is not None:
            config = pool.config
            if self._last_seen is None or self._last_seen.config is not config:
                self._last_seen = SimpleNamespace(name=pool.name, config=config)
        return self._last_seen.config.create_in_background and not self._returns_awaitables

    def _note_kind(self, result: object) -> Any:
        # Quicker than inspect.isawaitable, which every create would pay for.
        self._returns_awaitables = hasattr(type(result), "__await__")
        return result

    async def _create_on_thread(self, create: Callable[[], object]) -> Any:
        call = _ThreadCall(create, self._destroy_without_loop)
        try:
            result = await call.result()
        except asyncio.CancelledError:
            late = CleanupTask(self._destroy_late(call))
            late.add_done_callback(lambda _: call.release())
            if (pool := self._pool()) is not None:
                pool._loop_owner().track(late)
            raise
        return await _resolve(self._note_kind(result))

    async def _destroy_late(self, call: _ThreadCall) -> None:
        """Destroy what a cancelled `create` goes on to make, whose place has been given up."""
        hook = "create"
        try:
            obj = await call.result()
            hook = "destroy"
            if inspect.iscoroutine(obj):
                obj.close()  # it has made nothing yet
            elif (destroy := self._destroy) is not None:
                await _resolve(destroy(obj) if is_async(destroy) else self.destroy(destroy, obj))
        except Exception as error:
            hook_failed(self._last_seen, hook, error)

    def _destroy_without_loop(self, obj: object) -> None:
        try:
            if inspect.iscoroutine(obj):
                obj.close()
            elif self._destroy is not None and inspect.isawaitable(end := self._destroy(obj)):
                asyncio.run(_resolve(end))
        except Exception as error:
            hook_failed(self._last_seen, "destroy", error)


async def _finish(call: _ThreadCall) -> None:
    await _resolve(await call.result())


async def _resolve(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result
