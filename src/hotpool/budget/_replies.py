"""How a share gets from the agent's thread to the thread or task that asked for it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from queue import Empty
from typing import Protocol

from hotpool._errors import PoolClosed
from hotpool.pool_core import BlockingDeque


class Share:
    """What one object has taken from a budget."""

    __slots__ = ("_unpaid",)

    def __init__(self, repay: Callable[[], None]) -> None:
        self._unpaid = [repay]

    def repay(self) -> None:
        """Safe on any thread and in a finalizer. Only the first call counts."""
        try:
            repay = self._unpaid.pop()
        except IndexError:
            return
        repay()

    __del__ = repay


class Reply(Protocol):
    def send(self, share: Share | None) -> None:
        """A share that comes too late is dropped, which repays it."""


class ThreadReply:
    def __init__(self) -> None:
        self._box: BlockingDeque[Share | None] = BlockingDeque()

    def send(self, share: Share | None) -> None:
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


class TaskReply(ThreadReply):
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
