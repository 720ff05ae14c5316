"""AsyncHotPool, on aiosqlite, psycopg and asyncpg."""

import asyncio
import gc
from contextlib import asynccontextmanager

import pytest
from support import PATIENCE, Boom

from hotpool import PoolConfig

sqlalchemy = pytest.importorskip("sqlalchemy")
pytest.importorskip("greenlet")

from sqlalchemy.ext.asyncio import create_async_engine  # noqa: E402

from hotpool.sqlalchemy import AsyncHotPool  # noqa: E402

ON_POSTGRES = [pytest.param(name, marks=pytest.mark.once) for name in ("psycopg", "asyncpg")]


@pytest.fixture(params=["aiosqlite", *ON_POSTGRES])
def driver(request):
    pytest.importorskip(request.param)
    return request.param


@pytest.fixture
def database(request, driver):
    return request.getfixturevalue("sqlite" if driver == "aiosqlite" else "postgres")


@pytest.fixture
def make_engine(driver, database):
    if driver == "aiosqlite":
        url = f"sqlite+aiosqlite:///{database.path}"
    else:
        url = database.url.replace("postgresql", f"postgresql+{driver}", 1)

    def make(**options):
        options = {"pool_size": 1, "max_overflow": 0, **options}
        return create_async_engine(url, poolclass=AsyncHotPool, **options)

    return make


@asynccontextmanager
async def disposing(engine):
    try:
        yield engine
    finally:
        await engine.dispose()


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await asyncio.sleep(0.001)


async def insert(engine, n, error=None):
    async with engine.begin() as conn:
        await conn.exec_driver_sql(f"INSERT INTO items VALUES ({n})")
        if error:
            raise error


def closings(engine):
    closed = []
    sqlalchemy.event.listen(engine.sync_engine, "close", lambda conn, record: closed.append(conn))
    return closed


def test_tasks_share_a_connection_and_dispose_closes_it(make_engine, database, caplog):
    async def main():
        async with disposing(make_engine()) as engine:
            closed = closings(engine)
            writes = [insert(engine, n, None if n % 2 else Boom) for n in range(6)]
            await asyncio.gather(*writes, return_exceptions=True)
            stats = engine.pool.stats()
        assert (stats.created, stats.borrowed, stats.active, len(closed)) == (1, 6, 0, 1)
        assert asyncio.all_tasks() == {asyncio.current_task()}

    asyncio.run(main())
    assert (database.items(), caplog.text) == ([1, 3, 5], "")


def test_a_waiter_times_out_is_cancelled_or_survives_dispose(make_engine, database):
    async def main():
        async with disposing(make_engine()) as engine, engine.connect():
            engine.pool.configure(timeout=0.01)
            with pytest.raises(sqlalchemy.exc.TimeoutError, match="1 active"):
                await insert(engine, 1)
            engine.pool.configure(timeout=PATIENCE)
            cancelled, survivor = [asyncio.create_task(insert(engine, n)) for n in (2, 3)]
            await until(lambda: engine.pool.stats().waiting == 2)
            cancelled.cancel()
            await until(lambda: engine.pool.stats().waiting == 1)
            await engine.dispose()
            await survivor

    asyncio.run(main())
    assert database.items() == [3]


def test_cancelling_at_any_step_loses_no_slot(make_engine, database):
    async def main():
        async with disposing(make_engine()) as engine:
            for steps in range(25):
                await insert(engine, -1 - steps)
                task = asyncio.create_task(insert(engine, steps))
                for _ in range(steps):
                    await asyncio.sleep(0)
                task.cancel()
                await asyncio.wait([task])
            await until(lambda: engine.pool.checkedout() == 0)

    asyncio.run(main())
    assert database.items()[:25] == list(range(-25, 0))


def test_an_invalidated_record_is_kept_and_reconnects(make_engine, database):
    async def main():
        async with disposing(make_engine()) as engine:
            async with engine.connect() as conn:
                (await conn.get_raw_connection()).record_info["kept"] = True
                await conn.invalidate()
            assert engine.pool.checkedin() == 1
            await insert(engine, 1)
            async with engine.connect() as conn:
                assert (await conn.get_raw_connection()).record_info == {"kept": True}

    asyncio.run(main())
    assert database.items() == [1]


def test_an_in_memory_database_is_refused():
    async def main():
        engine = create_async_engine("sqlite+aiosqlite://", poolclass=AsyncHotPool)
        async with disposing(engine):
            with pytest.raises(sqlalchemy.exc.ArgumentError, match="in-memory"):
                await engine.connect()

    asyncio.run(main())


def test_connections_are_opened_and_evicted_in_the_background(make_engine, caplog):
    async def main():
        config = PoolConfig(min_idle=2)
        async with disposing(make_engine(pool_size=3, pool_config=config)) as engine:
            closed = closings(engine)
            async with engine.connect():
                await until(lambda: engine.pool.checkedin() == 2)
            engine.pool.core._advance_clock(601)
            await engine.pool.core.evict()
            assert (engine.pool.checkedin(), len(closed)) == (2, 1)

    asyncio.run(main())
    assert caplog.text == ""


def test_an_engine_moves_to_the_next_event_loop(make_engine, database, caplog):
    engine = make_engine()
    closed = closings(engine)
    for n in 1, 2:
        asyncio.run(insert(engine, n))
        assert len(closed) == n
    asyncio.run(engine.dispose())
    assert (database.items(), caplog.text) == ([1, 2], "")


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_connection_collected_on_another_thread_frees_its_slot(make_engine, database):
    async def main():
        async with disposing(make_engine()) as engine:
            held = [await engine.connect()]
            waiter = asyncio.create_task(insert(engine, 1))
            await until(lambda: engine.pool.stats().waiting)
            with pytest.warns(sqlalchemy.exc.SAWarning, match="garbage collector"):
                await asyncio.to_thread(lambda: (held.clear(), gc.collect()))
            await waiter

    asyncio.run(main())
    assert database.items() == [1]


@pytest.mark.parametrize("driver", ON_POSTGRES, indirect=True)
def test_the_pool_heals_after_killed_back_ends_and_times_out_on_a_frozen_server(
    make_engine, database
):
    async def main():
        async with disposing(make_engine()) as engine:
            await insert(engine, 1)
            database.kill_back_ends()
            with pytest.raises(sqlalchemy.exc.DBAPIError):
                await insert(engine, 2)
            await insert(engine, 0)
            await engine.pool.core.clear()
            engine.pool.configure(timeout=0.1)
            with database.frozen(), pytest.raises(sqlalchemy.exc.TimeoutError, match="1 being"):
                await insert(engine, 3)
            engine.pool.configure(timeout=PATIENCE)
            await insert(engine, 4)

    asyncio.run(main())
    assert database.items() == [0, 1, 4]


@pytest.mark.parametrize("driver", ON_POSTGRES, indirect=True)
def test_dispose_ends_on_a_frozen_server(make_engine, database, monkeypatch):
    monkeypatch.setattr("hotpool.sqlalchemy._pools._CLOSE_TIMEOUT", 0.05)

    async def main():
        engine = make_engine()
        async with engine.connect() as conn:
            raw = (await conn.get_raw_connection()).driver_connection
        with database.frozen():
            await asyncio.wait_for(engine.dispose(), PATIENCE)
            assert raw.is_closed() if hasattr(raw, "is_closed") else raw.closed

    asyncio.run(main())
