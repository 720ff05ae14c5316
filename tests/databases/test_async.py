"""What is AsyncConnectionPool's own: cancellation, the background reset and bad input."""

import asyncio
import functools
import gc
import pickle
import sqlite3
import warnings
from contextlib import suppress
from functools import partial

import aiosqlite
import anyio
import pytest
from relay import relay_to
from support import PATIENCE, Boom, run_python, until
from targets import on

from hotpool import LeaseExpired, PoolError
from hotpool.dbapi import AsyncConnectionPool, ConnectionPool

everywhere = on("async", direct=True)

ENDLESS = {
    "postgres": "SELECT 666 FROM pg_sleep(60)",
    "mysql": "SELECT 666 + BENCHMARK(100000000000, 1)",  # unlike SLEEP, it ignores a hang-up
    "sqlite": "WITH RECURSIVE c(n) AS (SELECT began() UNION ALL SELECT n FROM c) "
    "SELECT count(*) FROM c",
}
RUNNING = {
    "postgres": "SELECT 1 FROM pg_stat_activity WHERE state = 'active' AND query ~ '^SELECT 666'",
    "mysql": "SELECT 1 FROM information_schema.processlist WHERE info LIKE 'SELECT 666%'",
}


def in_a_loop(test):
    @functools.wraps(test)
    def run_test(**arguments):
        asyncio.run(asyncio.wait_for(test(**arguments), PATIENCE))

    return run_test


async def run(db, conn, sql):
    if db.driver == "asyncpg":
        return [tuple(row) for row in await conn.fetch(sql)]
    cursor = conn.cursor() if db.driver == "psycopg_async" else await conn.cursor()
    await cursor.execute(sql)
    return [tuple(row) for row in await cursor.fetchall()] if cursor.description else []


async def insert(db, conn, n):
    if db.driver == "asyncpg":
        await conn.execute("BEGIN")
    await run(db, conn, f"INSERT INTO items VALUES ({n})")


class Endless:
    """A pool of one connection, and a query that does not end by itself."""

    def __init__(self, db, **options):
        self._db = db
        self._began = []
        self.pool = AsyncConnectionPool(self._connect, max_size=1, **options)

    async def _connect(self):
        conn = await self._db.connect_async()
        if self._db.family == "sqlite":
            await conn.create_function("began", 0, lambda: self._began.append(None))
        return conn

    async def query(self, conn, prefix=""):
        await run(self._db, conn, prefix + ENDLESS[self._db.family])

    async def block(self):
        async with self.pool.connection() as conn:
            await insert(self._db, conn, 1)
            await self.query(conn)

    def _is_running(self):
        return self._db.admin(RUNNING[self._db.family])

    async def running(self):
        sign = self._began.copy if self._db.family == "sqlite" else self._is_running
        await asyncio.to_thread(until, sign)

    async def check_it_left_nothing(self):
        async with self.pool.connection() as conn:
            assert await run(self._db, conn, "SELECT 7") == [(7,)]
        if self._db.family != "sqlite":  # there, that query could not have run
            await asyncio.to_thread(until, lambda: not self._is_running())
        assert self._db.items() == []


@on("async")
@pytest.mark.parametrize("reset_session", [True, False], ids=["reset", "no_reset"])
@in_a_loop
async def test_a_task_cancelled_in_mid_query_leaves_no_query_and_no_reply(db, reset_session):
    endless = Endless(db, reset_session=reset_session)
    task = asyncio.create_task(endless.block())
    await endless.running()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await endless.check_it_left_nothing()
    assert endless.pool.stats().created == (2 if db.family == "mysql" else 1)


@everywhere
@in_a_loop
async def test_nor_does_one_that_anyio_cancels_again_and_again(db):
    endless = Endless(db)
    async with anyio.create_task_group() as group:
        group.start_soon(endless.block)
        await endless.running()
        group.cancel_scope.cancel()
    await endless.check_it_left_nothing()


@everywhere
@in_a_loop
async def test_nor_does_one_whose_connection_is_not_to_be_kept(db):
    endless = Endless(db, keep_on=())
    task = asyncio.create_task(endless.block())
    await endless.running()
    task.cancel()
    await endless.check_it_left_nothing()
    assert endless.pool.stats().created == 2


