"""time_left and CancelToken."""

import time

import pytest
from support import kinds, spawn, together, until

from hotpool import BorrowCancelled, CancelToken, time_left


def telling_the_time(*key):
    return [time_left()]


@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize(("timeout", "allowed"), [(..., 500), (100, 100), (0, 500)])
def test_create_is_told_what_is_left(make, timeout, allowed, background):
    pool = make(create=telling_the_time, timeout=500, create_in_background=background)
    began = time.perf_counter()
    [left] = pool.borrow(timeout)
    assert allowed - (time.perf_counter() - began) <= left <= allowed
    assert time_left() is None


def test_without_a_deadline_there_is_no_time_left_to_tell(make):
    pool = make(create=telling_the_time)
    assert pool.borrow(None) == [None]
    pool.configure(timeout=None)
    pool.add()
    assert pool.borrow() == [None]


@kinds("capped")
def test_time_spent_waiting_is_not_left(make):
    pool = make(create=telling_the_time, max_size=1)
    obj = pool.borrow()
    waiter = pool.waiter(100)
    queued = time.perf_counter()
    until(lambda: time.perf_counter() - queued > 0.02)
    pool.invalidate(obj)
    assert waiter.result()[0] < 100 - 0.02


@kinds("capped")
def test_a_token_ends_every_wait_that_carries_it(make):
    pools, token = [make(max_size=1), make(max_size=1)], CancelToken()
    held = [pool.borrow() for pool in pools]
    carriers = [pool.waiter(None, cancel=token) for pool in pools * 2]
    bystander = pools[0].waiter(cancel=CancelToken())
    assert not token.cancelled
    token.cancel()
    token.cancel()
    assert token.cancelled
    assert [type(carrier.exception()) for carrier in carriers] == [BorrowCancelled] * 4
    pools[0].release(held[0])
    assert bystander.result() is held[0]
    assert pools[0].stats().timeouts == 0


def test_a_cancelled_token_raises_even_with_an_object_idle(make):
    pool, token = make(name="db"), CancelToken()
    obj = pool.borrow(cancel=token)
    token.cancel()
    pool.release(obj)
    with pytest.raises(BorrowCancelled, match="'db'"):
        pool.borrow(cancel=token)
    with pytest.raises(BorrowCancelled):
        pool.lease(cancel=token).acquire()
    assert pool.num_idle == 1


def test_a_token_ends_the_wait_for_a_background_create(make):
    pool, token = make(create_in_background=True), CancelToken()
    gate = pool.factory.block("create")
    borrower = spawn(pool.borrow, cancel=token)
    gate.reached()
    token.cancel()
    assert type(borrower.exception()) is BorrowCancelled
    gate.open()
    until(lambda: pool.num_idle == 1)


@kinds("capped")
def test_cancelling_as_the_object_comes_back_loses_no_wake_up(make):
    pool = make(max_size=1, fair=True)
    obj = pool.borrow()
    for _ in range(15):
        token = CancelToken()
        first, second = pool.waiter(cancel=token), pool.waiter()
        together(token.cancel, lambda: pool.release(obj))
        if not isinstance(first.exception(), BorrowCancelled):
            pool.release(first.result())
        assert second.result() is obj


def test_only_a_token_can_cancel(pool):
    pool.add()
    with pytest.raises(TypeError, match="cancel must be a CancelToken"):
        pool.borrow(cancel=True)
