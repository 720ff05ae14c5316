"""ConnectionPool on sqlite3."""

import gc
import pickle
import sqlite3
import sys
import threading
import weakref
from functools import partial

import pytest
from support import PATIENCE, Boom, Interrupt, run_python, together, until

import hotpool
from hotpool import CancelToken, LeaseExpired, PoolConfig, PoolError, PoolExhausted
from hotpool.dbapi import ConnectionPool


@pytest.fixture
def pool(sqlite):
    with ConnectionPool(sqlite.connect, max_size=1) as pool:
        yield pool
        assert pool.num_active == 0


def is_closed(conn):
    try:
        conn.execute("SELECT 1")
    except sqlite3.ProgrammingError as error:
        assert "closed database" in str(error)
        return True
    return False


class Plain:
    """sqlite3, showing only what PEP 249 demands."""

    def __init__(self, connect):
        conn = connect()
        self.cursor, self.commit, self.close = conn.cursor, conn.commit, conn.close
        self.rollback = conn.rollback


@pytest.mark.parametrize("method", ["connection", "lease"])
def test_a_block_gets_the_real_connection_and_commits(pool, sqlite, method):
    with getattr(pool, method)() as conn:
        assert type(conn) is sqlite3.Connection
        conn.execute("INSERT INTO items VALUES (1)")
        assert sqlite.items() == []
    assert sqlite.items() == [1]


@pytest.mark.parametrize(("error", "kept"), [(Boom, True), (Interrupt, False)])
def test_an_error_rolls_back_and_only_an_interrupt_discards(pool, sqlite, error, kept):
    with pytest.raises(error), pool.connection() as first:
        first.execute("INSERT INTO items VALUES (1)")
        raise error
    with pool.connection() as second:
        second.execute("INSERT INTO items VALUES (2)")
    assert (second is first, is_closed(first), sqlite.items()) == (kept, not kept, [2])


def test_a_failed_commit_raises_and_leaves_nothing_open(pool):
    with pool.connection() as conn:
        conn.execute("CREATE TABLE tags (n REFERENCES items (n) DEFERRABLE INITIALLY DEFERRED)")
    with pytest.raises(sqlite3.IntegrityError), pool.connection() as conn:
        conn.execute("PRAGMA foreign_keys = ON")
        conn.execute("INSERT INTO tags VALUES (7)")
    with pool.connection() as again:
        assert again is conn
        assert again.execute("SELECT * FROM tags").fetchall() == []


def test_closing_the_real_connection_is_a_failed_commit(pool):
    with pytest.raises(sqlite3.ProgrammingError), pool.connection() as conn:
        conn.execute("INSERT INTO items VALUES (1)")
        conn.close()
    assert (pool.num_idle, pool.stats().destroyed) == (0, 1)


def test_a_failed_rollback_discards_and_does_not_hide_the_error(pool):
    with pytest.raises(Boom), pool.connection() as conn:
        conn.close()
        raise Boom
    assert (pool.num_idle, pool.stats().destroyed) == (0, 1)


def test_invalidate_and_detach_inside_a_block_skip_the_commit(pool, sqlite):
    with pool.connection() as conn:
        pool.invalidate(conn)  # no work is lost
    with pytest.raises(LeaseExpired, match="not committed"), pool.connection() as conn:
        conn.execute("INSERT INTO items VALUES (1)")
        pool.invalidate(conn)
    with pool.connection() as conn:
        conn.execute("INSERT INTO items VALUES (2)")
        pool.detach(conn)
    assert sqlite.items() == []
    conn.commit()
    conn.close()
    assert sqlite.items() == [2]


@pytest.mark.parametrize("guard", [False, True])
def test_no_record_outlives_a_detach_or_a_dropped_lease(pool, guard):
    pool.configure(guard=guard)
    with pool.connection() as conn:
        pool.detach(conn)
    conn.close()
    lease = pool.connection()
    lease.acquire().close()
    del lease
    assert pool.num_active == 0
    assert pool._connections._sessions == {}


def test_a_block_that_was_taken_back_does_not_pass_for_committed(pool, sqlite):
    pool.configure(abandon_after=60)
    with pytest.raises(LeaseExpired), pool.connection() as conn:
        conn.execute("INSERT INTO items VALUES (1)")
        pool._advance_clock(61)
        pool.evict()
    assert sqlite.items() == []


def test_a_guarded_block_commits(pool, sqlite):
    pool.configure(guard=True)
    with pool.connection() as conn:
        conn.execute("INSERT INTO items VALUES (1)")
    assert sqlite.items() == [1]
    with pytest.raises(LeaseExpired):
        conn.execute("SELECT 1")


