"""The messages of errors and log records.

Names appear through repr, so control characters stay text. What may hold a password does not
appear: an object is shown by its type, a key by its alias, and an error by its type and codes.
"""

from __future__ import annotations

import logging
from typing import Any, Protocol

from hotpool._errors import (
    BorrowCancelled,
    NotBorrowed,
    PoolError,
    PoolExhausted,
    PoolTimeout,
    ValidationFailed,
)
from hotpool._observe.labels import show_key, with_article
from hotpool._observe.redaction import format_frames, redact
from hotpool._observe.stats import ObjectInfo

logger = logging.getLogger("hotpool")
logger.addFilter(redact)


class PoolView(Protocol):
    """What a message needs of a pool. Its config is a PoolConfig, which lies in a higher layer."""

    @property
    def name(self) -> str: ...
    @property
    def paused(self) -> bool: ...
    @property
    def config(self) -> Any: ...


class NotAwaited(TypeError):
    """A function was async where nothing awaits. A class of ours, so that logs show the text."""


def exhausted(
    pool: PoolView,
    waited: float | None,
    queue_full: bool,
    shortage: tuple[tuple[object, ...], int, int, int, int, list[ObjectInfo]],
) -> PoolExhausted:
    keys, active, idle, creating, waiting, loans = shortage
    config = pool.config
    subject = f"pool {pool.name!r}"
    limits = f"max_size={config.max_size}"
    for key in keys:
        subject += f" (key {show_key(key, config.show_keys)})"
        limits += f", max_size_per_key={config.max_size_per_key}"
    if waited is not None:
        problem = f"had nothing to lend after {waited:.3f} s"
    elif queue_full:
        problem = f"has nothing to lend, and its queue is full (max_waiters={config.max_waiters})"
    else:
        problem = "has nothing to lend without waiting (timeout=0)"
    text = (
        f"{subject} {'is paused and ' if pool.paused else ''}{problem}: {active} active, "
        f"{idle} idle, {creating} being created, {waiting} waiting; {limits}"
    )
    for oldest in loans:
        site = oldest.borrow_site
        where = f"at {site}" if site else "(track_borrows=True would show where)"
        text += f"; the oldest loan was taken {oldest.hold_time:.3f} s ago {where}"
    return PoolExhausted(text) if waited is None else PoolTimeout(text)


def cancelled(pool: PoolView) -> BorrowCancelled:
    return BorrowCancelled(f"the borrow from pool {pool.name!r} was cancelled by its token")


def validation_failed(pool: PoolView, attempts: int, hook: str) -> ValidationFailed:
    return ValidationFailed(
        f"pool {pool.name!r} gave up after {attempts} object(s) in a row failed their checks, "
        f"the last in {hook}"
    )


def already_pooled(pool: PoolView, obj: object) -> PoolError:
    return PoolError(
        f"create returned an object ({type(obj).__name__}) that pool {pool.name!r} already holds; "
        "it must return a new object each time"
    )


def not_borrowed(pool: PoolView, obj: object, is_pooled: bool, is_leased: bool) -> NotBorrowed:
    if is_leased:
        cause = "is held by a lease, which gives it back itself"
    elif is_pooled:
        cause = "is not on loan to this caller: it was already returned"
    else:
        cause = "is not in the pool: it was never borrowed from it, or was destroyed or detached"
    return NotBorrowed(f"pool {pool.name!r}: this {type(obj).__name__} {cause}")


def hook_failed(pool: PoolView, source: str, error: BaseException) -> None:
    extra = {"show_errors": pool.config.show_errors}
    logger.warning("pool %r: %s raised %s", pool.name, source, error, exc_info=error, extra=extra)


def leaking(pool: PoolView, info: ObjectInfo) -> None:
    _warn(pool, info, f"has been on loan, unused, for {info.unused_time:.3f} s: a possible leak")


def taken_back(pool: PoolView, info: ObjectInfo, unreachable: bool) -> None:
    if unreachable:
        _warn(pool, info, "was never returned and is unreachable, so it was taken back")
    else:
        _warn(pool, info, f"was unused for {info.unused_time:.3f} s, so it is taken as abandoned")


def lease_dropped(pool: PoolView, info: ObjectInfo | None, detached: bool) -> None:
    if info is not None:
        result = "it will be destroyed once it is out of use" if detached else "it stays in the set"
        _warn(pool, info, f"had its lease dropped without a release; {result}")


def _warn(pool: PoolView, info: ObjectInfo, problem: str) -> None:
    key = "" if info.key is None else f" for key {show_key(info.key, pool.config.show_keys)}"
    if info.borrow_stack:
        where = f"It was borrowed at {info.borrow_site}:\n{format_frames(info.borrow_stack)}"
    else:
        where = "Set track_borrows=True to see where it was borrowed."
    logger.warning("pool %r: %s%s %s. %s", pool.name, with_article(info.type), key, problem, where)
