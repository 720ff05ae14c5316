"""The name and type of each option, and the check of one value on its own."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypedDict

if TYPE_CHECKING:
    from datetime import timedelta

    from hotpool._config.options import PoolConfig
    from hotpool._observe.stats import ObjectInfo

_INF = float("inf")
_MAX_COUNT = 2**62  # leaves the core room to add counts in a signed 64-bit integer


class PoolOptions(TypedDict, total=False):
    """The keyword arguments of `PoolConfig`, of every pool and of `configure`."""

    max_size: int | None
    min_idle: int
    max_idle: int | None
    min_idle_time: float | timedelta
    timeout: float | timedelta | None
    max_waiters: int | None
    lifo: bool
    fair: bool
    validate_on_create: bool
    validate_on_borrow: bool
    validate_on_return: bool
    validate_while_idle: bool
    validate_after: float | timedelta
    max_validate_attempts: int
    keep_on: type[BaseException] | Iterable[type[BaseException]]
    idle_timeout: float | timedelta | None
    hard_idle_timeout: float | timedelta | None
    max_lifetime: float | timedelta | None
    lifetime_jitter: float
    max_uses: int | None
    eviction_interval: float | timedelta | None
    eviction_batch: int | float | None
    eviction_policy: Callable[[ObjectInfo, int, PoolConfig], bool] | None
    max_creating: int | None
    create_in_background: bool
    leak_after: float | timedelta | None
    abandon_after: float | timedelta | None
    track_borrows: bool
    guard: bool
    show_keys: bool
    show_errors: bool
    max_size_per_key: int | None
    max_idle_per_key: int | None
    min_idle_per_key: int
    min_free_memory: float | None
    memory_limit: int | None


class Rule:
    """What an option accepts. `kind` picks the parser for text.

    `convert` returns the value to store, or raises a TypeError or ValueError for `check` to word.
    `none` is what None means, or empty where None is refused.
    """

    __slots__ = ("allowed", "convert", "kind", "none")

    def __init__(
        self, kind: str, convert: Callable[[Any], object], allowed: str, none: str = ""
    ) -> None:
        self.kind = kind
        self.convert = convert
        self.allowed = f"{allowed}, or None for {none}" if none else allowed
        self.none = none


def is_async(function: object) -> bool:
    """Whether calling `function` gives a coroutine, be it a function, a partial or an object."""
    import inspect  # slow to import, and not needed until a pool is built

    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def _integer(value: Any) -> int:
    if isinstance(value, bool):
        raise TypeError
    return operator.index(value)


def _real(value: Any) -> float:
    if type(value) is float:
        return value
    if hasattr(value, "__index__"):
        return float(_integer(value))
    # Admits Decimal, Fraction and NumPy floats without importing them; float() alone admits text.
    if hasattr(value, "as_integer_ratio"):
        return float(value)
    raise TypeError


def _count(least: int, none: str = "", *, kind: str = "count", noun: str = "an integer") -> Rule:
    def convert(value: Any) -> int | None:
        if none and isinstance(value, float) and value == _INF:
            return None
        if least <= (count := _integer(value)) <= _MAX_COUNT:
            return count
        raise ValueError

    return Rule(kind, convert, f"{noun} from {least} to 2**62", none)


def _duration(none: str = "", *, zero: bool = True) -> Rule:
    def convert(value: Any) -> float | None:
        seconds = _real(value.total_seconds() if hasattr(value, "total_seconds") else value)
        if 0 < seconds < _INF or (zero and seconds == 0):
            return seconds
        if none and seconds == _INF:
            return None
        raise ValueError

    bound = ">= 0" if zero else "> 0"
    return Rule("duration", convert, f"a duration {bound} (seconds or a timedelta)", none)


def _share(none: str = "") -> Rule:
    def convert(value: object) -> float:
        if 0 <= (share := _real(value)) < 1:
            return share
        raise ValueError

    return Rule("share", convert, "a share >= 0 and < 1", none)


def _switch(value: object) -> bool:
    if isinstance(value, bool):
        return value
    raise TypeError


def _batch(value: object) -> object:
    if hasattr(value, "__index__") or value == _INF:
        return _LIMIT.convert(value)
    if 0 < (share := _real(value)) <= 1:
        return share
    raise ValueError


def _exceptions(value: Any) -> tuple[type[BaseException], ...]:
    classes = (value,) if isinstance(value, type | str) else tuple(value)
    if all(isinstance(item, type) and issubclass(item, BaseException) for item in classes):
        return classes
    raise TypeError


def _policy(value: object) -> object:
    if callable(value) and not is_async(value):
        return value
    raise TypeError


_SWITCH = Rule("switch", _switch, "True or False")
_LIMIT = _count(1, "no limit")
_LIMIT_OR_ZERO = _count(0, "no limit")
_TIME_LIMIT = _duration("no limit")
_PERIOD = _duration("off", zero=False)

RULES: Mapping[str, Rule] = {
    "max_size": _LIMIT,
    "min_idle": _count(0),
    "max_idle": _LIMIT_OR_ZERO,
    "min_idle_time": _duration(),
    "timeout": _TIME_LIMIT,
    "max_waiters": _LIMIT_OR_ZERO,
    "lifo": _SWITCH,
    "fair": _SWITCH,
    "validate_on_create": _SWITCH,
    "validate_on_borrow": _SWITCH,
    "validate_on_return": _SWITCH,
    "validate_while_idle": _SWITCH,
    "validate_after": _duration(),
    "max_validate_attempts": _count(1),
    "keep_on": Rule("exceptions", _exceptions, "an exception class or an iterable of them"),
    "idle_timeout": _TIME_LIMIT,
    "hard_idle_timeout": _TIME_LIMIT,
    "max_lifetime": _duration("no limit", zero=False),
    "lifetime_jitter": _share(),
    "max_uses": _LIMIT,
    "eviction_interval": _PERIOD,
    "eviction_batch": Rule(
        "batch", _batch, "an integer from 1 to 2**62, a float share > 0 and <= 1", "no limit"
    ),
    "eviction_policy": Rule(
        "policy", _policy, "a non-async callable (info, idle_count, config)", "the idle rules"
    ),
    "max_creating": _LIMIT,
    "create_in_background": _SWITCH,
    "leak_after": _PERIOD,
    "abandon_after": _PERIOD,
    "track_borrows": _SWITCH,
    "guard": _SWITCH,
    "show_keys": _SWITCH,
    "show_errors": _SWITCH,
    "max_size_per_key": _LIMIT,
    "max_idle_per_key": _LIMIT_OR_ZERO,
    "min_idle_per_key": _count(0),
    "min_free_memory": _share("off"),
    "memory_limit": _count(1, "no limit", kind="size", noun="a whole number of bytes"),
}

# What other pools call our options, in lower case and without separators.
_OTHER_POOLS = {
    "max_size": "maxtotal maxactive poolsize size maxpoolsize maximumpoolsize maxconnections "
    "maxconn maxoverflow capacity limit max",
    "min_idle": "minsize minimumidle minpoolsize minconnections minconn mincached min",
    "max_idle": "maxcached maxkeepaliveconnections",
    "timeout": "maxwait maxwaitmillis maxwaitduration pooltimeout connectiontimeout "
    "acquiretimeout borrowtimeout block blocking blockwhenexhausted",
    "max_waiters": "maxwaiting maxwaitingclients",
    "lifo": "fifo uselifo pooluselifo",
    "fair": "fairness",
    "validate_on_create": "testoncreate",
    "validate_on_borrow": "testonborrow preping poolpreping",
    "validate_on_return": "testonreturn",
    "validate_while_idle": "testwhileidle",
    "idle_timeout": "maxidletime keepaliveexpiry softminevictableidletime "
    "softminevictableidleduration maxinactiveconnectionlifetime",
    "hard_idle_timeout": "minevictableidletime minevictableidleduration",
    "max_lifetime": "recycle poolrecycle maxage ttl",
    "max_uses": "maxusage maxqueries",
    "eviction_interval": "timebetweenevictionruns durationbetweenevictionruns",
    "eviction_batch": "numtestsperevictionrun",
    "max_creating": "maxconnecting",
    "leak_after": "leakdetectionthreshold",
    "abandon_after": "removeabandonedtimeout",
    "track_borrows": "logabandoned",
    "max_size_per_key": "maxtotalperkey limitperhost",
}
FOREIGN_NAMES = {name: ours for ours, names in _OTHER_POOLS.items() for name in names.split()}
OWN_NAMES = {ours.replace("_", ""): ours for ours in RULES}


def squash(name: str) -> str:
    """A name in lower case and without separators, which is the same however it was spelled."""
    return "".join(filter(str.isalnum, name.lower()))


def unknown_option(name: str) -> TypeError:
    """The error for a name that is no option, with the likeliest one that was meant."""
    import difflib

    meant = FOREIGN_NAMES | OWN_NAMES
    if nearest := difflib.get_close_matches(squash(name), meant, n=1, cutoff=0.7):
        return TypeError(f"unknown option {name!r}; did you mean {meant[nearest[0]]!r}?")
    return TypeError(f"unknown option {name!r}; the options are {', '.join(RULES)}")


def check(name: str, value: object) -> object:
    """Return `value` as a config stores it, or raise an error that says what `name` allows."""
    rule = RULES.get(name)
    if rule is None:
        raise unknown_option(name)
    if value is None and rule.none:
        return None
    try:
        return rule.convert(value)
    except TypeError:
        raise TypeError(_refusal(name, value, rule)) from None
    except (ValueError, OverflowError):
        raise ValueError(_refusal(name, value, rule)) from None


def _refusal(name: str, value: object, rule: Rule) -> str:
    message = f"{name} must be {rule.allowed}; got {value!r}"
    if isinstance(value, str) and rule.kind != "policy":
        return f"{message} (PoolConfig.from_mapping reads options from text)"
    if isinstance(value, int | float) and value == -1 and rule.none in ("no limit", "off"):
        return f"{message} (None means {rule.none}, not -1)"
    return message
