"""Without a GIL, a thread caches the object that it keeps borrowing. Nobody else may notice.

Any reading, such as `stats()` or `num_idle`, takes a cached slot back, so no test reads before the
step that it is about. With a GIL there are no caches, and the same tests hold.
"""

import asyncio
import ctypes
import gc
import os
import threading
import time
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from support import PATIENCE, spawn, until

from hazards.forks import Owned, switch_only_when_blocked
from hazards.tools import isolated
from hotpool import (
    AsyncPool,
    Budget,
    KeyedPool,
    NotBorrowed,
    Pool,
    PoolClosed,
    PoolExhausted,
)

LOANS = 5  # enough for the last to go through a cache
idle_and_lent = pytest.mark.parametrize("lent", [False, True], ids=["idle", "lent"])


class Item:
    def __init__(self, key=None):
        self.key = key


class Other:
    """Runs functions on a thread that then sleeps, or on threads that then end."""

    def __init__(self, dies):
        self.dies = dies
        self.executor = ThreadPoolExecutor(1)

    def run(self, function, *args):
        result = self.executor.submit(function, *args).result(PATIENCE)
        if self.dies:
            self.executor.shutdown()
            self.executor = ThreadPoolExecutor(1)
        return result

    def cache(self, pool, *key, lent=False):
        return self.run(fill_cache, pool, key, lent)


def fill_cache(pool, key=(), lent=False):
    """Make LOANS loans of one object and return it. With `lent`, the last stays open."""
    for _ in range(LOANS - 1):
        pool.release(pool.borrow(*key))
    obj = pool.borrow(*key)
    if not lent:
        pool.release(obj)
    return obj


@pytest.fixture(params=["sleeping", "dead"])
def other(request):
    other = Other(dies=request.param == "dead")
    yield other
    other.executor.shutdown()


@pytest.fixture
def destroyed():
    return []


@pytest.fixture
def build(destroyed):
    pools = []

    def build(cls=Pool, **options):
        pools.append(cls(Item, destroy=destroyed.append, eviction_interval=None, **options))
        return pools[-1]

    yield build
    for pool in pools:
        pool.close()


def queue_for(pool, function, place=1):
    outcome = spawn(function)
    until(lambda: pool.num_waiting == place)
    return outcome


# Borrowing and waiting


@pytest.mark.parametrize("max_size", [1, 2])
@pytest.mark.parametrize("priority", [-1, 0, 1])
def test_an_idle_object_is_lent_to_anyone(build, other, max_size, priority):
    pool = build(max_size=max_size)
    obj = other.cache(pool)
    assert pool.borrow(timeout=0, priority=priority) is obj
    assert pool.stats().created == 1


def test_an_object_that_was_taken_away_is_not_lent_twice(build, other):
    pool = build(max_size=1)
    other.cache(pool)
    with pool.lease(), pytest.raises(PoolExhausted):
        other.run(pool.borrow, 0)


def test_a_lent_object_is_lent_to_nobody_else(build, other):
    pool = build(max_size=1)
    other.cache(pool, lent=True)
    with pytest.raises(PoolExhausted):
        pool.borrow(timeout=0)


def test_a_return_wakes_a_waiter(build, other):
    pool = build(max_size=1)
    obj = other.cache(pool, lent=True)
    waiter = queue_for(pool, pool.borrow)
    other.run(pool.release, obj)
    assert waiter.result() is obj


def test_waiters_are_served_before_the_thread_that_had_the_object(build, other):
    pool = build(max_size=1, fair=True)
    obj = other.cache(pool, lent=True)
    served = []

    def use(name):
        with pool.lease():
            served.append(name)

    waiters = [queue_for(pool, partial(use, place), place) for place in (1, 2, 3)]
    other.run(lambda: (pool.release(obj), use("holder")))
    for waiter in waiters:
        waiter.result()
    assert served == [1, 2, 3, "holder"]


def test_more_threads_than_caches_never_share_an_object(build):
    pool = build(max_size=70)
    held = [spawn(fill_cache, pool, lent=True).result() for _ in range(70)]
    assert len(set(held)) == pool.num_active == 70
    for obj in held:
        pool.release(obj)
    assert (pool.num_idle, pool.stats().returned) == (70, 70 * LOANS)


# Ending loans


def test_another_thread_can_release_but_only_once(build, other):
    pool = build()
    obj = other.cache(pool, lent=True)
    pool.release(obj)
    with pytest.raises(NotBorrowed):
        other.run(pool.release, obj)
    assert (pool.num_idle, pool.num_active) == (1, 0)


