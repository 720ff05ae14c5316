"""A pool pickles as its recipe, and unpickles to one shared pool in each process.

Unpickling takes two steps, `find_pool` and `follow_recipe`, so that a recipe may refer to its own
pool. A pickle only passes between processes of one release.
"""

from __future__ import annotations

import os
import threading
import time
import weakref
from typing import Any, TypeAlias

from hotpool._config.kinds import PoolKind
from hotpool._config.options import PoolConfig
from hotpool._pools.factory import Hooks
from hotpool._process.fork import after_fork

# The token, hooks, name and options, and the attributes of a subclass
Recipe: TypeAlias = tuple[str, Hooks, str, PoolConfig, Any]

_SHORTEST_STAY = 60.0  # a pool that has only just arrived may be empty because it is yet to be used

_lock = threading.RLock()
_known: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
# Pools from other processes, and when each last arrived. Held so that they outlast their tasks.
_received: dict[str, tuple[Any, float]] = {}


def reduce_pool(pool: Any) -> tuple[Any, ...]:
    config = pool.config
    state = pool._state
    if PoolKind.FIXED in state.kind:
        raise TypeError(
            f"pool {pool.name!r} is a fixed set, which cannot be pickled: "
            "each process would lend the same objects"
        )
    with _lock:
        if not state.identity:
            state.identity.update(token=os.urandom(16).hex(), pid=str(os.getpid()))
        token = state.identity["token"]
        _known.setdefault(token, pool)
    recipe: Recipe = (token, state.hooks, pool.name, config, pool.__getstate__())
    return find_pool, (token, type(pool)), recipe, None, None, follow_recipe


def find_pool(token: str, cls: Any) -> Any:
    with _lock:
        pool = _known.get(token)
        # One task's `with pool:` must not spoil it for the next.
        if pool is None or (pool._state is not None and pool.closed and _was_received(pool)):
            _forget_empty_received()
            pool = _known[token] = cls.__new__(cls)
        return pool


def follow_recipe(pool: Any, recipe: Recipe) -> None:
    token, hooks, name, config, attributes = recipe
    with _lock:
        if pool._state is None:
            pool._set_up_hooks(hooks, name, config, {})
            state: Any = pool._state
            state.identity["token"] = token
            if attributes is not None:
                _restore(pool, attributes)
        if _was_received(pool):
            _received[token] = pool, time.monotonic()


def _restore(pool: Any, attributes: Any) -> None:
    """What pickle does with the result of `__getstate__`."""
    if hasattr(pool, "__setstate__"):
        pool.__setstate__(attributes)
        return
    for group in attributes if isinstance(attributes, tuple) else (attributes,):
        for name, value in (group or {}).items():
            object.__setattr__(pool, name, value)


def _was_received(pool: Any) -> bool:
    return bool(pool._state.identity.get("pid") != str(os.getpid()))


def _forget_empty_received() -> None:
    """Or a long-lived worker would keep a pool for every job that it has ever run."""
    cutoff = time.monotonic() - _SHORTEST_STAY
    for token, (pool, arrived) in _received.copy().items():
        if pool.closed or (arrived <= cutoff and not (pool.num_idle or pool.num_active)):
            _received.pop(token, None)


def _free_the_lock() -> None:
    global _lock
    _lock = threading.RLock()


after_fork(_free_the_lock)
