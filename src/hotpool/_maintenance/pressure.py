"""When memory is short. One recurring reading serves every SoftPool of the process."""

from __future__ import annotations

import math
import weakref
from collections.abc import Awaitable, Callable
from typing import NamedTuple, Protocol, TypeAlias

from hotpool._maintenance import clock, memory, threads
from hotpool._maintenance.jobs import PeriodicJob
from hotpool._process.fork import after_fork

Limits: TypeAlias = tuple[float | None, int | None]  # min_free_memory and memory_limit

_READING_INTERVAL = 0.25
# What an object seemed to cost is forgotten in the end, as other code may have freed memory too.
_COST_LIFETIME = 300.0
_LONGEST_MEASURING = 5.0  # the refill waits for a shedding to find that cost, unless it hangs
_NO_LIMITS = (None, None)


class Reading(NamedTuple):
    free_share: float
    resident: float

    def is_short(self, limits: Limits) -> bool:
        least_free, most_resident = limits
        return (least_free is not None and self.free_share < least_free) or (
            most_resident is not None and self.resident > most_resident
        )


class _Pool(Protocol):
    def _memory_limits(self) -> Limits: ...
    def _pressure(self) -> Pressure: ...
    def _respond_to_memory(self, reading: Reading) -> None: ...


class Pressure:
    """One pool's dealings with memory."""

    def __init__(self) -> None:
        self.holds_refill = False
        self._cost = Reading(0, 0)  # how one more object changes a reading
        self._cost_expires = 0.0
        self._measuring_until = 0.0

    def watch(self, pool: _Pool) -> None:
        """Have the pool told of readings while memory is short or its refill is held."""
        _watch.add(pool)

    def unwatch(self, pool: _Pool) -> None:
        _watch.pools.pop(id(pool), None)

    async def relieve(self, limits: Limits, shed: Callable[[], Awaitable[int]]) -> None:
        """Call `shed` until memory is not short or nothing is left, and note what that freed."""
        if limits == _NO_LIMITS:
            return
        before = after = _watch.read()
        if not before.is_short(limits):
            return
        total = 0
        try:
            self._measuring_until = clock.now() + _LONGEST_MEASURING
            while after.is_short(limits) and (count := await shed()):
                after = _watch.read()
                total += count
                self._cost = Reading(
                    min(before.free_share - after.free_share, 0) / total,
                    max(before.resident - after.resident, 0) / total,
                )
                self._cost_expires = clock.now() + _COST_LIFETIME
        finally:
            self._measuring_until = 0.0

    def has_room(self, limits: Limits, objects: int) -> bool:
        """Whether so many more would fit. If not, they would be shed and rebuilt for ever."""
        if limits == _NO_LIMITS:
            return True
        if clock.now() < self._measuring_until:
            return False
        if clock.now() >= self._cost_expires:
            objects = 0
        now, cost = _watch.latest(), self._cost
        return not Reading(
            now.free_share + objects * cost.free_share, now.resident + objects * cost.resident
        ).is_short(limits)


class _Watch:
    """While memory is plentiful, a round is one reading, however many pools there are."""

    def __init__(self) -> None:
        self.pools: dict[int, weakref.ref[_Pool]] = {}
        self._job = PeriodicJob(threads.current(), self, _Watch._check, resume=_Watch._check)
        self._latest = (-math.inf, Reading(1, 0))
        self._strictest: Limits = _NO_LIMITS
        self._must_visit = False

    def add(self, pool: _Pool) -> None:
        key = id(pool)
        self.pools[key] = weakref.ref(pool, lambda _: self.pools.pop(key, None))
        self._must_visit = True
        self._job.request(_READING_INTERVAL)

    def read(self) -> Reading:
        reading = Reading(memory.free_share(), memory.resident_bytes())
        self._latest = clock.now(), reading
        return reading

    def latest(self) -> Reading:
        taken, reading = self._latest
        return reading if clock.now() - taken < 2 * _READING_INTERVAL else self.read()

    async def _check(self) -> float | None:
        if not self.pools:
            return None
        reading = self.read()
        if self._must_visit or reading.is_short(self._strictest):
            self._visit(reading)
        return _READING_INTERVAL

    def _visit(self, reading: Reading) -> None:
        self._must_visit = False  # before the copy, so that no new pool is missed
        limits = set()
        for reference in self.pools.copy().values():
            if (pool := reference()) is not None:
                pool._respond_to_memory(reading)
                limits.add(pool._memory_limits())
                if pool._pressure().holds_refill:
                    self._must_visit = True
        self._strictest = (
            max((share for share, _ in limits if share is not None), default=None),
            min((size for _, size in limits if size is not None), default=None),
        )


_watch = _Watch()


def _forget_parents_pools() -> None:
    global _watch
    _watch = _Watch()


after_fork(_forget_parents_pools)
