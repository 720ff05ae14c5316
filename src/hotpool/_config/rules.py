"""The kinds of value that options accept: counts, durations, shares and so on."""

import inspect
import operator
from collections.abc import Callable
from typing import Any

from hotpool._observe.stats import BudgetStats

_INF = float("inf")
_MAX_COUNT = 2**62  # leaves the core room to add counts in a signed 64-bit integer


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

    def check(self, name: str, value: object) -> Any:
        """Return `value` as it is stored, or raise an error that says what `name` allows."""
        if value is None and self.none:
            return None
        try:
            return self.convert(value)
        except TypeError:
            raise TypeError(self.explain(name, value)) from None
        except (ValueError, OverflowError):
            raise ValueError(self.explain(name, value)) from None

    def explain(self, name: str, value: object) -> str:
        """The message for a value that the option `name` does not accept."""
        message = f"{name} must be {self.allowed}; got {value!r}"
        if isinstance(value, str) and self.kind not in ("policy", "budget"):
            return f"{message} (PoolConfig.from_mapping reads options from text)"
        if isinstance(value, int | float) and value == -1 and self.none in ("no limit", "off"):
            return f"{message} (None means {self.none}, not -1)"
        return message


class BaseBudget:
    """What a pool needs of its budget. The budgets themselves are in `hotpool.budget`."""

    @property
    def name(self) -> str:
        raise NotImplementedError

    @property
    def limit(self) -> int:
        raise NotImplementedError

    def _recent_stats(self) -> BudgetStats:
        raise NotImplementedError

    def _account_for(self, pool: Any, old: object) -> Any:
        """What the core asks before each create. It is `old`, if that is with this budget."""
        raise NotImplementedError


def is_async(function: object) -> bool:
    """Whether calling `function` gives a coroutine, be it a function, a partial or an object."""
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def check_function(name: str, value: object, *, optional: bool = True) -> None:
    """Refuse now what would only fail later, on another thread."""
    if not (optional and value is None) and (not callable(value) or is_async(value)):
        raise TypeError(f"{name} must be a callable that is not async; got {value!r}")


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
        return LIMIT.convert(value)
    if 0 < (share := _real(value)) <= 1:
        return share
    raise ValueError


def _exceptions(value: Any) -> object:
    if callable(value) and not isinstance(value, type):
        return _policy(value)
    classes = (value,) if isinstance(value, type | str) else tuple(value)
    if all(isinstance(item, type) and issubclass(item, BaseException) for item in classes):
        return classes
    raise TypeError


def _policy(value: object) -> object:
    if callable(value) and not is_async(value):
        return value
    raise TypeError


def _budget(value: object) -> object:
    if isinstance(value, BaseBudget):
        return value
    raise TypeError


def _weight(value: object) -> object:
    return _policy(value) if callable(value) else POSITIVE_COUNT.convert(value)


SWITCH = Rule("switch", _switch, "True or False")
COUNT = _count(0)
POSITIVE_COUNT = _count(1)
LIMIT = _count(1, "no limit")
LIMIT_OR_ZERO = _count(0, "no limit")
SIZE_LIMIT = _count(1, "no limit", kind="size", noun="a whole number of bytes")
DURATION = _duration()
TIME_LIMIT = _duration("no limit")
POSITIVE_TIME_LIMIT = _duration("no limit", zero=False)
PERIOD = _duration("off", zero=False)
SHARE = _share()
SHARE_OR_OFF = _share("off")
BATCH = Rule("batch", _batch, "an integer from 1 to 2**62, a float share > 0 and <= 1", "no limit")
EXCEPTIONS = Rule(
    "exceptions",
    _exceptions,
    "an exception class, an iterable of them, or a non-async function of the exception",
)
BUDGET = Rule("budget", _budget, "a Budget, HostBudget or RedisBudget", "no budget")
WEIGHT = Rule("size", _weight, "an integer from 1 to 2**62, or a non-async function of the key")
POLICY = Rule(
    "policy", _policy, "a non-async callable (info, idle_count, config)", "the idle rules"
)
