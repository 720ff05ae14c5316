"""configure, pause, and a pool's own description."""

import copy
import dataclasses
from functools import partial

import pytest
from support import kinds, together, until

from hotpool import PoolConfig, PoolExhausted


def test_options_override_a_config(make):
    config = make(config=PoolConfig(timeout=5, lifo=False), timeout=7).config
    assert (config.timeout, config.lifo) == (7.0, False)
    with pytest.raises(dataclasses.FrozenInstanceError):
        config.timeout = 1


def test_configure_is_all_or_nothing(pool):
    before = pool.config
    with pytest.raises(ValueError, match="max_uses"):
        pool.configure(timeout=1, max_uses=-1)
    assert pool.config is before
    pool.configure(timeout=1)
    assert (before.timeout, pool.config.timeout) == (30.0, 1.0)


def test_a_check_cannot_be_turned_on_without_its_hook(make):
    with pytest.raises(ValueError, match="validate_on_return=True needs a validate hook"):
        make(hooks=()).configure(validate_on_return=True)


def test_new_options_apply_to_objects_that_exist(pool):
    pool.add_in_order(3)
    pool.configure(lifo=False, max_uses=1)
    pool.release(pool.borrow())
    assert pool.factory.destroyed == [1]


def test_concurrent_changes_are_all_kept(pool):
    changes = {"timeout": 9.0, "max_uses": 7, "idle_timeout": 5.0, "fair": True}
    together(*[partial(pool.raw.configure, **{name: value}) for name, value in changes.items()])
    assert {name: getattr(pool.config, name) for name in changes} == changes


@kinds("capped")
def test_shrinking_destroys_the_idle_now_and_the_lent_on_return(make):
    pool = make(max_size=5)
    pool.add_in_order(5)
    first, second, third = pool.borrow_many(3)
    pool.configure(max_size=1)
    until(lambda: pool.stats().destroyed_by == {"max_size": 2})
    waiter = pool.waiter()
    pool.release(first, second)
    assert (pool.stats().destroyed_by, pool.num_waiting) == ({"max_size": 4}, 1)
    pool.release(third)
    assert waiter.result() is third


def test_pause_holds_borrowers_back_and_lets_returns_in(pool):
    obj = pool.borrow()
    pool.pause()
    pool.pause()
    waiters = [pool.waiter(), pool.waiter()]
    pool.release(obj)
    with pytest.raises(PoolExhausted, match="is paused"):
        pool.borrow(0)
    assert (pool.paused, pool.num_idle, pool.num_waiting) == (True, 1, 2)
    pool.resume()
    assert {waiter.result().number for waiter in waiters} == {1, 2}
    assert not pool.paused


def test_a_fail_over_lends_only_new_objects(pool):
    pool.add(2)
    pool.pause()
    waiter = pool.waiter()
    pool.retire_all()
    pool.resume()
    assert waiter.result().number == 3


def test_repr_is_live(make):
    pool = make(name="db")
    pool.add_in_order(3)
    pool.borrow()
    head = f"<{type(pool.raw).__name__} 'db': "
    assert repr(pool.raw) == f"{head}1 active, 2 idle, 0 waiting, max_size={pool.config.max_size}>"
    pool.pause()
    assert repr(pool.raw).startswith(f"{head}paused, ")
    pool.close()
    assert repr(pool.raw).startswith(f"{head}closed, 1 active, 0 idle")


def test_unnamed_pools_get_distinct_names(make):
    assert make().name != make().name


def test_a_copy_is_the_pool(pool):
    assert copy.copy(pool.raw) is copy.deepcopy(pool.raw) is pool.raw
