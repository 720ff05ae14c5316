"""A hook that hangs in maintenance holds up only its own object."""

import pytest
from support import kinds, until


@kinds("with_keys")
def test_a_hung_create_does_not_stop_the_refill_of_other_keys(make):
    pool = make(min_idle=1)
    keys = "abcdef"
    for key in keys:
        pool.prepare(key=key)
    gate = pool.factory.block("create")
    pool.invalidate(pool.borrow(key="a"))
    gate.reached()
    for key in keys[1:]:
        pool.invalidate(pool.borrow(key=key))
    until(lambda: [pool.raw.stats(key).idle for key in keys] == [0, 1, 1, 1, 1, 1])


@pytest.mark.parametrize("hung", [4, 10])
def test_refills_run_side_by_side(make, kind, hung):
    pool = make(**{} if kind == "soft" else {"max_size": 20})
    pool.configure(min_idle=1)
    pool.prepare()
    pool.factory.block("create", times=hung)
    pool.configure(min_idle=hung + 3)
    until(lambda: (pool.num_idle, pool.stats().creating) == (3, hung))


@pytest.mark.parametrize("hung", [1, 3])
def test_hung_destroys_do_not_stop_the_pass(make, hung):
    pool = make(eviction_interval=0.01)
    pool.add_in_order(6)
    pool.factory.block("destroy", times=hung)
    pool.advance(601)
    until(lambda: pool.stats().destroyed == 6 - hung)
    pool.add()
    pool.advance(601)
    until(lambda: pool.stats().destroyed == 7 - hung)


def test_a_hung_idle_check_does_not_stop_the_checks_of_others(make):
    pool = make(eviction_interval=None, validate_while_idle=True)
    pool.add_in_order(3)
    gate = pool.factory.block("validate")
    pool.configure(eviction_interval=0.01)
    gate.reached()
    until(lambda: pool.factory.counts["validate"] > 6)


def test_a_hung_abandon_does_not_stop_the_check_of_other_loans(make):
    pool = make(abandon_after=0.05)
    pool.factory.block("abandon")
    loans = [pool.call(pool.raw.borrow, *pool.key_args()) for _ in range(3)]
    until(lambda: pool.stats().destroyed == len(loans) - 1)


def test_what_a_borrower_found_expired_is_destroyed_without_passes(make):
    pool = make(eviction_interval=None, max_lifetime=100)
    pool.add_in_order(5)
    pool.advance(101)
    pool.factory.block("destroy")
    pool.release(pool.borrow())
    until(lambda: (pool.stats().destroyed, pool.stats().destroying) == (4, 1))