@everywhere
@in_a_loop
async def test_a_block_that_caught_the_cancellation_of_its_transaction_raises(db):
    endless = Endless(db)
    with pytest.raises((PoolError, *db.errors)):
        async with endless.pool.connection() as conn:
            await insert(db, conn, 1)
            write = "INSERT INTO items " if db.family == "sqlite" else ""
            query = asyncio.create_task(endless.query(conn, write))
            await endless.running()
            query.cancel()
            await asyncio.wait([query])
    await endless.check_it_left_nothing()


@everywhere
@in_a_loop
async def test_a_cancellation_at_any_step_tears_no_transaction_and_loses_no_slot(db):
    async def block(n):
        async with pool.connection() as conn:
            await insert(db, conn, n)
            await run(db, conn, f"INSERT INTO items VALUES ({-n})")
        committed.append(n)

    committed = []
    async with AsyncConnectionPool(db.connect_async, max_size=1) as pool:
        n = 0
        while len(committed) < 3:
            n += 1
            task = asyncio.create_task(block(n))
            for _ in range(int(1.25**n)):
                await asyncio.sleep(0)
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task
            async with pool.connection() as conn:
                assert await run(db, conn, f"SELECT {n}") == [(n,)]
            await pool.release(await pool.borrow())  # once the reset is over
    items = set(db.items())
    assert (items >= set(committed), items) == (True, {-n for n in items})


@everywhere
def test_the_end_of_the_loop_leaves_no_query(db):
    async def main():
        tasks.append(asyncio.create_task(endless.block()))
        await endless.running()

    endless, tasks = Endless(db), []
    asyncio.run(main())
    asyncio.run(endless.check_it_left_nothing())


@everywhere
@in_a_loop
async def test_a_dropped_lease_leaves_no_lock(db):
    pool = AsyncConnectionPool(db.connect_async, max_size=1)
    lease = pool.connection()
    await insert(db, await lease.acquire(), 1)
    with warnings.catch_warnings(action="ignore", category=ResourceWarning):
        await asyncio.sleep(0)  # the loop lets go of its last results
        del lease
        gc.collect()
    async with pool.connection() as conn:
        await insert(db, conn, 1)
    assert db.items() == [1]


@on("psycopg_async", "asyncpg", direct=True)
@in_a_loop
async def test_a_restart_fails_only_the_loans_that_were_out(db, postgres_server):
    async def client(number):
        while not stop.is_set():
            try:
                async with pool.connection() as conn:
                    await run(db, conn, "SELECT pg_sleep(0.001)")
            except db.errors as error:
                errors.append(error)
            else:
                served.add(number)

    def restart():
        until(lambda: len(served) == 8)
        with postgres_server.stopped():
            until(lambda: pool.stats().create_failures > 3)
        served.clear()
        until(lambda: len(served) == 8)

    stop, served, errors = asyncio.Event(), set(), []
    async with AsyncConnectionPool(db.connect_async, max_size=3, create_grace=PATIENCE) as pool:
        clients = asyncio.gather(*map(client, range(8)))
        await asyncio.to_thread(restart)
        stop.set()
        await clients
    assert len(errors) <= 3


@everywhere
@in_a_loop
async def test_a_block_waits_for_its_commit_and_not_for_the_reset(db):
    async def reset(conn):
        await go_on.wait()

    go_on = asyncio.Event()
    async with AsyncConnectionPool(db.connect_async, reset=reset, max_size=1) as pool:
        async with pool.connection() as conn:
            await insert(db, conn, 1)
        assert (db.items(), pool.num_idle) == ([1], 0)
        go_on.set()
    assert pool.stats().destroyed == 1  # `close` waited for it


@everywhere
@in_a_loop
async def test_a_block_that_raises_waits_for_its_rollback(db):
    pool = AsyncConnectionPool(db.connect_async)
    with pytest.raises(Boom):
        async with pool.connection() as conn:
            await insert(db, conn, 1)
            raise Boom
    assert pool.num_idle == 1


