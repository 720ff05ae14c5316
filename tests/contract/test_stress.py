"""Many threads at once, with failing hooks, maintenance and changing options."""

import random
import sys
import time
from contextlib import suppress
from functools import partial

import pytest
from support import HOOKS, PATIENCE, Boom, kinds, rounds, together

from hotpool import PoolExhausted, ValidationFailed

THREADS = 8


@pytest.fixture(autouse=True)
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


class Colliding:
    """Equal by name, all with one hash, and letting other threads run in the comparison."""

    def __init__(self, name):
        self.name = name

    def __hash__(self):
        return 7

    def __eq__(self, other):
        time.sleep(0)
        return isinstance(other, Colliding) and self.name == other.name


def work(pool, seed, make_key, turns):
    """Returns how many loans it had."""
    chance, loans = random.Random(seed), 0
    for _ in rounds(turns):
        key = make_key(chance.randrange(5))
        timeout = chance.choice([0, 0.0005, PATIENCE, PATIENCE])
        try:
            with pool.lease(timeout, key=key) as obj:
                loans += 1
                assert not pool.is_keyed or obj.key == key
                time.sleep(0)
                if chance.random() < 0.1:
                    chance.choice([pool.invalidate, pool.detach])(obj)
        except PoolExhausted:
            assert timeout != PATIENCE, "a wake-up was lost"
        except (Boom, ValidationFailed):
            pass
    return loans


def meddle(pool, make_key):
    chance = random.Random(0)
    actions = [
        pool.evict,
        pool.clear,
        pool.retire_all,
        lambda: pool.add(2, key=make_key(chance.randrange(5))),
        lambda: pool.prepare(make_key(0)),
        lambda: pool.raw.configure(lifo=chance.random() < 0.5, fair=chance.random() < 0.5),
        lambda: pool.advance(0.1),
        lambda: (pool.pause(), pool.call(pool.raw.resume)),
    ]
    for _ in rounds(100):
        with suppress(Boom, ValidationFailed):
            chance.choice(actions)()
        stats = pool.stats()
        assert stats.idle + stats.active + stats.creating <= pool.factory.limit
        assert stats.active == stats.borrowed - stats.returned
        time.sleep(0.001)
    return 0


def storm(make, make_key, **options):
    pool = make(
        min_idle=1,
        max_lifetime=0.25,
        validate_while_idle=True,
        validate_on_return=True,
        eviction_interval=0.005,
        **options,
    )
    chance = random.Random(1)

    def sometimes_fail(_):
        if chance.random() < 0.02:
            raise Boom

    for hook in ("create", *HOOKS):
        pool.factory.on(hook, sometimes_fail, times=None)
    turns = 50 if pool.is_async else 150
    workers = [partial(work, pool, seed, make_key, turns) for seed in range(THREADS)]
    outcomes = together(*workers, partial(meddle, pool, make_key))
    assert sum(outcome.result() for outcome in outcomes) == pool.stats().borrowed > 0
    assert pool.num_active == 0


@kinds("capped")
@pytest.mark.parametrize("options", [{}, {"create_in_background": True, "max_creating": 1}])
def test_a_small_pool_in_a_storm(make, options):
    storm(make, int, max_size=3, **options)


@kinds("soft")
def test_a_soft_pool_in_a_storm(make):
    storm(make, int, max_idle=3)


@kinds("with_keys")
def test_colliding_keys_in_a_storm_at_the_total_cap(make):
    storm(make, Colliding, max_size=4, max_size_per_key=2)


@kinds("plain", "keyed")
@pytest.mark.parametrize("fair", [False, True])
def test_the_bare_pair_under_contention(make, fair):
    pool = make(create=lambda *key: [], max_size=3, fair=fair, timeout=PATIENCE)

    def hammer(me):
        key = pool.key_args(me % 2)
        for turn in rounds(1000):
            holders = pool.raw.borrow(*key)
            holders.append(me)
            if turn % 16 == 0:
                time.sleep(0)
            assert holders == [me]
            holders.clear()
            pool.raw.release(holders)
        return turn + 1

    outcomes = together(*[partial(hammer, me) for me in range(THREADS)])
    loans = sum(outcome.result() for outcome in outcomes)
    stats = pool.stats()
    assert stats.borrowed == stats.returned == stats.hold_time.count == loans
