"""Database connections"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, ExitStack, closing
from functools import partial
from statistics import median
from time import perf_counter
from typing import Any

import pytest
from dbutils.pooled_db import PooledDB
from sqlalchemy import create_engine
from sqlalchemy.ext.asyncio import create_async_engine
from sqlalchemy.pool import AsyncAdaptedQueuePool, QueuePool

from bench.harness import Bench, Timed
from hotpool.dbapi import AsyncConnectionPool, ConnectionPool
from hotpool.sqlalchemy import AsyncHotPool, HotPool
from tests.databases.postgres_server import Server, running_postgres
from tests.databases.relay import relay_to

asyncpg = pytest.importorskip("asyncpg")
psycopg = pytest.importorskip("psycopg")
psycopg_pool = pytest.importorskip("psycopg_pool")

BLOCK = "with pool.connection(): pass"
QUERY = "with pool.connection() as conn: conn.execute('SELECT 1').fetchone()"
ASYNC_QUERY = "async with pool.connection() as c: await (await c.execute('SELECT 1')).fetchone()"


@pytest.fixture(scope="module")
def server(one_core: None) -> Iterator[Server]:
    with running_postgres() as server:
        yield server


@pytest.fixture
def url(server: Server) -> str:
    return server.url


def test_dbapi(bench: Bench, url: str) -> None:
    connect = partial(psycopg.connect, url)
    with (
        ConnectionPool(connect) as ours,
        psycopg_pool.ConnectionPool(url, min_size=1, max_size=8) as theirs,
        closing(PooledDB(psycopg, maxconnections=8, conninfo=url)) as dbutils,
    ):
        block, pair, psycopg_block, dbutils_pair = bench.best(
            Timed(BLOCK, pool=ours),
            Timed("pool.connect().close()", pool=ours),
            Timed(BLOCK, pool=theirs),
            Timed("pool.connection().close()", pool=dbutils),
        )
    path = "dbapi, with connection(), PostgreSQL"
    bench.row(path, block, "psycopg_pool", psycopg_block, at_most=1 / 3)
    bench.row(path, block, "DBUtils", dbutils_pair, at_most=1)
    bench.row("dbapi, connect() + close(), PostgreSQL", pair, "DBUtils", dbutils_pair, at_most=1)


def test_dbapi_with_a_query(bench: Bench, server: Server) -> None:
    def pools(url: str, stack: ExitStack) -> list[Any]:
        connect = partial(psycopg.connect, url)
        return [
            stack.enter_context(pool)
            for pool in (
                ConnectionPool(connect, validate_after=60),
                ConnectionPool(connect, validate_after=60, reset_session=False),
                psycopg_pool.ConnectionPool(url, min_size=1, max_size=1),
            )
        ]

    def round_trips(statement: str, pool: Any) -> float:
        timed = Timed(statement, unroll=1, pool=pool)
        timed.run(10)  # until psycopg has prepared the query
        return relay.count(partial(timed.run, 10)) / 10

    with ExitStack() as stack:
        times = bench.best(*(Timed(QUERY, pool=pool) for pool in pools(server.url, stack)))
        relay = stack.enter_context(relay_to(server.port))
        relayed = pools(server.url.replace(f":{server.port}/", f":{relay.port}/"), stack)
        trips = [round_trips(QUERY, pool) for pool in relayed]
        empty_trips = [round_trips(BLOCK, pool) for pool in relayed]
    path = "dbapi, one query and commit, PostgreSQL"
    bench.row(path, times[0], "psycopg_pool", times[2], at_most=1.15)
    bench.row(f"{path}, reset_session=False", times[1], "psycopg_pool", times[2], at_most=1)
    for name, counts in (path, trips), ("dbapi, with connection(), PostgreSQL", empty_trips):
        bench.row(name, counts[0], "psycopg_pool", counts[2], unit="round trips", at_most=1)


async def latency(request: Callable[[], Awaitable[object]]) -> float:
    """The median of requests that come one at a time, with the pool at rest in between."""
    times = []
    for _ in range(25):
        start = perf_counter()
        await request()
        times.append(perf_counter() - start)
        await asyncio.sleep(0.0005)
    return median(times)


async def time_under_load(request: Callable[[], Awaitable[object]]) -> float:
    """The time for each request, with 32 tasks asking at once."""

    async def client() -> None:
        for _ in range(10):
            await request()

    start = perf_counter()
    await asyncio.gather(*(client() for _ in range(32)))
    return (perf_counter() - start) / 320


def test_asyncpg(bench: Bench, url: str, runner: asyncio.Runner) -> None:
    async def query(acquire: Callable[[], Any]) -> None:
        async with acquire() as conn:
            await conn.fetchval("SELECT 1")

    async def open_pools() -> list[Any]:
        ours = AsyncConnectionPool(partial(asyncpg.connect, url), max_size=8, min_idle=8)
        theirs = asyncpg.create_pool(url, min_size=8, max_size=8)
        await stack.enter_async_context(ours)
        await stack.enter_async_context(theirs)
        return [partial(query, ours.connection), partial(query, theirs.acquire)]

    def measure(how: Callable[[Any], Any], request: Any) -> float:
        return runner.run(how(request))

    stack = AsyncExitStack()
    requests = runner.run(open_pools())
    times = bench.best(
        *(partial(measure, how, each) for how in (latency, time_under_load) for each in requests)
    )
    runner.run(stack.aclose())
    path = "async dbapi, one query, asyncpg"
    bench.row(f"{path}, latency", times[0], "asyncpg's pool", times[1], at_most=0.7)
    bench.row(f"{path}, 32 tasks on 8", times[2], "asyncpg's pool", times[3], at_most=1)


def test_async_psycopg(bench: Bench, server: Server, runner: asyncio.Runner) -> None:
    async def open_pools(url: str) -> list[Timed]:
        pools = (
            AsyncConnectionPool(partial(psycopg.AsyncConnection.connect, url), validate_after=60),
            psycopg_pool.AsyncConnectionPool(url, min_size=1, max_size=1, open=False),
        )
        return [
            Timed(ASYNC_QUERY, runner=runner, unroll=1, pool=await stack.enter_async_context(pool))
            for pool in pools
        ]

    stack = AsyncExitStack()
    times = bench.best(*runner.run(open_pools(server.url)))
    trips = []
    with relay_to(server.port) as relay:
        url = server.url.replace(f":{server.port}/", f":{relay.port}/")
        for timed in runner.run(open_pools(url)):
            timed.run(10)  # until psycopg has prepared the query
            trips.append(relay.count(partial(timed.run, 10)) / 10)
        runner.run(stack.aclose())
    path = "async dbapi, one query and commit, psycopg"
    bench.row(path, times[0], "psycopg_pool", times[1], at_most=1.15)
    bench.row(path, trips[0], "psycopg_pool", trips[1], unit="round trips", at_most=1)


def test_engine(bench: Bench, url: str) -> None:
    url = url.replace("postgresql", "postgresql+psycopg", 1)
    engines = [create_engine(url, poolclass=poolclass) for poolclass in (HotPool, QueuePool)]
    ours, theirs = (Timed("with engine.connect(): pass", engine=engine) for engine in engines)
    bench.compare("SQLAlchemy, engine.connect()", ours, {"QueuePool": theirs}, at_most=1)
    for engine in engines:
        engine.dispose()


def test_async_engine(bench: Bench, url: str, runner: asyncio.Runner) -> None:
    url = url.replace("postgresql", "postgresql+psycopg", 1)
    engines = [
        create_async_engine(url, poolclass=poolclass)
        for poolclass in (AsyncHotPool, AsyncAdaptedQueuePool)
    ]
    ours, theirs = (
        Timed("async with engine.connect(): pass", runner=runner, unroll=1, engine=engine)
        for engine in engines
    )
    yardstick = {"AsyncAdaptedQueuePool": theirs}
    bench.compare("SQLAlchemy, async engine.connect()", ours, yardstick, at_most=1)
    for engine in engines:
        runner.run(engine.dispose())
