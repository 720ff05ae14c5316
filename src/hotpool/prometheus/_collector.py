"""The collector that reads the pools at each scrape."""

import os
import threading
from collections.abc import Iterator
from typing import Any

from prometheus_client.metrics_core import Metric as Family
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from hotpool._observe.labels import KeyLabel, is_default_name
from hotpool.prometheus._metrics import BOUNDS, METRICS, Counts, Gauges, plus
from hotpool.prometheus._reader import MAX_CLOSED_NAMES, PoolReader

_BOUND_LABELS = [floatToGoString(bound) for bound in BOUNDS]  # type: ignore[no-untyped-call]


def _add_samples(family: Family, label_values: tuple[str, ...], value: Any) -> None:
    name = family.name
    labels = dict(zip(METRICS[name].labels, label_values, strict=True))
    if family.type == "gauge":
        family.add_sample(name, labels, value)
    elif family.type == "counter":
        family.add_sample(f"{name}_total", labels, value[0])
    else:
        *buckets, total = value
        for bound, count in zip(_BOUND_LABELS, buckets, strict=True):
            family.add_sample(f"{name}_bucket", {**labels, "le": bound}, count)
        family.add_sample(f"{name}_count", labels, buckets[-1])
        family.add_sample(f"{name}_sum", dict(labels), total)


class PoolCollector(Collector):
    def __init__(self, key_label: KeyLabel | None) -> None:
        self.key_label = key_label
        self._reader = PoolReader()
        self._reset()

    def describe(self) -> Iterator[Family]:
        return (Family(name, metric.help, metric.kind) for name, metric in METRICS.items())

    def collect(self) -> Iterator[Family]:
        gauges, totals = self._read()
        for family in self.describe():  # one at a time, so that few samples are alive at once
            by_pool = gauges if family.type == "gauge" else totals
            for pool, values in by_pool.items():
                for series, value in values.items():
                    if series[0] == family.name:
                        _add_samples(family, (pool, *series[1:]), value)
            yield family

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._totals: dict[str, Counts] = {}
        self._pid = os.getpid()

    def _read(self) -> tuple[dict[str, Gauges], dict[str, Counts]]:
        """By pool name: the gauges, and the totals of the counters and histograms."""
        if self._pid != os.getpid():  # a forked child counts from zero, as its pools do
            self._reset()
        with self._lock:
            gauges, increases = self._reader.read(self.key_label)
            old = self._totals
            totals = {name: plus(old.get(name, {}), more) for name, more in increases.items()}
            # The latest names with no pool left are kept, so that a name's next pool carries on
            # from its last. Otherwise `rate` would miss both.
            closed = [name for name in old if not (name in totals or is_default_name(name))]
            totals.update((name, old[name]) for name in closed[:MAX_CLOSED_NAMES])
            self._totals = totals
        return gauges, totals
