"""A slow or hung hook holds up only the flow that called it."""

import contextvars
import threading
import time

import pytest
from support import Boom, kinds, spawn, until

from hotpool import PoolExhausted, PoolTimeout, ValidationFailed


@pytest.mark.parametrize("hook", ["create", "activate", "validate", "passivate", "destroy"])
def test_the_pool_goes_on_around_a_hung_hook(pool, hook):
    def whole_life():
        pool.release(pool.borrow())
        pool.invalidate(pool.borrow())

    gate = pool.factory.block(hook)
    stuck = spawn(whole_life)
    gate.reached()
    whole_life()
    if pool.is_async and hook == "create":
        stuck.result()  # it took the object that came back
    before = pool.num_idle
    assert pool.add(2) == 2
    pool.evict()
    assert pool.stats().idle == before + 2
    assert not stuck.done() or (pool.is_async and hook == "create")
    gate.open()
    stuck.result()


@kinds("capped")
def test_a_slot_stays_taken_until_its_destroy_ends(make):
    pool = make(max_size=1)
    gate = pool.factory.block("destroy")
    spawn(pool.invalidate, pool.borrow())
    gate.reached()
    assert pool.stats().destroying == 1
    with pytest.raises(PoolExhausted):
        pool.borrow(0)
    waiter = pool.waiter()
    gate.open()
    assert waiter.result().number == 2


@pytest.fixture
def graveyard(make, kind):
    """A pool with twenty idle objects, all dead."""
    pool = make() if kind == "soft" else make(max_size=20)
    objects = pool.borrow_many(20)
    for obj in objects:
        obj.valid = False
    pool.release(*objects)
    return pool


def test_one_borrow_gets_past_twenty_dead_objects(graveyard):
    assert graveyard.borrow(0).number == 21
    assert graveyard.settle().destroyed_by == {"validate_on_borrow": 20}


def test_it_gives_up_if_the_new_ones_are_dead_too(graveyard):
    graveyard.factory.on("activate", lambda obj: setattr(obj, "valid", False), times=None)
    with pytest.raises(ValidationFailed):
        graveyard.borrow()
    assert graveyard.settle().destroyed == 22


def test_one_deadline_covers_every_retry(make):
    pool = make(max_validate_attempts=1000)
    pool.factory.on("validate", lambda _: time.sleep(0.02), times=None)
    pool.factory.fail("validate", times=None)
    with pytest.raises(PoolTimeout):
        pool.borrow(0.05)
    assert pool.factory.counts["validate"] <= 3


def test_a_background_create_cannot_outlast_the_timeout(make):
    pool = make(create_in_background=True)
    gate = pool.factory.block("create")
    with pytest.raises(PoolTimeout, match="1 being created"):
        pool.borrow(0.02)
    gate.open()
    until(lambda: pool.num_idle == 1)
    assert pool.factory.take_calls() == "create 1, passivate 1"


def test_a_late_failure_of_create_is_logged(make, caplog):
    pool = make(create_in_background=True)
    gate = pool.factory.block("create")
    pool.factory.fail("create", Boom("late"))
    with pytest.raises(PoolTimeout):
        pool.borrow(0.01)
    gate.open()
    until(lambda: "create raised support.factory.Boom" in caplog.text)


@kinds("threaded")
@pytest.mark.parametrize("background", [False, True])
def test_where_create_runs(make, background):
    request = contextvars.ContextVar("request")

    def create(*key):
        seen = [threading.current_thread(), request.get()]
        request.set("changed")
        return seen

    request.set("mine")
    thread, seen = make(create=create, create_in_background=background).borrow()
    assert seen == "mine"
    assert (thread is threading.current_thread()) is not background
    assert request.get() == ("mine" if background else "changed")
