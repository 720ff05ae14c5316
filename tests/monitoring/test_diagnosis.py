"""Real pools in each kind of trouble get the right verdict."""

import asyncio
import threading
import time
from contextlib import suppress

import pytest

from hotpool import AsyncPool, KeyedPool, PoolError, PoolOverloaded, WorkerPool, monitor
from hotpool._cli.diagnosis import diagnose
from hotpool._cli.findings import State
from hotpool._cli.polling import poll_processes
from hotpool._cli.trend import History

from .tools import blocked_submitter, cancel_waits, cycle, eventually, time_out


@pytest.fixture
def look(directory):
    """Takes a reading, as if that many seconds after the last, and gives the trend of "shop"."""
    monitor.serve(key_label=str)
    history, clock = History(), 0

    def look(after=1):
        nonlocal clock
        clock += after
        (report,) = poll_processes(directory, None, "shop").reports
        (trend,) = history.update([report | {"clock": clock}])
        return trend

    return look


def states(trend):
    return [state for state, _ in diagnose(trend)]


def hold(pool, seconds, *key):
    obj = pool.borrow(*key)
    pool._advance_clock(seconds)
    pool.release(obj)


class Backend:
    up = True

    def connect(self):
        if not self.up:
            raise ConnectionRefusedError("no route")
        return object()


def test_unused_then_healthy_then_paused(look, build):
    pool = build()
    assert states(look()) == [State.UNUSED]
    cycle(pool, 30)
    trend = look(after=2)
    assert (states(trend), trend.rate("borrowed")) == ([State.OK], 15)
    pool.pause()
    time_out(pool)
    assert states(look()) == [State.PAUSED]


def test_too_small_until_the_time_outs_leave_the_window(look, build):
    pool = build(max_size=1)
    hold(pool, 50)
    look()
    hold(pool, 50)
    with pool.lease():
        time_out(pool)
    ((state, evidence),) = diagnose(look())
    assert state is State.TOO_SMALL
    assert evidence.startswith(
        "1 gave up (1 timed out), up to 0 waiting at max_size=1; 3.0 loans/s"
    )
    assert states(look(after=5)) == [State.TOO_SMALL]
    assert states(look(after=6)) == [State.OK]


def test_a_key_at_its_cap_is_named(look, build):
    pool = build(lambda key: object(), KeyedPool, max_size_per_key=1, max_size=10)
    hold(pool, 50, "west")
    look()
    with pool.lease("east"):
        time_out(pool, "east")
        ((state, evidence),) = diagnose(look())
    assert state is State.TOO_SMALL
    assert "max_size_per_key=1 (key east)" in evidence


def test_a_long_loan_is_a_doubt_until_borrowers_suffer(look, build):
    pool = build(max_size=1, track_borrows=True)
    held = pool.borrow()
    pool._advance_clock(600)
    assert states(look()) == [State.LONG_LOAN]
    time_out(pool)
    ((state, evidence),) = diagnose(look())
    assert state is State.LEAKING
    assert evidence.endswith("in test_a_long_loan_is_a_doubt_until_borrowers_suffer")
    pool.release(held)


def test_loans_that_grow_long_blame_the_back_end(look, build):
    pool = build(max_size=1)
    cycle(pool, 100)
    look()
    for _ in range(3):
        hold(pool, 100)
    with pool.lease():
        time_out(pool)
    assert states(look()) == [State.SLOW]


def test_down_then_recovering(look, build):
    backend = Backend()
    pool = build(backend.connect)
    look()
    backend.up = False
    with suppress(OSError):
        pool.borrow()
    assert diagnose(look()) == [(State.DOWN, "create raised ConnectionRefusedError")]
    backend.up = True
    cycle(pool)
    assert states(look()) == [State.FLAKY]


def test_an_old_create_error_does_not_condemn_a_working_pool(look, build):
    backend = Backend()
    pool = build(backend.connect)
    with pool.lease(), suppress(OSError):
        backend.up = False
        pool.borrow()
    look()
    cycle(pool)
    trend = look()
    assert trend.pool["last_create_error"]
    assert states(trend) == [State.OK]


def test_new_objects_that_fail_validation(look, build):
    pool = build(validate=lambda obj: False)
    look()
    with suppress(PoolError):
        pool.borrow()
    assert states(look()) == [State.DOWN]


def test_loans_that_were_taken_back_are_still_a_leak(look, build):
    pool = build(abandon_after=60)
    look()
    held = pool.borrow()
    pool._advance_clock(100)
    pool.evict()
    assert states(look()) == [State.LEAKING]
    pool.release(held)


def test_time_outs_in_a_pool_with_room_are_not_blamed_on_its_size(look, build):
    leave = threading.Event()
    pool = build(lambda: [leave.wait()], create_in_background=True)
    look()
    try:
        time_out(pool)
        assert states(look()) == [State.SLOW]
    finally:
        leave.set()