def test_a_block_that_outlives_the_pool_still_commits(pool, sqlite):
    with pool.connection() as conn:
        conn.execute("INSERT INTO items VALUES (1)")
        pool.close()
    assert (sqlite.items(), is_closed(conn)) == ([1], True)


@pytest.mark.parametrize(
    ("name", "value"),
    [("isolation_level", None), ("row_factory", sqlite3.Row), ("text_factory", bytes)],
)
@pytest.mark.parametrize("writes", [False, True])
def test_a_return_restores_settings_without_committing(pool, sqlite, name, value, writes):
    conn = pool.borrow()
    before = getattr(conn, name)
    setattr(conn, name, value)
    if writes:
        conn.execute("BEGIN")
        conn.execute("INSERT INTO items VALUES (1)")
    pool.release(conn)
    assert (getattr(conn, name), conn.in_transaction, sqlite.items()) == (before, False, [])


MODES = [{"isolation_level": None}, {"isolation_level": "IMMEDIATE"}]
if sys.version_info >= (3, 12):
    MODES += [{"autocommit": True}, {"autocommit": False}]


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_every_transaction_mode_commits_and_rolls_back(sqlite, mode):
    def insert(conn, n):
        if not conn.in_transaction:
            conn.execute("BEGIN")
        conn.execute("INSERT INTO items VALUES (?)", [n])

    with ConnectionPool(partial(sqlite.connect, **mode)) as pool:
        with pytest.raises(Boom), pool.connection() as conn:
            conn.isolation_level = "EXCLUSIVE"
            insert(conn, 1)
            raise Boom
        with pytest.raises(Boom), pool.connection() as conn:
            insert(conn, 2)
            raise Boom
        with pool.connection() as conn:
            insert(conn, 3)
        assert (sqlite.items(), pool.stats().created) == ([3], 1)


def test_what_connect_set_up_is_committed_and_is_the_baseline(sqlite):
    def connect():
        conn = sqlite.connect()
        conn.row_factory = sqlite3.Row
        conn.execute("INSERT INTO items VALUES (1)")
        return conn

    with ConnectionPool(connect) as pool:
        with pytest.raises(Boom), pool.connection() as conn:
            conn.row_factory = None
            raise Boom
        assert (sqlite.items(), conn.row_factory) == ([1], sqlite3.Row)


def test_reset_runs_after_the_rollback_and_is_committed(sqlite):
    def reset(conn):
        conn.execute("INSERT INTO items SELECT 100 + count(*) FROM items")

    with ConnectionPool(sqlite.connect, reset=reset) as pool:
        conn = pool.borrow()
        conn.execute("INSERT INTO items VALUES (1)")
        pool.release(conn)
    assert sqlite.items() == [100]


def test_an_unknown_driver_commits_rolls_back_and_is_pinged(sqlite):
    with ConnectionPool(partial(Plain, sqlite.connect), max_size=1) as pool:
        with pytest.raises(Boom), pool.connection() as first:
            first.cursor().execute("INSERT INTO items VALUES (1)")
            raise Boom
        pool._advance_clock(1)
        with pool.connection() as second:
            second.cursor().execute("INSERT INTO items VALUES (2)")
        first.close()
        pool._advance_clock(1)
        with pool.connection() as third:
            assert first is second is not third
    assert sqlite.items() == [2]


def test_a_dropped_connection_whose_autocommit_is_a_method_is_freed(sqlite):
    class WithMethod(Plain):
        def autocommit(self, value):
            pass

    with ConnectionPool(partial(WithMethod, sqlite.connect), create_in_background=False) as pool:
        lease = pool.connection()
        gone = weakref.ref(lease.acquire())
        close = gone().close
        del lease
        until(lambda: gone() is None)  # or its transaction would keep its locks for good
        close()


@pytest.mark.parametrize("refuses", [False, True])
def test_a_driver_without_transactions_is_reused(sqlite, refuses):
    def refuse():
        raise sqlite3.NotSupportedError

    def connect():
        conn = Plain(sqlite.connect)
        del conn.rollback
        if refuses:
            conn.rollback = refuse
        return conn

    with ConnectionPool(connect) as pool:
        with pool.connection():
            pass
        assert pool.num_idle == 1


def test_only_a_connection_idle_for_long_is_pinged(sqlite):
    pinged = []
    with ConnectionPool(sqlite.connect, ping=pinged.append, validate_after=60) as pool:
        with pool.connection() as conn:
            pass
        pinged.clear()
        pool.release(pool.borrow())
        assert pinged == []
        pool._advance_clock(61)
        with pool.connection() as again:
            assert pinged == [conn] == [again]


