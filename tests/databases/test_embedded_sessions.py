"""The sessions of SQLite and DuckDB, which have no reset of their own."""

import sqlite3
import sys
from contextlib import closing
from functools import partial

import pytest
from support import Boom
from targets import on

from hotpool import PoolError
from hotpool.dbapi._drivers import sqlite as sqlite_driver

on_sqlite = on("sqlite3")


def read(db, pool, sql):
    with pool.connection() as conn:
        return db.run(conn, sql)


@on("sqlite")
@pytest.mark.parametrize("journal", ["wal", "delete"])
@pytest.mark.parametrize("reset_session", [True, False])
@pytest.mark.parametrize("cursors_are_listed", [True, False])
def test_a_half_read_cursor_keeps_no_snapshot_and_no_lock(
    db, monkeypatch, journal, reset_session, cursors_are_listed
):
    if not cursors_are_listed:
        monkeypatch.setattr(sqlite_driver, "_weak_lists", lambda conn: [])
    db.admin(f"PRAGMA journal_mode = {journal}")
    db.admin("INSERT INTO items VALUES (1), (2), (3)")
    pool = db.pool(reset_session=reset_session)
    with pool.connection() as conn:
        cursor = conn.execute("SELECT * FROM items")
        cursor.fetchone()
    with closing(db.connect(autocommit=True, timeout=0)) as writer:
        writer.execute("INSERT INTO items VALUES (4)")
    assert (read(db, pool, "SELECT count(*) FROM items"), pool.stats().created) == ([(4,)], 1)


@on_sqlite
def test_an_open_blob_keeps_no_lock(db):
    db.admin("CREATE TABLE files AS SELECT zeroblob(9) AS data")
    with db.pool().connection() as conn:
        blob = conn.blobopen("files", "data", 1, readonly=True)
    with closing(db.connect(timeout=0)) as writer:
        writer.execute("BEGIN EXCLUSIVE")
    with pytest.raises(sqlite3.ProgrammingError, match="closed"):
        blob.read()


@on("sqlite")
@pytest.mark.parametrize(
    ("change", "query", "created"),
    [
        ("PRAGMA foreign_keys = ON", "PRAGMA foreign_keys", 1),
        ("PRAGMA query_only = ON", "PRAGMA query_only", 1),
        ("PRAGMA busy_timeout = 1", "PRAGMA busy_timeout", 1),
        ("PRAGMA synchronous = OFF", "PRAGMA synchronous", 1),
        ("""ATTACH ':memory:' AS "a""b" """, "SELECT max(seq) > 1 FROM pragma_database_list", 1),
        ("CREATE TEMP VIEW v AS SELECT 1", "SELECT * FROM sqlite_temp_master", 1),
        (
            "CREATE TEMP TRIGGER spy AFTER INSERT ON items BEGIN SELECT 1; END",
            "SELECT * FROM sqlite_temp_master",
            1,
        ),
        ("PRAGMA case_sensitive_like = ON", "SELECT 'a' LIKE 'A'", 2),
        ("PRAGMA journal_mode = OFF", "PRAGMA journal_mode", 2),
        ("PRAGMA locking_mode = EXCLUSIVE", "PRAGMA locking_mode", 2),
    ],
)
def test_what_sql_changes_in_sqlite_is_undone(db, change, query, created):
    pool = db.pool()
    with pool.connection() as conn:
        first = db.run(conn, query)
        db.run(conn, change)
        assert db.run(conn, query) != first
    assert (read(db, pool, query), pool.stats().created) == (first, created)


@on_sqlite
@pytest.mark.parametrize(
    "change",
    [
        lambda conn, spy: conn.set_trace_callback(spy),
        lambda conn, spy: conn.set_authorizer(spy),
        lambda conn, spy: conn.set_progress_handler(spy, 1),
        lambda conn, spy: conn.create_function("lower", 1, spy),
        lambda conn, spy: conn.create_collation("mine", spy),
        lambda conn, spy: conn.setlimit(sqlite3.SQLITE_LIMIT_COLUMN, 1),
    ],
)
def test_a_borrowers_callbacks_and_limits_go_and_those_of_connect_stay(db, change):
    def connect():
        conn = db.connect()
        conn.set_trace_callback(traced.append)
        conn.create_function("seven", 0, lambda: 7)
        return conn

    traced, spied = [], []
    pool = db.pool(connect)
    assert (read(db, pool, "SELECT seven()"), pool.num_idle) == ([(7,)], 1)
    with pool.connection() as conn:
        change(conn, lambda *arguments: spied.append(arguments) or 0)
    sql = "SELECT seven(), lower('A')"
    with pool.connection() as conn:
        assert (db.run(conn, sql), traced[-1], spied) == ([(7, "a")], sql, [])
        assert db.fails(conn, "SELECT 'a' < 'b' COLLATE mine")


