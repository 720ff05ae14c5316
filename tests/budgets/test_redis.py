"""A RedisBudget on bad days, and what it asks of its server."""

import asyncio
import json
import os
import pickle
import threading
import time
from unittest.mock import Mock

import pytest
from support import run_python, spawn, until

from hotpool import AsyncPool, Pool, PoolTimeout
from hotpool.budget import BudgetStats, RedisBudget

from .tools import running_redis, stopped, time_out

pytestmark = pytest.mark.once


@pytest.fixture
def store():
    return "redis"


@pytest.fixture(scope="module")
def _own_server():
    with running_redis() as server:
        yield server


@pytest.fixture
def fragile(_own_server):
    """A server that the test may break."""
    if _own_server.process.poll() is not None:
        _own_server.start()
    _own_server.wait_until_up_for(2)
    return _own_server


def on(server, limit, fallback):
    return RedisBudget(server.url, os.urandom(8).hex(), limit, fallback, expiry=2)


def test_with_the_server_down_loans_go_on_and_growth_stops_at_fallback(fragile, closing, caplog):
    budget = on(fragile, 10, fallback=3)
    pool, other = closing(Pool(object, budget=budget)), closing(Pool(object, budget=budget))
    first = pool.borrow()
    fragile.kill()
    pool.release(first)
    assert pool.borrow() is first
    second = pool.borrow()
    other.borrow()
    with pytest.raises(PoolTimeout, match=r"out of reach .*3 held here, fallback=3") as refusal:
        time_out(pool)
    assert "hunter2" not in f"{refusal.value}{caplog.text}"
    assert "out of reach" in caplog.text
    pool.invalidate(second)
    pool.borrow()
    until(lambda: budget.stats() == BudgetStats(3, 3, 0, reachable=False))


def test_a_server_that_restarts_empty_counts_all_before_it_grants(fragile, closing, worker):
    budget = on(fragile, 4, fallback=0)
    pool = closing(Pool(object, budget=budget))
    holder = worker(pool)
    holder("borrow(3)")
    pool.borrow()
    fragile.kill()
    waiter = spawn(pool.borrow)
    until(lambda: not budget.stats().reachable)
    fragile.start()
    until(lambda: budget.stats() == BudgetStats(4, 4, 1))
    assert not waiter.done()
    assert holder("pool.stats().destroyed") == 0
    holder("release()")
    waiter.result()


def test_a_hung_server_blocks_no_loop_and_forgets_no_holder(fragile, worker):
    budget = on(fragile, 4, fallback=2)
    worker(Pool(object, budget=budget))("borrow(2)")

    async def main():
        async with AsyncPool(object, budget=budget) as pool:
            await pool.borrow()
            with stopped(fragile.process):
                borrow = asyncio.ensure_future(pool.borrow())
                for _ in range(20):
                    await asyncio.sleep(0)
                assert pool.stats().creating == 1  # the loop turns while the server is asked
                assert await borrow
                with pytest.raises(PoolTimeout, match="out of reach"):
                    await pool.borrow(1.5)  # by now, every row is past its expiry
            with pytest.raises(PoolTimeout):
                await pool.borrow(1.5)
            until(lambda: budget.stats() == BudgetStats(4, 4, 0))

    asyncio.run(main())


def test_a_slow_server_delays_creates_but_not_loans(fragile, closing):
    budget, stalled, done = on(fragile, 3, fallback=0), threading.Event(), threading.Event()
    pool = closing(Pool(object, budget=budget))
    first = pool.borrow()

    def stall():
        while not done.is_set():
            with stopped(fragile.process):
                stalled.set()
                done.wait(0.6)  # longer than a borrower waits for an answer
            fragile.client.ping()  # it has had a turn, or two stalls would add up to a time-out
            time.sleep(0.003)

    stalling = spawn(stall)
    try:
        stalled.wait()
        borrowers = [spawn(pool.borrow) for _ in range(3)]
        pool.release(first)
        assert len({borrower.result() for borrower in borrowers}) == 3
    finally:
        done.set()
        stalling.result()
    until(lambda: budget.stats() == BudgetStats(3, 3, 0))


@pytest.mark.parametrize("room_was_taken", [False, True])
def test_a_frozen_process_regains_its_shares_or_gives_up_its_objects(
    budget_of, closing, worker, room_was_taken
):
    budget = budget_of(3)
    pool = closing(Pool(object, budget=budget))
    frozen = worker(pool)
    frozen("borrow(2), release()")
    with stopped(frozen.process):
        until(lambda: budget.stats().used == 0)
        for _ in range(3 if room_was_taken else 1):
            pool.borrow()
    until(lambda: frozen("pool.num_idle") == (0 if room_was_taken else 2))
    until(lambda: budget.stats().used == 3)


