"""A back end that is slow or down: `create_grace`, suspicion, and hooks that outlive borrowers."""

import asyncio
import math
import threading

import pytest
from support import PATIENCE, Boom, Gate, kinds, spawn, until

from hotpool import (
    AsyncPool,
    BorrowCancelled,
    CancelToken,
    KeyedPool,
    Pool,
    PoolTimeout,
    time_left,
)
from hotpool.pool_core import BlockingCall

GRACE = 1000


@pytest.fixture(params=[False, True], ids=["inline", "background"])
def down(request, make):
    """A pool whose create has worked once, and now fails."""
    pool = make(create_grace=GRACE, timeout=None, create_in_background=request.param)
    pool.invalidate(pool.borrow())
    pool.factory.fail("create", times=None)
    return pool


def failing_borrower(pool, **options):
    outcome = spawn(pool.borrow, **options)
    until(lambda: pool.num_waiting or outcome.done())
    return outcome


def test_a_create_that_has_never_worked_fails_at_once(make):
    pool = make(create_grace=GRACE, timeout=None)
    pool.factory.fail("create")
    with pytest.raises(Boom):
        pool.borrow()


def test_borrowers_ride_out_an_outage_with_one_try_at_a_time(down):
    borrowers = [failing_borrower(down)]
    gate = Gate()
    down.factory._plans["create"].insert(0, (0, math.inf, gate))  # ahead of the failure
    gate.reached()
    down.factory.most_creating = 0
    borrowers += [spawn(down.borrow) for _ in range(5)]
    until(lambda: down.num_waiting == 5 and down.stats().creating == 1)
    assert down.factory.most_creating == 0  # no further create has begun
    down.factory.heal()
    assert len({borrower.result().number for borrower in borrowers}) == 6


def test_a_returned_object_ends_the_wait(make):
    pool = make(create_grace=GRACE, timeout=None)
    held = pool.borrow()
    pool.factory.fail("create", times=None)
    borrower = failing_borrower(pool)
    pool.release(held)
    assert borrower.result() is held


def test_after_the_grace_borrowers_get_the_error_and_then_get_it_at_once(down):
    first = failing_borrower(down)
    down.advance(0.6 * GRACE)
    failures = down.stats().create_failures
    until(lambda: down.stats().create_failures > failures)
    down.advance(0.6 * GRACE)
    assert type(first.exception()) is Boom
    for _ in range(3):
        with pytest.raises(Boom):
            down.borrow()
    down.factory.heal()
    down.advance(2)
    assert down.borrow().number == 2


@pytest.mark.parametrize("timeout", [0, 0.02])
def test_a_shorter_timeout_still_gets_the_error_of_create(down, timeout):
    with pytest.raises(Boom):
        down.borrow(0)
    with pytest.raises((Boom, PoolTimeout)) as caught:
        down.borrow(timeout)
    # On a slow machine the retry may fall due, and time runs out on the borrower's own create.
    assert caught.type is Boom or "1 being created" in str(caught.value)


@kinds("with_keys")
def test_each_key_has_its_own_outage_and_is_forgotten_afterwards(make):
    def create(key):
        if key == "down":
            raise Boom
        return [key]

    pool = make(create=create, create_grace=GRACE, eviction_interval=None)
    with pytest.raises(Boom):
        pool.invalidate(pool.borrow(key="up"))
        pool.borrow(0, key="down")
    assert (_held := pool.borrow(0, key="up")) == ["up"]
    pool.advance(2 * GRACE)
    pool.evict()
    assert pool.keys() == ["up"]


def test_one_broken_object_makes_the_others_suspect(make):
    pool = make(validate_after=GRACE)
    first, *others = pool.borrow_many(4)
    pool.release(*others)
    for obj in others[1:]:
        obj.valid = False
    pool.invalidate(first)
    assert pool.borrow() is others[0]
    pool.release(others[0])
    checks = pool.factory.counts["validate"]
    assert pool.borrow() is others[0]
    assert pool.factory.counts["validate"] == checks  # it has been checked since


