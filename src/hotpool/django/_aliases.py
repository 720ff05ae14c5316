"""The pool of each alias, which lasts for as long as the alias's settings stay the same."""

from __future__ import annotations

import _thread
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from hotpool import PoolClosed
from hotpool._process.fork import after_fork
from hotpool.dbapi import ConnectionPool


class _Entry(NamedTuple):
    settings: object
    pool: ConnectionPool[Any]


_entries: dict[str, _Entry] = {}
_lock = _thread.allocate_lock()


def _renew_lock() -> None:
    global _lock
    _lock = _thread.allocate_lock()


after_fork(_renew_lock)


def has_pool(alias: str) -> bool:
    return alias in _entries


def pool_for(
    alias: str, settings: object, build: Callable[[Any], ConnectionPool[Any]]
) -> ConnectionPool[Any]:
    """The alias's pool, or a new one in its place, built from a copy of `settings`."""
    while True:
        old = _entries.get(alias)
        if old is not None and old.settings == settings and not old.pool.closed:
            return old.pool
        new = _Entry(_copy(settings), build(_copy(settings)))
        with _lock:
            if is_first := _entries.get(alias) is old:
                _entries[alias] = new
        if is_first:
            _drain(old)
            return new.pool
        new.pool.close()


def drop_pool(alias: str) -> None:
    with _lock:
        old = _entries.pop(alias, None)
    _drain(old)


def drop_pools() -> None:
    for alias in list(_entries):
        drop_pool(alias)


def _drain(entry: _Entry | None) -> None:
    # `close` would fail the borrowers that are waiting. The pool goes with its last loan.
    if entry is not None:
        with suppress(PoolClosed):
            entry.pool.configure(min_idle=0, max_idle=0, min_idle_time=0)
            entry.pool.clear()


def _copy(value: Any) -> Any:
    """Only the containers: a deep copy of an SSL context, say, would fail or be unequal."""
    if isinstance(value, dict):
        return {key: _copy(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_copy, value))
    return value
