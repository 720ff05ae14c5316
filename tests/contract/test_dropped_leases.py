"""The object of a dropped lease is destroyed once nothing else refers to it, and no sooner."""

import gc
import sqlite3
import weakref

import pytest
from support import kinds, until


def drop_a_lease(pool):
    lease = pool.lease()
    obj = lease.acquire()
    pool.factory.drop(obj)
    del lease
    until(lambda: pool.num_active == 0)
    return obj


@kinds("threaded")
def test_one_that_nothing_refers_to_is_destroyed_at_once(pool, caplog):
    lease = pool.raw.lease(*pool.key_args())
    lease.acquire()
    del lease
    assert (pool.factory.destroyed, pool.stats().destroyed_by) == ([1], {"dropped": 1})
    assert "lease dropped" in caplog.text


def test_it_is_destroyed_before_its_replacement_is_made(pool):
    obj = drop_a_lease(pool)
    pool.invalidate(pool.borrow())
    assert pool.factory.destroyed == [2]
    del obj
    until(lambda: pool.invalidate(pool.borrow()) or 1 in pool.factory.destroyed)
    assert pool.factory.destroyed.count(1) == 1


@pytest.mark.parametrize("closed", [False, True])
@kinds("plain", "async_keyed")
def test_it_is_destroyed_without_further_traffic(pool, closed):
    obj = drop_a_lease(pool)
    if closed:
        pool.close()
    assert pool.factory.destroyed == []
    del obj
    until(lambda: pool.factory.destroyed == [1])


@kinds("plain")
def test_once_destroyed_it_is_freed_without_a_collection(make):
    pool = make(create=set, destroy=set.clear)
    lease = pool.raw.lease()
    obj = lease.acquire()
    gone = weakref.ref(obj)
    gc.disable()
    try:
        del lease, obj
        pool.close()
        until(lambda: gone() is None)
    finally:
        gc.enable()


def test_one_in_a_reference_cycle_is_destroyed_after_a_collection(pool):
    obj = drop_a_lease(pool)
    obj.cycle = obj
    gc.collect()
    pool.close()
    assert pool.factory.destroyed == []
    del obj
    until(lambda: gc.collect() < 0 or (pool.close() and pool.factory.destroyed == [1]))


@kinds("threaded")
def test_one_that_takes_no_weak_reference_is_destroyed_too(make):
    destroyed = []
    pool = make(create=lambda *key: [], destroy=lambda obj: destroyed.append(id(obj)))
    lease = pool.raw.lease(*pool.key_args())
    obj = lease.acquire()
    identity = id(obj)
    del lease
    gc.collect()
    pool.close()
    assert destroyed == []
    del obj
    pool.close()
    assert destroyed == [identity]


def test_an_error_in_its_destroy_is_logged(pool, caplog):
    pool.factory.fail("destroy")
    drop_a_lease(pool)
    until(lambda: gc.collect() < 0 or (pool.close() and "destroy raised" in caplog.text))
    assert pool.factory.destroyed == [1]


@kinds("plain")
def test_one_in_a_cycle_that_takes_no_weak_reference_is_destroyed_too(make):
    destroyed = []
    pool = make(
        create=lambda: sqlite3.connect(":memory:", check_same_thread=False),
        destroy=lambda conn: destroyed.append(conn.close()),
    )
    lease = pool.raw.lease()
    conn = lease.acquire()
    del lease
    gc.collect()
    pool.close()
    assert destroyed == []
    del conn
    until(lambda: gc.collect() < 0 or (pool.close() and destroyed == [None]))