@pytest.mark.parametrize("method", ["release", "invalidate", "detach", "touch"])
@pytest.mark.parametrize("by_owner", [False, True])
def test_an_idle_object_has_no_loan_to_end(build, other, method, by_owner):
    pool = build()
    end = getattr(pool, method)
    obj = other.cache(pool)
    with pytest.raises(NotBorrowed):
        other.run(end, obj) if by_owner else end(obj)
    assert (pool.num_idle, pool.stats().returned) == (1, LOANS)


@pytest.mark.parametrize("method", ["invalidate", "detach"])
def test_an_object_that_left_the_pool_is_not_lent_again(build, other, destroyed, method):
    pool = build(max_size=1)
    obj = other.cache(pool, lent=True)
    getattr(pool, method)(obj)
    assert other.run(pool.borrow, 0) is not obj
    assert destroyed == [obj] * (method == "invalidate")


def test_a_bare_release_cannot_end_a_lease(build):
    pool = build()
    fill_cache(pool)
    with pool.lease() as obj, pytest.raises(NotBorrowed):
        pool.release(obj)
    assert pool.stats().returned == LOANS + 1


def test_a_stale_lease_cannot_end_a_later_loan(other):
    pool = Pool.of([Item()], eviction_interval=None)
    lease = pool.lease()
    obj = other.run(lambda: (fill_cache(pool), lease.acquire())[1])
    pool.configure(abandon_after=100)
    pool._advance_clock(101)
    pool.evict()
    pool.configure(abandon_after=None)
    assert other.cache(pool, lent=True) is obj
    other.run(lease.release)
    assert pool.num_active == 1
    pool.release(obj)


# Maintenance


@pytest.mark.parametrize("limit", ["idle_timeout", "hard_idle_timeout", "max_lifetime"])
def test_an_old_object_is_evicted(build, other, destroyed, limit):
    pool = build(**{limit: 100})
    obj = other.cache(pool)
    pool._advance_clock(101)
    pool.evict()
    assert destroyed == [obj]


def test_a_pass_sees_an_idle_object(build, other, destroyed):
    pool = build(eviction_policy=lambda *_: True)
    obj = other.cache(pool)
    pool.evict()
    assert destroyed == [obj]


def test_a_batch_goes_on_from_where_the_last_stopped(build, other):
    seen = []
    pool = build(eviction_batch=1, eviction_policy=lambda info, *_: seen.append(info.id))
    pool.add(4)
    for _ in range(3):
        busy = other.cache(pool)
        pool.evict()
    assert sorted([*seen, id(busy)]) == sorted(info.id for info in pool.objects())


def test_max_uses_counts_every_loan(build, other, destroyed):
    pool = build(max_uses=LOANS)
    assert [other.cache(pool)] == destroyed


def test_a_leak_is_reported(build, other):
    pool = build()
    obj = other.cache(pool, lent=True)
    pool.configure(leak_after=100)  # only now, since a pool that watches its loans caches nothing
    events = []
    pool._advance_clock(101)
    pool.add_listener(lambda event: events.append(event.kind))
    pool.evict()
    assert events == ["leak"]
    pool.release(obj)


def test_an_overdue_loan_is_taken_back_for_a_borrower(build, other):
    pool = build(max_size=1)
    obj = other.cache(pool, lent=True)
    pool.configure(abandon_after=100)
    pool._advance_clock(101)
    with pool.lease(timeout=0) as replacement:
        other.run(pool.release, obj)
        assert replacement is not obj
        assert (pool.num_idle, pool.num_active) == (0, 1)


def test_a_loan_that_nobody_can_return_is_taken_back(build, other):
    pool = build(max_size=1)
    other.run(lambda: fill_cache(pool, lent=True) and None)
    gc.collect()  # another thread's last reference may be dropped late
    pool.evict()
    assert pool.num_active == 0


def test_an_idle_object_counts_towards_min_idle(build, other):
    pool = build(max_size=4)
    other.cache(pool)
    pool.configure(min_idle=1)
    pool.prepare()
    assert pool.stats().created == 1


def test_min_idle_is_kept_once_there_is_room(build, other):
    pool = build(max_size=2, min_idle=1)
    pool.add(2)
    held = pool.borrow()
    other.cache(pool, lent=True)
    pool.invalidate(held)
    until(lambda: pool.num_idle == 1)
    assert (pool.num_active, pool.stats().created) == (1, 3)


def test_a_budget_takes_an_idle_object_for_another_pool(build, other, destroyed):
    budget = Budget(1)
    first, second = build(budget=budget), build(budget=budget)
    obj = other.cache(first)
    with second.lease(timeout=PATIENCE):
        assert destroyed == [obj]


