"""The timings are true: each is compared with what the test measured around the same call."""

import math
from random import Random
from time import perf_counter

import pytest
from support import kinds

from hotpool import PoolTimeout

BIN_ERROR = 0.07  # of a percentile, which is read from a histogram


def spin(seconds):
    """Use up at least this long, and return how long it was."""
    began = perf_counter()
    while (spent := perf_counter() - began) < seconds:
        pass
    return spent


def measured(function, *args):
    began = perf_counter()
    function(*args)
    return perf_counter() - began


def hold(pool, seconds):
    obj = pool.borrow()
    spin(seconds)
    pool.release(obj)


def quick_loans(pool, count):
    borrow, release, key = pool.raw.borrow, pool.raw.release, pool.key_args()
    for _ in range(count):
        release(borrow(*key))


def test_short_holds_read_as_what_they_were(pool):
    outer = sorted(measured(hold, pool, 200e-6) for _ in range(21))
    timing = pool.stats().hold_time
    assert timing.count == 21
    assert 200e-6 <= timing.mean <= sum(outer) / 21
    assert 200e-6 <= timing.max <= outer[-1]
    assert 200e-6 * (1 - BIN_ERROR) <= timing.p50 <= outer[10] * (1 + BIN_ERROR)
    assert timing.p50 <= timing.p99 <= timing.max


@kinds("threaded")
def test_one_long_hold_shows_among_a_million_quick_ones(make):
    pool = make(create=lambda *key: object())
    longest_run = max(measured(quick_loans, pool, 1000) for _ in range(1000))
    outer = measured(hold, pool, 0.05)
    timing = pool.stats().hold_time
    tick = 0.016  # an unsampled hold is known to the coarse clock's tick, on any platform
    assert timing.count == 1_000_001
    assert 0.05 - tick <= timing.max <= max(outer, longest_run) + tick
    assert timing.p50 <= longest_run / 100


@kinds("threaded")
def test_sampling_keeps_the_share_of_slower_holds(make):
    pool = make(create=lambda *key: object())
    for _ in range(1000):
        quick_loans(pool, 999)
        hold(pool, 200e-6)
    timing = pool.stats().hold_time
    slower = timing.count - max(count for bound, count in timing.buckets if bound < 200e-6)
    assert timing.count == 1_000_000
    assert 50 <= slower <= 10_000  # 1,000 in truth


def test_idle_time_is_the_time_between_loans(pool):
    obj = pool.borrow()
    outer = measured(lambda: (pool.release(obj), spin(0.002), pool.borrow()))
    timing = pool.stats().idle_time
    assert timing.count == 1
    assert 0.002 <= timing.max <= outer


def test_a_slow_create_counts_as_creating_and_waiting(pool):
    pool.factory.on("create", lambda _: spin(0.003))
    outer = measured(pool.borrow)
    stats = pool.stats()
    assert 0.003 <= stats.create_time.max <= stats.wait_time.max <= outer


@kinds("capped")
def test_a_failed_wait_counts_as_a_wait(make):
    pool = make(max_size=1)
    began = perf_counter()
    pool.borrow()
    with pytest.raises(PoolTimeout):
        pool.borrow(0.01)
    timing = pool.stats().wait_time
    assert timing.count == 2
    assert 0.01 <= timing.max <= timing.total <= perf_counter() - began


def test_percentiles_and_buckets(pool):
    for seconds in [100] * 60 + [1000] * 39 + [10_000]:
        with pool.lease():
            pool.advance(seconds)
    timing = pool.stats().hold_time
    assert timing.p50 == pytest.approx(100, rel=BIN_ERROR)
    assert timing.p99 == pytest.approx(1000, rel=BIN_ERROR)
    assert (timing.mean, timing.max) == pytest.approx((550, 10_000), rel=0.01)
    assert [count for _, count in timing.buckets] == [0] * (len(timing.buckets) - 1) + [100]
    assert timing.buckets[-1][0] == math.inf


@kinds("plain", "keyed")
def test_no_hold_is_lost_among_many_that_are_alike(pool):
    holds = [100] * 600 + [125, 80] * 300 + [5000, 100] * 100
    for seconds in holds:
        with pool.lease():
            pool.advance(seconds)
    timing = pool.stats().hold_time
    assert timing.count == len(holds)
    assert (timing.p50, timing.p99) == pytest.approx((100, 5000), rel=BIN_ERROR)


@kinds("plain", "keyed")
@pytest.mark.parametrize("slow", [3e-3, 3e-4])
def test_the_total_is_true_when_one_loan_in_a_thousand_is_slow(make, slow):
    pool = make(create=lambda *key: object())
    lease, key, random = pool.raw.lease, pool.key_args(), Random(1).random
    inside, began = 0.0, perf_counter()
    for _ in range(200_000):
        with lease(*key):
            inside += spin(slow if random() < 0.001 else 1e-6)
    assert 0.9 * inside <= pool.stats().hold_time.total <= perf_counter() - began


@kinds("threaded")
def test_one_object_is_never_lent_and_idle_for_longer_than_it_exists(make):
    pool = make(create=lambda *key: object())
    elapsed = measured(quick_loans, pool, 1_000_000)
    stats = pool.stats()
    assert 0 < stats.hold_time.total + stats.idle_time.total <= elapsed
