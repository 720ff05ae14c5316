"""A pool's configuration, and the rules that involve several options or the kind of pool."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, Unpack

from hotpool._config.kinds import PoolKind
from hotpool._config.rules import PoolOptions, check

if TYPE_CHECKING:
    from hotpool._observe.stats import ObjectInfo


@dataclass(frozen=True, init=False, kw_only=True)
class PoolConfig:
    """A checked, immutable set of pool options.

    Durations are stored as float seconds, and None means no limit or off. Defaults live on the
    class, so `vars(config)` holds only the options that were given.
    """

    max_size: int | None = 8
    min_idle: int = 0
    max_idle: int | None = None
    min_idle_time: float = 0.0
    timeout: float | None = 30.0
    max_waiters: int | None = None
    lifo: bool = True
    fair: bool = False
    validate_on_create: bool = False
    validate_on_borrow: bool = True
    validate_on_return: bool = False
    validate_while_idle: bool = False
    validate_after: float = 0.0
    max_validate_attempts: int = 2
    keep_on: tuple[type[BaseException], ...] = ()
    idle_timeout: float | None = 600.0
    hard_idle_timeout: float | None = None
    max_lifetime: float | None = None
    lifetime_jitter: float = 0.1
    max_uses: int | None = None
    eviction_interval: float | None = 30.0
    eviction_batch: int | float | None = None
    eviction_policy: Callable[[ObjectInfo, int, PoolConfig], bool] | None = None
    max_creating: int | None = None
    create_in_background: bool = False
    leak_after: float | None = None
    abandon_after: float | None = None
    track_borrows: bool = False
    guard: bool = False
    show_keys: bool = False
    show_errors: bool = False
    max_size_per_key: int | None = 8
    max_idle_per_key: int | None = None
    min_idle_per_key: int = 0
    min_free_memory: float | None = 0.1
    memory_limit: int | None = None

    def __init__(self, **options: Unpack[PoolOptions]) -> None:
        _store(self, options)
        _check_floors(self)

    def __replace__(self, **options: Unpack[PoolOptions]) -> Self:
        # The generated one would mark every option as given, max_size=8 among them.
        merged: dict[str, Any] = {**vars(self), **options}
        return type(self)(**merged)

    @classmethod
    def from_mapping(cls, mapping: Mapping[str, object], prefix: str = "") -> Self:
        """Read options from parsed TOML, YAML, JSON, INI or a query string, or from `os.environ`.

        `max_size`, `MAX-SIZE` and `maxSize` are one name; with a `prefix`, only names under it are
        read. Values may be text such as "30", "500ms", "yes" or "none". A blank or None is not set.
        """
        from hotpool._config.text import read_options

        return cls(**read_options(mapping, prefix))


def resolve(
    kind: PoolKind, base: PoolConfig | None, options: Mapping[str, object], *, can_validate: bool
) -> PoolConfig:
    """Lay `options` over `base` and check the result for a pool of this kind."""
    defaults, refusals = _profile(kind, can_validate)
    config = object.__new__(PoolConfig)
    given = config.__dict__
    given.update(defaults)
    if base is not None:
        if not isinstance(base, PoolConfig):
            raise TypeError(
                f"config must be a PoolConfig or None; got a {type(base).__name__} "
                "(PoolConfig.from_mapping makes one from a mapping)"
            )
        given.update(vars(base))
    _store(config, options)
    for name, value in given.items():
        if name in refusals and value != defaults.get(name, getattr(PoolConfig, name)):
            raise ValueError(f"{name}={value!r} {refusals[name]}")
    # True is the default, so only asking for it here shows that a check is expected.
    if not can_validate and options.get("validate_on_borrow"):
        raise ValueError(f"validate_on_borrow=True {_NEEDS_VALIDATE}")
    _check_floors(config)
    return config


def _store(config: PoolConfig, options: Mapping[str, object]) -> None:
    given = config.__dict__
    for name, value in options.items():
        given[name] = check(name, value)


def _check_floors(config: PoolConfig) -> None:
    if config.min_idle:
        _check_floor(config, "min_idle", "max_size", "max_idle")
    if config.min_idle_per_key:
        _check_floor(config, "min_idle_per_key", "max_size_per_key", "max_idle_per_key")
        if "max_size" in vars(config):  # a keyed pool has no total unless it is given one
            _check_floor(config, "min_idle_per_key", "max_size")


def _check_floor(config: PoolConfig, floor: str, *caps: str) -> None:
    least = getattr(config, floor)
    for cap in caps:
        most = getattr(config, cap)
        if most is not None and least > most:
            origin = "" if cap in vars(config) else ", the default"
            raise ValueError(f"{floor} must be at most {cap} ({most}{origin}); got {least}")


_NEEDS_VALIDATE = "needs a validate hook; pass validate= or define validate on the factory"
_NOT_FIXED = (
    "min_idle",
    "max_idle",
    "hard_idle_timeout",
    "max_lifetime",
    "max_uses",
    "eviction_policy",
    "create_in_background",
    "validate_on_create",
)


@functools.cache
def _profile(kind: PoolKind, can_validate: bool) -> tuple[dict[str, object], dict[str, str]]:
    """This kind's own defaults, and why each option that it cannot honour must keep its default."""
    refusals: dict[str, str] = {}

    def refuse(reason: str, *names: str) -> None:
        refusals.update(dict.fromkeys(names, reason))

    if not can_validate:
        refuse(_NEEDS_VALIDATE, "validate_on_create", "validate_on_return", "validate_while_idle")
    if PoolKind.KEYED in kind:
        refuse("does not apply to a keyed pool; use min_idle_per_key", "min_idle")
    else:
        for twin in ("max_size", "max_idle", "min_idle"):
            refuse(f"applies only to a keyed pool; use {twin} or a KeyedPool", f"{twin}_per_key")
    if PoolKind.SOFT in kind:
        refuse(
            "does not apply to a SoftPool, which has no cap and never waits; "
            "leave it None, and use max_idle, memory_limit or a Pool",
            "max_size",
            "max_waiters",
            "max_creating",
        )
    else:
        refuse(
            "applies only to a SoftPool; use one, or bound this pool with max_size",
            "min_free_memory",
            "memory_limit",
        )
    if PoolKind.FIXED in kind:
        refuse(
            "does not apply to a fixed set, whose objects are never created or destroyed; "
            "use a pool with a factory",
            *_NOT_FIXED,
        )
    uncapped = kind & (PoolKind.KEYED | PoolKind.SOFT)
    return {"max_size": None} if uncapped else {}, refusals
