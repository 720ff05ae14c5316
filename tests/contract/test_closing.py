"""close, and the pool as a context manager."""

import time

import pytest
from support import Boom, kinds, spawn, until

from hotpool import PoolClosed


def test_close_destroys_the_idle_now_and_the_lent_on_return(pool):
    pool.add_in_order(3)
    obj = pool.borrow()
    assert (pool.closed, pool.close(), pool.closed) == (False, False, True)
    assert pool.stats().destroyed_by == {"closed": 2}
    pool.factory.take_calls()
    pool.release(obj)
    assert pool.factory.take_calls() == "destroy 3"
    assert pool.close() is True


@pytest.mark.parametrize("method", ["borrow", "add", "prepare"])
def test_a_closed_pool_makes_nothing(make, method):
    pool = make(name="db", min_idle=1)
    assert pool.close() is True
    with pytest.raises(PoolClosed, match="'db' is closed"):
        getattr(pool, method)()
    assert pool.factory.counts == {}


def test_waiters_fail_and_close_gives_up_on_time(pool):
    pool.borrow()
    pool.pause()
    waiters = [pool.waiter(None), pool.waiter(None)]
    began = time.perf_counter()
    assert pool.close(0.03) is False
    assert time.perf_counter() - began >= 0.03
    assert [type(waiter.exception()) for waiter in waiters] == [PoolClosed] * 2


@pytest.mark.parametrize("ending", ["release", "invalidate", "detach"])
def test_close_waits_for_the_last_loan(pool, ending):
    obj = pool.borrow()
    closers = [spawn(pool.close, None), spawn(pool.close, 1000)]
    until(lambda: pool.closed)
    getattr(pool, ending)(obj)
    assert [closer.result() for closer in closers] == [True, True]


def test_a_failing_destroy_spares_no_other_object(pool):
    pool.add_in_order(3)
    pool.factory.fail("destroy", times=None)
    assert pool.close() is True
    assert sorted(pool.factory.destroyed) == [1, 2, 3]


@pytest.mark.parametrize(
    ("method", "hook"),
    [("borrow", "create"), ("borrow", "validate"), ("add", "create"), ("add", "passivate")],
)
def test_an_object_finished_after_close_is_destroyed(pool, method, hook):
    gate = pool.factory.block(hook)
    caller = spawn(getattr(pool, method))
    gate.reached()
    pool.close()
    gate.open()
    assert type(caller.exception()) is PoolClosed
    assert pool.settle().destroyed_by == {"closed": 1}


def test_a_bad_timeout_does_not_close(pool):
    with pytest.raises(ValueError, match="timeout"):
        pool.close(-1)
    assert not pool.closed


def use_in_a_with_statement(pool):
    """The number of idle objects inside the block."""

    async def on_the_loop():
        async with pool.raw as entered:
            return entered.num_idle

    if pool.is_async:
        return pool.call(on_the_loop)
    with pool.raw as entered:
        return entered.num_idle


def test_with_prepares_and_closes(make):
    pool = make(min_idle=2)
    assert use_in_a_with_statement(pool) == (0 if pool.is_keyed else 2)
    assert (pool.closed, pool.factory.alive) == (True, {})


@kinds("without_keys")
def test_a_failed_entry_leaves_nothing_behind(make):
    pool = make(min_idle=3)
    pool.factory.fail("create", nth=2, times=None)
    with pytest.raises(Boom):
        use_in_a_with_statement(pool)
    assert (pool.closed, pool.factory.destroyed) == (True, [1])
