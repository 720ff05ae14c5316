"""An async context manager that is held open by a task of its own.

Task groups, cancel scopes and context variables must be left in the task that entered them, and
a pool runs `create` and `destroy` in different tasks.
"""

from __future__ import annotations

import asyncio
from contextlib import AbstractAsyncContextManager

from hotpool._asyncio.tasks import CleanupTask
from hotpool._errors import WrongLoop


class ContextTask:
    def __init__(self, context: AbstractAsyncContextManager[object]) -> None:
        self._entered: asyncio.Future[object] = asyncio.Future()
        self._leaving = asyncio.Event()
        # At the loop's end it must outlast the cancelled tasks that still use its object.
        self._task = CleanupTask(self._hold(context), name="hotpool context")

    async def _hold(self, context: AbstractAsyncContextManager[object]) -> None:
        async with context as obj:
            self._entered.set_result(obj)
            try:
                await self._leaving.wait()
            finally:
                self._leaving.set()

    def is_open(self) -> bool:
        """False once it has ended by itself, as a task group does when one of its tasks fails."""
        return not self._leaving.is_set()

    async def enter(self) -> object:
        try:
            await asyncio.wait([self._entered, self._task], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            self._leaving.set()
            if not self._entered.done():
                self._task.cancel()
            await asyncio.wait([self._task])
            raise
        return (self._entered if self._entered.done() else self._task).result()

    async def leave(self) -> None:
        if self._task.cancelled():
            return
        if not self._task.done() and self._task.get_loop() is not asyncio.get_running_loop():
            raise WrongLoop("a context cannot be left, since the loop that entered it has stopped")
        self._leaving.set()
        await self._task
