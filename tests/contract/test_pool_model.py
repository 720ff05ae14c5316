"""Random sequences of calls, checked against a model of a few lists."""

import random
from collections import Counter
from dataclasses import dataclass, field

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from support import Boom, Driver, kinds, spawn, until

from hotpool import BorrowCancelled, CancelToken, NotBorrowed, PoolExhausted, PoolOverloaded

STEP = 1000  # seconds of the test clock; the limits fall between steps, so real time cannot matter
NO_LIMIT = 10**9
keys = st.sampled_from("abc")
choices = st.integers(0, 7)


class Model:
    """Objects are their numbers."""

    def __init__(self, total, per_key, lifo, max_idle, max_uses):
        self.total, self.per_key, self.lifo = total or NO_LIMIT, per_key or NO_LIMIT, lifo
        self.max_idle, self.max_uses = max_idle or NO_LIMIT, max_uses or NO_LIMIT
        self.idle, self.lent = [], []  # longest there first
        self.key, self.born, self.since = {}, {}, {}
        self.uses, self.destroyed_by = Counter(), Counter()
        self.retired, self.dead = set(), set()
        self.now = 0

    def of(self, key, numbers):
        return [number for number in numbers if self.key[number] == key]

    def size(self):
        return len(self.idle) + len(self.lent)

    def has_room(self, key):
        return len(self.of(key, self.idle + self.lent)) < self.per_key

    def create(self, key):
        number = len(self.key) + 1
        self.key[number], self.born[number], self.since[number] = key, self.now, self.now
        return number

    def destroy(self, number, reason):
        if number in self.idle:
            self.idle.remove(number)
        self.destroyed_by[reason] += 1

    def is_too_old(self, number):
        return self.now - self.born[number] > 3

    def borrow(self, key, create_fails=False):
        """The number lent, or the error."""
        while candidates := self.of(key, self.idle):
            number = candidates[-1 if self.lifo else 0]
            if self.is_too_old(number):
                self.destroy(number, "max_lifetime")
            elif number in self.dead:
                self.destroy(number, "validate_on_borrow")
            else:
                self.idle.remove(number)
                break
        else:
            full = self.size() >= self.total
            if not self.has_room(key) or (full and not self.idle):
                return PoolExhausted
            if full:
                self.destroy(self.idle[0], "replaced")
            if create_fails:
                return Boom
            number = self.create(key)
        self.uses[number] += 1
        self.lent.append(number)
        return number

    def release(self, number, passivate_fails):
        oversize = self.size() > self.total
        self.lent.remove(number)
        reasons = {
            "retired": number in self.retired,
            "max_size": oversize,
            "max_lifetime": self.is_too_old(number),
            "max_uses": self.uses[number] >= self.max_uses,
            "max_idle": len(self.of(self.key[number], self.idle)) >= self.max_idle,
            "passivate": passivate_fails,
        }
        if any(reasons.values()):
            self.destroy(number, next(reason for reason in reasons if reasons[reason]))
        else:
            self.idle.append(number)
            self.since[number] = self.now

    def add(self, key, count):
        for made in range(count):
            crowded = len(self.of(key, self.idle)) >= self.max_idle
            if crowded or self.size() >= self.total or not self.has_room(key):
                return made
            self.idle.append(self.create(key))
        return count

    def evict(self):
        for number in self.idle.copy():
            if self.is_too_old(number):
                self.destroy(number, "max_lifetime")
            elif self.now - self.since[number] > 1:
                self.destroy(number, "idle_timeout")


