"""add, prepare, clear, retire_all, and keeping min_idle."""

import threading
import time

import pytest
from support import PATIENCE, Boom, kinds, spawn, together, until

from hotpool import ValidationFailed


@kinds("capped")
def test_add_stops_at_max_size(make):
    pool = make(max_size=4)
    pool.borrow()
    assert [pool.add(0), pool.add(), pool.add(5), pool.add()] == [0, 1, 2, 0]
    assert pool.num_idle == 3


def test_add_stops_at_max_idle(make):
    pool = make(max_idle=2)
    assert (pool.add(5), pool.stats().created) == (2, 2)


@pytest.mark.parametrize(("n", "error"), [(-1, ValueError), (1.5, TypeError), (True, TypeError)])
def test_add_refuses_a_bad_count(pool, n, error):
    with pytest.raises(error, match="n must be"):
        pool.add(n)


def test_add_raises_what_create_raises_and_keeps_what_it_made(pool):
    pool.factory.fail("create", nth=3, times=None)
    with pytest.raises(Boom):
        pool.add(100)
    assert pool.num_idle == 2
    assert pool.stats().create_failures <= 16  # one for each create that may run side by side


def test_add_gives_up_on_objects_that_keep_failing(pool):
    pool.factory.fail("passivate", times=None)
    with pytest.raises(ValidationFailed, match="passivate"):
        pool.add(5)
    assert pool.settle().destroyed_by == {"passivate": 2}


def test_prepare_fills_to_min_idle_or_raises(make):
    pool = make(min_idle=3)
    assert pool.factory.counts == {}
    pool.prepare()
    pool.prepare()
    assert (pool.num_idle, pool.stats().created) == (3, 3)
    broken = make(min_idle=3)
    broken.factory.fail("create", times=None)
    with pytest.raises(Boom):
        broken.prepare()


def test_clear_destroys_only_the_idle(pool):
    pool.add(3)
    obj = pool.borrow()
    pool.clear()
    assert pool.stats().destroyed_by == {"cleared": 2}
    pool.release(obj)
    assert pool.borrow() is obj


def test_retire_all_destroys_the_idle_the_lent_and_the_unfinished(pool):
    lent = pool.borrow()
    gate = pool.factory.block("create")
    borrower = spawn(pool.borrow)
    gate.reached()
    pool.pause()  # or a borrower whose create runs beside it would take the new object
    pool.add()
    pool.retire_all()
    pool.resume()
    assert pool.factory.destroyed == [2]
    gate.open()
    pool.release(lent, borrower.result())
    assert pool.settle().destroyed_by == {"retired": 3}
    fresh = pool.borrow()
    pool.release(fresh)
    assert (fresh.number, pool.num_idle) == (4, 1)


@pytest.mark.parametrize("method", ["clear", "retire_all"])
def test_an_object_under_test_does_not_escape(make, method):
    pool = make(validate_while_idle=True)
    pool.add()
    gate = pool.factory.block("validate")
    evicting = spawn(pool.evict)
    gate.reached()
    getattr(pool, method)()
    gate.open()
    evicting.result()
    assert (pool.num_idle, pool.factory.destroyed) == (0, [1])


@kinds("without_keys")
def test_min_idle_is_kept_from_the_first_borrow(make):
    pool = make(min_idle=2, eviction_interval=3600)
    pool.borrow()
    until(lambda: pool.num_idle == 2)
    pool.clear()
    until(lambda: pool.num_idle == 2)
    assert pool.stats().created == 5


@kinds("capped")
def test_min_idle_yields_to_max_size_and_returns_when_there_is_room(make):
    pool = make(min_idle=2, max_size=3, eviction_interval=3600)
    pool.prepare()
    objects = pool.borrow_many(3)
    assert pool.settle().created == 3
    pool.invalidate(objects[0])
    until(lambda: pool.num_idle == 1)


def test_prepare_racing_the_top_up_does_not_overshoot(make):
    pool = make(min_idle=3)
    pool.prepare()
    gate = pool.factory.block("create")
    pool.borrow()
    gate.reached()
    for outcome in together(*[pool.prepare] * 4):
        outcome.result()
    gate.open()
    stats = pool.settle()
    assert (stats.idle, stats.created) == (3, 4)


def failing_refill(make, failures=3):
    """A pool whose refill has failed so often, and the times at which it tried."""
    pool, tries = make(min_idle=1, eviction_interval=3600), []
    pool.prepare()
    pool.factory.on("create", lambda _: tries.append(time.perf_counter()), times=None)
    pool.factory.fail("create", times=None)
    pool.borrow()
    until(lambda: pool.stats().create_failures >= failures)
    return pool, tries


def test_refills_back_off_and_recover_unprompted(make, caplog):
    pool, tries = failing_refill(make)
    pool.factory.heal()
    assert tries[1] - tries[0] >= 0.025
    assert tries[2] - tries[1] >= 0.05
    until(lambda: pool.num_idle == 1)
    assert "create raised support.factory.Boom" in caplog.text
    assert pool.last_create_error is None


@kinds("threaded")
def test_a_refill_is_not_tried_again_while_its_failure_is_being_reported(make):
    def on_event(event):
        if event.kind == "create_failure" and pool.stats().create_failures == 1:
            reporting.set()
            proceed.wait(PATIENCE)

    reporting, proceed = threading.Event(), threading.Event()
    pool = make(min_idle=1)
    pool.prepare()
    pool.add_listener(on_event)
    pool.factory.fail("create", times=None)
    pool.borrow()
    assert reporting.wait(PATIENCE)
    pool.evict()
    assert pool.stats().create_failures == 1
    pool.factory.heal()
    proceed.set()
    until(lambda: pool.num_idle == 1)


@kinds("plain", "async_keyed")
def test_a_hung_refill_does_not_stop_the_retries_of_a_failed_one(make):
    pool = make(min_idle=2, eviction_interval=3600)
    pool.prepare()
    hung = pool.factory.block("create")
    pool.borrow()
    hung.reached()
    pool.factory.fail("create")
    pool.borrow()
    until(lambda: pool.num_idle == 1)
    assert pool.stats().create_failures == 1


@kinds("plain")
def test_the_refill_goes_on_after_failing_in_a_pass_that_was_run_by_hand(make):
    pool = make(min_idle=1, max_lifetime=100, eviction_interval=3600)
    pool.prepare()
    pool.add_listener(lambda event: event.kind == "create_failure" and time.sleep(0.02))
    pool.factory.fail("create")
    pool.advance(200)
    pool.evict()
    until(lambda: pool.stats().created == 2)


@kinds("plain", "async_keyed")
def test_refills_stop_at_close(make):
    pool, tries = failing_refill(make, 1)
    pool.close()
    pool.settle()
    before = len(tries)
    failing_refill(make)  # its second back-off is longer than the closed pool's first
    assert len(tries) == before
