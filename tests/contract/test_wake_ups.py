"""However a slot comes free, exactly one waiter gets it, with no further traffic."""

import threading
from functools import partial

import pytest
from support import Boom, kinds, spawn, together, until

from hotpool import PoolTimeout, ValidationFailed

pytestmark = kinds("capped")


def failing_return(hook):
    def free(pool, obj):
        pool.factory.fail(hook)
        pool.release(obj)

    return free


def expire(pool, obj):
    pool.advance(1001)
    pool.release(obj)


def abandon(pool, obj):
    pool.configure(abandon_after=100)
    pool.advance(101)
    pool.evict()


def retire(pool, obj):
    pool.retire_all()
    pool.release(obj)


WAYS = {
    "release": lambda pool, obj: pool.release(obj),
    "invalidate": lambda pool, obj: pool.invalidate(obj),
    "detach": lambda pool, obj: pool.detach(obj),
    "grow": lambda pool, obj: pool.configure(max_size=2),
    "passivate": failing_return("passivate"),
    "validate": failing_return("validate"),
    "activate": failing_return("activate"),
    "expire": expire,
    "abandon": abandon,
    "retire": retire,
}


@pytest.mark.parametrize("fair", [False, True])
@pytest.mark.parametrize("way", WAYS)
def test_a_freed_slot_serves_the_first_waiter(make, way, fair):
    pool = make(max_size=1, fair=fair, validate_on_return=True, max_lifetime=1000)
    obj = pool.borrow()
    first, second = pool.waiter(), pool.waiter()
    WAYS[way](pool, obj)
    served = first.result()
    assert served.number == (1 if way == "release" else 2)
    assert pool.num_waiting == 1
    pool.release(served)
    assert second.result() is served


@pytest.mark.parametrize(("hook", "error"), [("create", Boom), ("validate", ValidationFailed)])
def test_a_failed_borrower_passes_its_slot_on(make, hook, error):
    pool = make(max_size=1, max_validate_attempts=1)
    gate = pool.factory.block(hook)
    pool.factory.fail(hook)
    doomed = spawn(pool.borrow)
    gate.reached()
    first, second = pool.waiter(), pool.waiter()
    gate.open()
    assert type(doomed.exception()) is error
    served = first.result()
    assert pool.num_waiting == 1
    pool.release(served)
    assert second.result() is served


def test_growing_serves_one_waiter_for_each_new_slot(make):
    pool = make(max_size=1, fair=True)
    obj = pool.borrow()
    *served, last = [pool.waiter() for _ in range(4)]
    pool.configure(max_size=4)
    assert {waiter.result().number for waiter in served} == {2, 3, 4}
    pool.release(obj)
    assert last.result() is obj


def test_every_borrower_hears_of_a_broken_back_end(make):
    pool = make(max_size=2)
    gate = pool.factory.block("create", times=2)
    pool.factory.fail("create", times=None)
    borrowers = [spawn(pool.borrow) for _ in range(10)]
    until(lambda: pool.num_waiting == 8)
    gate.open()
    assert [type(borrower.exception()) for borrower in borrowers] == [Boom] * 10
    pool.factory.heal()
    assert pool.borrow(0).number == 1


def test_time_outs_racing_returns_lose_nothing(make):
    pool = make(max_size=2)
    for _ in range(15):
        returns = [partial(pool.release, obj) for obj in pool.borrow_many(2)]
        borrows = [partial(pool.borrow, timeout) for timeout in (1e-5, 1e-4, 3e-4, 1e-3)]
        for outcome in together(*borrows, *returns)[:4]:
            if not isinstance(outcome.exception(), PoolTimeout):
                pool.release(outcome.result())
    assert pool.settle().idle == 2


@pytest.mark.parametrize("background", [False, True])
def test_slow_creates_and_impatient_borrowers_respect_the_cap(make, background):
    pool = make(max_size=5, create_in_background=background)
    gate = pool.factory.block("create", times=None)
    borrowers = [spawn(pool.borrow, 0.02) for _ in range(50)]
    gate.reached(5)
    until(lambda: sum(borrower.done() for borrower in borrowers) >= 45)
    gate.open()
    served = [b.result() for b in borrowers if not isinstance(b.exception(), PoolTimeout)]
    pool.release(*served)
    stats = pool.settle()
    assert (pool.factory.most_creating, stats.timeouts) == (5, 50 - len(served))
    assert stats.idle + stats.destroyed == stats.created >= 5


def test_max_creating_limits_creates_and_a_return_serves_first(make):
    pool = make(max_size=60, max_creating=2, fair=True)
    obj = pool.borrow()
    gate = pool.factory.block("create", times=None)
    borrowers = [spawn(pool.borrow) for _ in range(2)]
    gate.reached(2)
    first = pool.waiter()
    borrowers += [spawn(pool.borrow) for _ in range(47)]
    until(lambda: pool.num_waiting == 48)
    pool.release(obj)
    # One whose create runs beside it came earlier still, and takes whichever is ready first.
    borrowers.append(first)
    until(lambda: any(borrower.done() for borrower in borrowers))
    [served] = [borrower for borrower in borrowers if borrower.done()]
    assert served in (borrowers[:2] if pool.is_async else [first]) and served.result() is obj
    gate.open()
    assert len({borrower.result().number for borrower in borrowers}) == 50
    assert pool.factory.most_creating == 2


def test_a_busy_borrower_cannot_starve_a_waiter(make):
    pool = make(max_size=1, hooks=())
    obj, served = pool.borrow(), threading.Event()

    def visit():
        with pool.lease():
            served.set()

    visitor = spawn(visit)
    until(lambda: pool.num_waiting)
    while not served.is_set() and not visitor.done():
        pool.release(obj)
        obj = pool.borrow()
    visitor.result()


def test_a_fair_pool_serves_in_arrival_order(make):
    pool = make(max_size=1, fair=True)
    obj, order = pool.borrow(), []

    def visit(place):
        with pool.lease():
            order.append(place)

    for place in range(6):
        spawn(visit, place)
        until(lambda place=place: pool.num_waiting > place)
    pool.release(obj)
    visit("newcomer")
    assert order == [*range(6), "newcomer"]
