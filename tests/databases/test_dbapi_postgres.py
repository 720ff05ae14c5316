"""ConnectionPool on PostgreSQL, through psycopg and psycopg2."""

from functools import partial

import psutil
import pytest
from support import Boom, run_python, until

from hotpool import PoolTimeout
from hotpool.dbapi import ConnectionPool, PooledConnection

pytestmark = pytest.mark.once


@pytest.fixture(params=["psycopg", "psycopg2"])
def driver(request):
    return pytest.importorskip(request.param)


@pytest.fixture
def pool(postgres, driver):
    with ConnectionPool(partial(driver.connect, postgres.url), max_size=1) as pool:
        yield pool
        assert pool.num_active == 0


def run(conn, statement):
    with conn.cursor() as cursor:
        cursor.execute(statement)
        return cursor.description and cursor.fetchone()[0]


@pytest.mark.parametrize("autocommit", [False, True])
def test_commit_and_rollback(pool, postgres, autocommit):
    def insert(conn, n):
        if autocommit:
            conn.autocommit = True
            run(conn, "BEGIN")
        run(conn, f"INSERT INTO items VALUES ({n})")

    with pytest.raises(Boom), pool.connection() as conn:
        insert(conn, 1)
        raise Boom
    assert postgres.clients("state") == ["idle"]
    with pool.connection() as conn:
        insert(conn, 2)
    assert (postgres.items(), conn.autocommit, pool.stats().created) == ([2], False, 1)


def test_a_failed_statement_and_a_failed_commit_raise_and_keep_the_connection(
    pool, postgres, driver
):
    with pytest.raises(driver.DataError), pool.connection() as conn:
        run(conn, "SELECT 1 / 0")
    with pytest.raises(driver.IntegrityError), pool.connection() as conn:
        run(conn, "INSERT INTO items VALUES (1), (1)")
        reached_the_commit = True
    assert (reached_the_commit, postgres.clients("state"), pool.num_idle) == (True, ["idle"], 1)


def test_an_aborted_transaction_does_not_pass_for_committed(pool, postgres, driver):
    with (
        pytest.raises(driver.InternalError, match="nothing was committed"),
        pool.connection() as conn,
    ):
        run(conn, "INSERT INTO items VALUES (1)")
        with pytest.raises(driver.DataError):
            run(conn, "SELECT 1 / 0")
    assert (postgres.items(), pool.num_idle) == ([], 1)


def test_a_back_end_that_dies_before_the_commit_fails_it(pool, postgres, driver):
    with pytest.raises(driver.OperationalError), pool.connection() as conn:
        run(conn, "INSERT INTO items VALUES (1)")
        postgres.kill_back_ends()
    with pool.connection() as conn:
        assert run(conn, "SELECT count(*) FROM items") == 0


def test_transaction_settings_are_restored(pool, driver):
    def settings(conn):
        names = "isolation", "read_only", "deferrable"
        return [run(conn, f"SHOW transaction_{name}") for name in names]

    with pool.connection() as conn:
        if driver.__name__ == "psycopg":
            conn.isolation_level = driver.IsolationLevel.SERIALIZABLE
            conn.read_only = conn.deferrable = True
        else:
            conn.set_session("SERIALIZABLE", readonly=True, deferrable=True)
        assert settings(conn) == ["serializable", "on", "on"]
    with pool.connection() as again:
        assert (again, settings(again)) == (conn, ["read committed", "off", "off"])


def test_a_commit_sent_as_sql_does_not_leave_the_next_borrower_in_autocommit(pool, postgres):
    with pool.connection() as conn:
        run(conn, "COMMIT")
    with pytest.raises(Boom), pool.connection() as conn:
        run(conn, "INSERT INTO items VALUES (1)")
        raise Boom
    assert postgres.items() == []


def test_reset_clears_what_sql_has_set(postgres, driver):
    connect = partial(driver.connect, postgres.url)
    with ConnectionPool(connect, reset=lambda conn: run(conn, "RESET ALL"), max_size=1) as pool:
        with pool.connection() as conn:
            run(conn, "SET statement_timeout = '9s'")
        assert postgres.clients("state") == ["idle"]
        with pool.connection() as again:
            assert (again, run(again, "SHOW statement_timeout")) == (conn, "0")


def test_the_ping_keeps_a_live_connection_and_replaces_a_dead_one(pool, postgres):
    pool.add()
    pool._advance_clock(1)
    with pool.connection() as first:
        assert postgres.clients("state || ' ' || left(query, 7)") == ["idle SELECT "]
    assert postgres.kill_back_ends() == 1
    pool._advance_clock(1)
    with pool.connection() as second:
        until(lambda: pool.stats().destroyed)  # beside the borrower
        assert (run(second, "SELECT 2"), bool(first.closed)) == (2, True)


