"""WorkerPool and its parts."""

from hotpool._workers.executor import WorkerPool
from hotpool._workers.stats import WorkerStats

__all__ = ["WorkerPool", "WorkerStats"]
