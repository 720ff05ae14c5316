"""Database connections"""

import asyncio
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import pytest
from dbutils.pooled_db import PooledDB
from sqlalchemy import create_engine
from sqlalchemy.ext.asyncio import create_async_engine
from sqlalchemy.pool import AsyncAdaptedQueuePool, QueuePool

from bench.harness import Bench, Timed
from hotpool.dbapi import ConnectionPool
from hotpool.sqlalchemy import AsyncHotPool, HotPool
from tests.databases.postgres_server import Server, running_postgres
from tests.databases.relay import relay_to

psycopg = pytest.importorskip("psycopg")
psycopg_pool = pytest.importorskip("psycopg_pool")

BLOCK = "with pool.connection(): pass"
QUERY = "with pool.connection() as conn: conn.execute('SELECT 1').fetchone()"


@pytest.fixture(scope="module")
def server() -> Iterator[Server]:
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
