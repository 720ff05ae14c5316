"""QueuePool's arguments, as hotpool's options."""

from __future__ import annotations

from types import EllipsisType
from typing import Any

from hotpool._config.options import PoolConfig
from hotpool._observe.labels import with_article

_POOL_SIZE = 5
_MAX_OVERFLOW = 10


def read_options(
    pool_size: int | None,
    max_overflow: int | None,
    timeout: float | EllipsisType | None,
    use_lifo: bool | None,
    config: PoolConfig | None,
) -> dict[str, Any]:
    """What to lay over `config`: the arguments given, and QueuePool's defaults for the gaps."""
    if not (config is None or isinstance(config, PoolConfig)):
        raise TypeError(
            f"pool_config must be a PoolConfig; got {with_article(type(config).__name__)}"
        )
    given = {} if config is None else vars(config)
    refuse_guard(given.get("guard"))
    options: dict[str, Any] = {}
    if pool_size is not None or max_overflow is not None or "max_size" not in given:
        size = _read_count("pool_size", pool_size, _POOL_SIZE)
        if size < 0:
            raise ValueError(f"pool_size must be 1 or more, or 0 for no limit; got {size}")
        extra = _read_count("max_overflow", max_overflow, _MAX_OVERFLOW)
        options["max_size"] = None if size == 0 or extra == -1 else size + extra
        if size and extra < -1 and size + extra < 1:
            raise ValueError(
                f"pool_size={size} and max_overflow={extra} leave room for no connection; "
                "max_overflow=-1 means no limit"
            )
        if pool_size is not None:
            options["max_idle"] = size or None
        elif "max_idle" not in given:
            options["max_idle"] = max(size, given.get("min_idle", 0))
    if timeout is not ...:
        options["timeout"] = timeout
    if use_lifo is not None or "lifo" not in given:
        options["lifo"] = False if use_lifo is None else use_lifo
    return options


def refuse_guard(guard: object) -> None:
    if guard:
        raise ValueError("guard=True does not apply: SQLAlchemy's connections guard themselves")


def _read_count(name: str, value: object, default: int) -> int:
    if value is None:
        return default
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, bool) or not isinstance(value, int):
        raise TypeError(f"{name} must be a whole number; got {value!r}")
    return value
