"""What a connection pool promises, on every driver and server."""

import gc
import signal
import sys
from contextlib import suppress
from functools import partial

import pytest
from relay import relay_to
from support import Boom, Interrupt
from targets import on

from hotpool import LeaseExpired, PoolError
from hotpool.dbapi._drivers.postgres import Pg8000

either_way = pytest.mark.parametrize("reset_session", [True, False], ids=["reset", "no_reset"])
on_servers = on("postgres", "mysql", direct=True)


def serves(db, pool, n):
    """Whether a borrower gets the answer to its own query."""
    with pool.connection() as conn:
        return db.run(conn, f"SELECT {n}") == [(n,)]


@on()
@either_way
def test_one_connection_commits_rolls_back_and_is_pinged(db, reset_session):
    pool = db.pool(reset_session=reset_session)
    with pool.connection() as conn:
        db.insert(conn, 1)
        assert db.items() == []
    with pytest.raises(Boom), pool.connection() as conn:
        db.insert(conn, 2)
        raise Boom
    with pytest.raises(db.DatabaseError), pool.connection() as conn:
        db.insert(conn, 1)
    conn = pool.borrow()
    db.insert(conn, 3)
    pool.release(conn)
    pool._advance_clock(61)
    with pool.connection() as conn:
        db.insert(conn, 4)
        conn.commit()
    with (pool.connection if db.loop else pool.connect)() as conn:
        db.insert(conn, 5)
    with pool.connection():
        pass
    assert (db.items(), pool.stats().created) == ([1, 4, 5], 1)


@on(but=["unknown"])
@either_way
def test_a_transaction_begun_in_autocommit_ends_with_its_block(db, reset_session):
    pool = db.pool(partial(db.connect, autocommit=True), reset_session=reset_session)
    with pytest.raises(Boom), pool.connection() as conn:
        db.run(conn, "INSERT INTO items VALUES (1)")
        db.run(conn, "BEGIN")
        db.run(conn, "INSERT INTO items VALUES (2)")
        raise Boom
    with pool.connection() as conn:
        db.run(conn, "BEGIN")
        db.run(conn, "INSERT INTO items VALUES (3)")
    with pool.connection() as conn:
        db.run(conn, "INSERT INTO items VALUES (4)")
        assert db.items() == [1, 3, 4]
    assert pool.stats().created == 1


@on(but=["unknown", "duckdb", "asyncpg"])
@either_way
@pytest.mark.parametrize("autocommit", [False, True])
def test_a_borrowers_autocommit_ends_with_its_loan(db, reset_session, autocommit):
    pool = db.pool(partial(db.connect, autocommit=autocommit), reset_session=reset_session)
    conn = pool.borrow()
    db.set_autocommit(conn, not autocommit)
    db.run(conn, "INSERT INTO items VALUES (1)")
    pool.release(conn)
    with pytest.raises(Boom), pool.connection() as conn:
        db.run(conn, "INSERT INTO items VALUES (2)")
        raise Boom
    assert (db.items(), pool.stats().created) == ([2] if autocommit else [1], 1)


@on()
def test_an_interrupt_ends_the_transaction_and_the_connection(db):
    pool = db.pool()
    with pytest.raises(Interrupt), pool.connection() as conn:
        db.insert(conn, 1)
        raise Interrupt
    assert (db.items(), pool.num_idle) == ([], 0)


@on()
@either_way
def test_work_done_on_an_idle_connection_is_never_committed(db, reset_session):
    pool = db.pool(reset_session=reset_session)
    with pool.connection() as kept:
        db.insert(kept, 1)
    db.insert(kept, 2)
    with pool.connection() as conn:
        db.insert(conn, 3)
    assert db.items() == [1, 3]


@on(but=["duckdb", "asyncpg"])
def test_a_cursor_kept_after_its_block_commits_nothing(db):
    pool = db.pool()
    with pool.connection() as conn:
        cursor = conn.cursor()
    with suppress(*db.errors):  # sqlite3's is closed
        cursor.execute("INSERT INTO items VALUES (1)")
    with pool.connection() as conn:
        db.insert(conn, 2)
    assert db.items() == [2]


