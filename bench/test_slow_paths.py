"""Off the hot path"""

import asyncio
import queue
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy.pool import QueuePool

from bench import peers
from bench.harness import Bench, Measure, Timed
from bench.peers import Connection, Peer
from hotpool import AsyncPool, Pool, PoolExhausted


def test_cold_borrow(bench: Bench) -> None:
    # Neither pool gets its object back, so every borrow has to create one.
    subject = Timed("pool.detach(pool.borrow())", pool=Pool(Connection))
    pond = peers.pondpond(0)
    yardstick = {pond.name: Timed(pond.borrow, pool=pond.pool)}
    bench.compare("cold borrow + detach", subject, yardstick, at_most=1)


def test_invalidate(bench: Bench) -> None:
    pool = Pool(Connection, destroy=Connection.close)
    subject = Timed("pool.invalidate(pool.borrow())", pool=pool)
    peer = peers.sqlalchemy()
    other = Timed(f"{peer.borrow}.invalidate()", pool=peer.pool)
    bench.compare("invalidate + re-create", subject, {peer.name: other})


def hand_off(make: Callable[[int], Peer], take: str, give: str) -> Measure:
    """Two threads wake each other through two pools whose one object each is out."""
    there, back = make(1).pool, make(1).pool
    names = {"there": there, "back": back, "a": getattr(there, take)(), "b": getattr(back, take)()}
    ping = Timed(f"there.{give}(a); back.{take}()", **names)
    pong = Timed(f"there.{take}(); back.{give}(b)", **names)

    def measure(loops: int = 25) -> float:
        with ThreadPoolExecutor(1) as executor:
            executor.submit(pong.run, loops)
            return ping.run(loops) / (2 * loops * ping.unroll)

    return measure


def test_hand_off(bench: Bench) -> None:
    subject = hand_off(peers.hotpool, "borrow", "release")
    floor = hand_off(peers.simple_queue, "get", "put")
    bench.compare("hand-off to a waiting thread", subject, {"SimpleQueue": floor})


# The path, its timeout and its target.
FAILURES = {"refusal": ("refusal (timeout=0)", 0, 1), "timeout": ("time-out of 1 ms", 0.001, None)}


@pytest.mark.parametrize("name", FAILURES)
def test_failed_borrow(bench: Bench, name: str) -> None:
    path, timeout, target = FAILURES[name]

    def failing(method: object, error: type[Exception]) -> Timed:
        statement = f"try: method(timeout={timeout})\nexcept error: pass"
        return Timed(statement, unroll=5, method=method, error=error)

    pool = Pool(object, max_size=1)
    with pool.lease():
        subject = failing(pool.borrow, PoolExhausted)
        other = failing(queue.LifoQueue().get, queue.Empty)
        bench.compare(path, subject, {"LifoQueue": other}, at_most=target)


def test_async_with_hooks(bench: Bench, runner: asyncio.Runner) -> None:
    async def hook(obj: object) -> bool:
        return True

    pool = AsyncPool(object, validate=hook, passivate=hook)
    subject = Timed("async with pool.lease(): pass", runner=runner, pool=pool)
    bench.compare("async with lease(), two hooks", subject, peers.asyncio_pool(runner))


def test_build_a_pool(bench: Bench) -> None:
    subject, other = (Timed("kind(lambda: None)", kind=kind) for kind in (Pool, QueuePool))
    bench.compare("build a pool", subject, {"SQLAlchemy QueuePool": other})
