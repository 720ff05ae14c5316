"""Slips that would otherwise go unseen are named."""

import asyncio
import sys
import threading
import warnings

import pytest
from support import kinds

from hotpool import AsyncPool, Pool, ValidationFailed, WorkerPool, WrongLoop

pytestmark = pytest.mark.usefixtures("no_old_garbage")


async def check_later(obj):
    await asyncio.sleep(0)


def test_a_validate_that_returns_none_is_named_in_the_error_and_once_in_the_log(make, caplog):
    pool = make(create=lambda *key: object(), validate=lambda obj: None, validate_on_create=True)
    for attempt in pool.borrow, pool.add:
        with pytest.raises(ValidationFailed, match="validate, which returned None"):
            attempt()
    assert caplog.text.count("validate returned None") == 1


@kinds("on_loop")
def test_so_is_an_async_one(make):
    with pytest.raises(ValidationFailed, match="returned None"):
        make(create=lambda *key: object(), validate=check_later).borrow()


def test_a_validate_that_returns_false_is_no_slip(make, caplog):
    with pytest.raises(ValidationFailed, match=r"the last in validate$"):
        make(create=lambda *key: object(), validate=lambda obj: False).borrow()
    assert caplog.text == ""


@kinds("threaded")
def test_a_dropped_lease_warns_with_the_line_of_its_borrow(make):
    pool = make(track_borrows=True)
    lease = pool.raw.lease(*pool.key_args())
    lease.acquire()
    line = sys._getframe().f_lineno - 1
    with pytest.warns(ResourceWarning, match=rf"lease dropped.*slips\.py:{line} in") as caught:
        del lease
    assert len(caught) == 1


def test_closing_with_loans_out_warns_once(pool):
    first, second = pool.borrow_many(2)
    with pytest.warns(ResourceWarning, match=r"closed with 2 loan.*track_borrows") as caught:
        assert [pool.close(), pool.close(0.001)] == [False, False]
    assert len(caught) == 1
    pool.release(first, second)


@pytest.mark.filterwarnings("error")
def test_as_an_error_the_warning_names_the_borrow_and_leaves_the_pool_closed():
    destroyed = []
    pool = Pool(list, destroy=destroyed.append, track_borrows=True)
    pool.add(2)
    pool.borrow()
    with pytest.raises(ResourceWarning, match=r"a list borrowed at .*slips\.py"):
        pool.close()
    assert pool.closed
    assert destroyed == [[]]


@pytest.mark.filterwarnings("error")
def test_a_tidy_close_does_not_warn(pool):
    pool.release(pool.borrow())
    assert pool.close()


def test_an_executor_or_an_engine_that_closes_its_own_pool_does_not_warn(tmp_path):
    sqlalchemy = pytest.importorskip("sqlalchemy")
    from hotpool.sqlalchemy import HotPool

    with warnings.catch_warnings(record=True, action="always") as caught:
        finish = threading.Event()
        workers = WorkerPool(1)
        workers.submit(finish.wait)
        workers.shutdown(wait=False, cancel_futures=True)
        finish.set()
        workers.shutdown()
        engine = sqlalchemy.create_engine(f"sqlite:///{tmp_path}/db", poolclass=HotPool)
        with engine.connect():
            engine.dispose()
    assert [warning for warning in caught if "loan" in str(warning.message)] == []


@pytest.mark.parametrize("use", [AsyncPool.borrow, AsyncPool.__aenter__, AsyncPool.close])
def test_trio_is_refused_by_name(use):
    trio = pytest.importorskip("trio")

    async def main():
        await use(AsyncPool(object))

    with pytest.raises(WrongLoop, match="trio, which is not supported"):
        trio.run(main)
    with pytest.raises(WrongLoop, match="outside an event loop"):
        main().send(None)
