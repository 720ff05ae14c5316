"""Running a session's rules for a blocking driver."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from operator import methodcaller
from typing import Any, TypeVar

T = TypeVar("T")

_start = methodcaller("send", None)


def run(rule: Callable[[Any], Coroutine[Any, Any, T]], conn: Any) -> T:
    """Run a session's rule, none of whose steps suspends."""
    try:
        # All in C, so that no interrupt falls between making the coroutine and starting it.
        next(map(_start, map(rule, [conn])))
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]
    raise AssertionError("a blocking driver's step suspended")
