"""Reads the pools, and says by how much each name's counts have increased since the last reading.

Adding up increases, not totals, keeps a counter from falling when one of two pools of a name goes.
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
from hotpool._workers.monitoring import Reading, read_pool
from hotpool.prometheus._metrics import METRICS, Counts, Gauges, counts, gauges, minus, plus

MAX_CLOSED_NAMES = 100  # names that are exported although they have no pool
_SHORT_LIVED = "(short-lived)"


class PoolReader:
    """One exporter's view of the pools. A pool is also counted as it closes."""

    def __init__(self, *, include_unused: bool = True) -> None:
        self._include_unused = include_unused
        self.reset()
        _readers.add(self)

    def reset(self) -> None:
        self._note_key = object()  # the key of this reader's note on a pool: its name and counts
        self._lock = threading.RLock()
        self._counting = False
        self._deferred: deque[BasePool[Any]] = deque()
        self._increases: dict[str, Counts] = {}
        self._unseen_names: set[str] = set()  # of pools that came and went since the last reading
        # Closed pools that still have objects, and so may have more to count.
        self._draining: WeakValueDictionary[int, BasePool[Any]] = WeakValueDictionary()

    def read(self, key_label: KeyLabel | None) -> tuple[dict[str, Gauges], dict[str, Counts]]:
        """By pool name: the gauges, and the increases of the counters and histograms."""
        gauge_values: dict[str, Gauges] = defaultdict(dict)
        with self._lock:
            draining, self._draining = self._draining, WeakValueDictionary()
        for pool in draining.values():
            self.count(pool)
        for pool in pools():
            name = label_pool(pool.name)
            reading = self.count(pool, name)
            if reading and not pool.closed and (self._include_unused or pool._is_started()):
                for series, value in gauges(pool, *reading, key_label):
                    both = gauge_values[name].get(series, 0.0), value
                    is_shared = METRICS[series[0]].is_shared
                    gauge_values[name][series] = max(both) if is_shared else sum(both)
        with self._lock:
            increases, self._increases, self._unseen_names = self._increases, {}, set()
        return gauge_values, increases

    def count(self, pool: BasePool[Any], name: str | None = None) -> Reading | None:
        """Add what the pool has done since it was last counted, by default under the same name.

        Returns the statistics that were read, or None if the count had to be put off.
        """
        with self._lock:
            if self._counting:  # a finalizer has closed a pool in the middle of a count
                self._deferred.append(pool)
                return None
            try:
                self._counting = True
                reading = self._count(pool, name)
                while self._deferred:
                    self._count(self._deferred.popleft(), None)
                return reading
            finally:
                self._counting = False

    def _count(self, pool: BasePool[Any], name: str | None) -> Reading:
        # The note is on the pool, since weak references die before the finalizer that closes it.
        notes = pool._state.notes
        last_name, before = notes.get(self._note_key, (None, {}))
        name = name or last_name or self._name_for_unseen(pool)
        stats, tasks = read_pool(pool)
        now = counts(stats, tasks)
        notes[self._note_key] = name, now
        self._increases[name] = plus(self._increases.get(name, {}), minus(now, before))
        if pool.closed and stats.idle + stats.active + stats.creating + stats.destroying:
            self._draining[id(pool)] = pool
        else:
            self._draining.pop(id(pool), None)
        return stats, tasks

    def _name_for_unseen(self, pool: BasePool[Any]) -> str:
        """A pool for each request must not mean a new set of series for each."""
        name = label_pool(pool.name)
        if name in self._unseen_names:
            return name
        if is_default_name(pool.name) or len(self._unseen_names) >= MAX_CLOSED_NAMES:
            return _SHORT_LIVED
        self._unseen_names.add(name)
        return name


_readers: WeakRegistry[PoolReader] = WeakRegistry()


def _count_closed(pool: BasePool[Any]) -> None:
    if sys.is_finalizing():  # a daemon thread may have been stopped with a lock held
        return
    for reader in _readers.members():
        reader.count(pool)


def _reset_after_fork() -> None:
    for reader in _readers.members():
        reader.reset()


close_watchers.append(_count_closed)
after_fork(_reset_after_fork)
