"""Frozen snapshots of a pool and of its objects."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from hotpool._observe.labels import key_alias

Frame: TypeAlias = tuple[str, int, str]

# Powers of two in nanoseconds, from about 1 µs to about 69 s. They fall on the edges of the core's
# bins, so the counts below them are exact.
BOUND_BITS = range(10, 37)
BUCKET_BOUNDS = tuple(2.0**bit * 1e-9 for bit in BOUND_BITS)
_BOUNDS = (*BUCKET_BOUNDS, math.inf)


@dataclass(frozen=True)
class Timing:
    """The durations of one kind since the pool was built, in seconds.

    Attributes:
        count: How many durations there have been.
        total: Their sum.
        mean: Their mean.
        max: The longest of them.
        p50: Their median, to within about 6%.
        p99: Their 99th percentile, to within about 6%.
        cumulative_counts: The counts of `buckets`, without the bounds.
    """

    count: int
    total: float
    mean: float
    max: float
    p50: float
    p99: float
    cumulative_counts: tuple[int, ...] = dataclasses.field(repr=False)

    @property
    def buckets(self) -> tuple[tuple[float, int], ...]:
        """Pairs of an upper bound and the count below it. The last bound is infinite."""
        return tuple(zip(_BOUNDS, self.cumulative_counts, strict=True))

    def as_dict(self) -> dict[str, Any]:
        """Return plain values for JSON. The last bucket, which equals `count`, is left out."""
        fields = {name: value for name, value in vars(self).items() if name != "cumulative_counts"}
        return {**fields, "buckets": [list(bucket) for bucket in self.buckets[:-1]]}


@dataclass(frozen=True)
class PoolStats:
    """One consistent reading of a pool's gauges, counters and timings.

    Counts are exact, and run from when the pool was built or the process was forked. In a very busy
    pool, short hold and idle times are sampled.

    Attributes:
        idle: The number of objects that are idle now.
        active: The number of objects that are on loan now.
        waiting: The number of borrowers that are waiting now.
        creating: The number of objects that are being created now.
        destroying: The number of objects that are being destroyed now.
        borrowed: How many loans have begun.
        returned: How many loans have ended, in any way.
        created: How many objects have been created.
        destroyed: How many objects have been destroyed.
        detached: How many objects have left the pool without being destroyed.
        timeouts: How many borrows ran out of time.
        refusals: How many borrows were not allowed to wait, by `timeout=0` or `max_waiters`.
        cancelled: How many borrows were given up before they were served: their task or token was
            cancelled, or a signal handler raised.
        shed: How many borrows were refused for waiting longer than `target_wait`.
        passed_over: How many waiters were put behind younger ones during an overload.
        create_failures: How many calls of `create` raised an exception.
        destroyed_by: How many objects were destroyed for each reason that has occurred.
        wait_time: The time from asking for an object to getting it, hooks included. Waits that
            time out, are shed or are cancelled are counted, but refusals are not.
        hold_time: How long loans lasted.
        idle_time: How long objects had been idle when they were lent.
        create_time: How long the calls of `create` that succeeded took.
    """

    idle: int
    active: int
    waiting: int
    creating: int
    destroying: int
    borrowed: int
    returned: int
    created: int
    destroyed: int
    detached: int
    timeouts: int
    refusals: int
    cancelled: int
    shed: int
    passed_over: int
    create_failures: int
    destroyed_by: Mapping[str, int]
    wait_time: Timing
    hold_time: Timing
    idle_time: Timing
    create_time: Timing

    def as_dict(self) -> dict[str, Any]:
        """Return the fields as plain values, ready for JSON."""
        return {
            name: value.as_dict() if isinstance(value, Timing) else value
            for name, value in {**vars(self), "destroyed_by": dict(self.destroyed_by)}.items()
        }


@dataclass(frozen=True)
class BudgetStats:
    """A reading of a budget, over all the pools and processes that share it.

    Attributes:
        limit: The limit in force, which is the lowest that any holder was given.
        used: The total weight of the objects, including those being created or destroyed.
        waiting: The number of borrowers in the pools that are waiting for the budget.
        reachable: Whether the store answers. If not, the other figures are this process's alone.
    """

    limit: int
    used: int
    waiting: int
    reachable: bool = True


@dataclass(frozen=True)
class ObjectInfo:
    """One pooled object at one moment. It does not refer to the object, nor hold its repr.

    Attributes:
        id: The object's `id()`.
        type: The name of its class.
        state: One of "idle", "testing", "preparing", "lent", "returning" and "destroying".
        key: Its key in a keyed pool, and otherwise None.
        age: The seconds since it was created.
        idle_time: The seconds for which it has been idle, or 0 if it is not idle.
        hold_time: The seconds for which it has been on loan, or 0 if it is not on loan.
        unused_time: The seconds since it was last borrowed, returned or touched.
        loans: How many times it has been lent.
        borrow_stack: The file, line and function of up to 16 frames of the borrow, outermost
            first. It is empty unless the pool tracks borrows.
    """

    id: int
    type: str
    state: str
    key: Any = dataclasses.field(repr=False)
    age: float
    idle_time: float
    hold_time: float
    unused_time: float
    loans: int
    borrow_stack: tuple[Frame, ...] = dataclasses.field(repr=False)

    def __repr__(self) -> str:
        shown = {f.name: repr(getattr(self, f.name)) for f in dataclasses.fields(self) if f.repr}
        key = None if self.key is None else key_alias(self.key)
        return f"ObjectInfo({', '.join(map('='.join, shown.items()))}, key={key})"

    @property
    def borrow_site(self) -> str | None:
        """The innermost frame of the borrow outside libraries, as text, or None if untracked."""
        return site_of(self.borrow_stack)

    def as_dict(self) -> dict[str, Any]:
        """Return the fields and `borrow_site` as plain values, with the key as it is."""
        stack = [list(frame) for frame in self.borrow_stack]
        return {**vars(self), "borrow_stack": stack, "borrow_site": self.borrow_site}


def site_of(stack: tuple[Frame, ...]) -> str | None:
    own = [frame for frame in stack if not _is_library(frame[0])]
    return "{}:{} in {}".format(*(own or stack)[-1]) if stack else None


def _is_library(path: str) -> bool:
    return path.startswith(_LIBRARY_FOLDERS) or "site-packages" in path or "dist-packages" in path


_LIBRARY_FOLDERS = (
    dataclasses.__file__.removesuffix("dataclasses.py"),
    __file__.rpartition("_observe")[0],
)
