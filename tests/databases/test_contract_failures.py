"""What a connection pool promises when its server or its network fails, on every driver."""

import threading
from contextlib import ExitStack, closing, suppress
from functools import partial

import pytest
from relay import relay_to
from support import Boom, spawn, until
from targets import on

from hotpool import PoolTimeout

on_servers = on("postgres", "mysql", direct=True)
on_known = on("postgres", "mysql", but=["unknown"], direct=True)
on_sockets = on("postgres", "mysql", but=["unknown", "connector_c"], direct=True)


def on_each(pool, count, function):
    """Hold that many connections at once, and call the function with each."""
    with ExitStack() as stack:
        return [function(stack.enter_context(pool.connection())) for _ in range(count)]


def failures(db, pool, count, sql):
    """How many of that many loans, each on a connection of its own, fail."""
    failed = 0
    with ExitStack() as held:
        for _ in range(count):
            try:
                with pool.connection() as conn:
                    db.run(conn, sql)
            except db.errors:
                failed += 1
            else:
                held.enter_context(pool.connection())
    return failed


@on_servers
@pytest.mark.parametrize("autocommit", [False, True])
def test_eight_killed_connections_fail_at_most_one_loan(db, autocommit):
    pool = db.pool(partial(db.connect, autocommit=autocommit), max_size=8)
    db.kill(*on_each(pool, 8, db.back_end))
    assert failures(db, pool, 8, "SELECT 1") <= 1


@on_servers
def test_one_hung_ping_is_paid_for_once(db):
    with relay_to(db.server.port) as relay:
        pool = db.pool(partial(db.connect, port=relay.port), max_size=8)
        on_each(pool, 8, db.back_end)
        pool.configure(check_timeout=0.25)
        relay.lose_connections()
        pool._advance_clock(61)
        with pool.connection() as conn:
            assert db.value(conn, "SELECT 7") == 7
            until(lambda: (stats := pool.stats()).created - stats.destroyed == 1)
            assert pool.stats().destroyed_by.get("retired")  # with no ping of their own


@on_known
def test_a_borrowers_deadline_destroys_no_sound_connection(db):
    lock = "SELECT " + ("pg_advisory_lock(1)" if db.family == "postgres" else "GET_LOCK('a', 20)")
    pool = db.pool(ping=lock)
    with closing(db.connect()) as in_the_way:
        db.run(in_the_way, lock)
        pool.add()
        pool._advance_clock(61)
        with pytest.raises(PoolTimeout):
            pool.borrow(timeout=0.01)
    with pool.connection() as conn:
        assert (db.value(conn, "SELECT 7"), pool.stats().created) == (7, 1)


@on_sockets
@pytest.mark.parametrize("reset_session", [True, False], ids=["reset", "no_reset"])
def test_a_rollback_over_a_dead_link_is_bounded(db, reset_session):
    with relay_to(db.server.port) as relay:
        pool = db.pool(partial(db.connect, port=relay.port), reset_session=reset_session)
        with pytest.raises(Boom), pool.connection() as conn:
            db.insert(conn, 1)
            pool.configure(check_timeout=0.05)
            relay.lose_connections()
            raise Boom
        pool.configure(check_timeout=5)
        with pool.connection() as conn:
            assert (db.value(conn, "SELECT 7"), pool.stats().destroyed) == (7, 1)


@on("psycopg", "pymysql", direct=True)
def test_a_return_runs_on_its_callers_thread(db):
    threads = []
    pool = db.pool(reset=lambda conn: threads.append(threading.get_ident()))
    pool.release(pool.borrow())
    assert threads == [threading.get_ident()]


@on("psycopg", "psycopg2", direct=True)
def test_closing_a_proxy_over_a_dead_link_is_bounded(db):
    with relay_to(db.server.port) as relay:
        pool = db.pool(partial(db.connect, port=relay.port))
        conn = pool.connect()
        cursor = conn.cursor("named")
        cursor.execute("SELECT 1")
        pool.configure(check_timeout=0.05)
        relay.lose_connections()
        conn.close()
        assert pool.stats().destroyed == 1