@on("psycopg_async", "asyncpg", "aiomysql", "asyncmy", direct=True)
@in_a_loop
async def test_a_reset_over_a_dead_link_frees_its_slot(db):
    with relay_to(db.server.port) as relay:
        connect = partial(db.connect_async, autocommit=True, port=relay.port)
        async with AsyncConnectionPool(connect, max_size=1, ping_timeout=0.2) as pool:
            first = await pool.borrow()
            await run(db, first, "SELECT 1")
            relay.lose_connections()
            pool.release_nowait(first)
            await asyncio.to_thread(until, lambda: pool.stats().destroyed)
            pool.configure(check_timeout=5)
            async with pool.connection() as conn:
                assert (conn is first, await run(db, conn, "SELECT 7")) == (False, [(7,)])


@everywhere
@in_a_loop
async def test_a_guarded_block_commits(db):
    async with AsyncConnectionPool(db.connect_async, guard=True) as pool, pool.lease() as conn:
        await insert(db, conn, 1)
    assert db.items() == [1]
    with pytest.raises(LeaseExpired):
        await run(db, conn, "SELECT 1")


@everywhere
@in_a_loop
async def test_an_async_driver_is_refused_by_the_blocking_pool(db):
    with pytest.raises(TypeError, match="use AsyncConnectionPool"):
        ConnectionPool(db.connect_async).connect()


@on("sqlite3", "duckdb", "psycopg", "psycopg2", "pg8000", "mysql", but=["async"], direct=True)
@in_a_loop
async def test_a_blocking_driver_is_refused_by_the_async_pool(db):
    async def disguised():
        return db.connect()

    with pytest.raises(TypeError, match="Use ConnectionPool"):
        AsyncConnectionPool(partial(db.module.connect, "somewhere"))
    for connect in db.connect, disguised:
        with pytest.raises(TypeError, match="Use ConnectionPool"):
            await AsyncConnectionPool(connect).borrow()


@in_a_loop
async def test_priority_and_keep_on_reach_the_lease(sqlite):
    pool = AsyncConnectionPool(partial(aiosqlite.connect, sqlite.path), max_size=2, reserved=1)
    async with pool.connection(), pool.connection(0, priority=1):
        assert pool.num_active == 2
    with pytest.raises(Boom):
        async with pool.connection(keep_on=()):
            raise Boom
    await asyncio.to_thread(until, lambda: pool.stats().destroyed == 1)


@in_a_loop
async def test_other_slips_name_their_cure(sqlite):
    connecting = asyncio.sleep(0)
    with pytest.raises(TypeError, match=r"functools\.partial"):
        AsyncConnectionPool(connecting)
    await connecting
    with pytest.raises(TypeError, match="got a NoneType"):
        await AsyncConnectionPool(partial(asyncio.sleep, 0)).borrow()
    with pytest.raises(PoolError, match="in-memory"):
        await AsyncConnectionPool(partial(aiosqlite.connect, ":memory:")).borrow()
    pool = AsyncConnectionPool(partial(aiosqlite.connect, sqlite.path))
    with pytest.raises(TypeError, match="async with"), pool.connection():
        pass


@in_a_loop
async def test_an_unknown_driver_commits_and_is_not_kept_after_a_cancellation(sqlite):
    class Plain:
        def __init__(self, conn):
            self.cursor, self.commit, self.close = conn.cursor, conn.commit, conn.close
            self.rollback = conn.rollback

    async def connect():
        return Plain(await aiosqlite.connect(sqlite.path))

    pool = AsyncConnectionPool(connect, max_size=1)
    for n, error in enumerate([None, Boom, asyncio.CancelledError, None]):
        with suppress(Boom, asyncio.CancelledError):
            async with pool.connection() as conn:
                await (await conn.cursor()).execute(f"INSERT INTO items VALUES ({n})")
                if error:
                    raise error
    assert (sqlite.items(), pool.stats().created) == ([0, 3], 2)


def test_a_pickled_pool_serves_one_loop_after_another_and_lets_the_process_end(sqlite):
    recipe = pickle.dumps(AsyncConnectionPool(partial(aiosqlite.connect, sqlite.path)))
    run_python(f"""
        import asyncio, pickle

        async def insert(n):
            async with pool.connection() as conn:
                await conn.execute("INSERT INTO items VALUES (?)", [n])

        pool = pickle.loads({recipe!r})
        asyncio.run(insert(1))
        asyncio.run(insert(2))
    """)
    assert sqlite.items() == [1, 2]


