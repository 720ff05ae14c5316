"""What a MariaDB session can hold, and that none of it reaches the next borrower."""

import importlib.util
import subprocess
import sys
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import pytest
from postgres_server import missing
from support import Boom, spawn, until
from targets import on

from hotpool import PoolError

everywhere = on("mysql")

CHANGES = [
    "USE other",
    "SET @tenant = 'alice'",
    "SET foreign_key_checks = 0",
    "SET sql_mode = 'ANSI'",
    "SET NAMES latin2",
    "SET time_zone = '+09:00'",
    "SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE",
    "SELECT GET_LOCK('mine', 0)",
    "SET ROLE clerk",
]
STATE = """
    SELECT DATABASE(), @tenant, @@foreign_key_checks, @@sql_mode, @@character_set_client,
        @@time_zone, @@tx_isolation, IS_FREE_LOCK('mine'), CURRENT_ROLE()
"""


def read(db, pool, sql):
    with pool.connection() as conn:
        return db.run(conn, sql)[0]


@everywhere
@pytest.mark.parametrize("raises", [False, True])
def test_no_session_state_outlives_its_block(db, raises):
    pool = db.pool()
    with suppress(Boom), pool.connection() as conn:
        [first] = db.run(conn, STATE)
        for sql in *CHANGES, "PREPARE mine FROM 'SELECT 1'":
            db.run(conn, sql)
        [changed] = db.run(conn, STATE)
        db.run(conn, "LOCK TABLES test.items WRITE")
        if raises:
            raise Boom
    assert all(old != new for old, new in zip(first, changed, strict=True))
    assert (db.items(), read(db, pool, STATE)) == ([], first)
    with pool.connection() as conn:
        assert db.fails(conn, "EXECUTE mine")
    assert pool.stats().created == 1


@everywhere
def test_what_connect_chose_is_restored(db):
    changes = [sql for sql in CHANGES if "@" not in sql and "LOCK" not in sql]
    connect = db.connect_and_run(*changes, "SET long_query_time = 1.5")
    with closing(connect()) as conn:
        [wanted] = db.run(conn, f"{STATE}, @@long_query_time")
    pool = db.pool(connect)
    for _ in range(2):
        with pool.connection() as conn:
            assert db.run(conn, f"{STATE}, @@long_query_time") == [wanted]
            for sql in "USE test", "SET ROLE NONE", "SET NAMES utf8mb4, sql_mode = ''":
                db.run(conn, sql)
    assert pool.stats().created == 1


@everywhere
def test_text_survives_a_reset_and_a_change_of_character_set(db):
    pool = db.pool(partial(db.connect, charset="utf8mb4"))
    sql = "SELECT 'é🍵', CHAR_LENGTH('é🍵')"
    assert read(db, pool, sql) == ("é🍵", 2)
    with pool.connection() as conn:
        names = "set_charset_collation", "set_character_set", "set_charset"
        next(getattr(conn, name) for name in names if hasattr(conn, name))("latin1")
    assert read(db, pool, sql) == ("é🍵", 2)


@everywhere
def test_a_pool_with_no_database_does_not_pass_on_a_borrowers(db):
    pool = db.pool(partial(db.connect, database=""))
    with pool.connection() as conn:
        db.run(conn, "USE other")
    assert read(db, pool, "SELECT DATABASE()") == (None,)


@everywhere
@pytest.mark.parametrize(
    ("sql", "check"),
    [
        ("SET @tenant = 'a;b'", "SELECT @tenant = 'a;b'"),
        ("CREATE TEMPORARY TABLE scratch SELECT 1", "SELECT * FROM scratch"),
        ("PREPARE mine FROM 'SELECT 1'", "EXECUTE mine"),
        ("SELECT GET_LOCK('mine', 5)", "SELECT IS_USED_LOCK('mine') = CONNECTION_ID()"),
    ],
)
def test_what_cannot_be_restored_is_refused_and_works_as_setup(db, sql, check):
    with pytest.raises(PoolError, match=r"connect left .* setup=.* reset_session=False"):
        db.pool(db.connect_and_run(sql)).borrow()
    pool = db.pool(setup=sql)
    assert [read(db, pool, check) for _ in range(2)] == [(1,), (1,)]


@on("pymysql", "mysqlclient")
def test_rows_as_dictionaries_can_be_the_pools_or_a_borrowers(db):
    cursors = importlib.import_module(f"{db.module.__name__}.cursors")
    pool = db.pool(partial(db.connect, cursorclass=cursors.DictCursor))
    for _ in range(2):
        with pool.connection() as conn, conn.cursor() as cursor:
            cursor.execute("SELECT 1 AS n")
            assert cursor.fetchone() == {"n": 1}
            conn.cursorclass = cursors.Cursor
        pool._advance_clock(61)
    assert pool.stats().created == 1


@everywhere
@pytest.mark.parametrize("reset_session", [True, False])
@pytest.mark.filterwarnings("ignore:Previous unbuffered")
def test_a_half_read_result_does_not_reach_the_next_borrower(db, reset_session):
    pool = db.pool(reset_session=reset_session)
    conn = pool.borrow()
    if db.driver.startswith("connector"):
        cursor = conn.cursor()
    else:
        cursor = conn.cursor(importlib.import_module(f"{db.module.__name__}.cursors").SSCursor)
    cursor.execute("SELECT seq FROM seq_1_to_1000")
    cursor.fetchone()
    pool.release(conn)
    assert read(db, pool, "SELECT 7") == (7,)


@everywhere
@pytest.mark.parametrize("autocommit", [False, True])
@pytest.mark.parametrize("starts_again", [False, True])
def test_a_block_that_caught_a_deadlock_raises_unless_it_starts_again(db, autocommit, starts_again):
    def lock(conn, n):
        db.run(conn, f"SELECT n FROM items WHERE n = {n} FOR UPDATE")

    def block():
        with pool.connection() as conn, closing(db.connect()) as rival:
            if autocommit:
                db.run(conn, "BEGIN")
            db.insert(conn, 3)
            lock(conn, 1)
            db.run(rival, "INSERT INTO items SELECT seq FROM seq_10_to_99")  # so that it wins
            lock(rival, 2)
            waiting = spawn(lock, rival, 1)
            until(
                lambda: db.admin(
                    "SELECT 1 FROM information_schema.processlist "
                    "WHERE info LIKE 'SELECT n FROM items WHERE n = 1 %'"
                )
            )
            with pytest.raises(db.errors, match="Deadlock"):
                lock(conn, 2)
            waiting.result()
            rival.rollback()
            if starts_again:
                conn.rollback()
            db.insert(conn, 4)

    db.admin("INSERT INTO items VALUES (1), (2)")
    pool = db.pool(partial(db.connect, autocommit=autocommit))
    if starts_again:
        block()
    else:
        with pytest.raises(PoolError, match="deadlock"):
            block()
    assert db.items() == ([1, 2, 4] if starts_again or autocommit else [1, 2])


@pytest.mark.once
@pytest.mark.timeout(300)
def test_mysql_connectors_c_extension():
    """In a process of its own, since its OpenSSL may have to be loaded before the system's."""
    if importlib.util.find_spec("_mysql_connector") is None:
        missing("needs mysql-connector-python")
    source = "import _mysql_connector, pytest; raise SystemExit(pytest.main())"
    arguments = [Path(__file__).parent, "-q", "-p", "no:cacheprovider", "-k", "connector_c"]
    done = subprocess.run(
        [sys.executable, "-c", source, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
