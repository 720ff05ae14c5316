"""One pool's dealings with its budget. The core calls `take`, and the agent does the rest."""

from __future__ import annotations

import math
import os
import weakref
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from hotpool._config.options import check
from hotpool._maintenance import clock
from hotpool.budget._policy import PATIENT_IDLE, SHORTEST_IDLE
from hotpool.budget._replies import Reply, TaskReply
from hotpool.budget._shares import Share
from hotpool.budget._store import Row
from hotpool.pool_core import AsyncCore, time_left

if TYPE_CHECKING:
    from hotpool._pools.base import BasePool

_BORROWERS_WAIT = 0.5  # for the store. It then waits in the pool's queue, where objects come back
_FILLS_WAIT = 3.0
_LINGER = 0.05  # a key stays in line this long, so that `timeout=0` also has room made for it
_CLAIM_TIME = 0.25  # a share that was taken for a waiter is kept this long for it
_SEARCH_PAUSE = 1e-5  # for each key in line, between two searches for those that have gone
_PATIENCE_LASTS = 60.0
_LONGEST_DESTROY = 5.0  # one that takes longer is not counted on to make room
# A turn lasts for several creates, so that most of the time goes on loans.
_CREATES_IN_A_TURN, _SHORTEST_TURN, _LONGEST_TURN = 5, 0.25, 5.0


class _Agent(Protocol):
    def ask(
        self, account: Account, key: object, weight: int, for_borrower: bool, reply: Reply | None
    ) -> None: ...
    def tell(self, message: Callable[[], object]) -> None: ...


@dataclass
class Want:
    """A key that waits for the budget."""

    key: object
    weight: int
    since: float
    asked: float


