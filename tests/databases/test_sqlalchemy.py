"""HotPool."""

import gc
import os
import sqlite3
import weakref
from contextlib import closing

import pytest
from support import Boom, run_python, spawn, until

import hotpool
from hotpool import PoolConfig

sqlalchemy = pytest.importorskip("sqlalchemy")

from hotpool.sqlalchemy import AsyncHotPool, HotPool  # noqa: E402


@pytest.fixture
def make_engine(sqlite):
    engines = []

    def make(poolclass=HotPool, **options):
        url = f"sqlite:///{sqlite.path}"
        engines.append(sqlalchemy.create_engine(url, poolclass=poolclass, **options))
        return engines[-1]

    yield make
    for engine in engines:
        engine.dispose()


def real(conn):
    return conn.connection.dbapi_connection


def closings(engine):
    closed = []
    sqlalchemy.event.listen(engine, "close", lambda conn, record: closed.append(conn))
    return closed


def test_transactions_share_one_connection(make_engine, sqlite):
    engine = make_engine(pool_logging_name="orders")
    assert engine.pool.stats().created == 0
    with pytest.raises(Boom), engine.begin() as conn:
        conn.exec_driver_sql("INSERT INTO items VALUES (1)")
        raise Boom
    raw = engine.raw_connection()
    raw.execute("INSERT INTO items VALUES (2)")
    raw.close()
    with engine.begin() as conn:
        conn.exec_driver_sql("INSERT INTO items VALUES (3)")
    stats = engine.pool.stats()
    assert (sqlite.items(), stats.created, stats.borrowed, stats.idle) == ([3], 1, 3, 1)
    assert engine.pool.core in hotpool.pools() and engine.pool.core.name == "orders"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"pool_size": 2, "max_overflow": 1},
        {"pool_size": 2, "max_overflow": -1, "pool_use_lifo": True},
        {"max_overflow": 0},
        {"pool_size": 0},
        {"pool_size": 0, "max_overflow": -5},
    ],
    ids=str,
)
def test_it_counts_limits_and_orders_as_queuepool_does(make_engine, options):
    def story(poolclass):
        engine = make_engine(poolclass, pool_timeout=0, **options)
        pool, held, seen = engine.pool, [], []
        for _ in range(17):
            try:
                held.append(engine.connect())
            except sqlalchemy.exc.TimeoutError:
                seen.append("full")
            seen.append((pool.size(), pool.checkedin(), pool.checkedout(), pool.overflow()))
        drivers = [real(conn) for conn in held]
        for conn in held[:2]:
            conn.close()
        with engine.connect() as conn:
            seen.append(drivers.index(real(conn)))
        for conn in held[2:]:
            conn.close()
            seen.append(pool.status())
        return seen, pool.timeout()

    assert story(HotPool) == story(sqlalchemy.pool.QueuePool)


def test_a_timeout_is_sqlalchemys_with_our_words(make_engine):
    engine = make_engine(pool_size=1, max_overflow=0, pool_timeout=0.01)
    with engine.connect(), pytest.raises(sqlalchemy.exc.TimeoutError, match="1 active") as caught:
        engine.connect()
    assert isinstance(caught.value.__cause__, hotpool.PoolTimeout)


def test_waiters_are_served_in_order(make_engine):
    engine = make_engine(pool_size=1, max_overflow=0)
    served, waiters = [], []

    def wait(place):
        with engine.connect():
            served.append(place)

    with engine.connect():
        for place in range(4):
            waiters.append(spawn(wait, place))
            until(lambda: engine.pool.stats().waiting == len(waiters))
    for waiter in waiters:
        waiter.result()
    assert served == [0, 1, 2, 3]


def test_idle_connections_are_evicted(make_engine):
    engine = make_engine()
    closed = closings(engine)
    with engine.connect() as conn:
        driver = real(conn)
    engine.pool.core._advance_clock(601)
    engine.pool.core.evict()
    assert (closed, engine.pool.checkedin()) == ([driver], 0)


def test_invalidating_and_detaching_free_the_slot(make_engine):
    engine = make_engine(pool_size=1, max_overflow=0, pool_timeout=0)
    with engine.connect() as conn:
        conn.invalidate()
    with engine.connect() as detached:
        detached.detach()
        with engine.connect() as conn:
            assert real(conn) is not real(detached)
        assert detached.exec_driver_sql("SELECT 1").scalar() == 1


