"""A frozen snapshot of a WorkerPool."""

from dataclasses import dataclass
from typing import Any

from hotpool._observe.stats import PoolStats, Timing


@dataclass(frozen=True)
class WorkerStats:
    """The statistics of a `WorkerPool`. The counts are exact, but are read one after another.

    Attributes:
        queued: The number of tasks that no thread has taken yet.
        waiting: The number of submitters that are waiting because of `max_queued`.
        completed: The number of tasks that have returned.
        failed: The number of tasks that have raised an exception.
        cancelled: The number of tasks that had been cancelled when a thread reached them.
        refused: The number of tasks that were refused because of `max_queued`.
        queue_time: The time from the call of `submit` or `spawn` to the start of each task,
            including any wait for room in the queue.
        run_time: How long the tasks that have ended ran.
        threads: The statistics of the pool of threads. One loan covers a run of tasks.
    """

    queued: int
    waiting: int
    completed: int
    failed: int
    cancelled: int
    refused: int
    queue_time: Timing
    run_time: Timing
    threads: PoolStats

    def as_dict(self) -> dict[str, Any]:
        """Return the fields as plain values, ready for JSON."""
        return {
            name: value if isinstance(value, int) else value.as_dict()
            for name, value in vars(self).items()
        }
