"""What every budget does for the pools that share it."""

import asyncio
import gc
import signal
import threading
import time
from contextlib import contextmanager

import pytest
from support import PATIENCE, Boom, run_python, spawn, until

from hotpool import (
    AsyncPool,
    BorrowCancelled,
    CancelToken,
    KeyedPool,
    Pool,
    PoolExhausted,
    PoolTimeout,
)
from hotpool.budget import BudgetStats

from .tools import time_out


@pytest.fixture
def new(closing):
    return lambda budget, **options: closing(Pool(object, budget=budget, **options))


def given_up(pool):
    return pool.stats().destroyed_by.get("budget", 0)


def size(pool):
    stats = pool.stats()
    return stats.created - stats.destroyed


@contextmanager
def busy(pool, threads, *key, hold=0.002, pause=0.0):
    done = threading.Event()

    def run():
        while not done.wait(pause):
            with pool.lease(*key):
                time.sleep(hold)

    outcomes = [spawn(run) for _ in range(threads)]
    try:
        yield
    finally:
        done.set()
        for outcome in outcomes:
            outcome.result()


@pytest.mark.usefixtures("unhurried")
def test_every_kind_of_pool_waits_for_room_and_gives_up_what_is_idle(budget_of, make, new):
    budget = budget_of(2)
    pool, other = make(budget=budget), new(budget)
    theirs, ours = other.borrow(), pool.borrow()
    waiter = pool.waiter()
    until(lambda: budget.stats() == BudgetStats(limit=2, used=2, waiting=1))
    other.release(theirs)
    pool.release(waiter.result(), ours)
    assert (given_up(other), pool.stats().created) == (1, 2)
    other.borrow()
    assert given_up(pool) == 1
    until(lambda: budget.stats() == BudgetStats(limit=2, used=2, waiting=0))
    pool.close()


def test_a_waiter_takes_an_object_that_comes_back(budget_of, make):
    pool = make(budget=budget_of(1))
    obj = pool.borrow()
    waiter = pool.waiter()
    pool.release(obj)
    assert waiter.result() is obj
    pool.release(obj)
    pool.close()


@pytest.mark.parametrize("way", ["invalidate", "detach", "clear", "close", "drop"])
def test_a_share_is_repaid_however_the_object_leaves(budget_of, way):
    budget = budget_of(10)
    pool = Pool(object, budget=budget, weight=7)
    obj = pool.borrow()
    assert budget.stats().used == 7
    if way in ("invalidate", "detach"):
        getattr(pool, way)(obj)
    elif way == "drop":
        pool.release(obj)
        del pool
        gc.collect()
    else:
        pool.release(obj)
        getattr(pool, way)()
    until(lambda: budget.stats().used == 0)


@pytest.mark.usefixtures("unhurried")
def test_a_failed_create_is_repaid(budget_of):
    def fail():
        raise Boom

    pool = Pool(fail, budget=budget_of(1), timeout=0)
    for _ in range(3):
        with pytest.raises(Boom):
            pool.borrow()
    assert pool.config.budget.stats().used == 0


def test_an_object_counts_until_destroy_has_ended(budget_of, new):
    budget, may_end = budget_of(1), threading.Event()
    slow, other = new(budget, destroy=lambda _: may_end.wait(2 * PATIENCE)), new(budget)
    slow.release(slow.borrow())
    waiter = spawn(other.borrow)
    until(lambda: slow.stats().destroying)
    with pytest.raises(PoolTimeout):
        other.borrow(0.2)
    assert not waiter.done()
    may_end.set()
    waiter.result()


def test_a_wait_ends_with_its_deadline_or_token_and_leaves_the_line(budget_of, new):
    budget, token = budget_of(1), CancelToken()
    new(budget).borrow()
    pool = new(budget)
    with pytest.raises(PoolTimeout, match=r"its budget, <\w*Budget '.*': 1 of 1 used>"):
        time_out(pool)
    with pytest.raises(PoolExhausted):
        pool.borrow(0)
    waiter = spawn(pool.borrow, cancel=token)
    until(lambda: budget.stats().waiting)
    token.cancel()
    assert isinstance(waiter.exception(), BorrowCancelled)
    until(lambda: budget.stats() == BudgetStats(1, 1, 0))


def test_tasks_cancelled_at_any_moment_leave_nothing_taken(budget_of):
    budget = budget_of(2)

    async def use(pool):
        await pool.invalidate(await pool.borrow())

    async def main():
        async with AsyncPool(object, budget=budget) as pool:
            for step in range(40):
                tasks = [asyncio.create_task(use(pool)) for _ in range(4)]
                await asyncio.sleep(step * 0.00005)
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
            await use(pool)

    asyncio.run(main())
    until(lambda: budget.stats() == BudgetStats(2, 0, 0))


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX signals")
def test_interrupts_at_any_moment_leave_nothing_taken():
    run_python("""
        import gc, logging, random, signal
        from hotpool import Budget, Pool
        from support import until

        def interrupt(*_):
            raise KeyboardInterrupt

        signal.signal(signal.SIGALRM, interrupt)
        logging.disable()  # an interrupt may make `with` drop its lease, which is logged
        random.seed(1)
        pool = Pool(object, budget=(budget := Budget(3)), max_uses=1)
        for _ in range(500):
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 2e-3))
                while True:
                    with pool.lease(10):
                        pass
            except KeyboardInterrupt:
                pass
        gc.collect()
        until(lambda: budget.stats().used == pool.num_idle + pool.num_active == 0)
    """)