def test_a_budget_takes_a_lent_object_when_it_returns(build, other, destroyed):
    budget = Budget(1)
    first, second = build(budget=budget), build(budget=budget)
    obj = other.cache(first, lent=True)
    waiter = queue_for(second, second.borrow)
    other.run(first.release, obj)
    second.release(waiter.result())
    assert destroyed == [obj]


# Controls


@idle_and_lent
@pytest.mark.parametrize("control", ["clear", "retire_all", "close"])
def test_controls_reach_the_object(build, other, destroyed, control, lent):
    pool = build()
    obj = other.cache(pool, lent=lent)
    getattr(pool, control)()
    if lent:
        assert destroyed == []
        other.run(pool.release, obj)
    assert destroyed == ([] if lent and control == "clear" else [obj])


def test_a_closed_pool_lends_nothing(build, other):
    pool = build()
    other.cache(pool)
    assert pool.close() is True
    with pytest.raises(PoolClosed):
        other.run(pool.borrow)


def test_close_waits_for_the_loan(build, other):
    pool = build()
    obj = other.cache(pool, lent=True)
    closing = spawn(pool.close, PATIENCE)
    until(lambda: pool.closed)
    assert not closing.done()
    other.run(pool.release, obj)
    assert closing.result() is True


@idle_and_lent
def test_a_paused_pool_lends_nothing(build, other, lent):
    pool = build()
    obj = other.cache(pool, lent=lent)
    pool.pause()
    with pytest.raises(PoolExhausted):
        other.run(lambda: (lent and pool.release(obj), pool.borrow(0)))
    pool.resume()
    assert other.run(pool.borrow, 0) is obj


@idle_and_lent
def test_new_limits_apply_at_once(build, other, destroyed, lent):
    pool = build()
    obj = other.cache(pool, lent=lent)
    pool.configure(max_uses=LOANS)
    assert other.run(lambda: (lent and pool.release(obj), pool.borrow())[1]) is not obj
    until(lambda: destroyed == [obj])


def test_a_smaller_max_size_applies_at_once(build, other, destroyed):
    pool = build(max_size=2)
    with pool.lease():
        obj = other.cache(pool)
        pool.configure(max_size=1)
        until(lambda: destroyed == [obj])


def test_a_new_listener_hears_of_the_return(build, other):
    pool = build()
    obj = other.cache(pool, lent=True)
    events = []
    pool.add_listener(events.append)
    other.run(pool.release, obj)
    assert [event.kind for event in events] == ["return"]
    assert 0 <= events[0].duration < PATIENCE


# Statistics


@idle_and_lent
def test_counts_are_exact(build, other, lent):
    pool = build()
    for _ in range(200):  # past the intervals that are timed one by one
        other.cache(pool)
    other.cache(pool, lent=lent)
    stats, loans = pool.stats(), 201 * LOANS
    assert (stats.idle, stats.active) == (not lent, lent)
    assert stats.borrowed == stats.wait_time.count == loans
    assert stats.returned == stats.hold_time.count == loans - lent
    assert stats.idle_time.count == loans - 1


@idle_and_lent
def test_the_open_interval_is_timed(build, other, lent):
    pool = build()
    obj = other.cache(pool, lent=lent)
    pool._advance_clock(100)
    other.run(pool.release, obj) if lent else other.cache(pool)
    stats = pool.stats()
    long, short = (stats.hold_time, stats.idle_time)[:: 1 if lent else -1]
    assert 100 <= long.max <= long.total < 100 + PATIENCE
    assert short.total < PATIENCE


# Keyed and async pools


def test_an_object_is_lent_only_for_its_key(build, other):
    pool = build(KeyedPool)
    obj = other.cache(pool, ("a", 1))
    assert other.run(pool.borrow, ("b", 1)).key == ("b", 1)
    assert other.cache(pool, ("a", 1)) is obj
    assert other.run(pool.borrow, ("a", 1.0)) is obj


class Name(str):
    """All have one hash, and the next comparison first calls what is in `on_compare`."""

    on_compare = None

    def __hash__(self):
        return 1

    def __eq__(self, other):
        for key in (self, other):
            if (call := key.__dict__.pop("on_compare", None)) is not None:
                call()
        return str.__eq__(self, other)


def test_keys_with_one_hash_are_told_apart(build):
    pool = build(KeyedPool)
    obj = fill_cache(pool, [Name("a")])
    assert pool.borrow(Name("b")) is not obj
    assert pool.borrow(Name("a")) is obj


@pytest.mark.parametrize("action", ["stats", "clear"])
def test_comparing_a_key_may_use_the_pool(build, destroyed, action):
    pool = build(KeyedPool)
    obj, key = fill_cache(pool, [Name("a")]), Name("a")
    key.on_compare = getattr(pool, action)
    lent = pool.borrow(key)
    assert (lent is obj, destroyed) == ((True, []) if action == "stats" else (False, [obj]))
    assert pool.stats(key).active == 1


