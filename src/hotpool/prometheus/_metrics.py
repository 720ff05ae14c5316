"""The metrics, and the values that one pool gives them."""

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Literal, TypeAlias

from hotpool._observe.labels import KeyLabel, label_key
from hotpool._observe.stats import BUCKET_BOUNDS, PoolStats, Timing
from hotpool._pools.base import BasePool
from hotpool._pools.threaded import Keyed
from hotpool._workers.stats import WorkerStats

# A metric's name and the values of its labels after `pool`.
Series: TypeAlias = tuple[str, ...]
Gauges: TypeAlias = dict[Series, float]
# A counter has one number. A histogram has the count up to each bound, and then the sum.
Counts: TypeAlias = dict[Series, tuple[float, ...]]

# From 66 µs to 69 s in steps of four: all 27 of the pool's bounds would be too many series.
_KEPT = slice(6, None, 2)
BOUNDS = (*BUCKET_BOUNDS[_KEPT], math.inf)
_ZEROS = repeat(0.0)


@dataclass(frozen=True)
class Metric:
    kind: Literal["gauge", "counter", "histogram"]
    help: str
    labels: tuple[str, ...] = ("pool",)
    is_shared: bool = False  # each pool and process gives the whole, so they are not added up


def _of_budget(help: str) -> Metric:
    return Metric("gauge", help, ("pool", "budget"), is_shared=True)


METRICS = {
    "hotpool_objects": Metric("gauge", "Objects in each state.", ("pool", "state")),
    "hotpool_waiting": Metric("gauge", "Borrowers that are waiting."),
    "hotpool_max_size": Metric("gauge", "The cap on objects."),
    "hotpool_min_idle": Metric("gauge", "Idle objects to keep ready."),
    "hotpool_paused": Metric("gauge", "Pools that are paused."),
    "hotpool_key_objects": Metric("gauge", "Objects of one key.", ("pool", "key", "state")),
    "hotpool_key_waiting": Metric("gauge", "Borrowers waiting for one key.", ("pool", "key")),
    "hotpool_queued_tasks": Metric("gauge", "Tasks of a WorkerPool that no thread has taken."),
    "hotpool_waiting_submitters": Metric("gauge", "Callers waiting for room in a WorkerPool."),
    "hotpool_budget_limit": _of_budget("The limit of the pool's budget."),
    "hotpool_budget_used": _of_budget("What all its holders have taken from the budget."),
    "hotpool_budget_waiting": _of_budget("Borrowers, in any pool, that wait for the budget."),
    "hotpool_budget_unreachable": _of_budget("Whether the budget's store is out of reach."),
    "hotpool_borrows": Metric("counter", "Loans begun."),
    "hotpool_returns": Metric("counter", "Loans ended."),
    "hotpool_timeouts": Metric("counter", "Borrows that ran out of time."),
    "hotpool_refusals": Metric("counter", "Borrows that were not allowed to wait."),
    "hotpool_cancellations": Metric("counter", "Borrows given up before they were served."),
    "hotpool_shed": Metric("counter", "Borrows refused because of target_wait."),
    "hotpool_passed_over": Metric("counter", "Waiters put behind younger ones in an overload."),
    "hotpool_task_failures": Metric("counter", "Tasks of a WorkerPool that raised."),
    "hotpool_creates": Metric("counter", "Objects created."),
    "hotpool_create_failures": Metric("counter", "Calls of create that raised."),
    "hotpool_destroys": Metric("counter", "Objects destroyed.", ("pool", "reason")),
    "hotpool_wait_seconds": Metric("histogram", "Waits of borrowers, failed ones included."),
    "hotpool_hold_seconds": Metric("histogram", "Lengths of loans."),
    "hotpool_create_seconds": Metric("histogram", "Calls of create that succeeded."),
}


def gauges(
    pool: BasePool[Any], stats: PoolStats, tasks: WorkerStats | None, key_label: KeyLabel | None
) -> Iterator[tuple[Series, float]]:
    """The pool's gauges. A series comes more than once if several keys have the same label."""
    config = pool.config
    for state in ("idle", "active", "creating", "destroying"):
        yield ("hotpool_objects", state), getattr(stats, state)
    yield ("hotpool_waiting",), stats.waiting
    yield ("hotpool_max_size",), config.max_size or math.inf
    yield ("hotpool_min_idle",), config.min_idle
    yield ("hotpool_paused",), int(pool.paused)
    if tasks is not None:
        yield ("hotpool_queued_tasks",), tasks.queued
        yield ("hotpool_waiting_submitters",), tasks.waiting
    if (budget := config.budget) is not None:
        of_budget = budget._recent_stats()
        yield ("hotpool_budget_limit", budget.name), of_budget.limit
        yield ("hotpool_budget_used", budget.name), of_budget.used
        yield ("hotpool_budget_waiting", budget.name), of_budget.waiting
        yield ("hotpool_budget_unreachable", budget.name), int(not of_budget.reachable)
    if key_label is not None and isinstance(pool, Keyed):
        for key in pool.keys():  # noqa: SIM118
            label, of_key = label_key(key, key_label), pool.stats(key)
            yield ("hotpool_key_objects", label, "idle"), of_key.idle
            yield ("hotpool_key_objects", label, "active"), of_key.active
            yield ("hotpool_key_waiting", label), of_key.waiting


def counts(stats: PoolStats, tasks: WorkerStats | None) -> Counts:
    """The pool's counters and histograms."""
    return {
        ("hotpool_borrows",): (stats.borrowed,),
        ("hotpool_returns",): (stats.returned,),
        ("hotpool_timeouts",): (stats.timeouts,),
        ("hotpool_refusals",): (stats.refusals,),
        ("hotpool_cancellations",): (stats.cancelled,),
        ("hotpool_shed",): (stats.shed,),
        ("hotpool_passed_over",): (stats.passed_over,),
        **({} if tasks is None else {("hotpool_task_failures",): (tasks.failed,)}),
        ("hotpool_creates",): (stats.created,),
        ("hotpool_create_failures",): (stats.create_failures,),
        **{("hotpool_destroys", reason): (count,) for reason, count in stats.destroyed_by.items()},
        ("hotpool_wait_seconds",): _histogram(stats.wait_time),
        ("hotpool_hold_seconds",): _histogram(stats.hold_time),
        ("hotpool_create_seconds",): _histogram(stats.create_time),
    }


def _histogram(timing: Timing) -> tuple[float, ...]:
    return (*timing.cumulative_counts[:-1][_KEPT], timing.count, timing.total)


def plus(counts: Counts, more: Counts) -> Counts:
    return counts | {s: tuple(map(operator.add, more[s], counts.get(s, _ZEROS))) for s in more}


def minus(now: Counts, before: Counts) -> Counts:
    return {s: tuple(map(operator.sub, now[s], before.get(s, _ZEROS))) for s in now}