@on("psycopg", direct=True)
def test_the_limit_of_a_return_does_not_reach_the_next_loan(db):
    pool = db.pool(ping_timeout=1)  # which a rollback on a busy machine keeps to
    with suppress(Boom), pool.connection() as conn:
        db.insert(conn, 1)
        raise Boom
    with pool.connection() as conn:
        db.run(conn, "SELECT pg_sleep(1.2)")
    assert pool.stats().created == 1


@on_known
@pytest.mark.parametrize(("autocommit", "caught"), [(False, True), (True, False)])
def test_connections_to_a_demoted_primary_are_replaced(db, autocommit, caught):
    pool = db.pool(partial(db.connect, autocommit=autocommit, user="guest"), max_size=3)
    if db.family == "postgres":
        db.admin("GRANT ALL ON items TO guest")
    old = on_each(pool, 3, db.back_end)
    with db.demoted(), suppress(*db.errors), pool.connection() as conn:
        if caught:
            assert db.fails(conn, "INSERT INTO items VALUES (1)")
            conn.rollback()
        else:
            db.run(conn, "INSERT INTO items VALUES (1)")
    assert set(old).isdisjoint(on_each(pool, 3, db.back_end))
    assert db.items() == []


@on_known
def test_a_write_in_a_borrowers_own_read_only_transaction_costs_no_connection(db):
    pool = db.pool(partial(db.connect, autocommit=True))
    with pytest.raises(db.errors, match=r"(?i)read.only"), pool.connection() as conn:
        db.run(conn, "START TRANSACTION READ ONLY")
        db.run(conn, "INSERT INTO items VALUES (1)")
    assert (pool.num_idle, pool.stats().destroyed) == (1, 0)


@on("psycopg", "pymysql", direct=True)
def test_a_stray_write_to_a_replica_costs_only_its_own_connection(db):
    with db.demoted():
        pool = db.pool(partial(db.connect, user="guest"), max_size=3)
        old = on_each(pool, 3, db.back_end)
        with pytest.raises(db.errors, match=r"(?i)read.only"), pool.connection() as conn:
            db.run(conn, "DROP TABLE items")
        assert len(set(old).intersection(on_each(pool, 3, db.back_end))) == 2


@on("postgres", but=["unknown"], direct=True)
@pytest.mark.parametrize("autocommit", [False, True])
def test_a_stale_prepared_plan_fails_at_most_one_loan(db, autocommit):
    connect = partial(db.connect, autocommit=autocommit)
    if db.driver in ("psycopg2", "pg8000"):  # they prepare nothing by themselves
        sql, setup = "EXECUTE everything", "PREPARE everything AS SELECT * FROM items"
    else:
        sql, setup = "SELECT * FROM items", None
    pool = db.pool(connect, max_size=3, setup=setup)
    on_each(pool, 3, lambda conn: [db.run(conn, sql) for _ in range(7)])
    db.admin("ALTER TABLE items ADD COLUMN note text")
    assert failures(db, pool, 3, sql) <= 1


@on_known
def test_at_the_servers_connection_limit_a_borrower_waits_for_a_return(db):
    def borrow():
        with pool.connection() as conn:
            return db.back_end(conn)

    with db.room_for_one():
        pool = db.pool(partial(db.connect, user="guest"), max_size=4)
        with pool.connection() as conn:
            back_end = db.back_end(conn)
            second = spawn(borrow)
            until(lambda: pool.stats().create_failures)
        assert second.result() == back_end


@on_servers
def test_a_wrong_password_fails_at_once_with_the_drivers_error(db):
    attempts = []

    def connect():
        attempts.append(None)
        return db.connect(password="wrong")

    with pytest.raises(db.errors, match=r"password"):
        db.pool(connect).borrow()
    assert len(attempts) == 1
