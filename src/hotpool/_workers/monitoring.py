"""A pool as monitoring shows it.

Nobody waits for a WorkerPool's threads, and one loan of a thread covers a run of tasks, so those
figures say nothing about its load. Monitoring shows each task as a loan instead.
"""

from dataclasses import replace
from typing import Any, TypeAlias

from hotpool._observe.stats import PoolStats
from hotpool._pools.base import BasePool
from hotpool._workers.group import WorkerThreads
from hotpool._workers.stats import WorkerStats

Reading: TypeAlias = tuple[PoolStats, WorkerStats | None]


def read_pool(pool: BasePool[Any]) -> Reading:
    """The statistics to show and, for the threads of a WorkerPool, those of the WorkerPool."""
    stats = pool.stats()
    if not isinstance(pool, WorkerThreads):
        return stats, None
    tasks = pool.group.stats(stats)
    as_loans = replace(
        stats,
        waiting=tasks.queued + tasks.waiting,
        borrowed=tasks.queue_time.count,
        returned=tasks.run_time.count,
        refusals=tasks.refused,
        cancelled=tasks.cancelled,
        wait_time=tasks.queue_time,
        hold_time=tasks.run_time,
    )
    return as_loans, tasks
