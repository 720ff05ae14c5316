"""No key and no foreign error's message gets out, unless the pool is told to show it."""

import errno
import logging
import sqlite3

import pytest

from hotpool import KeyedPool, Pool, PoolError, PoolExhausted, WorkerPool
from hotpool._observe.redaction import describe, format_error
from hotpool.monitor import key_alias

SECRET = "hunter2"
URL = f"postgresql://shop:{SECRET}@db/orders"


def everything_in(caplog):
    """What a formatter prints, and what a handler that reads the records themselves finds."""
    return caplog.text + repr([vars(record) for record in caplog.records])


def fail(*arguments):
    try:
        raise ExceptionGroup(URL, [KeyError(URL), ConnectionRefusedError(errno.ECONNREFUSED, URL)])
    except Exception as cause:
        error = ValueError("hunter2")  # a literal, which a traceback's source would show
        error.add_note(URL)
        raise error from cause


def test_a_key_has_one_alias_in_errors_logs_and_reprs(caplog):
    with KeyedPool(lambda key: [], max_size_per_key=1, leak_after=60) as pool:
        with pool.lease("postgresql://shop:hunter2@db/orders") as obj:
            with pytest.raises(PoolExhausted) as caught:
                pool.borrow(URL, timeout=0.001)
            pool._advance_clock(61)
            pool.evict()
            info = pool.info(obj)
        for text in str(caught.value), everything_in(caplog), repr(info):
            assert key_alias(URL) in text
            assert SECRET not in text
        assert info.key == URL


def test_show_keys(caplog):
    pool = KeyedPool(lambda key: [], max_size_per_key=1, leak_after=60, show_keys=True)
    with pool, pool.lease("east\x1b"):
        with pytest.raises(PoolExhausted, match=r"key 'east\\x1b'"):
            pool.borrow("east\x1b", timeout=0)
        pool._advance_clock(61)
        pool.evict()
    assert r"for key 'east\x1b'" in caplog.text


def in_a_hook(**options):
    with Pool(list, passivate=fail, **options) as pool, pool.lease():
        pass


def in_a_listener(**options):
    with Pool(list, **options) as pool:
        pool.add_listener(fail)
        pool.add()


def in_a_task(**options):
    with WorkerPool(1, **options) as workers:
        workers.spawn(fail)


def in_an_initializer(**options):
    with WorkerPool(1, initializer=fail, min_idle=1, **options):
        pass


PLACES = [in_a_hook, in_a_listener, in_a_task, in_an_initializer]


@pytest.mark.parametrize("place", PLACES)
def test_a_log_has_types_codes_and_frames_but_no_message(place, caplog):
    place()
    assert SECRET not in everything_in(caplog)
    for clue in "ValueError", "KeyError", "ECONNREFUSED", ", in fail\n", "show_errors":
        assert clue in caplog.text


@pytest.mark.parametrize("place", PLACES)
def test_show_errors(place, caplog):
    place(show_errors=True)
    assert caplog.records[0].exc_info[0] is ValueError
    assert URL in caplog.text


def test_callers_and_listeners_get_the_whole_error():
    events = []
    with Pool(fail) as pool:
        pool.add_listener(events.append)
        with pytest.raises(ValueError, match=SECRET) as caught:
            pool.borrow()
    assert events[0].error is caught.value


def test_any_record_of_the_logger_is_covered(caplog):
    try:
        fail()
    except ValueError as error:
        logging.getLogger("hotpool").exception("%r and %s", error, error)
    assert caplog.messages == ["ValueError and ValueError"]
    assert SECRET not in everything_in(caplog)


def test_a_broken_log_filter_does_not_print_a_tasks_message(capsys, monkeypatch):
    logger = logging.getLogger("hotpool")
    monkeypatch.setattr(logger, "filters", [*logger.filters, lambda record: 1 / 0])
    in_a_task()
    printed = capsys.readouterr().err
    assert "ZeroDivisionError" in printed
    assert SECRET not in printed


def test_only_messages_that_hotpool_wrote_are_shown(caplog):
    def raise_ours():
        raise PoolError(URL)

    closed = Pool(list, name="other")
    closed.close()
    with WorkerPool(1) as workers:
        workers.spawn(closed.borrow)
        workers.spawn(raise_ours)
        workers.spawn(int, URL)  # written in C, so the innermost frame is hotpool's
    assert len(caplog.records) == 3
    assert "pool 'other' is closed" in caplog.text
    assert SECRET not in everything_in(caplog)


def foreign(module, *arguments, **attributes):
    return type("Error", (Exception,), {"__module__": module, **attributes})(*arguments)


@pytest.mark.parametrize(
    ("error", "text"),
    [
        (OSError(errno.ENOENT, URL, URL), f"FileNotFoundError (errno {errno.ENOENT} ENOENT)"),
        (OSError(URL, URL), "OSError"),
        (KeyError(1234), "KeyError"),
        (foreign("psycopg", URL, sqlstate="28P01"), "psycopg.Error (SQLSTATE 28P01)"),
        (foreign("psycopg2", URL, pgcode="28P01"), "psycopg2.Error (SQLSTATE 28P01)"),
        (foreign("pg8000", {"C": "28P01", "M": URL}), "pg8000.Error (SQLSTATE 28P01)"),
        (foreign("pymysql.err", 1045, URL), "pymysql.err.Error (errno 1045)"),
        (foreign("odd", sqlstate=URL, errno=URL), "odd.Error"),
        (foreign("odd", errno=property(fail)), "odd.Error"),
    ],
    ids=range(9),
)
def test_codes(error, text):
    assert describe(error) == text


def test_sqlites_code(tmp_path):
    with pytest.raises(sqlite3.Error) as caught:
        sqlite3.connect(tmp_path / "missing" / SECRET)
    assert describe(caught.value) == "sqlite3.OperationalError (SQLITE_CANTOPEN)"


def test_a_circular_or_huge_chain_is_cut_short():
    error = ExceptionGroup("many", [KeyError(number) for number in range(1000)])
    error.__cause__ = error
    assert format_error(error).count("KeyError") == 15
