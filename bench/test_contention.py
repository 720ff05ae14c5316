"""Many borrowers on few objects"""

import asyncio
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Barrier
from types import SimpleNamespace
from typing import Any

import pytest

from bench import crowds, peers
from bench.crowds import Served
from bench.harness import Bench, Timed
from bench.peers import Peer
from hotpool import KeyedPool, Pool

ROUNDS = 3


def rate_row(
    bench: Bench,
    path: str,
    ours: list[Served],
    name: str,
    theirs: list[Served],
    at_least: float | None = None,
) -> None:
    best, other = (max(served.rate for served in side) for side in (ours, theirs))
    bench.row(f"{path}: loans", best, name, other, "/s", at_least=at_least)


def starvation_row(bench: Bench, path: str, ours: list[Served], unit: str) -> None:
    # The worst round: starving once is starving.
    fewest = min(sum(map(bool, served.loans)) for served in ours)
    bench.row(f"{path}: served", fewest, "all", len(ours[0].loans), unit, at_least=1)


def spin(bench: Bench, threads: int, size: int) -> list[list[Served]]:
    pools = peers.hotpool(size), peers.lifo_queue(size)
    sides = [partial(crowds.threads, threads, peer.pair(), batch=10) for peer in pools]
    return bench.rounds(*sides, rounds=ROUNDS)


def test_32_threads_no_hold(bench: Bench) -> None:
    path = "32 threads on 4, no hold"
    ours, theirs = spin(bench, threads=32, size=4)
    rate_row(bench, path, ours, "LifoQueue", theirs, at_least=20)
    starvation_row(bench, path, ours, "threads")


@pytest.mark.skipif(getattr(sys, "_is_gil_enabled", lambda: True)(), reason="needs the GIL off")
def test_2_threads_free_threaded(bench: Bench) -> None:
    ours, theirs = spin(bench, threads=2, size=8)
    rate_row(bench, "2 threads on 8, no GIL", ours, "LifoQueue", theirs)


@pytest.mark.skipif(getattr(sys, "_is_gil_enabled", lambda: True)(), reason="needs the GIL off")
@pytest.mark.parametrize("case", ["one pool", "a key each", "in a SimpleNamespace"])
def test_second_thread(bench: Bench, case: str) -> None:
    keyed = case == "a key each"
    # Reading an attribute of a SimpleNamespace always writes the pool's reference count.
    service: Any = SimpleNamespace() if "Namespace" in case else type("Service", (), {})()
    service.pool = KeyedPool(lambda key: object()) if keyed else Pool(object)
    statement = f"with service.pool.lease({'key' if keyed else ''}): pass"

    def rate(threads: int) -> float:
        loops, barrier = 20_000, Barrier(threads)

        def work(number: int) -> float:
            timed = Timed(statement, service=service, key=f"key {number}")
            barrier.wait()
            return timed.run(loops) / (loops * timed.unroll)

        with ThreadPoolExecutor(threads) as executor:
            return threads / max(executor.map(work, range(threads)))

    queue = peers.simple_queue().yardstick()
    one, two, pairs = bench.rounds(partial(rate, 1), partial(rate, 2), queue["SimpleQueue"])
    path = f"with lease(), no GIL, {case}"
    bench.row(f"{path}: 1 thread", 1 / max(one), "SimpleQueue", min(pairs), at_most=2.5)
    bench.row(f"{path}: 2 threads", max(two), "1 thread", max(one), "/s", at_least=1.6)


def hold(peer: Peer) -> dict[str, float]:
    waits: list[float] = []
    loan = peer.loan(
        "waits.append(clock() - asked); sleep(100e-6)",
        before="asked = clock()",
        waits=waits,
        clock=time.perf_counter,
        sleep=time.sleep,
    )
    served = crowds.threads(32, loan)
    shares = {"rate": served.rate, "least": min(served.loans), "most": max(served.loans)}
    return shares | {"worst": max(waits)}


def test_32_threads_holding(bench: Bench) -> None:
    # pondpond has no cap, so nobody ever waits for it.
    makers = [peers.hotpool, peers.lifo_queue, peers.simple_queue, peers.sqlalchemy, peers.dbutils]
    with peers.generic_connection_pool(4) as generic:
        pools = [*(make(4) for make in makers), generic]
        results = bench.rounds(*(partial(hold, peer) for peer in pools), rounds=ROUNDS)
    # One whole round for each pool, so that its figures belong together.
    tails = bench.saved["tails"] = {
        peer.name: min(rounds, key=lambda figures: figures["worst"])
        for peer, rounds in zip(pools, results, strict=True)
    }
    path, ours, lifo = "32 threads on 4, 100 µs", tails["hotpool"], tails["LifoQueue"]
    rate, lifo_rate = (max(figures["rate"] for figures in rounds) for rounds in results[:2])
    bench.row(f"{path}: loans", rate, "LifoQueue", lifo_rate, "/s", at_least=0.85)
    bench.row(f"{path}: least served", ours["least"], "most", ours["most"], "loans", at_least=0.8)
    bench.row(f"{path}: worst wait", ours["worst"], "LifoQueue", lifo["worst"], at_most=1 / 20)


def test_1000_tasks(bench: Bench, runner: asyncio.Runner) -> None:
    borrowers = crowds.leasing(8), crowds.semaphore_and_list(8)
    sides = [partial(crowds.tasks, 1000, borrower, runner) for borrower in borrowers]
    ours, theirs = bench.rounds(*sides, rounds=5)
    rate_row(bench, "1,000 tasks on 8", ours, "Semaphore + list", theirs, at_least=1.2)
    starvation_row(bench, "1,000 tasks on 8", ours, "tasks")
