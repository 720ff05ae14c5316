"""What a PostgreSQL session can hold, and that none of it reaches the next borrower."""

from functools import partial

import pytest
from support import Boom, spawn
from targets import on

from hotpool import PoolError

everywhere = on("postgres", but=["unknown"])
directly = on("postgres", but=["unknown"], direct=True)

CHANGES = [
    "SET search_path = pg_catalog",
    "SET app.tenant = 'alice'",
    "SET default_transaction_isolation = serializable",
    "SET TIME ZONE 'Asia/Tokyo'",
    "CREATE TEMPORARY TABLE scratch (n serial)",
    "SELECT pg_advisory_lock(1)",
    "LISTEN news",
    "DECLARE held CURSOR WITH HOLD FOR SELECT 1",
    "PREPARE mine AS SELECT 1",
    "SET SESSION AUTHORIZATION pg_monitor",
    "SET ROLE pg_read_all_stats",
]
STATE = """
    SELECT session_user::text, current_user::text, current_setting('search_path'),
        coalesce(current_setting('app.tenant', true), ''), current_setting('TimeZone'),
        current_setting('transaction_isolation'), to_regclass('pg_temp.scratch')::text,
        (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()),
        (SELECT count(*) FROM pg_listening_channels()),
        (SELECT count(*) FROM pg_cursors WHERE is_holdable),
        (SELECT count(*) FROM pg_prepared_statements WHERE from_sql)
"""


def read(db, pool, sql):
    with pool.connection() as conn:
        return db.run(conn, sql)[0]


@everywhere
def test_no_session_state_outlives_its_block(db):
    pool = db.pool()
    with pool.connection() as conn:
        [first] = db.run(conn, STATE)
        for sql in CHANGES:
            db.run(conn, sql)
        [changed] = db.run(conn, STATE)
    # The isolation level and LISTEN wait for the commit.
    assert sum(old == new for old, new in zip(first, changed, strict=True)) == 2
    assert (read(db, pool, STATE), pool.stats().created) == (first, 1)


@on("postgres", but=["unknown", "transaction"])
@pytest.mark.parametrize("autocommit", [False, True])
def test_nor_does_state_set_in_autocommit(db, autocommit):
    pool = db.pool(partial(db.connect, autocommit=autocommit))
    first = read(db, pool, STATE)
    with pool.connection() as conn:
        conn.autocommit = True
        for sql in CHANGES:
            db.run(conn, sql)
        conn.autocommit = autocommit
    assert (read(db, pool, STATE), pool.stats().created) == (first, 1)


@everywhere
def test_what_a_rollback_does_not_undo_is_reset(db):
    db.admin("DROP SEQUENCE IF EXISTS numbers; CREATE SEQUENCE numbers")
    pool = db.pool()
    first = read(db, pool, STATE)
    with pytest.raises(db.DatabaseError, match="zero"), pool.connection() as conn:
        for sql in *CHANGES[:-2], "SELECT nextval('public.numbers')", "SELECT 1 / 0":
            db.run(conn, sql)
    assert read(db, pool, STATE) == first
    with pytest.raises(db.DatabaseError, match="not yet defined"):
        read(db, pool, "SELECT lastval()")
    assert pool.stats().created == 1


@directly
def test_the_role_and_settings_that_connect_chose_are_restored(db):
    connect = db.connect_and_run(
        "SET log_min_duration_statement = '1min'",  # only a superuser may
        """SET search_path = "it's \\ é", public""",
        "SET ROLE pg_monitor",
    )
    sql = "SELECT current_user::text, current_setting('search_path'), "
    sql += "current_setting('log_min_duration_statement')"
    pool = db.pool(connect)
    for _ in range(2):
        with pool.connection() as conn:
            assert db.run(conn, sql) == [("pg_monitor", """"it's \\ é", public""", "1min")]
            db.run(conn, "RESET ROLE; RESET ALL; SET client_encoding = latin1")
    assert pool.stats().created == 1


@on("psycopg", "psycopg2", direct=True)
def test_start_up_options_outlast_the_reset(db):
    pool = db.pool(partial(db.connect, options="-c role=pg_monitor -c app.tenant=a"))
    for _ in range(2):
        with pool.connection() as conn:
            found = db.run(conn, "SELECT current_user::text, current_setting('app.tenant')")
            assert found == [("pg_monitor", "a")]
            db.run(conn, "SET ROLE NONE; SET app.tenant = b")