def test_a_check_that_times_out_is_paid_for_once(make):
    pool = make()
    pool.add(5)
    pool.factory.fail("validate", TimeoutError)
    assert pool.borrow().number == 6
    assert pool.settle().destroyed_by == {"validate_on_borrow": 1, "retired": 4}


def test_a_borrower_takes_a_returned_object_before_its_own_slow_create(make):
    pool = make(create_in_background=True)
    held = pool.borrow()
    gate = pool.factory.block("create")
    borrower = spawn(pool.borrow)
    gate.reached()
    pool.release(held)
    assert borrower.result() is held
    gate.open()
    until(lambda: pool.num_idle == 1)


def test_slow_destroys_of_expired_objects_do_not_hold_up_a_borrower(make):
    pool = make(max_lifetime=GRACE, eviction_interval=None)
    pool.add(5)
    pool.advance(2 * GRACE)
    gate = pool.factory.block("destroy", times=None)
    assert pool.borrow().number == 6
    gate.open()
    assert pool.settle().destroyed_by == {"max_lifetime": 5}


@kinds("on_loop")
@pytest.mark.parametrize("hooks", [("validate",), ("activate", "validate", "passivate")])
@pytest.mark.parametrize("by_token", [False, True])
def test_a_check_outlives_its_borrower_and_serves_the_next(make, hooks, by_token):
    pool, token = make(hooks=hooks, max_size=1), CancelToken()
    pool.add()
    gate = pool.factory.block("validate")
    first = spawn(pool.borrow, None if by_token else 0.01, cancel=token)
    gate.reached()
    if by_token:
        token.cancel()
    assert type(first.exception()) is (BorrowCancelled if by_token else PoolTimeout)
    second = pool.waiter()
    gate.open()
    assert (second.result().number, pool.stats().destroyed) == (1, 0)
    if "activate" in hooks:  # what was set up for one borrower never reaches another
        assert pool.factory.take_calls().endswith("passivate 1, activate 1, validate 1")


@kinds("on_loop")
def test_a_borrower_whose_check_hangs_gets_another_object(make):
    pool = make()
    pool.add(2)
    gate = pool.factory.block("validate")
    assert pool.borrow(PATIENCE).number == 3
    gate.open()
    assert pool.settle().destroyed == 0


@kinds("on_loop")
@pytest.mark.parametrize("hook", ["activate", "validate", "passivate"])
def test_check_timeout_ends_a_hook_that_hangs(make, hook):
    pool = make(max_size=1, check_timeout=0.01)
    pool.factory.block(hook)
    pool.release(pool.borrow())
    assert pool.settle().destroyed == 1


def test_a_blocking_call_runs_beside_a_threaded_borrower():
    answer, seen = threading.Event(), []

    def ping():
        seen.append(time_left())
        return answer.wait(PATIENCE)

    pool = Pool(list, validate=lambda obj: BlockingCall(ping), max_size=1, check_timeout=GRACE)
    with pytest.raises(PoolTimeout):
        pool.borrow(0.01)
    answer.set()
    with pool.lease():
        assert (pool.stats().created, round(seen[0] / GRACE)) == (1, 1)


@pytest.mark.parametrize("method", ["add", "prepare"])
def test_slow_objects_are_made_side_by_side_within_max_creating(make, kind, method):
    pool = make(min_idle=7, **({} if kind == "soft" else {"max_creating": 3}))
    first = pool.factory.block("create")
    rest = pool.factory.block("create", nth=2, times=None)
    job = spawn(pool.add, 7) if method == "add" else spawn(pool.prepare)
    first.reached()
    threading.Timer(0.02, first.open).start()  # which makes it a slow one
    rest.reached(3)
    rest.open()
    assert job.result() in (7, None)
    assert pool.num_idle == 7
    assert pool.factory.most_creating == 3 or kind == "soft"