@pytest.mark.parametrize("end", ["invalidate", "detach"])
def test_a_record_outlives_its_connection_as_in_queuepool(make_engine, end):
    def story(poolclass):
        pool = make_engine(poolclass).pool
        conn = pool.connect()
        conn.record_info["kept"] = conn.info["lost"] = True
        getattr(conn, end)()
        conn.close()
        status = pool.status()
        with closing(pool.connect()) as conn:
            return status, conn.record_info, conn.info, conn.execute("SELECT 1").fetchone()

    assert story(HotPool) == story(sqlalchemy.pool.QueuePool)
    assert story(HotPool)[1:] == ({"kept": True}, {}, (1,))


def test_a_max_overflow_below_minus_one_lowers_the_cap_as_in_queuepool(make_engine):
    engine = make_engine(pool_size=3, max_overflow=-2, pool_timeout=0)
    with engine.connect(), pytest.raises(sqlalchemy.exc.TimeoutError):
        engine.connect()


@pytest.mark.parametrize(
    "url",
    [
        "sqlite://",
        "sqlite:///:memory:",
        "sqlite:///file:shop?mode=memory&cache=shared&uri=true",
        "sqlite:///file:/shop?vfs=memdb&uri=true",
    ],
)
def test_an_in_memory_database_is_refused(url):
    engine = sqlalchemy.create_engine(url, poolclass=HotPool)
    closed = closings(engine)
    with pytest.raises(sqlalchemy.exc.ArgumentError, match=r"in-memory.*StaticPool"):
        engine.connect()
    assert (len(closed), engine.pool.checkedout()) == (1, 0)


def test_a_creator_may_open_a_file_under_a_memory_url(sqlite):
    engine = sqlalchemy.create_engine("sqlite://", poolclass=HotPool, creator=sqlite.connect)
    with engine.connect() as conn:
        assert conn.exec_driver_sql("SELECT count(*) FROM items").scalar() == 0
    engine.dispose()


def test_it_logs_where_queuepool_does(make_engine, caplog):
    with caplog.at_level("DEBUG", "sqlalchemy.pool"):
        make_engine().connect().close()
    assert {record.name for record in caplog.records} == {"sqlalchemy.pool.impl.HotPool"}


def test_a_failed_connect_raises_the_drivers_error_and_frees_the_slot(make_engine, sqlite):
    failures = [sqlite3.OperationalError("down")]

    def creator():
        if failures:
            raise failures.pop()
        return sqlite.connect()

    engine = make_engine(creator=creator, pool_size=1, max_overflow=0, pool_timeout=0)
    with pytest.raises(sqlalchemy.exc.OperationalError, match="down"):
        engine.connect()
    engine.connect().close()


def test_pre_ping_replaces_a_dead_connection(make_engine):
    engine = make_engine(pool_pre_ping=True)
    engine.dispose()  # the option must survive
    with engine.connect() as conn:
        driver = real(conn)
    driver.close()
    with engine.connect() as conn:
        assert conn.exec_driver_sql("SELECT 1").scalar() == 1


def test_a_dropped_connection_is_rolled_back_and_returned(make_engine):
    engine = make_engine(pool_size=1, max_overflow=0, pool_timeout=0)
    engine.connect().exec_driver_sql("INSERT INTO items VALUES (1)")
    gc.collect()
    with engine.connect() as conn:
        assert conn.exec_driver_sql("SELECT count(*) FROM items").scalar() == 0


def test_dispose_closes_idle_and_late_connections_and_keeps_the_set_up(make_engine):
    engine = make_engine(pool_size=3, pool_config=PoolConfig(max_uses=9))
    closed, events = closings(engine), []
    old = engine.pool
    old.core.add_listener(events.append)
    with engine.connect() as late:
        with engine.connect() as early:
            drivers = [real(early), real(late)]
        old.configure(min_idle=1, timeout=7)
        config = old.core.config
        engine.dispose()
        assert closed == drivers[:1]
        assert late.exec_driver_sql("SELECT 1").scalar() == 1
    assert closed == drivers
    assert (engine.pool.core.config, engine.pool.stats().created) == (config, 0)
    assert old.core not in hotpool.pools()
    events.clear()
    with engine.connect():
        assert "borrow" in [event.kind for event in events]


def test_a_waiter_survives_dispose(make_engine):
    engine = make_engine(pool_size=1, max_overflow=0)
    with engine.connect():
        waiter = spawn(lambda: engine.connect().close())
        until(lambda: engine.pool.stats().waiting)
        engine.dispose()
        waiter.result()
    assert engine.pool.checkedin() == 1


