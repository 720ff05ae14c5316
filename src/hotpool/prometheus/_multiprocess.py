"""Multiprocess mode, where a scrape reads only files, so each process updates real metrics.

A thread does so from `stats()`. A listener would have every loan take the client's global lock.
"""

import operator
import os
import threading

from prometheus_client import Counter, Gauge, Histogram

from hotpool._observe.labels import KeyLabel
from hotpool._process.fork import after_fork
from hotpool._process.per_process import PerProcess, sleep
from hotpool.prometheus._metrics import BOUNDS, METRICS, Counts
from hotpool.prometheus._reader import PoolReader

_INTERVAL = 1.0

_gauges = {
    name: Gauge(
        name,
        metric.help,
        metric.labels,
        registry=None,
        multiprocess_mode="livemax" if metric.is_shared else "livesum",
    )
    for name, metric in METRICS.items()
    if metric.kind == "gauge"
}
_counters = {
    name: Counter(name, metric.help, metric.labels, registry=None)
    for name, metric in METRICS.items()
    if metric.kind == "counter"
}
_histograms = {
    name: Histogram(name, metric.help, metric.labels, registry=None, buckets=BOUNDS)
    for name, metric in METRICS.items()
    if metric.kind == "histogram"
}

# It outlives a publisher, so that the next does not count everything again. The unused pools of
# a master that preloads the application would swell the sum of max_size.
_reader = PoolReader(include_unused=False)
_publishing = threading.Lock()


class _Publisher:
    def __init__(self, key_label: KeyLabel | None) -> None:
        self._key_label = key_label
        self._shown: set[Gauge] = set()
        self._closed = False

    def step(self) -> None:
        self._publish()
        sleep(_INTERVAL)

    def close(self) -> None:
        self._publish(last=True)

    def close_in_child(self) -> None:
        self._closed = True

    def _publish(self, last: bool = False) -> None:
        with _publishing:
            if self._closed:
                return
            self._closed = last
            gauge_values, increases = _reader.read(self._key_label)
            for pool, counts in increases.items():
                _increase(pool, counts)
            shown = {
                _gauges[name].labels(pool, *labels): value
                for pool, values in gauge_values.items()
                for (name, *labels), value in values.items()
                if not last
            }
            # A series cannot be taken out of the files, so one that has gone reads zero.
            for gauge in self._shown.union(shown):
                gauge.set(shown.get(gauge, 0))
            self._shown = set(shown)


def _increase(pool: str, increases: Counts) -> None:
    for (name, *labels), numbers in increases.items():
        if name in _counters:
            _counters[name].labels(pool, *labels).inc(numbers[0])
            continue
        histogram = _histograms[name].labels(pool)
        *below, total = numbers
        amounts = (*map(operator.sub, below, (0, *below)), total)
        if any(amounts):
            # The client has no public way to record many observations at once.
            for value, amount in zip((*histogram._buckets, histogram._sum), amounts, strict=True):
                value.inc(amount)


def _renew_lock() -> None:
    global _publishing
    _publishing = threading.Lock()


after_fork(_renew_lock)
if hasattr(os, "register_at_fork"):
    # A fork in the middle of a write would leave the client's lock held for good in the child.
    os.register_at_fork(
        before=lambda: _publishing.acquire(), after_in_parent=lambda: _publishing.release()
    )

_publisher = PerProcess[_Publisher]("the Prometheus publisher")


def start(key_label: KeyLabel | None) -> None:
    _publisher.start(lambda: _Publisher(key_label))


def stop() -> None:
    _publisher.stop()