@pytest.mark.parametrize("method", ["evict", "prepare"])
def test_a_job_ends_although_every_object_that_it_makes_is_taken(method):
    def take(event):
        if event.kind == "create" and pool.num_idle:
            pool.invalidate(pool.borrow())

    with Pool(list, min_idle=4) as pool:
        pool.pause()
        pool.clear()
        pool.add_listener(take)
        pool.resume()
        spawn(getattr(pool, method)).result()


def test_close_keeps_to_its_timeout_although_destroy_hangs(pool):
    pool.add(2)
    gate = pool.factory.block("destroy", times=None)
    assert pool.close(0.01) is True
    gate.open()


def test_keys_are_no_longer_kept_once_min_idle_per_key_is_0():
    pool = KeyedPool(lambda key: [key], min_idle_per_key=1)
    for key in range(100):
        pool.prepare(key)
    pool.configure(min_idle_per_key=0)
    pool.clear()
    assert pool.keys() == []


@kinds("with_keys")
def test_a_refill_lets_only_one_borrower_past_max_waiters(make):
    pool = make(max_size=1, max_waiters=0)
    gate = pool.factory.block("create")
    spawn(pool.add)
    gate.reached()
    waiter = pool.waiter(key="other")
    assert "max_waiters" in str(spawn(pool.borrow, key="another").exception())
    gate.open()
    waiter.result()


@kinds("with_keys")
def test_one_key_can_be_retired(pool):
    lent, other = pool.borrow(key="a"), pool.borrow(key="b")
    pool.add(key="a")
    pool.call(pool.raw.retire_all, "a")
    pool.release(lent, other)
    assert (pool.settle().destroyed_by, pool.keys()) == ({"retired": 2}, ["b"])


@kinds("with_keys")
def test_a_borrower_does_not_take_back_a_loan_that_cannot_help_it(make):
    pool = make(max_size_per_key=1, abandon_after=GRACE, eviction_interval=None)
    _old = pool.borrow(key="b")
    pool.advance(2 * GRACE)
    _held = pool.borrow(key="a")
    assert "max_size_per_key" in str(spawn(pool.borrow, 0, key="a").exception())
    assert pool.stats().destroyed == 0


def test_a_time_out_says_when_the_caller_itself_holds_the_loans():
    pool = Pool(list, max_size=1)
    pool.add()
    with pool.lease():
        with pytest.raises(PoolTimeout, match="itself holds 1 of the loans"):
            pool.borrow(0.001)
        assert "itself" not in str(spawn(pool.borrow, 0.001).exception())

    async def main():
        async with AsyncPool(list, max_size=1) as pool, pool.lease():
            with pytest.raises(PoolTimeout, match="itself holds 1 of the loans"):
                await pool.borrow(0.001)
            with pytest.raises(PoolTimeout) as caught:
                await asyncio.create_task(pool.borrow(0.001))
            assert "itself" not in str(caught.value)

    asyncio.run(main())


def test_a_task_that_runs_a_nested_loop_does_not_swallow_anothers_wake():
    async def main():
        loop, pool, done = asyncio.get_running_loop(), AsyncPool(list, max_size=2), []

        async def first():
            async with pool.lease():
                task = asyncio.current_task()
                asyncio.tasks._leave_task(loop, task)  # as nest_asyncio does
                for _ in range(len(loop._ready)):
                    loop._ready.popleft()._run()
                asyncio.tasks._enter_task(loop, task)
                return list(done)

        async def second():
            async with pool.lease():
                done.append("second")

        async with pool.lease(), pool.lease():
            tasks = [asyncio.create_task(first()), asyncio.create_task(second())]
            await asyncio.sleep(0.005)
        return (await asyncio.gather(*tasks))[0]

    assert asyncio.run(main()) == ["second"]
