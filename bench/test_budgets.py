"""Budgets"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

import pytest

from bench.harness import Bench, Timed
from hotpool import Pool
from hotpool.budget import Budget, HostBudget, RedisBudget
from hotpool.dbapi import ConnectionPool

pytest.MonkeyPatch().syspath_prepend(Path(__file__).parents[1] / "tests")

from budgets.tools import Worker, running_redis  # noqa: E402
from databases.postgres_server import running_postgres  # noqa: E402

MakeBudget = Callable[[int], Budget]

PROCESSES, CONNECTIONS, SECONDS = 16, 32, 3
shared = pytest.mark.parametrize("make", ["HostBudget", "RedisBudget"], indirect=True)


@pytest.fixture(scope="module")
def redis_url() -> Iterator[str]:
    with running_redis() as server:
        server.wait_until_up_for(7)
        yield server.url


@pytest.fixture(params=["Budget", "HostBudget", "RedisBudget"])
def make(request: pytest.FixtureRequest, tmp_path: Path) -> MakeBudget:
    if request.param == "Budget":
        return Budget
    if request.param == "HostBudget":
        return partial(HostBudget, "bench", directory=tmp_path)
    return partial(RedisBudget, request.getfixturevalue("redis_url"), os.urandom(4).hex())


@pytest.fixture
def start() -> Iterator[Callable[[object], Worker]]:
    with ExitStack() as stack:

        def start(pool: object) -> Worker:
            worker = Worker(pool)
            stack.callback(worker.kill)
            return worker

        yield start


def test_warm_loan(bench: Bench, make: MakeBudget) -> None:
    pair = "pool.release(pool.borrow())"
    with Pool(object, budget=(budget := make(8))) as pool, Pool(object) as plain:
        yardstick = {"no budget": Timed(pair, pool=plain)}
        path = f"pair, {type(budget).__name__}"
        bench.compare(path, Timed(pair, pool=pool), yardstick, at_most=1.05)


@shared
def test_move(bench: Bench, make: MakeBudget, start: Callable[[object], Worker]) -> None:
    with Pool(object, budget=(budget := make(1))) as pool:
        other = start(pool)

        def move() -> float:
            other("borrow(1), release()")
            time.sleep(0.05)
            began = time.perf_counter()
            obj = pool.borrow()
            took = time.perf_counter() - began
            pool.invalidate(obj)
            return took

        [times] = bench.rounds(move)
    path = f"room moves from an idle process, {type(budget).__name__}"
    bench.row(path, median(times), "the aim", 0.05, at_most=1)


@shared
def test_skewed_load(bench: Bench, make: MakeBudget, start: Callable[[object], Worker]) -> None:
    """One process has 16 busy threads, and each of the others makes five queries a second."""
    psycopg = pytest.importorskip("psycopg")
    with running_postgres() as server:
        connect = partial(psycopg.connect, server.url)
        budget = make(CONNECTIONS)

        def fleet(pool: object) -> Callable[[], float]:
            hot, *quiet = workers = [start(pool) for _ in range(PROCESSES)]
            for worker in workers:
                worker("borrow(1), release()")

            def rate() -> float:
                hot.send(f"load(16, {SECONDS}, 0.02)")
                for worker in quiet:
                    worker.send(f"load(1, {SECONDS}, 0.02, pause=0.18)")
                return float(sum(worker.receive() for worker in workers) / SECONDS)

            return rate

        with_budget, split = bench.rounds(
            fleet(ConnectionPool(connect, budget=budget, max_size=CONNECTIONS)),
            fleet(ConnectionPool(connect, max_size=CONNECTIONS // PROCESSES)),
            rounds=3,
        )
    path = f"queries under skewed load, {type(budget).__name__}"
    bench.row(path, median(with_budget), "a fixed split", median(split), "/s", at_least=2)