@on()
def test_a_block_ended_by_a_stale_invalidate_raises(db):
    pool = db.pool()
    stale = pool.borrow()
    pool.release(stale)
    with pytest.raises(LeaseExpired, match="not committed"), pool.connection() as conn:
        db.insert(conn, 1)
        pool.invalidate(stale)
    assert db.items() == []


@on()
@either_way
def test_a_connection_closed_in_its_block_raises_and_is_not_kept(db, reset_session):
    pool = db.pool(reset_session=reset_session)
    with pytest.raises(db.errors), pool.connection() as conn:
        db.insert(conn, 1)
        conn.close()
    assert (db.items(), pool.num_idle) == ([], 0)


@on()
@either_way
@pytest.mark.parametrize("autocommit", [False, True])
def test_a_closed_connection_is_not_kept_though_it_ran_nothing(db, reset_session, autocommit):
    pool = db.pool(partial(db.connect, autocommit=autocommit), reset_session=reset_session)
    conn = pool.borrow()
    conn.close()
    pool.release(conn)
    assert serves(db, pool, 7)


@on("sqlite3", "psycopg", "psycopg2")
def test_the_drivers_own_with_commits_and_keeps_the_connection(db):
    pool = db.pool()
    with pool.connection() as conn:
        with conn:
            db.insert(conn, 1)
        assert db.items() == [1]
        db.insert(conn, 2)
    assert (db.items(), pool.num_idle) == ([1, 2], 1)


@on("postgres", "duckdb")
def test_a_block_that_caught_a_failure_of_its_transaction_raises(db):
    pool = db.pool()
    with pytest.raises(db.errors), pool.connection() as conn:
        db.insert(conn, 1)
        assert db.fails(conn, "INSERT INTO items VALUES (1)")
    assert (db.items(), serves(db, pool, 7)) == ([], True)


@on_servers
@either_way
@pytest.mark.parametrize("autocommit", [False, True])
@pytest.mark.parametrize("caught", [False, True])
def test_a_dead_connection_fails_one_loan(db, reset_session, autocommit, caught):
    pool = db.pool(partial(db.connect, autocommit=autocommit), reset_session=reset_session)
    with pool.connection() as conn:
        back_end = db.back_end(conn)
    db.kill(back_end)
    with suppress(Exception), pool.connection() as conn:
        (db.fails if caught else db.run)(conn, "SELECT 1")
    assert serves(db, pool, 7)


@on("postgres", "mysql", but=["transaction"])
def test_the_ping_finds_a_dead_connection(db):
    pool = db.pool()
    with pool.connection() as conn:
        back_end = db.back_end(conn)
    db.kill(back_end)
    pool._advance_clock(61)
    assert serves(db, pool, 7)


@on("postgres", "mysql")
def test_a_back_end_that_dies_in_a_block_fails_it(db):
    pool = db.pool()
    with pytest.raises(db.errors), pool.connection() as conn:
        db.insert(conn, 1)
        db.kill(db.back_end(conn))
    assert (db.items(), serves(db, pool, 7)) == ([], True)


@on("postgres", "mysql", but=["async"], direct=True)
@either_way
@pytest.mark.parametrize("autocommit", [False, True])
@pytest.mark.skipif(sys.platform == "win32", reason="needs setitimer")
@pytest.mark.timeout(method="thread")  # the test needs SIGALRM
def test_a_job_time_out_in_mid_query_leaves_no_reply_for_the_next(db, reset_session, autocommit):
    def ring(*arguments):
        raise Boom

    sleep = "pg_sleep(0.1)" if db.family == "postgres" else "(SELECT SLEEP(0.1)) AS t"
    pool = db.pool(partial(db.connect, autocommit=autocommit), reset_session=reset_session)
    previous = signal.signal(signal.SIGALRM, ring)
    try:
        with pytest.raises(Exception), pool.connection() as conn:  # noqa: B017 - drivers may wrap it
            signal.setitimer(signal.ITIMER_REAL, 0.03)
            db.run(conn, f"SELECT 666 FROM {sleep}")
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert [serves(db, pool, n) for n in range(3)] == [True] * 3


