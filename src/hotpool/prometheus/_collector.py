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
from prometheus_client.utils import floatToGoString

from hotpool._observe.labels import KeyLabel, is_default_name
from hotpool.prometheus._figures import (
    BOUNDS,
    METRICS,
    NO_COUNTS,
    PLACES,
    Counts,
    Levels,
    counter_series,
    plus,
)
from hotpool.prometheus._tally import MOST_GONE, Tally

_BOUND_LABELS = [floatToGoString(bound) for bound in BOUNDS]  # type: ignore[no-untyped-call]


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
            if family.type == "gauge":
                make = partial(_gauges, family.name, levels)
            else:
                samples = _counters if family.type == "counter" else _histograms
                make = partial(samples, family.name, totals)
            family.samples = cast("list[Sample]", _Streamed.of(make))
            yield family
        # The client now joins its reply, which cannot be interrupted. On a new turn at the GIL,
        # that does not come on top of a turn that borrowers have already waited through.
        time.sleep(1e-6)

    def _start_afresh(self) -> None:
        self._lock = threading.Lock()
        self._totals: dict[str, Counts] = {}
        self._pid = os.getpid()

    def _read(self) -> tuple[dict[str, Levels], dict[str, Counts]]:
        if self._pid != os.getpid():  # as the pools did at the fork
            self._start_afresh()
        with self._lock:
            levels, totals = self._tally.read(self.key_label)
            for pool, gains in totals.items():
                totals[pool] = plus(self._totals.get(pool, NO_COUNTS), gains)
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


def _sample(name: str, suffix: str, labels: tuple[str, ...], value: float) -> Sample:
    return Sample(name + suffix, dict(zip(METRICS[name].labels, labels, strict=True)), value)


def _gauges(name: str, by_pool: dict[str, Levels]) -> Iterator[Sample]:
    for pool, levels in by_pool.items():
        for series, value in levels.items():
            if series[0] == name:
                yield _sample(name, "", (pool, *series[1:]), value)


def _counters(name: str, by_pool: dict[str, Counts]) -> Iterator[Sample]:
    for pool, counts in by_pool.items():
        for labels, value in counter_series(name, counts):
            yield _sample(name, "_total", (pool, *labels), value)


def _histograms(name: str, by_pool: dict[str, Counts]) -> Iterator[Sample]:
    for pool, counts in by_pool.items():
        *buckets, total = counts[PLACES[name]]
        for bound, count in zip(_BOUND_LABELS, buckets, strict=True):
            yield Sample(f"{name}_bucket", {"pool": pool, "le": bound}, count)
        yield _sample(name, "_count", (pool,), buckets[-1])
        yield _sample(name, "_sum", (pool,), total)
