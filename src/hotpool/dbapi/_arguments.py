"""Checking the arguments that are a connection pool's own."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hotpool._config.options import PoolConfig, check
from hotpool._config.rules import is_async
from hotpool._observe.labels import with_article
from hotpool.dbapi._sessions.base import Recipe

__all__ = ["is_async", "read_recipe", "with_defaults"]

_DEFAULTS = {"validate_after": 0.5, "create_grace": 5.0, "max_lifetime": 1800.0}


def with_defaults(
    options: Mapping[str, object], config: object, ping_timeout: object, **defaults: object
) -> dict[str, object]:
    """The options, and each of a connection pool's defaults that the config leaves open."""
    defaults |= _DEFAULTS | {"check_timeout": _read_ping_timeout(ping_timeout)}
    given = vars(config) if isinstance(config, PoolConfig) else {}
    return {name: value for name, value in defaults.items() if name not in given} | dict(options)


def read_recipe(
    connect: Callable[[], Any],
    ping: str | Callable[[Any], object] | None,
    reset_session: bool,
    setup: str | Sequence[str] | None,
    reset: Callable[[Any], object] | None,
) -> Recipe:
    # A sqlite3 connection is itself callable.
    if not callable(connect) or (hasattr(connect, "cursor") and not isinstance(connect, type)):
        # Only the type, since a connection string may hold a password.
        raise TypeError(
            "connect must be a callable that opens a new connection, such as "
            f"functools.partial(driver.connect, ...); got {with_article(type(connect).__name__)}"
        )
    if not (ping is None or callable(ping) or (isinstance(ping, str) and ping.strip())):
        raise TypeError(
            "ping must be an SQL statement or a callable (validate_on_borrow=False turns it "
            f"off); got {ping!r}"
        )
    if not isinstance(reset_session, bool):
        raise TypeError(f"reset_session must be True or False; got {reset_session!r}")
    if not (reset is None or callable(reset)):
        raise TypeError(f"reset must be a callable or None; got {reset!r}")
    return Recipe(connect, ping, reset_session, _read_setup(setup), reset)


def _read_setup(setup: object) -> tuple[str, ...]:
    parts: Any = [] if setup is None else setup if isinstance(setup, list | tuple) else [setup]
    for part in parts:
        if not isinstance(part, str):
            got = with_article(type(part).__name__)
            raise TypeError(f"setup must be SQL, as a str or a list of them; got {got}")
    return tuple(part for part in parts if part.strip())


def _read_ping_timeout(value: object) -> float | None:
    try:
        seconds: Any = check("timeout", value)
        if seconds != 0:
            return seconds  # type: ignore[no-any-return]
        error: type[Exception] = ValueError
    except (TypeError, ValueError) as refusal:
        error = type(refusal)
    raise error(f"ping_timeout must be a number of seconds above 0, or None; got {value!r}")