def test_a_frozen_server_times_borrowers_out_and_costs_no_connection(pool, postgres):
    with pool.connection() as conn:
        pass
    pool._advance_clock(1)
    with postgres.frozen():
        for _ in range(2):
            with pytest.raises(PoolTimeout):
                pool.connect(timeout=0.05)
    with pool.connection() as again:
        assert (again, run(again, "SELECT 2")) == (conn, 2)


def test_a_ping_that_timed_out_is_the_cause_of_the_borrowers_time_out(pool, postgres):
    pool.add()
    pool.configure(check_timeout=0.05)
    pool._advance_clock(1)
    with postgres.frozen(), pytest.raises(PoolTimeout, match="1 being created") as caught:
        pool.connect(timeout=1)
    assert "did not answer within 0.05" in str(caught.value.__cause__)


def test_a_stopped_server_gives_the_drivers_error(pool, postgres, driver):
    with postgres.stopped(), pytest.raises(driver.OperationalError, match="refused"):
        pool.connect()
    pool.connect().close()


def test_a_proxy_closes_its_server_side_cursors(pool, postgres):
    with pool.connect() as conn:
        cursor = conn.cursor("held", withhold=True)
        cursor.execute("SELECT generate_series(1, 3)")
    with pool.connection() as conn:
        assert (cursor.closed, run(conn, "SELECT count(*) FROM pg_cursors")) == (True, 0)


@pytest.mark.parametrize("driver", ["psycopg"], indirect=True)
def test_psycopg_takes_the_proxy_for_its_own_connection(pool, driver):
    with pool.connect() as conn:
        assert driver.types.TypeInfo.fetch(conn, "int4").oid == 23
    assert isinstance(conn, PooledConnection)


def test_a_forked_child_leaves_the_parents_connections_alone(postgres, driver):
    output = run_python(f"""
        import os, sys, warnings, {driver.__name__} as driver
        from hotpool.dbapi import ConnectionPool

        warnings.simplefilter("ignore")
        pool = ConnectionPool(lambda: driver.connect({postgres.url!r}), max_size=3)
        pool.add(3)
        proxy = pool.connect()
        cursor = proxy.cursor("open")
        cursor.execute("SELECT 7")
        with pool.connection() as conn:
            conn.cursor().execute("INSERT INTO items VALUES (1)")
            child = os.fork()
            if child:
                assert os.waitpid(child, 0)[1] == 0
                conn.rollback()
        if not child:
            proxy.close()
            with pool, pool.connection() as conn:
                conn.cursor().execute("INSERT INTO items VALUES (2)")
            sys.exit()
        print(cursor.fetchone())
        for conn in pool.borrow(), pool.borrow():
            conn.cursor().execute("SELECT 1")
        print(pool.stats().created)
    """)
    assert (output, postgres.items()) == ("(7,)\n3\n", [2])


def test_a_timeout_holds_under_gevent(postgres):
    pytest.importorskip("gevent")
    output = run_python(f"""
        from gevent import monkey
        monkey.patch_all()
        import gevent, psycopg
        from hotpool.dbapi import ConnectionPool

        def ping(conn):
            conn.execute("SELECT pg_sleep(%s)", [60 if conn in slow else 0])

        slow = []
        connect = lambda: psycopg.connect({postgres.url!r})
        with ConnectionPool(connect, ping=ping, ping_timeout=0.1, validate_after=60) as pool:
            with pool.connection() as conn:
                slow.append(conn)
            pool._advance_clock(61)
            __import__("logging").disable()
            with pool.connection() as again:
                print(again is conn)
            while not conn.closed:
                gevent.sleep(0.001)
    """)
    assert output == "False\n"


@pytest.mark.parametrize("driver", ["psycopg"], indirect=True)
def test_a_prepared_transaction_is_not_handed_to_the_next_borrower(pool, postgres):
    with pool.connection() as conn:
        conn.tpc_begin("order")
        run(conn, "INSERT INTO items VALUES (1)")
        conn.tpc_prepare()
    with pool.connection() as again:
        again.tpc_commit("order")
    assert (conn.closed, postgres.items()) == (True, [1])


def test_pings_leak_no_sockets(pool):
    def ping():
        pool._advance_clock(1)
        pool.release(pool.borrow())

    pool.add()
    ping()
    before = psutil.Process().num_fds()
    for _ in range(20):
        ping()
    until(lambda: psutil.Process().num_fds() <= before)  # another thread may have a file open
