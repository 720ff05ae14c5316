"""The collector that reads the pools at each scrape."""

import os
import threading
import time
from collections import UserList
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Self, cast

from prometheus_client.metrics_core import Metric as Family
from prometheus_client.registry import Collector
from prometheus_client.samples import Sample

from hotpool._labels import KeyLabel
from hotpool.prometheus._figures import CELLS, METRICS, Figures, add
from hotpool.prometheus._tally import MOST_GONE, Tally, is_default_name


class PoolCollector(Collector):
    def __init__(self, key_label: KeyLabel | None) -> None:
        self.key_label = key_label
        self._tally = Tally()
        self._start_afresh()

    def describe(self) -> Iterator[Family]:
        return (Family(name, metric.help, metric.kind) for name, metric in METRICS.items())

    def collect(self) -> Iterator[Family]:
        levels, totals = self._read()
        for family in self.describe():
            samples = _histograms if family.type == "histogram" else _samples
            make = partial(samples, family.name, levels if family.type == "gauge" else totals)
            family.samples = cast("list[Sample]", _Streamed.of(make))
            yield family
        # The client now joins its reply, which cannot be interrupted. On a new turn at the GIL,
        # that does not come on top of a turn that borrowers have already waited through.
        time.sleep(1e-6)

    def _start_afresh(self) -> None:
        self._lock = threading.Lock()
        self._totals: dict[str, Figures] = {}
        self._pid = os.getpid()

    def _read(self) -> tuple[dict[str, Figures], dict[str, Figures]]:
        if self._pid != os.getpid():  # as the pools did at the fork
            self._start_afresh()
        with self._lock:
            levels, totals = self._tally.read(self.key_label)
            for pool, figures in totals.items():
                add(figures, self._totals.get(pool, {}).items())
            # Latest first. A name's next pool carries on from its last, or `rate` would miss both.
            gone = [name for name in self._totals if not (name in totals or is_default_name(name))]
            totals.update((name, self._totals[name]) for name in gone[:MOST_GONE])
            self._totals = totals
        return levels, totals


class _Streamed(UserList[Sample]):
    """A list that is built only if something other than iteration is asked of it.

    Tens of thousands of live samples would set off a full garbage collection at each scrape,
    which stops every thread.
    """

    _make: Callable[[], Iterator[Sample]]

    @classmethod
    def of(cls, make: Callable[[], Iterator[Sample]]) -> Self:
        streamed = cls.__new__(cls)
        streamed._make = make
        return streamed

    @cached_property
    def data(self) -> list[Sample]:  # type: ignore[override]
        return list(self._make())

    def __iter__(self) -> Iterator[Sample]:
        return iter(self.data) if "data" in vars(self) else self._make()


def _samples(name: str, by_pool: dict[str, Figures]) -> Iterator[Sample]:
    metric = METRICS[name]
    sample_name = f"{name}_total" if metric.kind == "counter" else name
    for pool, figures in by_pool.items():
        for series, value in figures.items():
            if series[0] == name:
                labels = dict(zip(metric.labels, (pool, *series[1:]), strict=True))
                yield Sample(sample_name, labels, value)


def _histograms(name: str, by_pool: dict[str, Figures]) -> Iterator[Sample]:
    *buckets, total = CELLS[name]
    for pool, figures in by_pool.items():
        for bucket in buckets:
            count = figures.get(bucket, 0)
            yield Sample(f"{name}_bucket", {"pool": pool, "le": bucket[1]}, count)
        yield Sample(f"{name}_count", {"pool": pool}, count)
        yield Sample(f"{name}_sum", {"pool": pool}, figures.get(total, 0))
