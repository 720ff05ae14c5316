"""A loan that is used on a thread. A thread cannot be cancelled, so it may outlast its caller."""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

from hotpool._config.rules import is_async
from hotpool._observe.labels import with_article
from hotpool._observe.reports import PoolView, hook_failed
from hotpool.pool_core import AsyncLease

R = TypeVar("R")


async def run_in_thread(
    pool: PoolView,
    lease: AsyncLease[Any],
    function: Callable[..., R],
    args: tuple[object, ...],
    kwargs: Mapping[str, object],
) -> R:
    if not callable(function) or is_async(function):
        kind = "coroutine function" if callable(function) else type(function).__name__
        raise TypeError(
            "run_in_thread needs a function that is not async, after the key if the pool is keyed; "
            f"got {with_article(kind)}"
        )
    if not isinstance(lease, AsyncLease):  # a subclass has its own, as AsyncConnectionPool does
        raise TypeError(f"the loans of {type(pool).__name__} cannot be used on a thread")
    # The executor's own future would count as done once cancelled, while its thread still ran.
    outcome: Future[R] = Future()
    obj = await lease.__aenter__()
    try:
        call = partial(contextvars.copy_context().run, function, obj, *args, **kwargs)
        await asyncio.get_running_loop().run_in_executor(None, _run, outcome, call)
    except BaseException:
        outcome.cancel()  # works only if the call has not begun
        outcome.add_done_callback(partial(_end_without_caller, pool, lease))
        raise
    error = outcome.exception()
    try:
        await lease.__aexit__(None if error is None else type(error), error, None)
        return outcome.result()
    finally:
        del outcome, error  # or the error's traceback would hold the error, in a cycle


def _run(outcome: Future[R], call: Callable[[], R]) -> None:
    if outcome.set_running_or_notify_cancel():
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)
            del outcome


def _end_without_caller(pool: PoolView, lease: AsyncLease[Any], outcome: Future[Any]) -> None:
    error = None if outcome.cancelled() else outcome.exception()
    lease._exit_nowait(error)
    if error is not None:
        hook_failed(pool, "the function of a cancelled run_in_thread", error)
