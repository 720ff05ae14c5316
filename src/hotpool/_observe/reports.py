"""The messages of errors and log records.

Names appear through repr, so control characters stay text. What may hold a password does not
appear: an object is shown by its type, a key by its alias, and an error by its type and codes.
"""

from __future__ import annotations

import logging
import warnings
from typing import Any, Protocol

from hotpool._errors import BorrowCancelled, NotBorrowed, PoolError, ValidationFailed
from hotpool._observe.labels import printable, show_key, with_article
from hotpool._observe.redaction import format_frames, name_of_type, redact
from hotpool._observe.stats import Frame, ObjectInfo, site_of

logger = logging.getLogger("hotpool")
logger.addFilter(redact)


class PoolView(Protocol):
    """What a message needs of a pool. Its config is a PoolConfig, which lies in a higher layer."""

    @property
    def name(self) -> str: ...
    @property
    def config(self) -> Any: ...


class NotAwaited(TypeError):
    """A function was async where nothing awaits. A class of ours, so that logs show the text."""


_MOST_EXCEPTION_TYPES = 32  # that are logged for one pool; a program may make types without end
_RETURNED_NONE = (
    "returned None, which fails the object. It must return True for one that is sound, "
    "even if it raises for one that is not"
)
_OBSTACLES = {
    "paused": "",
    "hook": "It was waiting for create, activate or validate",
    "reserved": "The slots that are left are for a priority above 0 (reserved={0.reserved})",
    "max_size": "The limit in the way is max_size",
    "max_size_per_key": "The limit in the way is max_size_per_key",
    "max_creating": "The limit in the way is max_creating={0.max_creating}, which all keys share",
    "budget": "The limit in the way is its budget, {1}",
    "create": "Create is failing",
}
_PROBLEMS = {
    "timeout": "had nothing to lend after {1:.3f} s",
    "shed": "is overloaded, and had nothing to lend after {1:.3f} s (target_wait={0.target_wait})",
    "queue_full": "has nothing to lend, and its queue is full (max_waiters={0.max_waiters})",
    "refused": "has nothing to lend without waiting (timeout=0)",
}


def describe_shortage(
    name: str,
    config: Any,
    keys: tuple[object, ...],
    problem: str,
    waited: float,
    obstacle: str,
    budget: str | None,
    counts: tuple[int, int, int, int, int],
    oldest_loan: float | None,
    oldest_stack: tuple[Frame, ...],
) -> str:
    active, idle, creating, waiting, own_loans = counts
    subject = f"pool {name!r}"
    limits = f"max_size={config.max_size}"
    for key in keys:
        subject += f" (key {show_key(key, config.show_keys)})"
        limits += f", max_size_per_key={config.max_size_per_key}"
    if obstacle == "paused":
        subject += " is paused and"
    text = (
        f"{subject} {_PROBLEMS[problem].format(config, waited)}: {active} active, {idle} idle, "
        f"{creating} being created, {waiting} waiting; {limits}"
    )
    if oldest_loan is not None:
        site = site_of(oldest_stack)
        where = f"at {site}" if site else "(track_borrows=True would show where)"
        text += f"; the oldest loan was taken {oldest_loan:.3f} s ago {where}"
    nested = f"The caller itself holds {own_loans} of the loans, so this borrow is nested"
    sentences = [text, _OBSTACLES[obstacle].format(config, budget), nested if own_loans else ""]
    return ". ".join(filter(None, sentences))


def cancelled(pool: PoolView) -> BorrowCancelled:
    return BorrowCancelled(f"the borrow from pool {pool.name!r} was cancelled by its token")


def validation_failed(pool: PoolView, attempts: int, hook: str, by_none: bool) -> ValidationFailed:
    return ValidationFailed(
        f"pool {pool.name!r} gave up after {attempts} object(s) in a row failed their checks, "
        f"the last in {hook}" + (f", which {_RETURNED_NONE}" if by_none else "")
    )


def makes_contexts() -> TypeError:
    return TypeError(
        "create makes a context manager with @contextmanager or @asynccontextmanager, which the "
        "pool would lend without entering it; use Factory.from_context(function) as the factory"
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


def _is_new(reported: set[str], subject: str) -> bool:
    if subject in reported:
        return False
    reported.add(subject)
    return True


def validate_returned_none(pool: PoolView, reported: set[str]) -> None:
    if _is_new(reported, "validate returned None"):
        logger.warning("pool %r: validate %s. This is logged once", pool.name, _RETURNED_NONE)


def destroyed_by_exception(pool: PoolView, reported: set[str], kind: type[BaseException]) -> None:
    if issubclass(kind, KeyboardInterrupt | SystemExit):  # the program is ending
        return
    if len(reported) < _MOST_EXCEPTION_TYPES and _is_new(reported, name := name_of_type(kind)):
        logger.warning(
            "pool %r: an object is destroyed because %s left its `with` block. If that exception "
            "leaves objects sound, name it in keep_on. This is logged once for each type",
            pool.name,
            printable(name),
        )


def closed_with_loans(pool: PoolView, reported: set[str], count: int, oldest: ObjectInfo) -> None:
    if _is_new(reported, "closed with loans"):
        problem = f"was closed with {count} loan(s) still out; the oldest is of"
        _warn_of_resource(pool, problem, oldest)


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
        _warn_of_resource(pool, "had a lease dropped without a release, on", info)


def _warn_of_resource(pool: PoolView, problem: str, info: ObjectInfo) -> None:
    site = info.borrow_site
    where = f"borrowed at {site}" if site else "(track_borrows=True would show who borrowed it)"
    message = f"pool {pool.name!r} {problem} {with_article(info.type)} {where}"
    warnings.warn(printable(message), ResourceWarning, stacklevel=3)


def _warn(pool: PoolView, info: ObjectInfo, problem: str) -> None:
    key = "" if info.key is None else f" for key {show_key(info.key, pool.config.show_keys)}"
    if info.borrow_stack:
        where = f"It was borrowed at {info.borrow_site}:\n{format_frames(info.borrow_stack)}"
    else:
        where = "Set track_borrows=True to see where it was borrowed."
    logger.warning("pool %r: %s%s %s. %s", pool.name, with_article(info.type), key, problem, where)
