"""More requests than a pool can serve"""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from time import perf_counter
from typing import Any

import pytest

from bench.harness import Bench
from bench.loads import CAPACITY, HOLD, PATIENCE, SIZE, Load, Request
from hotpool import AsyncPool, Pool, PoolExhausted, PoolStats

SECONDS = 3
CREATE = HOLD
CHECK = HOLD / 40
TARGET = PATIENCE / 5


def on_threads(load: Load, gives_up: bool, validate: bool = False, **options: Any) -> PoolStats:
    """A thread cannot be cancelled, so it gives up only while it waits."""

    def create() -> object:
        time.sleep(CREATE)
        return object()

    def check(obj: object) -> bool:
        time.sleep(CHECK)
        return True

    def serve(request: Request) -> None:
        with pool.lease(request.time_left() if gives_up else None, priority=request.priority):
            request.served = perf_counter()
            time.sleep(0 if request.priority else HOLD)

    with Pool(create, validate=check if validate else None, **options) as pool:
        pool.add(pool.config.max_size)
        load.on_threads(serve)
        return pool.stats()


def on_tasks(load: Load, gives_up: bool, validate: bool = False, **options: Any) -> PoolStats:
    """A task is cancelled wherever it is, which costs the object if it has one."""

    async def create() -> object:
        return await asyncio.sleep(CREATE, object())

    async def check(obj: object) -> bool:
        return await asyncio.sleep(CHECK, True)

    async def serve(request: Request) -> None:
        deadline = asyncio.timeout(request.time_left() if gives_up else None)
        async with deadline, pool.lease(priority=request.priority):
            request.served = perf_counter()
            await asyncio.sleep(0 if request.priority else HOLD)

    async def main() -> PoolStats:
        async with pool:
            await pool.add(pool.config.max_size)
            await load.on_tasks(serve)
            return pool.stats()

    pool = AsyncPool(create, validate=check if validate else None, **options)
    return asyncio.run(main())


RUNS = {"threads": on_threads, "asyncio": on_tasks}


def once(bench: Bench, kind: str, load: Load, **options: Any) -> PoolStats:
    [[stats]] = bench.rounds(lambda: RUNS[kind](load, **options), rounds=1)
    return stats


@pytest.mark.parametrize("validate", [False, True], ids=["plain", "validate"])
@pytest.mark.parametrize("times", [2, 5])
@pytest.mark.parametrize("kind", RUNS)
def test_callers_give_up(bench: Bench, kind: str, times: int, validate: bool) -> None:
    load = Load(times, SECONDS)
    stats = once(bench, kind, load, gives_up=True, validate=validate, max_size=SIZE)
    case = f"{kind}, {times} times capacity{', validate' if validate else ''}"
    bench.row(f"{case}: in time", load.useful_rate(), "capacity", CAPACITY, "/s", at_least=0.85)
    creates = stats.created - SIZE
    bench.row(f"{case}: creates", creates, "loans", stats.borrowed, "", at_most=0.05)


@pytest.mark.parametrize("times", [2, 5])
@pytest.mark.parametrize("kind", RUNS)
def test_clients_give_up_unseen(bench: Bench, kind: str, times: int) -> None:
    load = Load(times, SECONDS + 0.5)
    once(bench, kind, load, gives_up=False, max_size=SIZE, target_wait=TARGET)
    case = f"{kind}, {times} times capacity, target_wait"
    bench.row(f"{case}: in time", load.useful_rate(), "capacity", CAPACITY, "/s", at_least=0.95)
    bench.row(f"{case}: median wait", median(load.waits()), "target_wait", TARGET, at_most=2)


def test_a_burst(bench: Bench) -> None:
    size = round(8 * TARGET * CAPACITY)  # it drains in eight targets
    start = threading.Barrier(size)

    def is_shed(number: int) -> bool:
        start.wait()
        try:
            with pool.lease():
                time.sleep(HOLD)
        except PoolExhausted:
            return True
        return False

    with Pool(object, max_size=SIZE, target_wait=TARGET) as pool, ThreadPoolExecutor(size) as many:
        [[shed]] = bench.rounds(lambda: sum(many.map(is_shed, range(size))), rounds=1)
    bench.row("threads, a burst of 8 targets: shed", shed, "requests", size, "", at_most=0)


@pytest.mark.parametrize("reserved", [0, 1])
@pytest.mark.parametrize("target_wait", [None, TARGET])
@pytest.mark.parametrize("kind", RUNS)
def test_a_priority(bench: Bench, kind: str, target_wait: float | None, reserved: int) -> None:
    load = Load(5, 1.5, urgent_every=40)
    options = {"max_size": SIZE + reserved, "reserved": reserved, "target_wait": target_wait}
    once(bench, kind, load, gives_up=target_wait is None, **options)
    waits = load.waits(priority=1)
    assert len(waits) == sum(request.priority for request in load.requests)
    case = f"{kind}, priority{', target_wait' * bool(target_wait)}{', reserved' * reserved}"
    # With `reserved`, what is left is the time that its thread or task takes to start.
    most = 0.25 if reserved else 2
    bench.row(f"{case}: longest wait", max(waits), "a hold", HOLD, at_most=most)
