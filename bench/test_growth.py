"""Large pools and long queues"""

import asyncio
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import cycle
from typing import Any

import pytest

from bench import crowds, peers
from bench.harness import Bench, Measure, Timed
from bench.stalls import longest_gap
from hotpool import AsyncPool, KeyedPool, Pool

MANY = 100_000


def flat(
    bench: Bench, path: str, make: Callable[[int], Measure], many: int = MANY, **options: Any
) -> None:
    options.setdefault("at_most", 2)
    bench.compare(path.format(f"{many:,}"), make(many), {"with 10": make(10)}, **options)


def test_objects(bench: Bench) -> None:
    flat(bench, "pair, {} objects", lambda size: peers.hotpool(size).pair())


def test_objects_in_rotation(bench: Bench) -> None:
    # Oldest first visits every object, so this one pays for cache misses.
    flat(bench, "pair, {} objects, lifo off", lambda size: peers.hotpool(size, lifo=False).pair())


def each_key_in_turn(keys: int, max_size: int | None = None) -> Timed:
    pool: KeyedPool[int, object] = KeyedPool(lambda key: object(), max_size=max_size)
    pair = Timed("pool.release(pool.borrow(next(keys)))", pool=pool, keys=cycle(range(keys)))
    pair.run(keys // pair.unroll + 1)
    return pair


def test_keyed(bench: Bench) -> None:
    flat(bench, "keyed pair, {} keys", each_key_in_turn)


def test_keyed_at_total_cap(bench: Bench) -> None:
    # With twice as many keys as slots, every borrow replaces another key's object.
    flat(bench, "keyed at its total cap of {}", lambda size: each_key_in_turn(2 * size, size))


def test_keyed_floor(bench: Bench) -> None:
    # What cache misses alone do to the least that a keyed pool could be.
    def lists(keys: int) -> Timed:
        idle = {key: [object()] for key in range(keys)}
        return Timed("one = idle[next(keys)]; one.append(one.pop())", idle=idle, keys=cycle(idle))

    flat(bench, "(floor: dict of lists, {} keys)", lists, at_most=None)


def test_pools(bench: Bench) -> None:
    def per_pool(count: int) -> float:
        # The same total on both sides, or only the longer one would pay for being preempted.
        start = time.perf_counter()
        for _ in range(10_000 // count):
            pools = [Pool(object) for _ in range(count)]
            for pool in pools:
                pool.release(pool.borrow())
            for pool in pools:
                pool.close()
        return (time.perf_counter() - start) / 10_000

    flat(
        bench, "build, use, close one of {} pools", lambda n: partial(per_pool, n), 10_000, rounds=5
    )


IDLE_POOLS = """
import threading, time
import hotpool

pools = [hotpool.SoftPool(object) for _ in range({count})]
for pool in pools:
    pool.add()
time.sleep(0.6)
start = time.process_time()
time.sleep(1)
print(time.process_time() - start)
most, end = 0, time.monotonic() + 0.6
while time.monotonic() < end:
    most = max(most, threading.active_count())
print(most)
"""


def test_idle_pools(bench: Bench) -> None:
    def cpu_and_threads(count: int) -> list[float]:
        # In a process of its own, which has no pools but these.
        script = IDLE_POOLS.format(count=count)
        return list(map(float, subprocess.check_output([sys.executable, "-c", script]).split()))

    sides = bench.rounds(partial(cpu_and_threads, 1000), partial(cpu_and_threads, 10), rounds=2)
    many, few = ([min(figures) for figures in zip(*side, strict=True)] for side in sides)
    bench.row("CPU in a second, 1,000 idle SoftPools", many[0], "with 10", few[0], at_most=2)
    path = "threads, 1,000 idle SoftPools, busy process"
    bench.row(path, many[1], "with 10", few[1], "threads", at_most=1.5)


def test_end_of_loop(bench: Bench) -> None:
    async def use(pools: list[AsyncPool[object]]) -> float:
        for pool in pools:
            await pool.add()
        return time.process_time()

    def per_pool(count: int) -> float:
        total = 0.0
        for _ in range(2000 // count):
            pools = [AsyncPool(object) for _ in range(count)]
            returned = asyncio.run(use(pools))
            total += time.process_time() - returned
        return total / 2000

    flat(bench, "end of a loop, one of {} pools", lambda n: partial(per_pool, n), 2000, rounds=5)


WAITERS = {
    "hotpool": ("loan, {} tasks waiting", crowds.leasing, 2),
    "floor": ("(floor: Semaphore, {} waiting)", crowds.semaphore_and_list, None),
}


@pytest.mark.parametrize("name", WAITERS)
def test_waiters(bench: Bench, runner: asyncio.Runner, name: str) -> None:
    path, borrower, target = WAITERS[name]

    def per_loan(waiters: int) -> Measure:
        return lambda: 1 / crowds.tasks(waiters + 1, borrower(1), runner).rate

    flat(bench, path, per_loan, 10_000, at_most=target, rounds=5)


def test_cancel_mid_queue(bench: Bench, runner: asyncio.Runner) -> None:
    async def cancelling(waiters: int) -> Timed:
        pool = AsyncPool(object, max_size=1, timeout=600)
        await pool.borrow()

        async def wait() -> None:
            await pool.borrow()

        queued = [asyncio.create_task(wait()) for _ in range(waiters)]
        # The front half stays, so the oldest of the back half is always in the middle.
        return Timed(
            "back.popleft().cancel(); back.append(asyncio.create_task(wait()))\n"
            "await asyncio.sleep(0)",
            runner=runner,
            front=queued[: waiters // 2],
            back=deque(queued[waiters // 2 :]),
            wait=wait,
            asyncio=asyncio,
        )

    flat(bench, "cancel mid-queue, {} waiting", lambda n: runner.run(cancelling(n)), 10_000)


def longest_stall(**options: Any) -> float:
    """The longest gap between one thread's loans while another runs a maintenance pass."""
    pool = peers.hotpool(MANY, eviction_interval=3600, **options).pool
    time.sleep(0.05)
    with closing(pool):
        return longest_gap(pool, pool.evict)


PASSES: dict[str, dict[str, Any]] = {
    "keeping": {},
    "evicting": {"idle_timeout": 0.01},
    "validating": {"validate": lambda obj: True, "validate_while_idle": True},
}


@pytest.mark.parametrize("kind", PASSES)
def test_maintenance_stall(bench: Bench, kind: str) -> None:
    (stall,) = bench.best(partial(longest_stall, **PASSES[kind]), rounds=5)
    bench.row(f"stall, pass {kind} {MANY:,} idle", stall, "limit", 1e-3, at_most=1)