def test_a_ping_that_returns_false_discards(sqlite):
    bad = []
    with ConnectionPool(sqlite.connect, ping=lambda conn: conn not in bad) as pool:
        with pool.connection() as conn:
            bad.append(conn)
        pool._advance_clock(1)
        with pool.connection() as again:
            until(lambda: pool.stats().destroyed)  # beside the borrower
            assert (is_closed(conn), is_closed(again)) == (True, False)


def test_a_ping_leaves_no_transaction(sqlite):
    ping = "INSERT INTO items VALUES (1)"
    with ConnectionPool(sqlite.connect, ping=ping, validate_after=0) as pool:
        pool.add()
        with pool.connection() as conn:
            assert (conn.total_changes, conn.in_transaction) == (1, False)


def test_a_hung_ping_is_left_behind_and_closed_only_when_it_ends(sqlite):
    hung, closed = [], []
    thaw = threading.Event()

    def connect():
        conn = Plain(sqlite.connect)
        close = conn.close
        conn.close = lambda: (close(), closed.append(conn))
        return conn

    def ping(conn):
        if conn in hung:
            thaw.wait(PATIENCE)

    # The limit also holds for the sound checks, each of which needs a thread to start.
    with ConnectionPool(connect, ping=ping, ping_timeout=1, validate_after=60) as pool:
        with pool.connection() as conn:
            hung.append(conn)
        pool._advance_clock(61)
        with pool.connection() as again:
            until(lambda: pool.stats().destroyed)  # the borrower does not wait for the limit
            assert (again is conn, closed) == (False, [])
        thaw.set()
        assert until(lambda: closed) == [conn]


@pytest.mark.parametrize("background", [True, False])
def test_a_thread_bound_sqlite_connection_is_refused(sqlite, background):
    connect = partial(sqlite3.connect, sqlite.path)
    with (
        ConnectionPool(connect, create_in_background=background) as pool,
        pytest.raises(sqlite3.ProgrammingError, match="check_same_thread=False"),
    ):
        pool.connect()


def test_one_connection_given_twice_is_refused_untouched(sqlite):
    conn = sqlite.connect()
    with ConnectionPool(lambda: conn, create_grace=0) as pool, pool.connection():
        conn.execute("INSERT INTO items VALUES (1)")
        with pytest.raises(PoolError, match="new object each time"):
            pool.connect()
        assert (conn.in_transaction, sqlite.items()) == (True, [])


def test_defaults_lie_under_the_config_which_lies_under_the_options(sqlite):
    def read(**options):
        config = ConnectionPool(sqlite.connect, **options).config
        return (
            config.validate_after,
            config.create_in_background,
            config.max_lifetime,
            config.keep_on,
            config.create_grace,
            config.check_timeout,
        )

    assert read() == (0.5, True, 1800, (Exception,), 5, 5)
    config = PoolConfig(max_lifetime=None, validate_after=3)
    assert read(config=config, validate_after=4, ping_timeout=2) == (
        4,
        True,
        None,
        (Exception,),
        5,
        2,
    )


@pytest.mark.parametrize("method", ["connection", "connect"])
def test_timeout_and_cancel_reach_the_pool(pool, method):
    token = CancelToken()
    token.cancel()
    with pool.connection():
        with pytest.raises(PoolExhausted, match="timeout=0"), getattr(pool, method)(0):
            pass
        with pytest.raises(hotpool.BorrowCancelled), getattr(pool, method)(cancel=token):
            pass


@pytest.mark.parametrize("method", ["connection", "connect"])
def test_a_priority_reaches_the_pool(pool, method):
    pool.configure(max_size=2, reserved=1)
    with pool.connection(), getattr(pool, method)(0, priority=1):
        assert pool.num_active == 2


@pytest.mark.parametrize("method", ["connection", "connect"])
def test_keep_on_reaches_the_lease(pool, method):
    with pytest.raises(Boom), getattr(pool, method)(keep_on=()):
        raise Boom
    assert pool.stats().destroyed == 1


async def coroutine_function(*arguments):
    pass


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"connect": "postgresql://me:secret@db"}, TypeError, "connect must be .* got a str$"),
        ({"connect": sqlite3}, TypeError, "got a module"),
        ({"connect": coroutine_function}, TypeError, "connect is async"),
        ({"ping": False}, TypeError, "validate_on_borrow=False"),
        ({"reset_session": "no"}, TypeError, "reset_session must be True or False"),
        ({"setup": print}, TypeError, "setup must be SQL"),
        ({"setup": [b"SELECT 1"]}, TypeError, "setup must be SQL.* got a bytes"),
        ({"ping": coroutine_function}, TypeError, "ping is async"),
        ({"reset": "RESET ALL"}, TypeError, "reset must be a callable"),
        ({"ping_timeout": 0}, ValueError, "ping_timeout"),
        ({"ping_timeout": float("nan")}, ValueError, "ping_timeout"),
        ({"ping_timeout": "5"}, TypeError, "ping_timeout"),
        ({"max_sise": 1}, TypeError, "max_size"),
        ({"config": {}}, TypeError, "config must be"),
    ],
)
def test_bad_arguments(sqlite, arguments, error, words):
    with pytest.raises(error, match=words):
        ConnectionPool(**{"connect": sqlite.connect, **arguments})


