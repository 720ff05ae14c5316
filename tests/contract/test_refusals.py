"""What a borrower is told when there is nothing to lend."""

import pickle
import re
import time

import pytest
from support import Boom, kinds

import hotpool
from hotpool import PoolError, PoolExhausted, PoolTimeout


@pytest.mark.parametrize(
    ("name", "bases"),
    [
        ("PoolExhausted", ()),
        ("PoolTimeout", (PoolExhausted, TimeoutError)),
        ("PoolClosed", ()),
        ("BorrowCancelled", ()),
        ("ValidationFailed", ()),
        ("LeaseExpired", ()),
        ("NotBorrowed", (ValueError,)),
        ("WrongLoop", (RuntimeError,)),
    ],
)
def test_errors_have_their_bases_and_pickle(name, bases):
    cls = getattr(hotpool, name)
    assert {PoolError, *bases} <= set(cls.__mro__)
    copy = pickle.loads(pickle.dumps(cls("why")))
    assert (type(copy), str(copy)) == (cls, "why")


@kinds("capped")
def test_a_time_out_describes_the_pool(make):
    pool = make(name="db", max_size=2)
    pool.borrow()
    pool.advance(500)
    pool.borrow()
    pool.configure(timeout=0.03)
    began = time.perf_counter()
    with pytest.raises(PoolTimeout) as caught:
        pool.borrow()
    elapsed, text = time.perf_counter() - began, str(caught.value)
    assert text.startswith("pool 'db' (key #" if pool.is_keyed else "pool 'db' had")
    assert "2 active, 0 idle, 0 being created, 0 waiting; max_size=2" in text
    waited, oldest = map(float, re.findall(r"([\d.]+) s\b", text))
    assert 0.03 <= waited <= elapsed + 0.001
    assert 500 < oldest < 560
    assert "track_borrows=True" in text
    assert caught.value.__cause__ is None
    assert str(pickle.loads(pickle.dumps(caught.value))) == text
    assert (pool.stats().timeouts, pool.stats().refusals) == (1, 0)


@kinds("capped")
def test_timeout_zero_is_a_refusal(make):
    pool = make(max_size=1, timeout=0)
    pool.borrow()
    with pytest.raises(PoolExhausted, match="timeout=0") as caught:
        pool.borrow()
    assert type(caught.value) is PoolExhausted
    assert (pool.stats().timeouts, pool.stats().refusals) == (0, 1)


@kinds("capped")
@pytest.mark.parametrize("allowed", [0, 2])
def test_max_waiters_refuses_the_next(make, allowed):
    pool = make(max_size=1, max_waiters=allowed, fair=True)
    obj = pool.borrow()
    waiters = [pool.waiter() for _ in range(allowed)]
    with pytest.raises(PoolExhausted, match=f"max_waiters={allowed}") as caught:
        pool.borrow(None)
    assert type(caught.value) is PoolExhausted
    assert (pool.stats().timeouts, pool.stats().refusals) == (0, 1)
    for waiter in waiters:
        pool.release(obj)
        assert waiter.result() is obj


@kinds("capped")
def test_the_create_error_is_chained_only_while_creates_fail(make):
    pool, error = make(max_size=2), Boom()
    _held = pool.borrow()  # a key with no object is forgotten, and its error too

    def cause():
        pool.pause()
        with pytest.raises(PoolTimeout, match="is paused") as caught:
            pool.borrow(0.001)
        pool.resume()
        return caught.value.__cause__

    pool.factory.fail("create", error)
    with pytest.raises(Boom):
        pool.borrow()
    assert type(cause()) is type(error)
    pool.borrow()
    assert cause() is None