@directly
@pytest.mark.parametrize("sql", CHANGES[4:9])
def test_what_cannot_be_restored_is_refused_and_works_as_setup(db, sql):
    with pytest.raises(PoolError, match=r"connect left .* setup=.* reset_session=False"):
        db.pool(db.connect_and_run(sql)).borrow()
    pool = db.pool(setup=sql)
    assert read(db, pool, STATE) == read(db, pool, STATE)
    assert (any(read(db, pool, STATE)[6:]), pool.stats().created) == (True, 1)


@on("postgres", but=["unknown", "asyncpg"], direct=True)
@pytest.mark.parametrize("sql", ["DISCARD ALL", "RESET ALL"])
def test_a_reset_of_the_users_keeps_the_connection_and_its_starting_state(db, sql):
    pool = db.pool(
        db.connect_and_run(
            "SET TIME ZONE 'Asia/Tokyo'", "SET log_temp_files = 9", "SET ROLE pg_monitor"
        ),
        setup="SET app.tenant = 'none'; CREATE TEMPORARY TABLE scratch (n integer)",
        reset=lambda conn: db.run(conn, sql),
    )
    states = {read(db, pool, STATE) for _ in range(8)}  # enough for psycopg to prepare it
    assert [state[3:5] for state in states] == [("none", "Asia/Tokyo")]
    with pool.connection() as conn:
        assert (conn.autocommit, db.value(conn, "SELECT user::text")) == (False, "pg_monitor")
    assert pool.stats().created == 1


@everywhere
def test_a_failed_reset_is_not_a_failed_commit(db, caplog):
    pool = db.pool(setup="SELECT 1 / (1 - count(*)) FROM items")
    with pool.connection() as conn:
        db.insert(conn, 1)
    assert (db.items(), pool.num_idle, "SQLSTATE 22012" in caplog.text) == ([1], 0, True)


@everywhere
def test_a_failed_commit_is_not_a_failed_reset(db):
    db.admin("ALTER TABLE items ADD m integer UNIQUE DEFERRABLE INITIALLY DEFERRED")
    pool = db.pool()
    with pytest.raises(db.DatabaseError, match="duplicate"), pool.connection() as conn:
        db.run(conn, "SELECT pg_advisory_xact_lock(1); INSERT INTO items VALUES (1, 0), (2, 0)")
    assert (db.items(), pool.num_idle) == ([], 1)


@directly
def test_a_commit_that_never_ran_is_not_a_failed_reset(db):
    pool = db.pool(setup=r"SELECT 'a\'")  # which the borrower's setting makes a syntax error
    try:
        with pool.connection() as conn:
            db.insert(conn, 1)
            db.run(conn, "SET standard_conforming_strings = off")
    except db.DatabaseError:
        assert db.items() == []
    else:
        assert db.items() == [1]


@directly
def test_a_server_that_refuses_part_of_the_reset_gets_the_rest(db):
    function = "EXECUTE ON FUNCTION pg_advisory_unlock_all()"
    db.admin(f"REVOKE {function} FROM PUBLIC")
    try:
        pool = db.pool(partial(db.connect, user="guest"))
        first = read(db, pool, STATE)
        read(db, pool, "SELECT set_config('app.tenant', 'alice', false)")
        assert (read(db, pool, STATE), pool.stats().created) == (first, 1)
        pool.close()
    finally:
        db.admin(f"GRANT {function} TO PUBLIC")


@on("psycopg2", direct=True)
@pytest.mark.parametrize("autocommit", [False, True])
@pytest.mark.parametrize("toggles", [1, 2])
def test_a_read_only_pool_stays_so_after_autocommit_is_toggled(db, autocommit, toggles):
    def connect():
        conn = db.connect()
        conn.set_session("SERIALIZABLE", readonly=True, autocommit=autocommit)
        return conn

    sql = "SELECT current_setting('transaction_read_only'), "
    sql += "current_setting('transaction_isolation')"
    pool = db.pool(connect)
    with pool.connection() as conn:
        for _ in range(toggles):
            conn.autocommit = not conn.autocommit
    assert (read(db, pool, sql), conn.autocommit) == (("on", "serializable"), autocommit)
    assert pool.stats().created == 1


@on("postgres", but=["unknown", "async"], direct=True)
def test_notices_and_notifications_stay_with_their_borrower(db):
    pool = db.pool()
    with pool.connection() as conn:
        db.run(conn, "LISTEN news")
        conn.commit()
        db.admin("NOTIFY news, 'for alice'")
        db.run(conn, "DO $$ BEGIN RAISE NOTICE 'for alice'; END $$")
    with pool.connection() as conn:
        db.run(conn, "SELECT 1")
        conn.commit()
        if db.driver == "psycopg":
            found = [*conn.notifies(timeout=0)]
        else:
            found = [*conn.notices, *getattr(conn, "notifies", getattr(conn, "notifications", ()))]
    assert (found, pool.stats().created) == ([], 1)


