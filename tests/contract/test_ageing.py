"""Limits on an object's age and use hold without the evictor."""

import time

import pytest
from support import kinds


@pytest.mark.parametrize("limit", ["max_lifetime", "hard_idle_timeout"])
def test_an_expired_object_is_never_lent(make, limit):
    pool = make(eviction_interval=None, **{limit: 1000})
    pool.add()
    pool.advance(800)
    with pool.lease() as obj:
        assert obj.number == 1
    pool.advance(1001 if limit == "hard_idle_timeout" else 201)
    pool.factory.take_calls()
    assert pool.borrow().number == 2
    assert pool.settle().destroyed_by == {limit: 1}
    calls = pool.factory.take_calls().split(", ")
    calls.remove("destroy 1")  # it runs beside the borrow
    assert calls == ["create 2", "activate 2", "validate 2"]


def test_a_loan_outlives_the_lifetime(make):
    pool = make(max_lifetime=100)
    with pool.lease():
        pool.advance(101)
        pool.evict()
        assert pool.factory.destroyed == []
    assert pool.stats().destroyed_by == {"max_lifetime": 1}


def test_an_object_that_expires_during_its_check_is_not_lent(make):
    pool = make(max_lifetime=100)
    pool.add()
    pool.factory.on("validate", lambda _: pool.advance(101))
    assert pool.borrow(None).number == 2


@kinds("plain", "async_keyed")
@pytest.mark.parametrize("jitter", [0, 0.5])
def test_deaths_are_spread_and_none_is_late(make, jitter):
    pool = make(max_size=100, max_lifetime=10_000, lifetime_jitter=jitter, idle_timeout=None)
    pool.add(100)
    alive = []
    for step in (4900, 1700, 1700, 1600, 100):
        pool.advance(step)
        pool.evict()
        alive.append(pool.num_idle)
    if jitter:
        assert 100 == alive[0] > alive[1] > alive[2] > alive[3] >= alive[4] == 0
    else:
        assert alive == [100, 100, 100, 100, 0]


def test_max_uses(make):
    pool, numbers = make(max_uses=3), []
    for _ in range(7):
        with pool.lease() as obj:
            numbers.append(obj.number)
    assert numbers == [1, 1, 1, 2, 2, 2, 3]
    assert pool.stats().destroyed_by == {"max_uses": 2}


@pytest.mark.parametrize("jump", [-1e9, 1e9])
def test_the_wall_clock_is_not_consulted(make, monkeypatch, jump):
    pool = make(max_lifetime=100, idle_timeout=100, abandon_after=100)
    pool.add(2)
    obj, now = pool.borrow(), time.time()
    monkeypatch.setattr(time, "time", lambda: now + jump)
    monkeypatch.setattr(time, "time_ns", lambda: int((now + jump) * 1e9))
    pool.evict()
    assert (pool.num_idle, pool.num_active) == (1, 1)
    assert 0 <= pool.info(obj).age < 60
