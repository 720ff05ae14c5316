"""Reads the pools, and says what each pool name has gained since the last reading.

Adding up gains, and not totals, keeps a counter from falling when one of two pools of a name goes.
"""

import sys
import threading
from collections import defaultdict, deque
from typing import Any
from weakref import WeakValueDictionary

from hotpool._observe.labels import KeyLabel, is_default_name, label_pool
from hotpool._pools.base import BasePool, close_watchers, pools
from hotpool._process.fork import after_fork
from hotpool._process.weak_registry import WeakRegistry
from hotpool.prometheus._figures import NO_COUNTS, Counts, Levels, counts, gauges, minus, plus

MOST_GONE = 100  # names that are exported although they have no pool
_SHORT_LIVED = "(short-lived)"


class Tally:
    def __init__(self, *, unused_too: bool = True) -> None:
        self._unused_too = unused_too
        self.start_afresh()
        _tallies.add(self)

    def start_afresh(self) -> None:
        self._mark = object()  # the key of this tally's notes on a pool
        self._lock = threading.RLock()
        self._counting = False
        self._due: deque[tuple[BasePool[Any], str | None]] = deque()
        self._gains: dict[str, Counts] = {}
        self._missed: set[str] = set()  # names of pools that came and went since the last reading
        self._emptying: WeakValueDictionary[int, BasePool[Any]] = WeakValueDictionary()

    def read(self, key_label: KeyLabel | None) -> tuple[dict[str, Levels], dict[str, Counts]]:
        """By pool name: the gauges, and the gains of the counters and histograms."""
        levels: dict[str, Levels] = defaultdict(dict)
        with self._lock:
            emptying, self._emptying = self._emptying, WeakValueDictionary()
        for pool in emptying.values():
            self.count(pool)
        for pool in pools():
            name = label_pool(pool.name)
            self.count(pool, name)
            if not pool.closed and (self._unused_too or pool._is_started()):
                for series, value in gauges(pool, pool.stats(), key_label):
                    levels[name][series] = levels[name].get(series, 0) + value
        with self._lock:
            gains, self._gains, self._missed = self._gains, {}, set()
        return levels, gains

    def count(self, pool: BasePool[Any], name: str | None = None) -> None:
        """Add what the pool has done since it was last counted, by default under the same name."""
        with self._lock:
            self._due.append((pool, name))
            if self._counting:  # a finalizer has closed a pool in the middle of the loop below
                return
            try:
                self._counting = True
                while self._due:
                    self._count(*self._due.popleft())
            finally:
                self._counting = False

    def _count(self, pool: BasePool[Any], name: str | None) -> None:
        # Kept on the pool, since a weak reference dies before the finalizer that closes it runs.
        notes = pool._state.notes
        last_name, before = notes.get(self._mark, (None, NO_COUNTS))
        name = name or last_name or self._name_for_missed(pool)
        stats = pool.stats()
        now = counts(stats)
        notes[self._mark] = name, now
        self._gains[name] = plus(self._gains.get(name, NO_COUNTS), minus(now, before))
        if pool.closed and stats.idle + stats.active + stats.creating + stats.destroying:
            self._emptying[id(pool)] = pool
        else:
            self._emptying.pop(id(pool), None)

    def _name_for_missed(self, pool: BasePool[Any]) -> str:
        """A pool for each request must not mean a new set of series for each."""
        name = label_pool(pool.name)
        if name in self._missed:
            return name
        if is_default_name(pool.name) or len(self._missed) >= MOST_GONE:
            return _SHORT_LIVED
        self._missed.add(name)
        return name


_tallies: WeakRegistry[Tally] = WeakRegistry()


def _count_closed(pool: BasePool[Any]) -> None:
    if sys.is_finalizing():  # a daemon thread may have been stopped with a lock held
        return
    for tally in _tallies.members():
        tally.count(pool)


def _count_from_zero() -> None:
    for tally in _tallies.members():
        tally.start_afresh()


close_watchers.append(_count_closed)
after_fork(_count_from_zero)