def test_a_pool_serves_after_its_own_dispose(make_engine):
    engine = make_engine()
    with engine.connect():
        engine.connect().close()
        engine.pool.dispose()
        assert engine.pool.checkedin() == 0
    assert engine.pool.checkedin() == 1
    engine.connect().close()
    assert engine.pool.checkedin() == 1


def test_dispose_without_close_closes_nothing(make_engine):
    engine = make_engine()
    with engine.connect() as conn:
        driver = real(conn)
    old = weakref.ref(engine.pool)
    engine.dispose(close=False)
    del conn
    until(lambda: (gc.collect(), old() is None)[1])
    assert driver.execute("SELECT 1").fetchone() == (1,)
    driver.close()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"pool_config": PoolConfig(max_size=20, timeout=3, lifo=True)}, (20, None, 3, True)),
        ({"pool_size": 2.0, "max_overflow": 1.0}, (3, 2, 30, False)),
        ({"pool_config": PoolConfig(min_idle=8)}, (15, 8, 30, False)),
        ({"pool_config": PoolConfig(max_size=20), "pool_size": 2}, (12, 2, 30, False)),
        ({"pool_config": PoolConfig(timeout=3), "pool_timeout": None}, (15, 5, None, False)),
    ],
)
def test_arguments_lie_over_the_config(make_engine, options, expected):
    config = make_engine(**options).pool.core.config
    assert (config.max_size, config.max_idle, config.timeout, config.lifo) == expected


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"pool_size": -1}, ValueError, "pool_size"),
        ({"pool_size": "5"}, TypeError, "pool_size"),
        ({"max_overflow": -5}, ValueError, "max_overflow"),
        ({"pool_timeout": -1}, ValueError, "timeout"),
        ({"pool_config": {}}, TypeError, "pool_config"),
        ({"pool_config": PoolConfig(guard=True)}, ValueError, "guard"),
        ({"poolclass": AsyncHotPool}, sqlalchemy.exc.ArgumentError, "non-asyncio"),
    ],
)
def test_bad_arguments(make_engine, options, error, words):
    with pytest.raises(error, match=words):
        make_engine(**options)


@pytest.mark.once
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("in_child", ["pass", "engine.dispose()", "engine.dispose(close=False)"])
def test_a_forked_child_leaves_the_parents_connections_alone(postgres, in_child):
    url = postgres.url.replace("postgresql", "postgresql+psycopg", 1)
    output = run_python(f"""
        import gc, os, sys, warnings, sqlalchemy
        from hotpool.sqlalchemy import HotPool

        warnings.simplefilter("ignore")
        engine = sqlalchemy.create_engine({url!r}, poolclass=HotPool)
        closed, dropped, used = [engine.connect() for _ in range(3)]
        engine.connect().close()
        closed.exec_driver_sql("INSERT INTO items VALUES (1)")
        dropped.exec_driver_sql("INSERT INTO items VALUES (2)")
        if not (child := os.fork()):
            {in_child}
            closed.close()
            del dropped
            gc.collect()
            try:
                used.exec_driver_sql("SELECT 1")
            except sqlalchemy.exc.SQLAlchemyError as error:
                print("belongs to the parent" in str(error))
            with engine.begin() as conn:
                conn.exec_driver_sql("INSERT INTO items VALUES (3)")
            print(engine.pool.stats().created)
            sys.exit()
        assert os.waitpid(child, 0)[1] == 0
        closed.commit()
        dropped.commit()
        with engine.begin() as conn:
            conn.exec_driver_sql("INSERT INTO items VALUES (4)")
        print(engine.pool.stats().created)
    """)
    assert (output.split(), postgres.items()) == (["True", "1", "4"], [1, 2, 3, 4])


@pytest.mark.once
def test_creating_in_the_background_times_out_on_a_frozen_server(postgres):
    engine = sqlalchemy.create_engine(
        postgres.url.replace("postgresql", "postgresql+psycopg", 1),
        poolclass=HotPool,
        pool_config=PoolConfig(create_in_background=True, timeout=0.1),
    )
    with postgres.frozen(), pytest.raises(sqlalchemy.exc.TimeoutError, match="1 being created"):
        engine.connect()
    until(engine.pool.checkedin)
    with engine.connect() as conn:
        assert conn.exec_driver_sql("SELECT 2").scalar() == 2
    engine.dispose()
