"""Overload and an outage on PostgreSQL, beside other pools"""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from time import perf_counter, sleep
from typing import Any

import pytest
from sqlalchemy.pool import QueuePool

from bench.harness import Bench
from bench.loads import HOLD, PATIENCE, SIZE, Load, Request
from hotpool.dbapi import AsyncConnectionPool, ConnectionPool
from tests.databases.postgres_server import Server, running_postgres

asyncpg = pytest.importorskip("asyncpg")
psycopg = pytest.importorskip("psycopg")
psycopg_pool = pytest.importorskip("psycopg_pool")

QUERY = f"SELECT pg_sleep({HOLD})"


class Trial:
    """One load on one pool, whose calls of `connect` it counts."""

    def __init__(self, url: str, load: Load, timeout: float) -> None:
        self.url, self.load, self.timeout = url, load, timeout
        self.connects = 0

    def connect(self, *args: object, **kwargs: object) -> Any:
        self.connects += 1
        return psycopg.connect(self.url)

    async def connect_async(self, *args: object, **kwargs: object) -> Any:
        self.connects += 1
        return await asyncpg.connect(self.url)

    def on_threads(self, connection: Callable[[], Any]) -> None:
        def serve(request: Request) -> None:
            with connection() as conn:
                request.served = perf_counter()
                conn.execute(QUERY)
                conn.commit()

        self.load.on_threads(serve)

    async def on_tasks(self, connection: Callable[[], Any]) -> None:
        async def serve(request: Request) -> None:
            async with asyncio.timeout(self.timeout), connection() as conn:
                request.served = perf_counter()
                await conn.execute(QUERY)

        await self.load.on_tasks(serve)


def hotpool_on_threads(trial: Trial) -> None:
    with ConnectionPool(trial.connect, max_size=SIZE, timeout=trial.timeout) as pool:
        pool.add(SIZE)
        trial.on_threads(pool.connection)


def psycopgs_pool(trial: Trial) -> None:
    options = {"connection_class": trial, "min_size": SIZE, "timeout": trial.timeout}
    with psycopg_pool.ConnectionPool(**options) as pool:
        pool.wait()
        trial.on_threads(pool.connection)


def queue_pool(trial: Trial) -> None:
    pool = QueuePool(lambda: trial.connect(), SIZE, max_overflow=0, timeout=trial.timeout)
    for conn in [pool.connect() for _ in range(SIZE)]:
        conn.close()
    trial.on_threads(lambda: closing(pool.connect()))
    pool.dispose()


def hotpool_on_tasks(trial: Trial) -> None:
    async def main() -> None:
        async with AsyncConnectionPool(trial.connect_async, max_size=SIZE) as pool:
            await pool.add(SIZE)
            await trial.on_tasks(pool.connection)

    asyncio.run(main())


def asyncpgs_pool(trial: Trial) -> None:
    async def main() -> None:
        options = {"connect": trial.connect_async, "min_size": SIZE, "max_size": SIZE}
        pool = await asyncpg.create_pool(**options)
        await trial.on_tasks(pool.acquire)
        pool.terminate()

    asyncio.run(main())


POOLS = {
    "hotpool, threads": hotpool_on_threads,
    "hotpool, asyncio": hotpool_on_tasks,
    "psycopg_pool": psycopgs_pool,
    "QueuePool": queue_pool,
    "asyncpg's pool": asyncpgs_pool,
}
OURS = [name for name in POOLS if name.startswith("hotpool")]


@pytest.fixture(scope="module")
def server() -> Iterator[Server]:
    with running_postgres() as server:
        yield server


def overload(server: Server, name: str, times: float) -> float:
    trial = Trial(server.url, Load(times, 2), PATIENCE)
    POOLS[name](trial)
    return trial.load.useful_rate()


@pytest.mark.parametrize("times", [0.8, 2, 5])
def test_overload(bench: Bench, server: Server, times: float) -> None:
    # A pool cannot reach SIZE / HOLD, since a query also takes round trips and a commit.
    results = bench.rounds(*(partial(overload, server, name, times) for name in POOLS), rounds=1)
    rates = {name: rate for name, [rate] in zip(POOLS, results, strict=True)}
    bench.saved.update(times=times, rates=rates)
    for name, rate in rates.items():
        path = f"PostgreSQL, {times:g} times capacity, {name}: in time"
        target = 0.85 if name in OURS and times > 1 else None
        bench.row(path, rate, "capacity", SIZE / HOLD, "/s", at_least=target)


def outage(server: Server, name: str) -> dict[str, float]:
    def restart() -> float:
        sleep(0.5)
        trial.connects = 0
        with server.stopped():
            sleep(1)
        return perf_counter()

    trial = Trial(server.url, Load(0.4, 2.5), timeout=10)
    with ThreadPoolExecutor(1) as beside:
        restarted = beside.submit(restart)
        POOLS[name](trial)
    back = restarted.result()
    served = [request.served for request in trial.load.requests if request.finished]
    return {
        "failures": trial.load.failures(),
        "connects": trial.connects,
        # A pool can get in a moment before the server's own check does.
        "recovery": max(min(time for time in served if time > back - 0.5) - back, 0),
    }


def test_outage(bench: Bench, server: Server) -> None:
    results = bench.rounds(*(partial(outage, server, name) for name in POOLS), rounds=1)
    outages = {name: result for name, [result] in zip(POOLS, results, strict=True)}
    bench.saved.update(outages=outages)
    for name in OURS:
        ours, case = outages[name], f"PostgreSQL down for 1 s, {name}"
        bench.row(f"{case}: failures", ours["failures"], "connections", SIZE, "", at_most=1)
        theirs = outages["psycopg_pool"]["connects"]
        bench.row(f"{case}: connects", ours["connects"], "psycopg_pool", theirs, "", at_most=1)
        bench.row(f"{case}: served again after", ours["recovery"], "the limit", 0.25, at_most=1)
