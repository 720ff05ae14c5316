"""A cursor that outlives its loan cannot reach the next one."""

import sys
from contextlib import closing

import pytest
from targets import on

SERIES = "SELECT generate_series(1, 3)"
CUT_OFF = ("psycopg", "psycopg_async", "pg8000", "mysql")
SQLITE_WITH_A_LIST_OF_CURSORS = ("sqlite3",) if sys.version_info < (3, 15) else ()
with_psycopg = on("psycopg", "psycopg_async", direct=True)


@on(*CUT_OFF, *SQLITE_WITH_A_LIST_OF_CURSORS, direct=True)
@pytest.mark.parametrize("reset_session", [True, False])
def test_a_kept_cursor_cannot_write_in_the_next_loan(db, reset_session):
    pool = db.pool(reset_session=reset_session)
    with pool.connection() as conn:
        kept = conn.cursor()
    with pool.connection() as conn:
        db.insert(conn, 1)
        with pytest.raises(db.errors, match="closed"):
            kept.execute("INSERT INTO items VALUES (2)")
        with pytest.raises(db.errors, match="closed"):
            kept.executemany("DELETE FROM items WHERE n = 1", [(), ()])
    assert (db.items(), pool.stats().created) == ([1], 1)


@on(*CUT_OFF, direct=True)
def test_rows_that_have_arrived_can_still_be_read(db):
    with db.pool().connection() as conn:
        kept = conn.cursor(buffered=True) if "connector" in db.driver else conn.cursor()
        kept.execute("SELECT 7 AS n")
    assert (kept.description[0][0], kept.rowcount) == ("n", 1)
    assert [tuple(row) for row in kept.fetchall()] == [(7,)]
    kept.close()


@with_psycopg
def test_whatever_needs_the_connection_says_that_it_has_gone_back(db):
    with db.pool().connection() as conn:
        kept = conn.cursor()
    with pytest.raises(db.errors, match="gone back to the pool"):
        _ = kept.connection.info


@with_psycopg
@pytest.mark.parametrize("withhold", [False, True])
def test_a_named_cursor_that_is_closed_late_leaves_the_next_transaction_alone(db, withhold):
    pool = db.pool()
    with pool.connection() as conn:
        late = conn.cursor("rows", withhold=withhold)
        late.execute(SERIES)
    with pool.connection() as conn:
        db.insert(conn, 1)
        late.close()
    assert (db.items(), late.closed, pool.stats().created) == ([1], True, 1)


@with_psycopg
def test_a_named_cursor_cannot_take_the_rows_of_its_namesake(db):
    pool = db.pool()
    with pool.connection() as conn:
        late = conn.cursor("rows")
        late.execute(SERIES)
    with pool.connection() as conn, closing(conn.cursor("rows")) as own:
        own.execute(SERIES)
        for use in late.fetchone, lambda: late.scroll(1), lambda: late.execute(SERIES):
            with pytest.raises(db.module.InterfaceError, match="closed"):
                use()
        late.close()
        assert own.fetchall() == [(1,), (2,), (3,)]


@on("mysql")
def test_a_late_close_discards_no_result_of_the_next_borrower(db):
    db.admin("CREATE OR REPLACE PROCEDURE two_results() BEGIN SELECT 1; SELECT 2; END")
    pool = db.pool()
    with pool.connection() as conn:
        late = conn.cursor()
    with pool.connection() as conn, closing(conn.cursor()) as own:
        own.execute("CALL two_results()")
        assert list(own.fetchall()) == [(1,)]
        late.close()
        assert own.nextset()
        assert list(own.fetchall()) == [(2,)]
        own.nextset()  # the call's own status


@on("connector", "connector_c")
@pytest.mark.parametrize("reset_session", [True, False])
def test_a_prepared_cursor_is_cut_off_and_can_be_closed_late(db, reset_session):
    pool = db.pool(reset_session=reset_session)
    with pool.connection() as conn:
        late = conn.cursor(prepared=True)
        late.execute("INSERT INTO items VALUES (%s)", (1,))
    with pool.connection() as conn:
        db.insert(conn, 2)
        with pytest.raises(db.errors, match="gone back to the pool"):
            late.execute("INSERT INTO items VALUES (%s)", (3,))
        late.close()
    assert (db.items(), pool.stats().created) == ([1, 2], 1)


@on("asyncmy")
def test_a_long_loan_does_not_pile_up_cursors_that_take_no_weak_reference(db):
    with db.pool().connection() as conn:
        kept = conn.cursor()
        before = sys.getrefcount(conn.real)  # each cursor holds one
        for _ in range(100):
            conn.cursor()
        assert sys.getrefcount(conn.real) < before + 10
    assert kept.connection is None


@on("psycopg", "psycopg2", direct=True)
def test_a_proxy_commits_although_a_named_cursor_of_an_earlier_transaction_is_open(db):
    with db.pool().connect() as conn:
        kept = conn.cursor("rows")
        kept.execute(SERIES)
        conn.commit()
        db.insert(conn, 1)
    assert db.items() == [1]


@on("psycopg", "pymysql", direct=True)
def test_a_detached_connection_keeps_its_cursors(db):
    pool = db.pool()
    conn = pool.borrow()
    before = conn.cursor()
    pool.detach(conn)
    with closing(conn):
        before.execute("SELECT 1")
        assert (before.fetchone(), "cursor" in vars(conn)) == ((1,), False)
