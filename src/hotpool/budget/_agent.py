"""The thread that acts for one budget in one process.

Pools only post messages to it. It alone touches the accounts and the store, so no borrower holds a
lock, no event loop waits for a store, and a finalizer may repay a share.
"""

from __future__ import annotations

import contextvars
import math
import weakref
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from queue import Empty
from typing import TypeAlias, TypeVar

from hotpool._maintenance import clock
from hotpool._observe.reports import logger
from hotpool._process.fork import after_fork
from hotpool._process.weak_registry import WeakRegistry
from hotpool.budget._account import Account
from hotpool.budget._policy import Plan
from hotpool.budget._replies import Reply
from hotpool.budget._shares import Debts, Share
from hotpool.budget._store import MemoryStore, Row, Store, StoreUnavailable, View
from hotpool.pool_core import BlockingDeque, start_thread

R = TypeVar("R")
Message: TypeAlias = Callable[[], object]

_STAY = 2.0  # how long the thread stays with nothing to do; more than a monitor's interval
_RETRY_DELAY = 1.0
_READING_WAIT = 1.0
_REFRESH_WAIT, _REFRESH_INTERVAL = 0.25, 0.5
_MOST_MESSAGES = 64  # between two rounds
# Loans are not reported, so a waiter must look for what has become idle. It looks this often:
_SOONEST_LOOK = 0.005
_URGENT_LOOK = 0.025  # first in line, and with no object at all
_NEAR_LOOK = 0.2
_FAR_LOOK = 1.0  # too far back to be in the plan
_WATCH = 0.05  # an account that owes something, or has an unclaimed share


