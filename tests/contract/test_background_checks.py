"""A borrower whose check or create runs beside it is served whenever it could be."""

import asyncio
import functools
import itertools
import threading
import time

import pytest
from support import PATIENCE, Boom, spawn, until

from hotpool import AsyncPool, BorrowCancelled, CancelToken, KeyedPool, Pool, time_left
from hotpool._asyncio.loop_owner import LoopOwner
from hotpool.pool_core import BlockingCall


def in_a_loop(test):
    @functools.wraps(test)
    def run(**arguments):
        asyncio.run(asyncio.wait_for(test(**arguments), PATIENCE))

    return run


async def reached(condition):
    while not condition():
        await asyncio.sleep(0.001)


@pytest.mark.parametrize("in_background", [False, True])
@in_a_loop
async def test_a_spare_create_that_fails_leaves_the_borrower_to_its_check(in_background):
    passed, tries = asyncio.Event(), itertools.count()

    def create():
        if next(tries):
            raise Boom
        return ["first"]

    pool = AsyncPool(create, validate=lambda _: passed.wait(), create_in_background=in_background)
    await pool.add()
    borrower = asyncio.ensure_future(pool.borrow())
    await reached(lambda: pool.stats().create_failures)
    passed.set()
    assert await borrower == ["first"]
    assert pool.stats().create_failures == 1


@in_a_loop
async def test_a_check_is_not_taken_for_slow_before_it_has_had_a_turn(monkeypatch):
    def stall_and_spawn(owner, *flow, spawn=LoopOwner.spawn):
        if stalls:
            time.sleep(stalls.pop())
        return spawn(owner, *flow)

    stalls = []
    monkeypatch.setattr(LoopOwner, "spawn", stall_and_spawn)
    async with AsyncPool(object, validate=lambda _: asyncio.sleep(0, True)) as pool:
        await pool.add()
        stalls.append(0.26)  # longer than any check is waited for
        await pool.release(await pool.borrow())
        stats = pool.stats()
        assert (stalls, stats.created + stats.creating) == ([], 1)


@in_a_loop
async def test_a_member_in_a_hook_is_due_back():
    passivated, checked = asyncio.Event(), []

    def validate(member):
        checked.append(member)
        return member == "good"

    pool = AsyncPool.of(["bad", "good"], validate=validate, passivate=lambda _: passivated.wait())
    pool.release_nowait(await pool.borrow())
    checked.clear()
    borrower = asyncio.ensure_future(pool.borrow())
    await reached(lambda: checked)
    passivated.set()
    assert await borrower == "good"


@in_a_loop
async def test_a_last_failed_check_does_not_waste_an_idle_object():
    numbers, returned = itertools.count(), asyncio.Event()

    async def validate(obj):
        return obj == [0] or not await returned.wait()

    pool = AsyncPool(lambda: [next(numbers)], validate=validate, max_validate_attempts=1)
    sound = await pool.borrow()
    borrower = asyncio.ensure_future(pool.borrow())
    await reached(lambda: pool.stats().created == 2)
    await pool.release(sound)
    returned.set()
    assert await borrower is sound


@in_a_loop
async def test_one_hung_check_is_paid_for_once():
    dead, hung = [], []

    async def validate(obj):
        if obj in dead:
            hung.append(obj)
            raise TimeoutError
        return True

    pool = AsyncPool(object, validate=validate)
    await pool.add(4)
    loans = [await pool.borrow() for _ in range(4)]
    for obj in loans:
        await pool.release(obj)
    dead += loans
    assert await pool.borrow() not in dead
    assert len(hung) == 1


@in_a_loop
async def test_a_retry_gets_a_whole_timeout_from_an_old_waiter():
    given = []

    async def create():
        given.append(time_left())
        if len(given) in (2, 3):
            pool._advance_clock(20)
            raise Boom
        return []

    pool = AsyncPool(create, create_grace=1000)
    await pool.invalidate(await pool.borrow())
    await pool.borrow(100)
    assert given[3] > 100 - 20


def test_a_borrower_does_not_wait_for_a_rejected_objects_destroy():
    served, numbers = threading.Event(), itertools.count()
    pool = Pool(
        lambda: [next(numbers)],
        validate=lambda obj: BlockingCall(lambda: obj == [0]),
        destroy=lambda obj: served.wait(2 * PATIENCE),
        max_size=2,
    )
    pool.add(2)
    try:
        assert spawn(pool.borrow, 0).result() == [0]
    finally:
        served.set()


def test_a_hung_retry_does_not_keep_other_failed_keys():
    ended, tries, token = threading.Event(), itertools.count(), CancelToken()

    def create(key):
        if key == "hung" and next(tries):
            ended.wait(2 * PATIENCE)
        if key != "up":
            raise Boom
        return []

    pool = KeyedPool(create, create_grace=100, create_in_background=True, eviction_interval=None)
    pool.add("up")
    waiter = spawn(pool.borrow, "hung", None, cancel=token)
    until(lambda: pool.stats().create_failures and pool.stats().creating)
    with pytest.raises(Boom):
        pool.borrow("down", 0)
    token.cancel()
    assert type(waiter.exception()) is BorrowCancelled
    pool._advance_clock(1000)
    pool.evict()
    until(lambda: pool.keys() == ["hung"])  # a create's thread holds its key until it ends
    ended.set()


@in_a_loop
async def test_overload_is_noticed_at_a_servers_limit():
    tries = itertools.count()

    def create():
        if next(tries):
            raise Boom
        return []

    pool = AsyncPool(create, create_grace=1000, timeout=None, eviction_interval=None)
    held = await pool.borrow()
    first, leaver, old = (asyncio.ensure_future(pool.borrow()) for _ in range(3))
    await reached(lambda: pool.num_waiting == 3)
    await pool.release(held)
    await first
    failures = pool.stats().create_failures
    pool._advance_clock(10)
    await reached(lambda: pool.stats().create_failures > failures)  # the retry that fell due
    leaver.cancel()
    await reached(leaver.done)
    young = asyncio.ensure_future(pool.borrow())
    await reached(lambda: pool.num_waiting == 2)
    await pool.release(held)
    assert (await asyncio.wait([old, young], return_when=asyncio.FIRST_COMPLETED))[0] == {young}
    old.cancel()