def test_the_load_on_the_server_follows_creates_and_not_loans(fragile, closing):
    budget = on(fragile, 4, fallback=1)
    pool = closing(Pool(object, budget=budget))
    pool.release(pool.borrow())
    # Counted here, since the server also hears from the budgets of earlier tests.
    store, began = budget._agent._store, time.monotonic()
    store._run = scripts = Mock(wraps=store._run)
    for _ in range(100_000):
        pool.release(pool.borrow())
    assert scripts.call_count <= 3 + 3 * (time.monotonic() - began) * 3 / 2  # the renewals
    for _ in range(50):
        pool.invalidate(pool.borrow())
    assert 49 <= scripts.call_count <= 3 * 50 + 20


def test_a_process_that_exits_is_not_counted_for_long(redis_server):
    redis_server.wait_until_up_for(7)
    run_python(f"""
        from hotpool import Pool
        from hotpool.budget import RedisBudget
        pool = Pool(object, budget=RedisBudget({redis_server.url!r}, "exits", 5))
        loans = [pool.borrow() for _ in range(3)]
    """)
    budget, exited = RedisBudget(redis_server.url, "exits", 5), time.monotonic()
    until(lambda: budget.stats() == BudgetStats(5, 0, 0))
    assert time.monotonic() - exited < 8  # the expiry is 15 s


def test_a_client_serves_as_a_url_does_and_can_be_pickled(redis_server, closing):
    import redis

    client = redis.Redis("127.0.0.1", redis_server.port, password="hunter2", decode_responses=True)
    budget = pickle.loads(pickle.dumps(RedisBudget(client, "client", 5, expiry=2)))
    closing(Pool(object, budget=budget, weight=4)).borrow()
    assert RedisBudget(redis_server.url, "client", 5).stats() == BudgetStats(5, 4, 0)


@pytest.mark.parametrize(
    "arguments, options, error",
    [
        (("localhost:hunter2", "db", 5), {}, "the URL must be like"),
        (("redis://:hunter2/@host", "db", 5), {}, "the URL must be like"),
        ((None, "db", 5), {}, "a URL or a redis.Redis"),
        (("redis://host", "db", 5, -1), {}, "fallback must be a whole number from 0"),
        (("redis://host", "db", 5), {"expiry": 0.1}, "expiry must be a duration from 1"),
    ],
)
def test_bad_arguments_are_refused(arguments, options, error):
    pytest.importorskip("redis")
    with pytest.raises((TypeError, ValueError), match=error) as refusal:
        RedisBudget(*arguments, **options)
    assert "hunter2" not in str(refusal.value)


def test_the_keys_of_version_1(redis_server, closing):
    """Other releases share these keys. A change that they could not read needs a new version."""
    client, prefix = redis_server.client, "hotpool:budget:v1:{format}:"
    row = {
        "pool": "p", "process": "q", "limit": 7, "seen": 1.0, "held": 5, "unit": 5, "idle": 0,
        "idle_since": 1.0, "patient": False, "turn_ends": 0, "asked_at": None, "leaving": 0,
        "wants": 0, "key_held": 0, "since": 0, "waiting": 0,
    }  # fmt: skip
    client.hset(prefix + "meta", "used", 5)
    client.hset(prefix + "rows", "p", json.dumps(row | {"from_a_later_release": 1}))
    for index, score in {"expires": 2e10, "limits": 7, "idlest": 1, "largest": -5}.items():
        client.zadd(prefix + index, {"p": score})
    budget = RedisBudget(redis_server.url, "format", 9, expiry=2)
    pool = closing(Pool(object, budget=budget, weight=2))
    pool.borrow()
    spawn(pool.borrow)
    until(lambda: budget.stats() == BudgetStats(limit=7, used=7, waiting=1))
    keys = {key.decode().removeprefix(prefix) for key in client.keys("*{format}*")}
    assert keys == {"meta", "rows", "expires", "limits", "line", "idlest", "largest"}
    assert set(client.hkeys(prefix + "meta")) == {b"epoch", b"opens", b"last", b"used", b"waiting"}
    at_once = client.pipeline().hgetall(prefix + "rows")
    rows, line = at_once.zrange(prefix + "line", 0, -1, withscores=True).execute()
    [ours] = [json.loads(v) for k, v in rows.items() if k != b"p"]
    assert list(ours) == list(row)
    place = f"{ours['since']:020.6f} {ours['pool']}".encode()
    assert line == [(place, 2)]
    assert client.pubsub_channels(prefix + "*") == [f"{prefix}wake:{ours['process']}".encode()]