@on("pg8000", "unknown", direct=True)
@pytest.mark.parametrize("autocommit", [False, True])
def test_a_reply_that_the_driver_gave_up_on_does_not_reach_the_next_borrower(db, autocommit):
    pool = db.pool(partial(db.connect, autocommit=autocommit))
    conn = pool.borrow()
    with pytest.raises(db.module.InterfaceError, match="stream"):
        db.run(conn, "COPY (SELECT 666) TO STDOUT")
    pool.release(conn)
    assert [serves(db, pool, n) for n in range(3)] == [True] * 3


@on("pg8000", direct=True)
def test_the_ping_checks_its_answer(db):
    pool = db.pool()
    with pool.connection() as conn:
        conn.send_QUERY("SELECT 1")  # below what the pool watches
    pool._advance_clock(61)
    with pool.connection() as again:
        assert (again is conn, db.run(again, "SELECT 7")) == (False, [(7,)])


# For each family: a setting's query, and SQL that gives it a value.
SETTING = {
    "postgres": (
        "SELECT current_setting('extra_float_digits')::int",
        "SET extra_float_digits = {}",
    ),
    "mysql": ("SELECT @@div_precision_increment", "SET div_precision_increment = {}"),
    "sqlite": ("PRAGMA cache_size", "PRAGMA cache_size = {}"),
    "duckdb": ("SELECT getvariable('x')", "SET VARIABLE x = {}"),
}


def end_by_commit(db, pool, sql):
    with pool.connection() as conn:
        db.run(conn, sql)


def end_by_own_commit(db, pool, sql):
    with pool.connection() as conn:
        db.run(conn, sql)
        conn.commit()


def end_by_error(db, pool, sql):
    with suppress(Boom), pool.connection() as conn:
        db.run(conn, sql)
        conn.commit()
        db.insert(conn, 1)
        raise Boom


def end_by_close(db, pool, sql):
    conn = pool.borrow() if db.loop else pool.connect()
    db.run(conn, sql)
    conn.commit()
    pool.release(conn) if db.loop else conn.close()


@on(but=["unknown", "transaction"])
@pytest.mark.parametrize("source", ["connect", "setup", "list"])
def test_every_borrower_finds_the_starting_state_however_the_last_one_left(db, source):
    read, write = SETTING[db.family]
    pool = {
        "connect": lambda: db.pool(db.connect_and_run(write.format(2))),
        "setup": lambda: db.pool(setup=f"{write.format(1)}; {write.format(2)}; -- it's; 100%"),
        "list": lambda: db.pool(setup=[f"{write.format(1)} -- one", write.format(2)]),
    }[source]()
    for end in end_by_commit, end_by_own_commit, end_by_error, end_by_close, None:
        with pool.connection() as conn:
            assert db.value(conn, read) == 2
        if end is not None:
            end(db, pool, write.format(3))
    assert pool.stats().created == (5 if db.family == "duckdb" else 1)


@on("unknown")
def test_an_unknown_driver_gets_setup_again_on_each_return(db):
    read, write = SETTING[db.family]
    pool = db.pool(setup=write.format(2))
    end_by_commit(db, pool, write.format(3))
    with pool.connection() as conn:
        assert db.value(conn, read) == 2


@on(direct=True)
def test_without_a_reset_setup_runs_once_and_the_session_is_left_alone(db):
    read, write = SETTING[db.family]
    pool = db.pool(setup=write.format(2), reset_session=False)
    with pool.connection() as conn:
        assert db.value(conn, read) == 2
        db.run(conn, write.format(3))
    with pool.connection() as conn:
        assert db.value(conn, read) == 3


@on(direct=True)
def test_bad_setup_fails_the_first_borrow_with_the_drivers_error(db):
    with pytest.raises(db.errors, match=r"(?i)syntax"):
        db.pool(setup="NONSENSE ALL ROUND").borrow()


