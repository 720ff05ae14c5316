"""The metrics, and one pool's share of each."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, TypeAlias

from prometheus_client.utils import floatToGoString

from hotpool._labels import KeyLabel, label_key
from hotpool._managed import BasePool
from hotpool._pools import Keyed
from hotpool._stats import PoolStats, Timing
from hotpool.pool_core import BUCKET_BOUNDS

# A metric's name and the values of its labels after `pool`; or a histogram's name and a cell.
Series: TypeAlias = tuple[str, ...]
# Flat: a container for each series would set off garbage collections, which stop every thread.
Figures: TypeAlias = dict[Series, float]

# From 66 µs to 69 s in steps of four: all 27 of the pool's bounds would be too many series.
_KEPT = slice(6, None, 2)
BOUNDS = (*BUCKET_BOUNDS[_KEPT], math.inf)
_BOUND_LABELS = [floatToGoString(bound) for bound in BOUNDS]  # type: ignore[no-untyped-call]


@dataclass(frozen=True)
class Metric:
    kind: Literal["gauge", "counter", "histogram"]
    help: str
    labels: tuple[str, ...] = ("pool",)


METRICS = {
    "hotpool_objects": Metric("gauge", "Objects in each state.", ("pool", "state")),
    "hotpool_waiting": Metric("gauge", "Borrowers that are waiting."),
    "hotpool_max_size": Metric("gauge", "The cap on objects."),
    "hotpool_min_idle": Metric("gauge", "Idle objects to keep ready."),
    "hotpool_paused": Metric("gauge", "Pools that are paused."),
    "hotpool_key_objects": Metric("gauge", "Objects of one key.", ("pool", "key", "state")),
    "hotpool_key_waiting": Metric("gauge", "Borrowers waiting for one key.", ("pool", "key")),
    "hotpool_borrows": Metric("counter", "Loans begun."),
    "hotpool_returns": Metric("counter", "Loans ended."),
    "hotpool_timeouts": Metric("counter", "Borrows that ran out of time."),
    "hotpool_refusals": Metric("counter", "Borrows that were not allowed to wait."),
    "hotpool_creates": Metric("counter", "Objects created."),
    "hotpool_create_failures": Metric("counter", "Calls of create that raised."),
    "hotpool_destroys": Metric("counter", "Objects destroyed.", ("pool", "reason")),
    "hotpool_wait_seconds": Metric("histogram", "Waits of borrowers, failed ones included."),
    "hotpool_hold_seconds": Metric("histogram", "Lengths of loans."),
    "hotpool_create_seconds": Metric("histogram", "Calls of create that succeeded."),
}

# For each histogram: the count up to each bound, and then the sum.
CELLS = {
    name: [(name, cell) for cell in (*_BOUND_LABELS, "sum")]
    for name, metric in METRICS.items()
    if metric.kind == "histogram"
}
_STATES = [("hotpool_objects", state) for state in ("idle", "active", "creating", "destroying")]


def gauges(
    pool: BasePool[Any], stats: PoolStats, key_label: KeyLabel | None
) -> Iterator[tuple[Series, float]]:
    config = pool.config
    for series in _STATES:
        yield series, getattr(stats, series[1])
    yield ("hotpool_waiting",), stats.waiting
    yield ("hotpool_max_size",), config.max_size or math.inf
    yield ("hotpool_min_idle",), config.min_idle
    yield ("hotpool_paused",), int(pool.paused)
    if key_label is not None and isinstance(pool, Keyed):
        for key in pool.keys():  # noqa: SIM118
            label, of_key = label_key(key, key_label), pool.stats(key)
            yield ("hotpool_key_objects", label, "idle"), of_key.idle
            yield ("hotpool_key_objects", label, "active"), of_key.active
            yield ("hotpool_key_waiting", label), of_key.waiting


def counts(stats: PoolStats) -> Figures:
    figures: Figures = {
        ("hotpool_borrows",): stats.borrowed,
        ("hotpool_returns",): stats.returned,
        ("hotpool_timeouts",): stats.timeouts,
        ("hotpool_refusals",): stats.refusals,
        ("hotpool_creates",): stats.created,
        ("hotpool_create_failures",): stats.create_failures,
    }
    figures.update((_destroys(reason), n) for reason, n in stats.destroyed_by.items())
    figures.update(_histogram("hotpool_wait_seconds", stats.wait_time))
    figures.update(_histogram("hotpool_hold_seconds", stats.hold_time))
    figures.update(_histogram("hotpool_create_seconds", stats.create_time))
    return figures


@cache
def _destroys(reason: str) -> Series:
    return "hotpool_destroys", reason


def _histogram(name: str, timing: Timing) -> Iterator[tuple[Series, float]]:
    values = (*timing.cumulative_counts[:-1][_KEPT], timing.count, timing.total)
    return zip(CELLS[name], values, strict=True)


def add(figures: Figures, more: Iterable[tuple[Series, float]]) -> None:
    for series, value in more:
        figures[series] = figures.get(series, 0) + value