@in_a_loop
async def test_aiosqlites_settings_and_callbacks_stay_with_their_borrower(sqlite):
    traced = []
    pool = AsyncConnectionPool(partial(aiosqlite.connect, sqlite.path), max_size=1)
    async with pool.connection() as first:
        first.row_factory = sqlite3.Row
    async with pool.connection() as conn:
        assert (conn, conn.row_factory) == (first, None)
        await conn.set_trace_callback(traced.append)
    async with pool.connection() as conn:
        await conn.execute("SELECT 7")
    assert "SELECT 7" not in traced


on_asyncpg = on("asyncpg", direct=True)


@on_asyncpg
@in_a_loop
async def test_asyncpgs_listeners_statements_and_transactions_end_with_the_loan(db):
    heard = []
    pool = AsyncConnectionPool(db.connect_async, max_size=1)
    with pytest.raises(Boom):
        async with pool.connection() as first:
            await first.add_listener("news", lambda *details: heard.append(details))
            first.add_log_listener(lambda *details: heard.append(details))
            first.add_query_logger(lambda record: "NOTICE" in record.query and heard.append(record))
            statement = await first.prepare("SELECT 1")
            await first.transaction().start()
            raise Boom
    async with pool.connection() as conn:
        assert isinstance(conn, db.module.Connection)
        await conn.execute("LISTEN news; NOTIFY news; DO $$ BEGIN RAISE NOTICE 'hello'; END $$")
        async with conn.transaction():
            await conn.execute("INSERT INTO items VALUES (1)")
        assert (conn, heard, db.items()) == (first, [], [1])
        with pytest.raises(db.module.InterfaceError, match="released"):
            await statement.fetch()


@on_asyncpg
@in_a_loop
async def test_asyncpg_keeps_the_codecs_of_connect_and_not_a_borrowers(db):
    async def convert(conn, word):
        await conn.set_type_codec("json", schema="pg_catalog", encoder=str, decoder=lambda _: word)
        return conn

    async def connect():
        return await convert(await db.connect_async(), "pool's")

    pool = AsyncConnectionPool(connect, max_size=1)
    for _ in range(2):
        async with pool.connection() as conn:
            assert await conn.fetchval("SELECT '1'::json") == "pool's"
            await convert(conn, "borrower's")


@on_asyncpg
@pytest.mark.parametrize("by_reset", [False, True])
@in_a_loop
async def test_asyncpgs_cached_statements_last_until_sql_drops_them(db, by_reset):
    async def discard(conn):
        await conn.execute("DISCARD ALL")

    count = "SELECT count(*) FROM pg_catalog.pg_prepared_statements WHERE statement = 'SELECT 7'"
    pool = AsyncConnectionPool(db.connect_async, max_size=1, reset=discard if by_reset else None)
    for _ in range(2):
        async with pool.connection() as conn:
            assert await conn.fetchval("SELECT 7") == 7
        async with pool.connection() as conn:
            assert await conn.fetchval(count) == (0 if by_reset else 1)
            await discard(conn)
    assert pool.stats().created == 1


@on_asyncpg
@in_a_loop
async def test_asyncpg_is_not_lent_once_it_has_seen_the_server_hang_up(db):
    pool = AsyncConnectionPool(db.connect_async, max_size=1, validate_after=60)
    first = await pool.borrow()
    await pool.release(first)
    await asyncio.to_thread(db.kill, first.get_server_pid())
    await asyncio.to_thread(until, first.is_closed)
    async with pool.connection() as conn:
        assert await conn.fetchval("SELECT 7") == 7


@on("asyncmy")
@in_a_loop
async def test_asyncmys_prepared_statements_work_after_a_reset_and_are_watched(db):
    async def write(n):
        async with pool.connection() as conn:
            with suppress(*db.errors):
                await conn.cursor().execute("INSERT INTO items VALUES (%s)", [n])

    connect = partial(db.connect_async, stmt_cache_size=8, user="guest")
    async with AsyncConnectionPool(connect, max_size=1) as pool:
        await write(1)
        await write(2)
        with db.demoted():
            await write(3)
            await pool.release(await pool.borrow())
        assert (db.items(), pool.stats().created) == ([1, 2], 2)
