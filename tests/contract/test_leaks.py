"""Loans that do not come back."""

import gc
import inspect
import weakref

import pytest
from support import kinds, until

from hotpool import NotBorrowed, PoolExhausted


def test_a_leak_is_reported_once(make, caplog):
    pool = make(leak_after=100, name="db")
    obj = pool.borrow()
    pool.advance(50)
    pool.evict()
    assert caplog.messages == []
    for _ in range(2):
        pool.advance(101)
        pool.evict()
    [message] = caplog.messages
    assert message.startswith("pool 'db': a Thing")
    assert "a possible leak" in message
    assert repr(obj) not in message
    pool.release(obj)
    assert pool.num_idle == 1


@pytest.mark.parametrize("limit", ["leak_after", "abandon_after"])
def test_touch_restarts_the_count(make, caplog, limit):
    pool = make(**{limit: 100})
    obj = pool.borrow()
    for _ in range(3):
        pool.advance(60)
        pool.evict()
        pool.touch(obj)
    assert caplog.messages == []
    pool.advance(101)
    pool.evict()
    assert len(caplog.messages) == 1


@pytest.mark.parametrize("limit", ["leak_after", "abandon_after"])
def test_the_background_finds_a_leak_between_passes(make, caplog, limit):
    pool = make(create=lambda *key: [], eviction_interval=3600, **{limit: 0.02})
    _held = pool.borrow()
    until(lambda: "was borrowed at" in caplog.text)


@pytest.mark.parametrize("ending", ["release", "invalidate", "detach"])
def test_the_late_return_of_an_abandoned_loan_is_ignored(make, ending):
    pool = make(abandon_after=100)
    obj = pool.borrow()
    pool.advance(101)
    pool.factory.take_calls()
    pool.evict()
    before = pool.stats()
    assert (before.active, before.destroyed_by) == (0, {"abandoned": 1})
    pool.touch(obj)
    getattr(pool, ending)(obj)
    assert (pool.stats(), pool.factory.take_calls()) == (before, "abandon 1")
    with pytest.raises(NotBorrowed):
        pool.release(obj)


def test_abandon_defaults_to_destroy_and_a_lease_ends_quietly(make):
    destroyed = []
    pool = make(create=lambda *key: [], destroy=destroyed.append, abandon_after=100)
    with pool.lease() as obj:
        pool.advance(101)
        pool.evict()
    assert [id(it) for it in destroyed] == [id(obj)]


@kinds("capped")
@pytest.mark.parametrize("background", [False, True])
def test_a_borrower_takes_back_only_the_slot_it_needs(make, background):
    pool = make(max_size=3, abandon_after=100, eviction_interval=None)
    pool.configure(create_in_background=background)
    _held = pool.borrow_many(3)
    with pytest.raises(PoolExhausted):
        pool.borrow(0)
    pool.advance(101)
    assert pool.borrow(0).number == 4
    assert pool.factory.destroyed == [1]


@kinds("capped")
def test_a_waiter_wakes_when_a_loan_falls_overdue(make):
    pool = make(max_size=1, abandon_after=0.03, eviction_interval=None)
    _held = pool.borrow()
    assert pool.borrow(None).number == 2


def borrow_here(pool):
    """An object borrowed without the driver, and the site that the pool should name."""

    async def on_the_loop():
        return await pool.raw.borrow(*pool.key_args()), inspect.currentframe().f_lineno

    def on_this_thread():
        return pool.raw.borrow(*pool.key_args()), inspect.currentframe().f_lineno

    borrower = on_the_loop if pool.is_async else on_this_thread
    obj, line = pool.call(borrower)
    return obj, f"{__file__}:{line} in {borrower.__name__}"


@pytest.mark.parametrize("idle", [0, 1])
@pytest.mark.parametrize("hooks", [(), ("activate",)])
def test_track_borrows_names_the_line(make, idle, hooks):
    pool = make(track_borrows=True, hooks=hooks)
    pool.add_in_order(idle)
    obj, site = borrow_here(pool)
    assert pool.info(obj).borrow_site == site
    pool.pause()
    with pytest.raises(PoolExhausted) as caught:
        pool.borrow(0)
    assert str(caught.value).endswith(f"ago at {site}")
    pool.release(obj)
    assert pool.info(obj).borrow_site is None


@pytest.mark.parametrize("limit", ["leak_after", "abandon_after"])
def test_a_report_shows_the_borrowing_line(make, caplog, limit):
    pool = make(**{limit: 100})
    _held, site = borrow_here(pool)
    pool.advance(101)
    pool.evict()
    assert f"It was borrowed at {site}" in caplog.text
    assert f'File "{__file__}", line ' in caplog.text


def test_a_dropped_lease_detaches_its_object(pool, caplog):
    lease = pool.lease()
    obj = lease.acquire()
    pool.factory.drop(obj)
    del lease
    until(lambda: "had its lease dropped" in caplog.text)
    assert (pool.stats().detached, pool.num_active, pool.factory.destroyed) == (1, 0, [])
    assert pool.borrow().number == 2


@kinds("capped")
def test_a_lease_dropped_in_a_cycle_frees_its_slot_for_a_waiter(make):
    pool = make(max_size=1)
    cycle = [pool.lease()]
    cycle.append(cycle)
    pool.factory.drop(cycle[0].acquire())
    waiter = pool.waiter()
    del cycle
    gc.collect()
    assert waiter.result().number == 2


def test_only_a_loan_that_nothing_can_reach_is_taken_back(pool, caplog):
    _held = pool.borrow()
    _weakly_held = weakref.ref(pool.borrow())
    pool.borrow()
    until(lambda: pool.evict() or pool.factory.destroyed)
    pool.evict()
    assert (pool.factory.destroyed, pool.num_active) == ([3], 2)
    assert caplog.text.count("never returned and is unreachable") == 1