@on(but=["unknown"], direct=True)
def test_reset_comes_after_the_built_in_one_and_is_committed(db):
    read, write = SETTING[db.family]

    def reset(conn):
        db.run(conn, f"INSERT INTO items VALUES ({db.value(conn, read)})")

    pool = db.pool(setup=write.format(2), reset=reset)
    conn = pool.borrow()
    if db.family != "duckdb":
        db.run(conn, write.format(3))
    db.insert(conn, 9)
    pool.release(conn)
    assert (db.items(), pool.num_idle) == ([2], 1)


@on(but=["unknown"])
def test_a_temporary_table_hides_nothing_from_the_next_borrower(db):
    pool = db.pool()
    end_by_commit(db, pool, "CREATE TEMPORARY TABLE items (n integer)")
    with pool.connection() as conn:
        db.insert(conn, 1)
    assert db.items() == [1]


class Traced:
    """A wrapper such as tracing libraries put round a connection."""

    def __init__(self, conn):
        vars(self)["wrapped"] = conn

    __class__ = property(lambda self: type(self.wrapped))

    def __getattr__(self, name):
        return getattr(self.wrapped, name)

    def __setattr__(self, name, value):
        setattr(self.wrapped, name, value)


@on(but=["unknown", "duckdb", "async"], direct=True)
def test_a_wrapped_connection_is_reset_as_its_driver_is(db):
    read, write = SETTING[db.family]
    connect = db.connect_and_run(write.format(2))
    pool = db.pool(lambda: Traced(connect()))
    end_by_own_commit(db, pool, write.format(3))
    with pool.connection() as conn:
        assert (db.value(conn, read), pool.stats().created) == (2, 1)


@on("blocking", direct=True)
@pytest.mark.filterwarnings("ignore:unclosed database")
def test_a_dropped_lease_leaves_no_lock(db):
    pool = db.pool()
    lease = pool.connection()
    db.insert(lease.acquire(), 1)
    del lease
    gc.collect()  # a sqlite3 or pg8000 connection refers to itself
    with pool.connection() as conn:
        db.insert(conn, 1)
    assert db.items() == [1]


@on("pg8000", direct=True)
def test_a_version_of_a_driver_that_cannot_be_reset_is_refused(db, monkeypatch):
    monkeypatch.setattr(Pg8000, "NEEDS", ("something_else",))
    with pytest.raises(PoolError, match=r"this version of pg8000.* reset_session=False"):
        db.pool().borrow()
    assert serves(db, db.pool(reset_session=False), 7)


# The pool's own round trips: for a block with one query, with the reset and without; for a block
# that runs nothing; and for a ping.
ROUND_TRIPS = {
    "psycopg": (1, 1, 0, 1),
    "psycopg2": (2, 1, 1, 1),
    "pg8000": (1, 1, 0, 1),
    "pymysql": (4, 1, 0, 1),
    "mysqlclient": (4, 1, 4, 1),
    "connector": (4, 1, 4, 1),
    "connector_c": (4, 1, 4, 1),
    "psycopg_async": (1, 1, 0, 1),
    "asyncpg": (2, 2, 0, 1),  # here with a transaction left open
    "aiomysql": (4, 1, 0, 1),
    "asyncmy": (4, 1, 0, 1),
}


@on("postgres", "mysql", but=["unknown"], direct=True)
def test_round_trips(db):
    def block(pool, sql=None):
        with pool.connection() as conn:
            return relay.count(partial(db.run, conn, sql)) if sql else 0

    def overhead(pool, sql=None):
        before = relay.round_trips
        own = block(pool, sql)
        return relay.round_trips - before - own

    with relay_to(db.server.port) as relay:
        connect = partial(db.connect, port=relay.port)
        pools = db.pool(connect), db.pool(connect, reset_session=False)
        for pool in pools:
            block(pool)
        found = [overhead(pool, "SELECT 1") for pool in pools]
        found.append(overhead(pools[0]))
        pools[0]._advance_clock(61)
        found.append(overhead(pools[0]) - found[-1])
    assert tuple(found) == ROUND_TRIPS[db.driver]
