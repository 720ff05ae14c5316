"""Random sequences of calls, checked against a model of a few lists."""

from collections import Counter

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
from support import Boom, Driver, kinds

from hotpool import NotBorrowed, PoolExhausted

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

    @rule(key=keys, count=st.integers(0, 3))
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
