"""Reading an alias's POOL setting."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from django.core.exceptions import ImproperlyConfigured

from hotpool._config.kinds import PoolKind
from hotpool._config.options import SCHEMA, resolve
from hotpool._config.schema import Option, Schema, normalize
from hotpool._config.text import read_options
from hotpool._observe.labels import with_article
from hotpool.dbapi._arguments import read_recipe

_SWITCH, _TIME_LIMIT = SCHEMA.rules["fair"], SCHEMA.rules["max_lifetime"]
_OWN = {"reset_session": Option(_SWITCH), "ping_timeout": Option(_TIME_LIMIT)}
_SCHEMA = Schema(SCHEMA.options | _OWN)


def pool_arguments(alias: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The keyword arguments of the alias's ConnectionPool. `setup` is always a tuple."""
    try:
        _refuse_conflicts(settings)
        arguments = _read(settings.get("POOL", {}))
    except (TypeError, ValueError) as error:
        raise ImproperlyConfigured(f"DATABASES[{alias!r}]: {error}") from None
    if settings.get("CONN_HEALTH_CHECKS"):
        arguments.setdefault("validate_after", 0)
    return arguments | {"name": f"django.{alias}"}


def _refuse_conflicts(settings: Mapping[str, Any]) -> None:
    if settings.get("CONN_MAX_AGE", 0) != 0:
        raise ValueError(
            "CONN_MAX_AGE must be 0, or each thread would keep a connection from the others. "
            "Remove it; POOL's max_lifetime limits the age of a connection"
        )
    options = settings.get("OPTIONS", {})
    if options.get("pool"):
        raise ValueError(
            "OPTIONS['pool'] turns on Django's own pool. Remove it, and put hotpool's options "
            "in POOL, beside ENGINE"
        )
    if "POOL" in options:
        raise ValueError("POOL belongs beside ENGINE. Move it out of OPTIONS")
    for key in "pool", "POOL_OPTIONS":
        if key in settings:
            raise ValueError(f"nothing reads {key!r}. Put hotpool's options in 'POOL'")


def _read(pool: object) -> dict[str, Any]:
    if not isinstance(pool, Mapping):
        raise TypeError(
            "POOL must be a dict of options, such as {'max_size': 10}, or be left out; "
            f"got {with_article(type(pool).__name__)}"
        )
    rest = {key: value for key, value in pool.items() if normalize(str(key)) != "setup"}
    setups = [pool[key] for key in pool if key not in rest]
    try:
        if len(setups) > 1:
            raise ValueError("setup is set twice")
        arguments = read_options(_SCHEMA, rest, "")
        # The pool would find these faults too, but only at the first query.
        common = {name: value for name, value in arguments.items() if name not in _OWN}
        resolve(PoolKind.PLAIN, None, common, can_validate=True)
        setup = read_recipe(object, None, True, setups[0] if setups else None, None).setup
    except (TypeError, ValueError) as error:
        raise ValueError(f"in POOL, {error}") from None
    return arguments | {"setup": setup}
