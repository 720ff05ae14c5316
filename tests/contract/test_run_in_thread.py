"""A loan that is used on a thread lasts as long as the thread's call."""

import asyncio
import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import PATIENCE, until

from hotpool import AsyncPool
from hotpool.dbapi import AsyncConnectionPool


@pytest.fixture(params=["async", "async_keyed"])
def kind(request):
    return request.param


def run(pool, *args, **kwargs):
    return pool.call(pool.raw.run_in_thread, *pool.key_args(), *args, **kwargs)


def start(pool, function):
    call = pool.raw.run_in_thread(*pool.key_args(), function)
    return asyncio.run_coroutine_threadsafe(call, pool.thread.loop)


def test_the_function_gets_the_object_the_arguments_and_the_callers_context(make):
    pool = make(create=lambda *key: ["model"])
    request = contextvars.ContextVar("request")

    def work(obj, number, *, key):
        return obj, number, key, request.get(), asyncio._get_running_loop(), pool.num_active

    async def main():
        request.set("mine")
        return await pool.raw.run_in_thread(*pool.key_args(), work, 1, key=2)

    assert pool.call(main) == (["model"], 1, 2, "mine", None, 1)
    assert (pool.num_active, pool.num_idle) == (0, 1)


@pytest.mark.parametrize(
    ("error", "raised", "idle"),
    [(KeyError, KeyError, 1), (OSError, OSError, 0), (StopIteration, RuntimeError, 0)],
)
def test_an_error_reaches_the_caller_and_is_judged_by_keep_on(make, error, raised, idle):
    def fail(obj):
        raise error

    pool = make(keep_on=KeyError)
    with pytest.raises(raised):
        run(pool, fail)
    assert pool.settle().idle == idle


@pytest.mark.parametrize("fails", [False, True])
def test_a_cancelled_caller_leaves_at_once_but_the_loan_goes_on(make, fails, caplog):
    pool = make(max_size=1)
    began, finish = threading.Event(), threading.Event()

    def work(obj):
        began.set()
        assert finish.wait(PATIENCE)
        if fails:
            raise OSError

    async def give_up():
        task = asyncio.create_task(pool.raw.run_in_thread(*pool.key_args(), work))
        await asyncio.to_thread(began.wait)
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    assert pool.call(give_up)
    following = start(pool, lambda obj: finish.is_set())
    until(lambda: pool.num_waiting == 1)
    assert pool.factory.destroyed == []
    finish.set()
    assert following.result(PATIENCE)
    assert pool.factory.destroyed == [1] * fails
    until(lambda: ("cancelled run_in_thread raised OSError" in caplog.text) == fails)


def test_a_call_that_is_cancelled_before_it_has_a_thread_never_runs(pool):
    calls, finish = [], threading.Event()
    with ThreadPoolExecutor(1) as executor:
        pool.call(pool.thread.loop.set_default_executor, executor)
        executor.submit(finish.wait, PATIENCE)
        call = start(pool, calls.append)
        until(lambda: executor._work_queue.qsize() == 1)
        call.cancel()
        until(lambda: pool.num_idle == 1)
        finish.set()
    assert calls == []
    with pytest.raises(RuntimeError, match="after shutdown"):
        run(pool, calls.append)
    assert pool.settle().idle == 1


def test_the_end_of_the_loop_does_not_destroy_an_object_in_use():
    events = []
    pool = AsyncPool(object, destroy=lambda obj: events.append("destroyed"))

    def work(obj):
        events.append("began")
        until(lambda: not pool._is_started())
        events.append("ended")

    async def main():
        task = asyncio.create_task(pool.run_in_thread(work))
        await asyncio.to_thread(until, lambda: events)
        return task

    assert asyncio.run(main()).cancelled()
    assert events == ["began", "ended", "destroyed"]


@pytest.mark.parametrize("bad", [asyncio.sleep, "predict"])
def test_what_a_thread_cannot_run_is_refused_before_a_borrow(pool, bad):
    with pytest.raises(TypeError, match="run_in_thread needs a function that is not async"):
        run(pool, bad)
    assert pool.stats().borrowed == 0


def test_an_async_connection_is_not_lent_to_a_thread():
    with pytest.raises(TypeError, match="AsyncConnectionPool cannot be used on a thread"):
        asyncio.run(AsyncConnectionPool(asyncio.Future).run_in_thread(print))