def test_things_that_are_not_a_way_to_connect(pool):
    with pool.connection() as conn, pytest.raises(TypeError, match="got a Connection"):
        ConnectionPool(conn)
    with pytest.raises(TypeError, match="PEP 249 connection; got a NoneType"):
        ConnectionPool(lambda: None).connect()
    with pytest.raises(TypeError, match=r"Pool\.of"):
        ConnectionPool.of([conn])


def test_abandoned_connections_with_work_are_freed(sqlite):
    def count_connections():
        gc.collect()
        return sum(type(obj) is sqlite3.Connection for obj in gc.get_objects())

    before = count_connections()
    with ConnectionPool(sqlite.connect, abandon_after=100, eviction_interval=None) as pool:
        for _ in range(20):
            pool.borrow().execute("BEGIN")
            pool._advance_clock(200)
            pool.evict()
        assert pool.stats().destroyed_by == {"abandoned": 20}
        assert count_connections() < before + 10


def test_a_dropped_pool_closes_its_connections(sqlite):
    class Noting(sqlite3.Connection):
        def close(self):
            super().close()
            closed.set()

    closed = threading.Event()
    pool = ConnectionPool(partial(sqlite.connect, factory=Noting))
    with pool.connection() as conn:
        pass
    assert not closed.is_set()
    del pool
    assert closed.wait(PATIENCE)  # sqlite3 may crash in a query while another thread closes
    assert is_closed(conn)


def test_a_pickled_pool_is_one_working_pool_in_another_process(sqlite):
    with ConnectionPool(sqlite.connect, name="orders", max_size=3) as pool:
        pool.add()
        recipe = pickle.dumps(pool)
        assert pickle.loads(recipe) is pool
    output = run_python(f"""
        import pickle
        for n in 1, 2:
            pool = pickle.loads({recipe!r})
            with pool.connection() as conn:
                conn.execute("INSERT INTO items VALUES (?)", [n])
        with pool:
            print(pool.name, pool.config.max_size, pool.stats().created)
    """)
    assert (output, sqlite.items()) == ("orders 3 1\n", [1, 2])


def test_threads_keep_their_transactions_apart(sqlite):
    def connect():
        conn = sqlite.connect(timeout=PATIENCE)
        conn.execute("PRAGMA synchronous = OFF")
        return conn

    def work(first):
        for n in range(first, first + 20):
            conn = pool.connect()
            assert not conn.in_transaction
            conn.execute("INSERT INTO items VALUES (?)", [n])
            if n % 2:
                conn.commit()
            conn.close()

    with ConnectionPool(connect, max_size=2) as pool:
        for outcome in together(*[partial(work, first) for first in range(0, 120, 20)]):
            outcome.result()
    assert sqlite.items() == list(range(1, 120, 2))


@pytest.mark.once
@pytest.mark.skipif(sys.platform == "win32", reason="needs setitimer")
def test_interrupts_lose_no_slot_and_commit_no_half_transaction(sqlite):
    output = run_python(f"""
        import itertools, logging, random, signal, sqlite3, sys
        from hotpool.dbapi import ConnectionPool

        logging.disable()
        sys.unraisablehook = lambda unraisable: None  # an interrupt may land in a finalizer

        def connect():
            conn = sqlite3.connect({str(sqlite.path)!r}, check_same_thread=False)
            conn.execute("PRAGMA synchronous = OFF")
            return conn

        def interrupt(*arguments):
            if armed:
                raise KeyboardInterrupt

        armed = False
        signal.signal(signal.SIGALRM, interrupt)
        numbers = itertools.count(1)
        with ConnectionPool(connect, max_size=1, timeout=10) as pool:
            for _ in range(500):
                pool.release(pool.borrow())
                try:
                    armed = True
                    signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 4e-4), 0.01)
                    while True:
                        n = next(numbers)
                        with pool.connection() as conn:
                            if n % 50 == 0:
                                conn.execute("INSERT INTO items VALUES (?)", [n])
                                conn.execute("INSERT INTO items VALUES (?)", [-n])
                except KeyboardInterrupt:
                    armed = False
                    conn = None
            signal.setitimer(signal.ITIMER_REAL, 0)
            print(pool.num_active)
    """)
    items = sqlite.items()
    assert (output, sum(items), len(items) > 0) == ("0\n", 0, True)
