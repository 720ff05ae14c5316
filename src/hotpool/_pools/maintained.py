"""A pool's maintenance: which jobs it has, and the answers to the core's upcalls."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, TypeVar

from hotpool._config.kinds import PoolKind
from hotpool._maintenance import threads
from hotpool._maintenance.dropped import DroppedObjects
from hotpool._maintenance.jobs import PeriodicJob, Scheduler, Work
from hotpool._observe.reports import hook_failed
from hotpool._pools.factory import Hooks
from hotpool.pool_core import PoolCore

T = TypeVar("T")

_SHORTEST_LEAK_CHECK = 0.01
_inherited: list[object] = []  # never freed, since some objects close when they are


class PoolState:
    """The Python layer's share of a pool, which the core keeps for it."""

    __slots__ = ("destroy", "hooks", "identity", "jobs", "kind", "notes")

    def __init__(self, kind: PoolKind, hooks: Hooks) -> None:
        self.kind = kind
        self.hooks = hooks
        self.destroy: Callable[[Any], object] | None = None  # as the core calls it, perhaps wrapped
        self.jobs: dict[Work, PeriodicJob] = {}
        self.identity: dict[str, str] = {}  # gains a token when the pool is first pickled
        self.notes: dict[object, Any] = {}  # what watchers remember of this pool


class Maintained(PoolCore[T]):
    __slots__ = ()

    _state: PoolState

    def _open(self, name: str, hooks: tuple[Any, ...], *rest: Any) -> None:
        super()._open(name, hooks, *rest)
        self._state.destroy = dict(zip(self._state.hooks, hooks, strict=True))["destroy"]

    def _start_maintenance(self) -> None:
        for work, period in self._periods().items():
            if period is not None:
                self._job(work, _RESUMES[work]).request(period)

    def _stop_maintenance(self) -> None:
        jobs = self._state.jobs
        for work, job in jobs.copy().items():
            job.stop()
            jobs.pop(work, None)

    def _request_refill(self) -> None:
        self._job(PoolCore._refill).request(0)

    def _request_destroy(self) -> None:
        self._job(PoolCore._destroy_marked).request(0)

    def _forked(self) -> None:
        self._state.jobs = {}
        if self._dropped_objects is not None:
            _inherited.append((self._dropped_objects, self._dropped_objects.live_holders()))
            self._dropped_objects = None

    def _dropped(self, obj: T) -> None:
        if (destroy := self._state.destroy) is not None:
            if self._dropped_objects is None:
                named: Any = SimpleNamespace(name=self.name, config=self.config)  # not the pool
                report = partial(hook_failed, named, "destroy")
                self._dropped_objects = DroppedObjects(destroy, report)
            self._dropped_objects.add(obj, self._scheduler())

    def _scheduler(self) -> Scheduler:
        return threads.current()

    def _periods(self) -> dict[Callable[..., Awaitable[float | None]], float | None]:
        """The recurring jobs, and the seconds between their rounds."""
        config = self.config
        limits = [limit for limit in (config.leak_after, config.abandon_after) if limit]
        interval = config.eviction_interval
        leak_check = max(min(limits) / 4, _SHORTEST_LEAK_CHECK) if limits and interval else None
        return {_sweep: interval, _check_loans: leak_check}

    def _job(self, work: Work, resume: Work | None = None) -> PeriodicJob:
        jobs = self._state.jobs
        job = jobs.get(work) or jobs.setdefault(
            work, PeriodicJob(self._scheduler(), self, work, resume)
        )
        if self.closed:  # a close on another thread may have just missed this job
            job.stop()
        return job


async def _sweep(pool: Maintained[Any], resume: bool = False) -> float | None:
    if pool._periods()[_sweep] is not None:
        await pool._sweep(resume)
    return pool._periods()[_sweep]


async def _check_loans(pool: Maintained[Any], resume: bool = False) -> float | None:
    if pool._periods()[_check_loans] is not None:
        await pool._sweep_loans(resume)
    return pool._periods()[_check_loans]


_RESUMES: dict[Work, Work] = {work: partial(work, resume=True) for work in (_sweep, _check_loans)}
