"""What the core promises a budget, checked with the least account that will do."""

import pytest
from support import KEY, PATIENCE, Boom, kinds, until

from hotpool import PoolExhausted, PoolTimeout


class Account:
    def __init__(self, pool, free):
        self.free, self.after_refusing = free, lambda: None
        pool.raw._budget_account = self

    async def take(self, key, for_borrower):
        if isinstance(self.free, Exception):
            raise self.free
        if not self.free:
            self.after_refusing()
            return None
        self.free -= 1
        return self

    def repay(self):
        self.free += 1


@pytest.fixture(params=[False, True], ids=["inline", "background"])
def pool(request, make):
    pool = make(create_in_background=request.param, create_grace=1000)
    yield pool
    pool.raw._budget_account = None
    pool.raw._allow_creates()


def test_it_is_repaid_however_the_object_leaves(pool):
    account = Account(pool, 3)
    pool.factory.fail("create")
    with pytest.raises(Boom):
        pool.borrow()
    invalidated, detached, cleared = pool.borrow_many(3)
    assert (account.free, pool.add()) == (0, 0)
    pool.invalidate(invalidated)
    pool.detach(detached)
    pool.release(cleared)
    pool.clear()
    assert account.free == 3


def test_a_refused_borrower_waits_for_an_object_or_for_the_budget(pool):
    account = Account(pool, 1)
    held = pool.borrow()
    for timeout, error in (0, PoolExhausted), (0.01, PoolTimeout):
        with pytest.raises(error, match="its budget"):
            pool.borrow(timeout)
    assert pool.raw._held_back_keys() == []
    first, second = pool.waiter(), pool.waiter()
    assert pool.raw._held_back_keys() == [KEY if pool.is_keyed else None]
    pool.release(held)
    assert first.result() is held
    account.free = 1
    pool.raw._allow_creates()
    assert second.result().number == 2


@kinds("with_keys")
def test_room_for_one_key_leaves_the_others_asleep(pool):
    account = Account(pool, 0)
    waiters = {key: pool.waiter(key=key) for key in "abc"}
    until(lambda: len(pool.raw._held_back_keys()) == 3)
    account.free = 3
    pool.raw._allow_creates("unknown")
    pool.raw._allow_creates("b")
    assert waiters["b"].result().number == 1
    assert (sorted(pool.raw._held_back_keys()), account.free) == (["a", "c"], 2)
    pool.raw._allow_creates()
    assert all(waiters[key].result() for key in "ac")


def test_news_that_comes_just_after_a_refusal_is_not_lost(pool):
    account = Account(pool, 0)
    account.after_refusing = lambda: (account.repay(), pool.raw._allow_creates())
    assert pool.borrow().number == 1


def test_an_error_of_the_budget_is_not_waited_out(pool):
    _held = pool.borrow()
    Account(pool, ValueError("too heavy"))
    with pytest.raises(ValueError, match="too heavy"):
        pool.borrow(None)
    assert pool.stats().create_failures == 0


def test_objects_are_given_up_when_idle_or_on_return(pool):
    objects = pool.borrow_many(3)
    assert pool.raw._longest_idle() is None
    pool.raw._give_up_on_return(1)
    pool.release(*objects)
    pool.advance(100)
    assert 100 <= pool.raw._longest_idle() < 100 + PATIENCE
    until(lambda: pool.stats().destroyed_by == {"budget": 1})