@pytest.mark.usefixtures("unhurried")
def test_the_longest_idle_object_goes_first_and_no_more_than_is_needed(budget_of, new):
    budget = budget_of(3)
    pools = [new(budget) for _ in range(3)]
    loans = [pool.borrow() for pool in pools]
    for pool, loan, age in zip(pools, loans, (30, 90, 60), strict=True):
        pool.release(loan)
        pool._advance_clock(age)
    taker = new(budget)
    taker.borrow()
    assert list(map(given_up, pools)) == [0, 1, 0]
    taker.borrow()
    assert list(map(given_up, pools)) == [0, 1, 1]


def test_a_busy_pool_yields_a_fair_share_and_then_nothing_moves(budget_of, new):
    budget = budget_of(6)
    first, second = new(budget), new(budget)
    with busy(first, 8):
        until(lambda: size(first) == 6)
        with busy(second, 8):
            until(lambda: size(first) == size(second) == 3)
            before = given_up(first) + given_up(second)
            time.sleep(0.7)
            assert given_up(first) + given_up(second) - before <= 2  # a stall looks like idleness


def test_a_quiet_pool_does_not_lose_its_object_between_every_two_loans(budget_of, new):
    budget = budget_of(4)
    hot, quiet = new(budget), new(budget)
    with busy(hot, 8), busy(quiet, 1, pause=0.25):
        until(lambda: quiet.stats().returned >= 5)
        assert quiet.stats().created <= 2


def test_pools_take_turns_when_there_is_too_little_for_one_each(budget_of, new, monkeypatch):
    monkeypatch.setattr("hotpool.budget._policy.SHORTEST_IDLE", PATIENCE)  # or a stall ends a turn
    budget = budget_of(1)
    pools = [new(budget) for _ in range(3)]
    with busy(pools[0], 2), busy(pools[1], 2), busy(pools[2], 2):
        until(lambda: all(pool.stats().returned for pool in pools))
        began, before = time.monotonic(), sum(map(given_up, pools))
        until(lambda: sum(map(given_up, pools)) >= before + 4)
        assert time.monotonic() - began > 0.3


def test_light_objects_cannot_starve_a_heavy_one(budget_of, new):
    budget = budget_of(100)
    light, heavy = new(budget, weight=10, max_size=None), new(budget, weight=80)
    with busy(light, 12):
        until(lambda: size(light) == 10)
        heavy.borrow()
        assert size(light) <= 2


def test_a_light_key_cannot_starve_a_heavy_one_in_its_own_pool(budget_of, closing):
    pool = closing(KeyedPool(lambda key: object(), budget=budget_of(100), weight=int))
    with busy(pool, 8, 20):
        until(lambda: size(pool) == 5)
        pool.release(pool.borrow(90))
        assert given_up(pool) >= 5


def test_a_waiter_that_can_never_fit_costs_the_others_nothing(budget_of, new):
    budget = budget_of(100)
    heavy, light = new(budget, weight=60), new(budget, weight=10)
    light.release(light.borrow())
    obj = heavy.borrow()
    waiter = spawn(heavy.borrow)
    until(lambda: budget.stats().waiting)
    light.borrow(), light.borrow()
    heavy.release(obj)
    assert (waiter.result(), given_up(light)) == (obj, 0)


def test_an_object_heavier_than_the_budget_is_refused_at_once(budget_of):
    budget = budget_of(100)
    with pytest.raises(ValueError, match=r"at most the budget's limit \(100\); got 101"):
        Pool(object, budget=budget, weight=101)
    with KeyedPool(lambda key: object(), budget=budget, weight=int, timeout=None) as pool:
        with pytest.raises(ValueError, match="weight 101, which is more than its whole budget"):
            pool.borrow(101)
        pool.release(pool.borrow(100))


@pytest.mark.usefixtures("unhurried")
def test_min_idle_takes_only_what_nobody_waits_for(budget_of, new):
    budget = budget_of(3)
    stocked, other = new(budget, min_idle=3), new(budget)
    stocked.prepare()
    loans = [other.borrow() for _ in range(3)]
    stocked.prepare()
    assert (stocked.stats().created, given_up(stocked)) == (3, 3)
    for obj in loans:
        other.invalidate(obj)
    until(lambda: stocked.num_idle == 3)


def test_the_total_is_never_passed_under_churn(budget_of, closing):
    budget, alive, lock = budget_of(10), [0, 0], threading.Lock()

    def count(weight):
        with lock:
            alive[0] += weight
            alive[1] = max(alive)
        return [weight]

    def run(weight):
        options = {"budget": budget, "weight": weight, "max_uses": 2}
        pool = closing(Pool(lambda: count(weight), destroy=lambda _: count(-weight), **options))
        with busy(pool, 3, hold=0.001):
            until(lambda: pool.stats().created >= 20)

    for outcome in [spawn(run, weight) for weight in (1, 2, 3, 7)]:
        outcome.result()
    assert 7 <= alive[1] <= 10


def test_configure_moves_a_pool_to_a_budget_and_off_it(budget_of, new):
    budget, pool = budget_of(2), new(None)
    uncounted = pool.borrow()
    pool.configure(budget=budget, weight=2)
    pool.release(uncounted)
    assert pool.borrow() is not uncounted
    assert budget.stats().used == 2
    waiter = spawn(pool.borrow)
    until(lambda: budget.stats().waiting)
    pool.configure(budget=None)
    waiter.result()
    assert budget.stats().used == 2