@on_sqlite
@pytest.mark.parametrize("where", ["temp", "extra"])
def test_the_rows_of_a_private_table_from_setup_stay_with_their_borrower(db, where):
    setup = "ATTACH ':memory:' AS extra; " * (where == "extra")
    pool = db.pool(setup=f"{setup}CREATE TABLE {where}.scratch (n)")
    read(db, pool, "INSERT INTO scratch VALUES (1)")
    assert read(db, pool, "SELECT * FROM scratch") == []


@on_sqlite
def test_a_return_does_not_wait_for_another_connections_lock(db):
    pool = db.pool(partial(db.connect, timeout=0))
    with closing(db.connect()) as writer, pool.connection():
        writer.execute("BEGIN EXCLUSIVE")
    assert pool.num_idle == 1


@on_sqlite
@pytest.mark.skipif(sys.version_info < (3, 12), reason="needs sqlite3's autocommit")
def test_a_late_write_is_found_though_a_transaction_is_always_open(db):
    def connect():
        conn = db.connect()
        conn.autocommit = False
        return conn

    pool = db.pool(connect)
    with pool.connection() as kept:
        db.insert(kept, 1)
    db.insert(kept, 2)
    read(db, pool, "INSERT INTO items VALUES (3)")
    assert db.items() == [1, 3]


@on_sqlite
@pytest.mark.parametrize(
    "name", [":memory:", "", "file:shared?mode=memory&cache=shared", "file:/shared?vfs=memdb"]
)
def test_an_sqlite_database_that_would_be_lost_is_refused(db, name):
    pool = db.pool(partial(sqlite3.connect, name, uri=True, check_same_thread=False))
    with pytest.raises(PoolError, match=r"in-memory .* Use a file"):
        pool.borrow()


@on_sqlite
def test_an_authorizer_that_forbids_the_reset_is_named(db):
    def connect():
        conn = db.connect()
        conn.set_authorizer(lambda action, *_: int(action == sqlite3.SQLITE_PRAGMA))
        return conn

    with pytest.raises(PoolError, match=r"authorizer.* reset_session=False"):
        db.pool(connect).borrow()
    assert read(db, db.pool(connect, reset_session=False), "SELECT 7") == [(7,)]


@on("duckdb")
def test_duckdb_commits_each_statement_outside_a_transaction(db):
    pool = db.pool()
    with pytest.raises(Boom), pool.connection() as conn:
        db.run(conn, "INSERT INTO items VALUES (1)")
        db.insert(conn, 2)
        raise Boom
    assert (db.items(), pool.num_idle) == ([1], 1)


@on("duckdb")
@pytest.mark.parametrize(
    ("change", "use"),
    [
        ("CREATE TEMP MACRO mine() AS 1", "SELECT mine()"),
        ("CREATE TEMP VIEW mine AS SELECT 1", "FROM mine"),
        ("CREATE TEMP SEQUENCE mine", "SELECT nextval('mine')"),
        ("PREPARE mine AS SELECT 1", "EXECUTE mine"),
        ("CREATE SCHEMA s; CREATE TABLE s.mine (n integer); USE s", "FROM mine"),
    ],
)
def test_no_duckdb_session_state_outlives_its_block(db, change, use):
    pool = db.pool()
    with pool.connection() as conn:
        db.run(conn, change)
        db.run(conn, use)
    with pool.connection() as conn:
        assert db.fails(conn, use)


@on("duckdb")
@pytest.mark.parametrize("reset_session", [True, False])
def test_duckdbs_unread_rows_stay_with_their_borrower(db, reset_session):
    pool = db.pool(reset_session=reset_session)
    pool.release(pool.borrow().execute("SELECT 'secret'"))
    with pool.connection() as conn:
        try:
            found = conn.fetchall()
        except db.errors:
            found = []
        assert ("secret",) not in found


@on("duckdb")
def test_duckdb_in_memory_is_pooled_only_if_connections_share_it(db):
    with pytest.raises(PoolError, match="separate database"):
        db.pool(db.module.connect).borrow()
    with db.module.connect() as root:
        pool = db.pool(root.cursor, max_size=2)
        read(db, pool, "CREATE TABLE shared AS SELECT 7")
        pool.clear()
        with pool.connection() as one, pool.connection() as two:
            assert db.run(one, "FROM shared") == db.run(two, "FROM shared") == [(7,)]