@on("postgres", but=["unknown", "asyncpg"], direct=True)
def test_type_converters_stay_with_their_borrower(db):
    def convert(conn, word):
        if db.driver == "pg8000":
            conn.register_in_adapter(23, lambda text: word)
        elif db.driver == "psycopg2":
            extensions = db.module.extensions
            extensions.register_type(extensions.new_type((23,), "X", lambda *_: word), conn)
        else:
            loader = type("Loader", (db.module.adapt.Loader,), {"load": lambda *_: word})
            conn.adapters.register_loader("int4", loader)
        return conn

    pool = db.pool(lambda: convert(db.connect(), "pool's"))
    for runs_a_query in True, False, True:
        with pool.connection() as conn:
            convert(conn, "borrower's")
            if runs_a_query:
                assert db.value(conn, "SELECT 1") == "borrower's"
        assert read(db, pool, "SELECT 1") == ("pool's",)
    pool._advance_clock(61)
    assert (read(db, pool, "SELECT 1"), pool.stats().created) == (("pool's",), 1)


@on("psycopg", direct=True)
def test_psycopgs_handlers_stay_with_their_borrower(db):
    def connect():
        conn = db.connect()
        conn.add_notice_handler(lambda notice: heard.append("pool"))
        return conn

    heard = []
    pool = db.pool(connect)
    with pool.connection() as conn:
        conn.add_notice_handler(lambda notice: heard.append("alice"))
        conn.add_notify_handler(lambda notify: heard.append("alice"))
    with pool.connection() as conn:
        conn.execute("LISTEN news; NOTIFY news; DO $$ BEGIN RAISE NOTICE 'bob'; END $$")
        conn.commit()
    assert (heard, pool.stats().created) == (["pool"], 1)


@on("psycopg", direct=True)
def test_psycopgs_options_are_restored_after_a_loan_that_ran_nothing(db):
    pool = db.pool()
    for name, value in ("read_only", True), ("prepare_threshold", 0), ("prepared_max", None):
        with pool.connection() as conn:
            before = getattr(conn, name)
            setattr(conn, name, value)
        assert getattr(conn, name) == before != value


@on("psycopg", direct=True)
def test_psycopgs_prepared_statements_outlast_a_reset_and_a_ping(db):
    pool = db.pool()
    for _ in range(2):
        with pool.connection() as conn:
            conn.execute("SELECT 1", prepare=True)
            names = db.run(conn, "SELECT name FROM pg_prepared_statements")
        pool._advance_clock(61)
    assert names == [("_pg3_0",)]


@on("psycopg", direct=True)
def test_a_statement_planned_for_a_table_that_was_rolled_back_is_dropped(db):
    pool = db.pool()
    for kind in "integer", "text":
        with pytest.raises(Boom), pool.connection() as conn:
            conn.execute(f"CREATE TABLE brief (n {kind})")
            conn.execute("SELECT * FROM brief", prepare=True)
            raise Boom
    assert pool.stats().created == 1


@on("psycopg", direct=True)
@pytest.mark.parametrize("way", ["block", "release", "close"])
def test_an_unfinished_stream_does_not_hang_the_return(db, way):
    def start(conn):
        rows = conn.cursor().stream("SELECT generate_series(1, 5)")
        next(rows)
        return rows

    def loan():
        if way == "block":
            with pytest.raises(PoolError, match="nothing was committed"), pool.connection() as conn:
                rows = start(conn)
        elif way == "release":
            rows = start(conn := pool.borrow())
            pool.release(conn)
        else:
            named.append((conn := pool.connect()).cursor("named"))
            named[0].execute("SELECT 1")
            rows = start(conn)
            conn.close()
        return rows

    named = []
    pool = db.pool()
    rows = spawn(loan).result()
    assert (pool.num_active, read(db, pool, "SELECT 7")) == (0, (7,))
    for opened in rows, *named:
        opened.close()


@on("psycopg", direct=True)
def test_a_detached_connection_is_an_ordinary_one_again(db):
    pool = db.pool()
    pool.detach(conn := pool.borrow())
    with conn:
        db.insert(conn, 1)
    assert (conn.closed, db.items()) == (True, [1])
