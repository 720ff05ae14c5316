"""The collector that reads the pools at each scrape."""

import os
import threading
from collections.abc import Iterable

from prometheus_client.metrics_core import Metric as Family
from prometheus_client.registry import Collector

from hotpool._observe.labels import KeyLabel, is_default_name
from hotpool.prometheus._metrics import METRICS, Values, plus
from hotpool.prometheus._reader import MAX_CLOSED_NAMES, PoolReader


class PoolCollector(Collector):
    def __init__(self, key_label: KeyLabel | None) -> None:
        self.key_label = key_label
        self._reader = PoolReader()
        self._reset()

    def describe(self) -> list[Family]:
        return [Family(name, metric.help, metric.kind) for name, metric in METRICS.items()]

    def collect(self) -> Iterable[Family]:
        families = {family.name: family for family in self.describe()}
        gauges, totals = self._read()
        for pool, values in (*gauges.items(), *totals.items()):
            for (name, suffix, *labels), value in values.items():
                label_names = ("pool", "le") if suffix == "_bucket" else METRICS[name].labels
                labelled = dict(zip(label_names, (pool, *labels), strict=True))
                families[name].add_sample(name + suffix, labelled, value)
        return families.values()

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._totals: dict[str, Values] = {}
        self._pid = os.getpid()

    def _read(self) -> tuple[dict[str, Values], dict[str, Values]]:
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
