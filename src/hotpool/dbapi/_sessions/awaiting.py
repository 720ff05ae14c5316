"""What a session adds for an async driver."""

from __future__ import annotations

import inspect
from asyncio import CancelledError
from collections.abc import Callable
from typing import Any

from hotpool.dbapi._sessions.base import Session


class Awaiting(Session):
    """It comes first among the bases of an async driver's class."""

    async def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        result = function(*arguments)
        return await result if inspect.isawaitable(result) else result


class UnknownAsync(Awaiting):
    """An async driver in the shape of PEP 249, of which nothing else is known."""

    def saw_failed_block(self, conn: Any, error: BaseException) -> None:
        super().saw_failed_block(conn, error)
        if isinstance(error, CancelledError | TimeoutError):
            self.unfinished_calls += 1  # nothing shows whether a statement is still running
