"""A pool pickles as its recipe, and unpickles to one shared pool in each process.

Unpickling takes two steps, `find_pool` and `follow_recipe`, so that a recipe may refer to its own
pool. A pickle only passes between processes of one release.
"""

from __future__ import annotations

import os
import threading
import time
import uuid
import weakref
from typing import Any, TypeAlias

from hotpool._config.kinds import PoolKind
from hotpool._config.options import PoolConfig
from hotpool._errors import PoolError
from hotpool._pools.base import BasePool
from hotpool._pools.factory import Hooks
from hotpool._process.fork import after_fork

# The token, hooks, name and options, and the attributes of a subclass
Recipe: TypeAlias = tuple[str, Hooks, str, PoolConfig, Any]

_SHORTEST_STAY = 60.0  # a pool that has only just arrived may be empty because it is yet to be used

_lock = threading.RLock()
_known: weakref.WeakValueDictionary[str, BasePool[Any]] = weakref.WeakValueDictionary()
# Pools from other processes, and when each last arrived. Held so that they outlast their tasks.
_guests: dict[str, tuple[BasePool[Any], float]] = {}


def reduce_pool(pool: BasePool[Any]) -> tuple[Any, ...]:
    config = pool.config
    state = pool._state
    if PoolKind.FIXED in state.kind:
        raise TypeError(
            f"pool {pool.name!r} is a fixed set, which cannot be pickled: "
            "each process would lend the same objects"
        )
    with _lock:
        if not state.identity:
            state.identity.update(token=uuid.uuid4().hex, home=str(os.getpid()))
        token = state.identity["token"]
        _known.setdefault(token, pool)
    recipe: Recipe = (token, state.hooks, pool.name, config, pool.__getstate__())
    return find_pool, (token, type(pool)), recipe, None, None, follow_recipe


def find_pool(token: str, cls: type[BasePool[Any]]) -> BasePool[Any]:
    with _lock:
        pool = _known.get(token)
        # One task's `with pool:` must not spoil it for the next.
        if pool is None or (_is_set_up(pool) and pool.closed and _is_guest(pool)):
            _let_empty_guests_go()
            pool = _known[token] = cls.__new__(cls)
        return pool


def follow_recipe(pool: BasePool[Any], recipe: Recipe) -> None:
    token, hooks, name, config, attributes = recipe
    with _lock:
        if not _is_set_up(pool):
            pool._set_up_hooks(hooks, name, config, {})
            pool._state.identity["token"] = token
            if attributes is not None:
                _restore(pool, attributes)
        if _is_guest(pool):
            _guests[token] = pool, time.monotonic()


def _restore(pool: BasePool[Any], attributes: Any) -> None:
    """What pickle does with the result of `__getstate__`."""
    if hasattr(pool, "__setstate__"):
        pool.__setstate__(attributes)
        return
    for group in attributes if isinstance(attributes, tuple) else (attributes,):
        for name, value in (group or {}).items():
            object.__setattr__(pool, name, value)


def _is_set_up(pool: BasePool[Any]) -> bool:
    try:
        return pool.config is not None
    except PoolError:
        return False


def _is_guest(pool: BasePool[Any]) -> bool:
    return pool._state.identity.get("home") != str(os.getpid())


def _let_empty_guests_go() -> None:
    """Or a long-lived worker would keep a pool for every job that it has ever run."""
    cutoff = time.monotonic() - _SHORTEST_STAY
    for token, (pool, arrived) in _guests.copy().items():
        if pool.closed or (arrived <= cutoff and not (pool.num_idle or pool.num_active)):
            _guests.pop(token, None)


def _free_the_lock() -> None:
    global _lock
    _lock = threading.RLock()


after_fork(_free_the_lock)