def test_an_idle_object_makes_room_for_another_key(build, other, destroyed):
    pool = build(KeyedPool, max_size=1)
    obj = other.cache(pool, "a")
    with pool.lease("b", timeout=0):
        assert (destroyed, pool.keys()) == ([obj], ["b"])


def test_a_key_and_the_whole_pool_both_count_the_loans(build, other):
    pool = build(KeyedPool)
    other.cache(pool, "a")
    other.cache(pool, "b", lent=True)
    readings = [pool.stats("b"), pool.stats("a"), pool.stats()]
    assert [stats.borrowed for stats in readings] == [LOANS, LOANS, 2 * LOANS]
    assert [stats.hold_time.count for stats in readings] == [LOANS - 1, LOANS, 2 * LOANS - 1]


def test_an_async_pool_gets_what_a_thread_released(other):
    async def main():
        async with AsyncPool(Item, max_size=1) as pool:
            for _ in range(LOANS):
                obj = await pool.borrow()
                other.run(pool.release_nowait, obj)
            assert await pool.borrow(timeout=0) is obj
            waiter = asyncio.create_task(pool.borrow())
            await asyncio.sleep(0)
            other.run(pool.release_nowait, obj)
            assert await waiter is obj
            await pool.release(obj)
            assert pool.stats().returned == LOANS + 2

    asyncio.run(main())


def test_a_thread_can_release_what_a_loop_kept_borrowing(other):
    async def main():
        async with AsyncPool(Item, max_size=1) as pool:
            for _ in range(LOANS):
                await pool.release(await pool.borrow())
            obj = await pool.borrow()
            other.run(pool.release_nowait, obj)
            assert await pool.borrow(timeout=0) is obj
            await pool.release(obj)

    asyncio.run(main())


# Garbage collection and forks


def test_a_dropped_pool_is_collected(other, destroyed):
    pool = Pool(Item, destroy=destroyed.append, eviction_interval=None)
    fill_cache(pool)
    obj = other.cache(pool)
    with pool.lease():
        pass
    obj.pool = pool
    reference = weakref.ref(pool)
    del pool, obj
    until(lambda: gc.collect() is None or destroyed)
    assert len(destroyed) == 1
    destroyed.clear()  # the object refers to the pool
    until(lambda: gc.collect() is None or reference() is None)


def test_a_lease_keeps_a_shared_pool_alive(other, destroyed):
    pool = Pool(Item, destroy=destroyed.append, eviction_interval=None)
    fill_cache(pool)
    obj = other.cache(pool)
    lease = pool.lease()
    del pool
    gc.collect()
    with lease as lent:
        gc.collect()
        assert (lent, destroyed) == (obj, [])


def use_in_a_child(in_c, lent):
    switch_only_when_blocked()
    pool = Pool(Owned, destroy=Owned.close, max_size=2, eviction_interval=None)
    other = Other(dies=False)
    theirs = other.cache(pool, lent=True)
    ours = fill_cache(pool, lent=lent)
    warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
    if (pid := ctypes.PyDLL(None).fork() if in_c else os.fork()) == 0:
        passed = False
        try:
            for obj in [ours, theirs] if lent else []:
                pool.release(obj)
            makers = {pool.borrow(timeout=0).pid for _ in range(2)}
            passed = makers == {os.getpid()} and pool.stats().borrowed == 2
        finally:
            os._exit(not passed)
    status = os.waitpid(pid, 0)[1]
    for obj in [ours, theirs] if lent else [theirs]:
        pool.release(obj)
    return [status, pool.stats().returned, pool.close()]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("in_c", [False, True], ids=["python", "c"])
@idle_and_lent
def test_a_forked_child_lends_none_of_its_parents_objects(in_c, lent):
    assert isolated(use_in_a_child, in_c, lent) == [0, 2 * LOANS, True]


def test_a_dropped_pool_that_threads_have_shared_destroys_its_objects_at_once():
    destroyed = []
    pool = Pool(list, destroy=destroyed.append, eviction_interval=None)
    thread = threading.Thread(target=lambda pool: pool.release(pool.borrow()), args=[pool])
    thread.start()
    thread.join()
    pool.release(pool.borrow())
    del pool
    assert destroyed == [[]]


def test_threads_that_take_turns_end_up_with_one_object():
    pool = Pool(object, eviction_interval=None)
    pool.add(2)

    def loans():
        for _ in range(3):
            with pool.lease() as obj:
                pass
        return obj

    cached = spawn(loans).result()
    time.sleep(0.05)  # several ticks of the coarse clock
    assert pool.borrow() is cached
