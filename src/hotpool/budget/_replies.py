"""How a share gets from the agent's thread to the thread or task that asked for it."""

from __future__ import annotations

from contextlib import suppress
from queue import Empty

from hotpool._errors import PoolClosed
from hotpool.budget._shares import Share
from hotpool.pool_core import BlockingDeque


class Reply:
    """For a thread, whose `receive` blocks and never suspends."""

    def __init__(self) -> None:
        self._box: BlockingDeque[Share | None] = BlockingDeque()

    @property
    def is_awaited(self) -> bool:
        return not self._box.closed

    def send(self, share: Share | None) -> None:
        """A share that comes too late is dropped, which repays it."""
        with suppress(PoolClosed):
            self._box.append(share)

    async def receive(self, timeout: float) -> Share | None:
        try:
            return self._box.popleft(timeout)
        except Empty:
            raise TimeoutError from None

    def close(self) -> None:
        """Now, since a traceback may keep this reply alive for long."""
        self._box.close()
        with suppress(PoolClosed):
            self._box.popleft(0)


class TaskReply(Reply):
    def __init__(self) -> None:
        import asyncio

        super().__init__()
        self._loop = asyncio.get_running_loop()
        self._sent = asyncio.Event()

    def send(self, share: Share | None) -> None:
        super().send(share)
        with suppress(RuntimeError):  # the loop is closed
            self._loop.call_soon_threadsafe(self._sent.set)

    async def receive(self, timeout: float) -> Share | None:
        timer = self._loop.call_later(timeout, self._sent.set)
        try:
            await self._sent.wait()
        finally:
            timer.cancel()
        return await super().receive(0)