class Agent:
    def __init__(self, label: str, make_store: Callable[[], Store], fallback: int) -> None:
        self.fallback = fallback
        self._label = label
        self._make_store = make_store
        self._start_afresh()
        _agents.add(self)

    def _start_afresh(self) -> None:
        self.view = View.of([])  # the latest
        self.problem: str | None = None  # why the store is out of reach, if it is
        self._store = self._make_store()
        self._inbox: BlockingDeque[Message] = BlockingDeque()
        self._thread: dict[None, object] = {}
        self._accounts: dict[str, Account] = {}  # those that have a row, or had one
        self._changed: set[Account] = set()  # since the last round
        self._debts = Debts(self._inbox.append)
        self._due = math.inf
        self._retry_at = self._refresh_at = 0.0
        self._last_woken: tuple[set[str], float] = (set(), 0.0)
        self._readers: list[BlockingDeque[None]] = []

    def follow_fork(self) -> None:
        """The parent's shares still post to the old inbox, which nothing reads."""
        self._store.close_in_child()
        self._start_afresh()

    # These run on any thread.

    def ask(
        self, account: Account, key: object, weight: int, for_borrower: bool, reply: Reply | None
    ) -> None:
        self._post(partial(self._answer, account, key, weight, for_borrower, reply))

    def tell(self, message: Message) -> None:
        """Unlike `ask`, it starts no thread. There is one whenever anybody waits."""
        self._inbox.append(message)

    def look_again(self) -> None:
        self.tell(_nothing)

    def set_limit(self, account: Account, limit: int) -> None:
        account.limit = limit
        self._post(lambda: self._note_change(account))

    def read(self, wait: float = _READING_WAIT) -> None:
        """Bring `view` up to date with all that was posted before, unless the store is slow."""
        reader: BlockingDeque[None] = BlockingDeque()
        self._post(lambda: self._readers.append(reader))
        with suppress(Empty):
            reader.popleft(wait)

    def refresh(self) -> None:
        if clock.now() >= self._refresh_at:
            self.read(_REFRESH_WAIT)
            self._refresh_at = clock.now() + _REFRESH_INTERVAL

    def prepare_for_exit(self) -> None:
        if self._thread:
            self.tell(self._expire_soon)
            self.read()

    def _post(self, message: Message) -> None:
        self._inbox.append(message)
        if not self._thread:
            run = partial(contextvars.Context().run, self._run, self._inbox)
            start_thread(run, "hotpool-budget")

    # The rest runs on the agent's thread.

    def _run(self, inbox: BlockingDeque[Message]) -> None:
        # The thread claims the job itself, so an interrupted or doubled start does no harm.
        me = object()
        while inbox is self._inbox and self._thread.setdefault(None, me) is me:
            while inbox is self._inbox and self._step():  # the first: a greenlet outlived a fork
                pass
            if inbox is not self._inbox:
                return
            try:
                self._store.close()
            finally:
                self._thread.clear()
            if not inbox:
                return

    def _step(self) -> bool:
        """Wait for messages or the next look, and do a round. False if there is nothing to do."""
        inbox = self._inbox
        try:
            try:
                wait = _STAY if self._due == math.inf else max(self._due - clock.now(), 0)
                message = inbox.popleft(wait)
            except Empty:
                if self._due == math.inf:
                    return False
                message = _nothing
            if inbox is self._inbox:
                message()
                for _ in range(min(len(inbox), _MOST_MESSAGES)):
                    inbox.popleft(0)()
                self._round()
        except Exception:
            logger.exception("%s failed, and will keep trying", self._label)
            self._due = clock.now() + _RETRY_DELAY
        return True

    def _answer(
        self, account: Account, key: object, weight: int, for_borrower: bool, reply: Reply | None
    ) -> None:
        self._note_change(account)
        share = None
        if for_borrower:
            account.note_borrower()
        if reply is not None and reply.is_awaited and not account.is_waiting:
            share = self._take(account, key, weight, in_turn=False)
        if share is None and for_borrower:
            account.join_line(key, weight)
        if reply is not None:
            reply.send(share)

    def _take(self, account: Account, key: object, weight: int, *, in_turn: bool) -> Share | None:
        def take(store: Store) -> bool:
            return store.take(self._row(account, store), weight, in_turn)

        if not self._use_store(take):
            return None
        account.add(key, weight)
        return self._debts.new_share(partial(self._repay, account, key, weight))

    def _repay(self, account: Account, key: object, weight: int) -> None:
        self._note_change(account)
        account.remove(key, weight)

    def _expire_soon(self) -> None:
        self._store.expire_soon()
        self._due = 0.0

    def _note_change(self, account: Account) -> None:
        self._accounts[account.id] = account
        self._changed.add(account)

    def _round(self) -> None:
        changed, self._changed = self._changed, set()
        if clock.now() >= self._due:
            self._due = math.inf
            self._share_out()
        elif not self._write_if_calm(changed):
            self._share_out()
        while self._readers:
            self._readers.pop().append(None)

    def _write_if_calm(self, changed: set[Account]) -> bool:
        """While there is room for all, a create need not read every other pool of the process."""
        if not self._is_calm() or any(a.is_waiting or a.needs_watching for a in changed):
            return False
        self.view = self._use_store(
            lambda store: store.write([self._row(account, store) for account in changed])
        )
        for account in changed:
            if not account.held:
                del self._accounts[account.id]
        next_renewal = min(self._due, clock.now() + self._store.renew_every)
        self._due = next_renewal if self._accounts else math.inf
        return self._is_calm()

    def _is_calm(self) -> bool:
        view = self.view
        return not (
            self.problem or view.waiting or view.used > view.limit or view.line(clock.now())
        )

    def _share_out(self) -> None:
        """Write every row, and do this process's part of the plan."""
        for account in self._accounts.values():
            account.drop_stale()
        plan = self._make_plan()
        has_served = self._serve(plan)
        if any(row.pool in self._accounts for row in plan.grants):
            plan = self._make_plan()
        own = {row.pool: row for row in self.view.rows if row.pool in self._accounts}
        for name, account in self._accounts.copy().items():
            row = own.get(name) or account.row("")
            account.give_up(plan.gives[row], row)
            if not (account.held or account.is_waiting):
                del self._accounts[name]
        look = self._next_look(plan)
        self._wake_others(plan, look)
        if any(row.pool in own for row in plan.grants):
            look = 0 if has_served else _SOONEST_LOOK  # the second: another process was quicker
        self._due = min(self._due, clock.now() + look) if self._accounts else math.inf

    def _make_plan(self) -> Plan:
        self.view = self._use_store(lambda store: store.write(self._rows(store)))
        is_over_fallback = self.problem is not None and self.view.used > self.view.limit
        # An outage stops growth, but is no reason to destroy what the store had allowed.
        return Plan(View.of([]) if is_over_fallback else self.view, clock.now())

    def _serve(self, plan: Plan) -> bool:
        """Take what the plan grants to this process, and return whether any of it was got."""
        accounts = [self._accounts[row.pool] for row in plan.grants if row.pool in self._accounts]
        has_served = False
        for account in accounts:
            want = account.next_want()
            if want and (share := self._take(account, want.key, want.weight, in_turn=True)):
                account.serve(want, share)
                has_served = True
        return has_served

    def _next_look(self, plan: Plan) -> float:
        """The seconds until the next round, unless a message comes first."""
        now = clock.now()
        looks = [math.inf]
        for account in self._accounts.values():
            looks.append(self._store.renew_every if self.problem is None else self._retry_at - now)
            looks.append(_FAR_LOOK if account.is_waiting else math.inf)
            looks.append(_WATCH if account.needs_watching else math.inf)
        for row in plan.line:
            if row.pool in self._accounts:
                longest = _URGENT_LOOK if row is plan.line[0] and not row.key_held else _NEAR_LOOK
                looks.append(min(max((now - row.since) / 2, _SOONEST_LOOK), longest))
        return min(looks)

    def _wake_others(self, plan: Plan, look: float) -> None:
        now = clock.now()
        rows = [*plan.grants, *(row for row in plan.gives if row.asked_at is None)]
        # Those who owe what is no longer needed.
        rows += (row for row in self.view.rows if row.asked_at and row not in plan.gives)
        if any(row.pool in self._accounts for row in plan.line):
            rows += (row for row in plan.to_refresh if now - row.seen >= look)
        others = {row.process for row in rows} - {self._store.process}
        last, when = self._last_woken
        # Or two processes that disagree could wake each other without a pause.
        if others and not (others <= last and now - when < _SOONEST_LOOK / 5):
            self._last_woken = others, now
            self._use_store(lambda store: store.wake(others))

    def _row(self, account: Account, store: Store) -> Row:
        row = account.row(self._store.process)
        if store is self._store:
            return row
        return row._replace(limit=min(self.fallback, row.limit))

    def _use_store(self, use: Callable[[Store], R]) -> R:
        """While the store is out of reach, this process has a budget of `fallback` to itself."""
        if self.problem is None or clock.now() >= self._retry_at:
            try:
                self._store.open(self.look_again)
                if self.problem is not None:  # what is held must be counted before more is taken
                    self._store.write(self._rows(self._store))
                    logger.info("%s is in reach again", self._label)
                    self.problem = None
                return use(self._store)
            except StoreUnavailable as error:
                if self.problem is None:
                    logger.warning(
                        "%s is out of reach (%s), so this process will not grow beyond %d",
                        *(self._label, str(error), self.fallback),
                    )
                self.problem = str(error)
                self._retry_at = clock.now() + min(_RETRY_DELAY, self._store.renew_every)
        stand_in = MemoryStore()
        stand_in.write(self._rows(stand_in))
        return use(stand_in)

    def _rows(self, store: Store) -> list[Row]:
        return [self._row(account, store) for account in self._accounts.values()]


def _nothing() -> None:
    pass


_agents: WeakRegistry[Agent] = WeakRegistry()
_by_identity: weakref.WeakValueDictionary[Hashable, Agent] = weakref.WeakValueDictionary()


def find_agent(
    identity: Hashable, label: str, make_store: Callable[[], Store], fallback: int = 0
) -> Agent:
    """The one agent of this process for a budget, however often that is built or unpickled."""
    new = Agent(label, make_store, fallback)
    agent = _by_identity.setdefault(identity, new)
    agent.fallback = min(agent.fallback, fallback)
    return agent


def prepare_for_exit() -> None:
    for agent in _agents.members():
        with suppress(RuntimeError):  # its thread has just ended, and no other can be started
            agent.prepare_for_exit()


def _follow_fork() -> None:
    for agent in _agents.members():
        agent.follow_fork()


after_fork(_follow_fork)