def test_a_hung_create(look, build):
    entered, leave = threading.Event(), threading.Event()
    pool = build(lambda: [entered.set(), leave.wait()])
    borrower = threading.Thread(target=cycle, args=(pool,))
    borrower.start()
    try:
        entered.wait()
        assert states(look()) == [State.OK]
        assert diagnose(look(3)) == [(State.DOWN, "create hangs: 1 under way, none ended in 3.0s")]
    finally:
        leave.set()
        borrower.join()


def test_a_busy_worker_pool_is_not_leaking(look):
    finish = threading.Event()
    with WorkerPool(1, "shop") as workers:
        workers.submit(finish.wait, 30)
        eventually(lambda: workers.stats().queue_time.count == 1)
        look()
        threads = workers._group.pool
        threads._advance_clock(600)
        with suppress(PoolError):
            threads.borrow(0)  # as when two submitters go for the last thread
        trend = look()
        finish.set()
    assert (states(trend), trend.loans) == ([State.OK], [])


def test_cancelled_waits_are_an_overload_and_their_demand_gives_a_size(look):
    async def main():
        async with AsyncPool(object, name="shop", max_size=1) as pool:
            look()
            for _ in range(10):
                async with pool.lease():
                    await cancel_waits(pool, 3)
                    pool._advance_clock(9)
            return diagnose(look(after=100))

    # 0.4 requests a second of 9 s each keep 3.6 objects busy.
    assert asyncio.run(main()) == [
        (
            State.OVERLOADED,
            "30 gave up (30 cancelled), up to 0 waiting at max_size=1; "
            "0.4 loans/s are asked for and 0.1 end; try max_size=8",
        )
    ]


def test_shedding_is_an_overload(look):
    async def main():
        pool = AsyncPool(object, name="shop", max_size=1, target_wait=0.01)
        async with pool:
            async with pool.lease():
                pool._advance_clock(50)  # or the next loan would be a leak after a second
            async with pool.lease():
                look()
                with pytest.raises(PoolOverloaded):
                    await pool.borrow()
                return diagnose(look())

    ((state, evidence),) = asyncio.run(main())
    assert (state, evidence[:18]) == (State.OVERLOADED, "1 gave up (1 shed)")


def test_a_worker_pool_whose_queue_grows_or_stays_long_is_overloaded(look):
    permits = threading.Semaphore(0)
    with WorkerPool(1, "shop") as workers:
        try:
            assert states(look()) == [State.UNUSED]
            for _ in range(101):
                workers.submit(permits.acquire)
            eventually(lambda: workers.stats().queue_time.count == 1)
            ((state, evidence),) = diagnose(look(after=10))
            assert state is State.OVERLOADED
            assert "100 queued and growing by 10/s at max_workers=1" in evidence
            permits.release(20)
            eventually(lambda: workers.stats().queue_time.count == 21)
            ((state, evidence),) = diagnose(look(after=10))
            assert state is State.OVERLOADED
            assert "80 queued (40s of work)" in evidence
        finally:
            permits.release(101)
        eventually(lambda: workers.stats().completed == 101)
        eventually(lambda: workers.stats().threads.active == 0)
        assert states(look(after=10)) == [State.OK]


def test_a_worker_pool_with_a_short_queue_is_only_too_small(look):
    with blocked_submitter():
        look()
        ((state, evidence),) = diagnose(look())
    assert state is State.TOO_SMALL
    assert "2 queued, 1 waiting to submit at max_workers=1" in evidence


def fail_in_block(pool, number):
    with suppress(KeyError), pool.lease():
        raise KeyError


def change_key(pool, number):
    with pool.lease(number):
        pass


@pytest.mark.parametrize(
    ("options", "use", "reason", "advice"),
    [
        ({}, fail_in_block, "exception", "keep_on"),
        ({"max_idle": 0}, lambda pool, _: cycle(pool), "max_idle", "raise max_idle"),
        ({"cls": KeyedPool, "max_size": 1}, change_key, "replaced", "raise max_size"),
    ],
)
def test_a_new_object_for_each_loan_is_churn(look, build, options, use, reason, advice):
    pool = build(lambda *key: object(), **options)
    use(pool, 0)
    look()
    use(pool, 1)
    assert states(look()) == [State.OK]  # once may be chance
    for number in range(2, 6):
        use(pool, number)
    ((state, evidence),) = diagnose(look())
    assert state is State.CHURNING
    assert f"for 5 loans; 5 destroyed by {reason}; " in evidence
    assert advice in evidence


@pytest.mark.parametrize(("create_takes", "state"), [(0, State.OK), (0.06, State.CHURNING)])
def test_rare_creates_are_churn_only_if_they_outlast_the_loans(look, build, create_takes, state):
    pool = build(lambda: [time.sleep(create_takes)])
    look()
    for number in range(5):
        cycle(pool, 20)
        fail_in_block(pool, number)
    assert states(look()) == [state]


def test_warming_up_and_retiring_are_not_churn(look, build):
    pool = build()
    look()
    for obj in [pool.borrow() for _ in range(8)]:
        pool.release(obj)
    assert states(look()) == [State.OK]
    pool.retire_all()
    assert states(look()) == [State.OK]
