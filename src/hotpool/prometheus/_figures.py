"""The metrics, and one pool's share of each."""

import math
import operator
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Literal, TypeAlias

from hotpool._observe.labels import KeyLabel, label_key
from hotpool._observe.stats import BUCKET_BOUNDS, PoolStats, Timing
from hotpool._pools.base import BasePool
from hotpool._pools.threaded import Keyed
from hotpool.pool_core import DESTROY_REASONS

# A gauge's name and the values of its labels after `pool`.
Series: TypeAlias = tuple[str, ...]
Levels: TypeAlias = dict[Series, float]
# Every counter and histogram of a pool, in the order of PLACES. The garbage collector, which stops
# every thread, has nothing to look at in an array.
Counts: TypeAlias = "array[float]"

# From 66 µs to 69 s in steps of four: all 27 of the pool's bounds would be too many series.
_KEPT = slice(6, None, 2)
BOUNDS = (*BUCKET_BOUNDS[_KEPT], math.inf)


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

# A histogram is the count up to each bound, and then the sum.
_WIDTHS = {
    name: len(BOUNDS) + 1 if metric.kind == "histogram" else 1
    for name, metric in METRICS.items()
    if metric.kind != "gauge"
} | {"hotpool_destroys": len(DESTROY_REASONS)}
PLACES = {
    name: slice(end - width, end)
    for (name, width), end in zip(_WIDTHS.items(), accumulate(_WIDTHS.values()), strict=True)
}
NO_COUNTS: Counts = array("d", [0] * sum(_WIDTHS.values()))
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


def counts(stats: PoolStats) -> Counts:
    values = (
        stats.borrowed,
        stats.returned,
        stats.timeouts,
        stats.refusals,
        stats.created,
        stats.create_failures,
        *(stats.destroyed_by.get(reason, 0) for reason in DESTROY_REASONS),
        *_histogram(stats.wait_time),
        *_histogram(stats.hold_time),
        *_histogram(stats.create_time),
    )
    return array("d", values)


def _histogram(timing: Timing) -> tuple[float, ...]:
    return (*timing.cumulative_counts[:-1][_KEPT], timing.count, timing.total)


def plus(counts: Counts, more: Counts) -> Counts:
    return array("d", list(map(operator.add, counts, more)))


def minus(counts: Counts, fewer: Counts) -> Counts:
    return array("d", list(map(operator.sub, counts, fewer)))


def counter_series(name: str, counts: Counts) -> Iterator[tuple[tuple[str, ...], float]]:
    """A counter's values, with their labels after `pool`. Unseen reasons are left out."""
    values = counts[PLACES[name]]
    if name == "hotpool_destroys":
        yield from (((why,), n) for why, n in zip(DESTROY_REASONS, values, strict=True) if n)
    else:
        yield (), values[0]