class Machine(RuleBasedStateMachine):
    def __init__(self, kind):
        super().__init__()
        self.kind = kind
        self.pool = None
        self.objects, self.leases = {}, {}

    @initialize(
        total=st.integers(1, 5),
        per_key=st.integers(1, 3),
        lifo=st.booleans(),
        max_idle=st.none() | st.integers(1, 3),
        max_uses=st.none() | st.integers(1, 3),
    )
    def build(self, total, per_key, **options):
        total = None if self.kind == "soft" else total
        per_key = per_key if self.kind == "keyed" else None
        limits = {"max_size": total} | ({"max_size_per_key": per_key} if per_key else {})
        ages = {"max_lifetime": 3.5 * STEP, "lifetime_jitter": 0, "idle_timeout": 1.5 * STEP}
        self.pool = Driver(
            self.kind, timeout=0, eviction_interval=None, **limits, **ages, **options
        )
        self.model = Model(total, per_key, **options)

    def teardown(self):
        if self.pool is not None:
            for number in list(self.leases):
                self.give_back(number)
            self.pool.finish()

    def key(self, key):
        return key if self.pool.is_keyed else None

    def pick(self, choice):
        return self.model.lent[choice % len(self.model.lent)]

    def give_back(self, number):
        if number in self.leases:
            self.leases.pop(number).release()
        else:
            self.pool.release(self.objects[number])

    @rule(key=keys, leased=st.booleans(), create_fails=st.sampled_from([False] * 4 + [True]))
    def borrow(self, key, leased, create_fails):
        expected = self.model.borrow(self.key(key), create_fails)
        if create_fails:
            self.pool.factory.fail("create")
        lease = self.pool.lease(key=key)
        try:
            obj = lease.acquire() if leased else self.pool.borrow(key=key)
        except (Boom, PoolExhausted) as error:
            assert type(error) is expected
        else:
            assert (obj.number, obj.key) == (expected, self.key(key))
            self.objects[obj.number] = obj
            if leased:
                self.leases[obj.number] = lease
        self.pool.factory.heal()

    @precondition(lambda self: self.model.lent)
    @rule(choice=choices, fate=st.sampled_from(["fine"] * 3 + ["dies", "passivate fails"]))
    def release(self, choice, fate):
        number = self.pick(choice)
        if fate == "dies":
            self.objects[number].valid = False
            self.model.dead.add(number)
        elif fate == "passivate fails":
            self.pool.factory.fail("passivate")
        self.model.release(number, fate == "passivate fails")
        self.give_back(number)
        self.pool.factory.heal()
        with pytest.raises(NotBorrowed):
            self.pool.release(self.objects[number])

    @precondition(lambda self: self.model.lent)
    @rule(choice=choices, ending=st.sampled_from(["invalidate", "detach"]))
    def end_otherwise(self, choice, ending):
        number = self.pick(choice)
        self.model.lent.remove(number)
        if ending == "invalidate":
            self.model.destroy(number, "invalidated")
        getattr(self.pool, ending)(self.objects[number])

    @rule(key=keys, count=st.integers(0, 2))  # more may be made side by side, in any order
    def add(self, key, count):
        assert self.pool.add(count, key=key) == self.model.add(self.key(key), count)

    @rule(key=keys, retire=st.booleans())
    def clear(self, key, retire):
        model = self.model
        for number in model.idle.copy() if retire else model.of(self.key(key), model.idle):
            model.destroy(number, "retired" if retire else "cleared")
        if retire:
            model.retired.update(model.lent)
            self.pool.retire_all()
        else:
            self.pool.clear(*self.pool.key_args(key))

    @rule(steps=st.integers(1, 2), evict=st.booleans())
    def let_time_pass(self, steps, evict):
        self.model.now += steps
        self.pool.advance(steps * STEP)
        if evict:
            self.model.evict()
            self.pool.evict()

    @precondition(lambda self: self.kind != "soft")
    @rule(total=st.integers(1, 5))
    def resize(self, total):
        model = self.model
        model.total = total
        while model.idle and model.size() > total:
            model.destroy(model.idle[0], "max_size")
        per_key = {"max_size_per_key": model.per_key} if self.pool.is_keyed else {}
        self.pool.configure(max_size=total, **per_key)

    @invariant()
    def agrees_with_the_model(self):
        model, stats = self.model, self.pool.settle()
        assert (stats.idle, stats.active) == (len(model.idle), len(model.lent))
        assert (stats.created, stats.borrowed) == (len(model.key), model.uses.total())
        assert stats.destroyed_by == model.destroyed_by
        assert self.pool.factory.alive == {it: model.key[it] for it in model.idle + model.lent}
        if self.pool.is_keyed:
            assert set(self.pool.keys()) == set(self.pool.factory.alive.values())