class Account:
    """All but `take` and `give_up_idle` runs on the agent's thread, so there is no lock."""

    def __init__(self, agent: _Agent, limit: int, pool: BasePool[Any]) -> None:
        self.agent = agent
        self.limit = limit
        self.id = os.urandom(8).hex()
        self.held = 0
        self._pool = weakref.ref(pool)
        self._held_by_key: Counter[object] = Counter()
        self._weights: Counter[int] = Counter()
        self._wants: dict[object, Want] = {}
        self._ready: dict[object, tuple[Share, float]] = {}  # for waiters, until they claim it
        self._grew_at = self._gave_at = self._patient_until = self._search_at = -math.inf
        self._needed_before = -math.inf  # if a borrower asks by then, it gave up too much
        self._asked_at: float | None = None
        self._gave_idle_at: float | None = None
        self._owed_on_return: int | None = 0  # None if the pool may have counted it down
        self._owed_idle: list[int] = []  # the pool's job pops it
        self._being_given = 0  # by that job, and not yet repaid

    async def take(self, key: object, for_borrower: bool) -> Share | None:
        pool = self._pool()
        assert pool is not None
        weight = self._weigh(pool, key)
        if for_borrower and (ready := self._ready.pop(key, None)):
            return ready[0]
        if (want := self._wants.get(key)) is not None:  # the pool is told when that changes
            if for_borrower:
                want.asked = clock.now()
            return None
        reply = TaskReply() if isinstance(pool, AsyncCore) else Reply()
        longest = _BORROWERS_WAIT if for_borrower else _FILLS_WAIT
        try:
            self.agent.ask(self, key, weight, for_borrower, reply)
            return await reply.receive(min(time_left() or longest, longest))
        except TimeoutError:
            if for_borrower:  # the answer will be thrown away, so the borrower must be in line
                self.agent.ask(self, key, weight, True, None)
            return None
        finally:
            reply.close()

    def _weigh(self, pool: BasePool[Any], key: object) -> int:
        weight: Any = pool.config.weight
        if callable(weight):
            weight = weight(key)
            if callable(weight):
                raise TypeError(f"the weight function must return an integer; got {weight!r}")
            weight = check("weight", weight)
            if weight > self.limit:
                raise ValueError(
                    f"pool {pool.name!r} cannot create an object of weight {weight}, which is "
                    f"more than its whole budget of {self.limit}"
                )
        return int(weight)

    @property
    def is_waiting(self) -> bool:
        return bool(self._wants)

    @property
    def needs_watching(self) -> bool:
        return bool(self._ready) or self._asked_at is not None

    def _open_pool(self) -> BasePool[Any] | None:
        pool = self._pool()
        return None if pool is None or pool.closed else pool

    def add(self, key: object, weight: int) -> None:
        self._change(key, weight, 1)
        self._grew_at = clock.now()

    def remove(self, key: object, weight: int) -> None:
        self._change(key, weight, -1)
        self._being_given = max(self._being_given - 1, 0)
        if self._owed_on_return:
            self._owed_on_return = None
        if self._asked_at is not None:
            self._asked_at = self._gave_at = clock.now()

    def _change(self, key: object, weight: int, objects: int) -> None:
        self.held += weight * objects
        _count(self._held_by_key, key, weight * objects)
        _count(self._weights, weight, objects)

    def note_borrower(self) -> None:
        if (now := clock.now()) < self._needed_before:
            self._patient_until = now + _PATIENCE_LASTS

    def join_line(self, key: object, weight: int) -> None:
        now = clock.now()
        self._wants.setdefault(key, Want(key, weight, now, now)).asked = now

    def next_want(self) -> Want | None:
        """By the rule that orders pools. A key that could never fit another must not block."""
        first, least = None, math.inf
        for want in self._wants.values():  # longest waiting first
            held = self._held_by_key[want.key]
            if held < least and held + want.weight <= self.limit and want.key not in self._ready:
                first, least = want, held
                if not held:
                    break
        return first

    def serve(self, want: Want, share: Share) -> None:
        """The key leaves the line. Its other borrowers will ask again, and so put it back."""
        self._ready[want.key] = share, clock.now() + _CLAIM_TIME
        self._leave_line([want.key])

    def _leave_line(self, keys: list[object]) -> None:
        for key in keys:
            del self._wants[key]
            if (pool := self._open_pool()) is not None:
                pool._allow_creates(key)

    def drop_stale(self) -> None:
        """Forget the keys whose borrowers have gone, and repay what they never claimed."""
        now = clock.now()
        for key, (_, until) in self._ready.copy().items():
            if now > until and (ready := self._ready.pop(key, None)):
                ready[0].repay()
        if self._wants and now >= self._search_at:
            self._search_at = now + len(self._wants) * _SEARCH_PAUSE
            pool = self._open_pool()
            waiting = () if pool is None else set(pool._held_back_keys())
            quiet = [key for key, want in self._wants.items() if now - want.asked > _LINGER]
            self._leave_line([key for key in quiet if key not in waiting])

    def row(self, process: str) -> Row:
        now = clock.now()
        unit = max(self._weights, default=1)
        basics = self.id, process, self.limit, now, self.held, unit
        if (pool := self._pool()) is None:
            return Row(*basics, idle_since=now)
        stats = pool.stats()
        turn = min(max(_CREATES_IN_A_TURN * stats.create_time.mean, _SHORTEST_TURN), _LONGEST_TURN)
        leaving = max(stats.destroying, self._being_given)
        row = Row(
            *basics,
            idle=min(stats.idle * unit, self.held),
            idle_since=now - (pool._longest_idle() or 0),
            patient=now < self._patient_until,
            turn_ends=max(self._grew_at + stats.create_time.mean + turn, 0),
            asked_at=self._asked_at,
            leaving=min(leaving * unit, self.held) if now - self._gave_at < _LONGEST_DESTROY else 0,
            waiting=stats.waiting if self._wants else 0,
        )
        if not self._wants or (want := self.next_want()) is None:
            return row
        key_held = self._held_by_key[want.key]
        return row._replace(wants=want.weight, key_held=key_held, since=want.since)

    def give_up(self, amount: int, row: Row) -> None:
        """Set what the pool owes now, which may be nothing."""
        now = clock.now()
        objects = -(-amount // row.unit)
        if not objects:
            self._asked_at = None
        elif self._asked_at is None:
            self._asked_at = self._gave_at = now
        pool = self._open_pool()
        if pool is None or pool._budget_account is not self:
            return  # it delivers nothing, so others will soon be asked
        if objects:
            is_idle = row.seen - row.idle_since >= SHORTEST_IDLE
            self._needed_before = (row.idle_since if is_idle else now) + PATIENT_IDLE
        if not objects:
            self._owed_idle.clear()
        elif row.idle:
            if self._gave_idle_at != self._asked_at:  # once for each request or repayment
                self._gave_idle_at = self._asked_at
                self._owed_idle[:] = [objects]
                pool._job(_give_up_idle).request(0)
            objects = 0
        # Only on a change: the pool counts down as it destroys, before the share is repaid.
        if objects != self._owed_on_return:
            self._owed_on_return = objects
            pool._give_up_on_return(objects)

    async def give_up_idle(self, pool: BasePool[Any]) -> None:
        """This is the pool's job, so that `destroy` runs where it should."""
        try:
            self._being_given = objects = self._owed_idle.pop()
        except IndexError:
            return
        try:
            await pool._give_up_idle(objects)
        finally:
            self.agent.tell(self._end_giving)  # which the agent gets after the repayments

    def _end_giving(self) -> None:
        self._being_given = 0
        self._gave_idle_at = None


async def _give_up_idle(pool: BasePool[Any]) -> None:
    if isinstance(account := pool._budget_account, Account):
        await account.give_up_idle(pool)


def _count(counter: Counter[Any], key: object, change: int) -> None:
    counter[key] += change
    if not counter[key]:
        del counter[key]