@kinds("threaded")
def test_a_pool_follows_the_model(kind):
    run_state_machine_as_test(
        lambda: Machine(kind),
        settings=settings(
            max_examples=40,
            stateful_step_count=40,
            derandomize=True,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )


# Waiters. Every action is followed by a random time, so long that real time cannot matter.

LONG = 100_000


@dataclass(eq=False)
class Borrower:
    priority: int = 0
    arrived: float = 0
    passed_over_until: float = 0
    was_passed_over: bool = False
    token: CancelToken = field(default_factory=CancelToken)

    def start(self, pool):
        self.outcome = spawn(pool.borrow, cancel=self.token, priority=self.priority)


class QueueModel:
    """Who holds a loan and who waits, by the rules of docs/overload.md."""

    def __init__(self, max_size, reserved, fair, target_wait):
        self.size, self.reserved, self.fair, self.target = max_size, reserved, fair, target_wait
        self.holders, self.waiters, self.shed = [], [], []
        self.now = self.loans = self.passed_over = 0
        self.patience = self.began = self.loans_before = self.last_give_up = self.calm_since = 0
        self.queue_began = self.emptied_by_shedding = 0

    def is_past(self, time):
        assert abs(self.now - time) > 20, "this seed depends on real time"
        return self.now > time

    def has_room(self, priority):
        urgent = sum(holder.priority > 0 for holder in self.holders)
        kept = 0 if priority > 0 else max(self.reserved - urgent, 0)
        return len(self.holders) + kept < self.size

    def first(self):
        def rank(it):
            passed_over = it.passed_over_until > 0
            return -it.priority, passed_over, -it.arrived if passed_over else it.arrived

        return min(self.waiters, key=rank)

    def lend(self, borrower):
        self.holders.append(borrower)
        self.loans += 1

    def arrive(self, borrower):
        if self.has_room(borrower.priority):
            return self.lend(borrower)
        if self.target and not self.waiters:
            emptied = self.emptied_by_shedding
            if not emptied or self.is_past(emptied + 10 * self.target):
                self.queue_began = self.now
        self.waiters.append(borrower)

    def leave_queue(self, waiter, is_shed=False):
        self.waiters.remove(waiter)
        if not self.waiters:
            self.patience, self.emptied_by_shedding = 0, self.now if is_shed else 0

    def start_episode(self, patience):
        self.patience, self.began, self.loans_before = patience, self.now, self.loans

    def give_up(self, waiter):
        if waiter.priority <= 0 and not self.fair:
            self.last_give_up = self.now
            was_next = waiter is self.first() and not waiter.passed_over_until
            if was_next and waiter.arrived > self.calm_since:
                self.start_episode(self.now - waiter.arrived)
        self.leave_queue(waiter)

    def review_episode(self):
        if self.patience and self.is_past(self.began + 4 * self.patience):
            per_loan = (self.now - self.began) / max(self.loans - self.loans_before, 1)
            stopped = self.is_past(self.last_give_up + 2 * self.patience)
            if stopped or len(self.waiters) * per_loan < self.patience:
                self.patience, self.calm_since = 0, self.now
            else:
                self.start_episode(self.patience)

    def passes_over(self, waiter):
        if waiter.priority > 0 or waiter.passed_over_until:
            return False
        self.review_episode()
        end = min(waiter.arrived + 20 * self.patience, self.began + 4 * self.patience)
        if not self.patience or self.is_past(end):
            return False
        if self.is_past(waiter.arrived + self.patience / 2):
            waiter.passed_over_until = end
            self.passed_over += not waiter.was_passed_over
            waiter.was_passed_over = True
        return waiter.passed_over_until > 0

    def release(self, holder):
        self.holders.remove(holder)
        while self.waiters and self.has_room(self.first().priority):
            for waiter in self.waiters:
                if self.is_past(waiter.passed_over_until):
                    waiter.passed_over_until = 0
            if not self.passes_over(first := self.first()):
                self.leave_queue(first)
                self.lend(first)

    def advance(self, seconds):
        self.now += seconds
        if self.target and self.waiters and self.is_past(self.queue_began + 10 * self.target):
            for waiter in self.waiters.copy():
                if waiter.priority <= 0 and self.is_past(waiter.arrived + self.target):
                    self.leave_queue(waiter, is_shed=True)
                    self.shed.append(waiter)


@kinds("capped")
@pytest.mark.parametrize(
    "options",
    [
        {"max_size": 1, "reserved": 0, "fair": False, "target_wait": None},
        {"max_size": 3, "reserved": 1, "fair": False, "target_wait": None},
        {"max_size": 2, "reserved": 0, "fair": True, "target_wait": None},
        {"max_size": 2, "reserved": 1, "fair": False, "target_wait": 4 * LONG},
    ],
    ids=["default", "reserved", "fair", "target_wait"],
)
def test_waiters_follow_the_model(make, options):
    pool, model = make(timeout=None, eviction_interval=None, **options), QueueModel(**options)
    pool.add(model.size)
    chance = random.Random(1)

    def agree():
        until(
            lambda: (pool.num_active, pool.num_waiting) == (len(model.holders), len(model.waiters))
        )
        assert all(holder.outcome.result() for holder in model.holders)
        assert all(type(waiter.outcome.exception()) is PoolOverloaded for waiter in model.shed)
        stats = pool.stats()
        assert (stats.passed_over, stats.shed) == (model.passed_over, len(model.shed))

    def give_up(waiter):
        model.give_up(waiter)
        waiter.token.cancel()
        assert type(waiter.outcome.exception()) is BorrowCancelled

    for _ in range(250):
        seconds = chance.uniform(0.5, 1.5) * LONG * (100 if chance.random() < 0.02 else 1)
        model.advance(seconds)
        pool.advance(seconds)
        agree()
        action = chance.random()
        if action < 0.55 - 0.01 * len(model.waiters) or not model.holders:
            borrower = Borrower(chance.choice([0] * 12 + [-1, 1, 2]), model.now)
            model.arrive(borrower)
            borrower.start(pool)
        elif action < 0.8 or not model.waiters:
            model.release(holder := chance.choice(model.holders))
            pool.release(holder.outcome.result())
        else:
            give_up(chance.choice([model.first(), model.first(), chance.choice(model.waiters)]))
        agree()
    assert bool(model.shed) == bool(model.target)
    assert bool(model.passed_over) != model.fair
    for waiter in model.waiters.copy():
        give_up(waiter)
    pool.configure(reserved=0)


@kinds("capped")
def test_an_outage_within_the_grace_fails_nobody(make):
    size = 3
    pool = make(max_size=size, timeout=None, eviction_interval=None, create_grace=LONG)
    chance, borrowers = random.Random(1), []
    alive, is_up, ran_short = pool.add(size), True, 0

    def served():
        return [borrower for borrower in borrowers if borrower.outcome.done()]

    for _ in range(120):
        action = chance.random()
        if action < 0.1:
            is_up = not is_up
            pool.factory.heal() if is_up else pool.factory.fail("create", times=None)
        elif action < 0.6 - 0.05 * len(borrowers) or (not served() and len(borrowers) < 8):
            borrowers.append(Borrower(chance.choice([0, 0, 1])))
            borrowers[-1].start(pool)
        elif served():
            borrowers.remove(holder := chance.choice(served()))
            breaks = chance.random() < 0.4
            (pool.invalidate if breaks else pool.release)(holder.outcome.result())
            alive -= breaks
        wanted = min(len(borrowers), size)
        alive = max(alive, wanted) if is_up else alive
        lent = min(alive, wanted)
        ran_short += lent < wanted
        pool.advance(1)  # past the pause before the next try
        expected = lent, len(borrowers) - lent
        until(lambda expected=expected: (len(served()), pool.num_waiting) == expected)
        assert all(borrower.outcome.result() for borrower in served())
        assert pool.settle().idle == alive - lent
    assert ran_short > 10
    for borrower in borrowers:
        borrower.token.cancel()
