"""What WorkerPool shares with ThreadPoolExecutor. Each test runs on both, which proves it fair."""

import asyncio
import gc
import sys
import threading
import weakref
from concurrent.futures import (
    FIRST_COMPLETED,
    FIRST_EXCEPTION,
    CancelledError,
    Future,
    ThreadPoolExecutor,
    as_completed,
    wait,
)
from concurrent.futures.thread import BrokenThreadPool

import pytest
from support import PATIENCE, spawn, until

from hotpool import WorkerPool


@pytest.fixture(params=[WorkerPool, ThreadPoolExecutor])
def executor_class(request):
    return request.param


class Payload:
    def fail(self):
        raise KeyError("boom")


def test_submit_passes_every_argument(build):
    future = build().submit(dict, [("a", 1)], fn=2, self=3, timeout=4)
    assert future.result() == {"a": 1, "fn": 2, "self": 3, "timeout": 4}


def test_a_future_is_a_whole_future(build):
    future = build().submit(int)
    assert isinstance(future, Future)
    assert vars(future).keys() == vars(Future()).keys()


def test_map(build):
    results = build(3).map(divmod, [7, 8, 9], [2, 3, 0])
    assert (next(results), next(results)) == ((3, 1), (2, 2))
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_tasks_start_in_order(build):
    executor, order = build(1), []
    for number in range(500):
        executor.submit(order.append, number)
    executor.shutdown()
    assert order == list(range(500))


def test_max_workers_tasks_run_at_once_and_no_more(build, blocker):
    executor = build(3)
    futures = blocker.occupy(executor, 3) + [executor.submit(blocker) for _ in range(9)]
    blocker.release()
    assert len({future.result() for future in futures}) == 3


def test_the_default_and_a_fractional_max_workers(build):
    assert build()._max_workers == ThreadPoolExecutor()._max_workers
    executor, barrier = build(1.5), threading.Barrier(2)
    assert set(executor.map(barrier.wait, [PATIENCE] * 2)) == {0, 1}


@pytest.mark.parametrize("error", [ValueError(), SystemExit(), KeyboardInterrupt()], ids=repr)
def test_a_failing_task_costs_no_worker(build, error):
    def fail():
        raise error

    executor = build(1)
    before = executor.submit(threading.current_thread).result()
    assert executor.submit(fail).exception() is error
    assert executor.submit(threading.current_thread).result() is before


def test_the_states_of_a_future(build, blocker):
    executor, ran, called = build(1), [], []
    [running] = blocker.occupy(executor)
    queued = executor.submit(ran.append, 1)
    queued.add_done_callback(called.append)
    assert (running.running(), running.cancel()) == (True, False)
    assert "pending" in repr(queued)
    for timeout in (-1, 0, 0.001):
        with pytest.raises(TimeoutError):
            queued.result(timeout)
    assert queued.cancel()
    blocker.release()
    executor.shutdown()
    assert (ran, called, queued.cancelled(), running.done()) == ([], [queued], True, True)


def test_every_thread_that_waits_for_a_future_is_woken(build, blocker):
    executor = build(1)
    [running] = blocker.occupy(executor)
    queued = executor.submit(int)
    results = [spawn(running.result) for _ in range(3)]
    cancellations = [spawn(queued.exception) for _ in range(3)]
    with pytest.raises(TimeoutError):
        running.result(0.02)  # one that gives up must not take the others with it
    queued.cancel()
    assert {type(outcome.exception()) for outcome in cancellations} == {CancelledError}
    blocker.release()
    assert {outcome.result() for outcome in results} == {running.result()}


def test_wait_and_as_completed_among_other_futures(build, blocker):
    executor, foreign = build(3), Future()
    [slow] = blocker.occupy(executor)
    quick, failing = executor.submit(int), executor.submit(int, "x")
    assert wait([slow, quick, foreign], return_when=FIRST_COMPLETED).done == {quick}
    assert wait([slow, failing], return_when=FIRST_EXCEPTION).done == {failing}
    finished = as_completed([foreign, slow, quick])
    assert next(finished) is quick
    blocker.release()
    assert next(finished) is slow
    foreign.set_result(None)
    assert list(finished) == [foreign]


def test_asyncio(build):
    executor = build(thread_name_prefix="ours")

    async def main():
        loop = asyncio.get_running_loop()
        assert await asyncio.wrap_future(executor.submit(abs, -1)) == 1
        assert await loop.run_in_executor(executor, abs, -2) == 2
        loop.set_default_executor(executor)
        return await asyncio.to_thread(threading.current_thread)

    thread = asyncio.run(main())
    assert (thread.name.startswith("ours_"), thread.is_alive()) == (True, False)


def test_positional_prefix_and_initializer(build, blocker):
    calls = []
    executor = build(2, "io", lambda *args: calls.append((threading.current_thread(), args)), (7,))
    futures = blocker.occupy(executor, 2)
    blocker.release()
    threads = [future.result() for future in futures]
    assert {thread.name for thread in threads} == {"io_0", "io_1"}
    assert (len(calls), dict(calls)) == (2, dict.fromkeys(threads, (7,)))


def test_a_failing_initializer_breaks_the_pool(build, blocker, caplog):
    def initialize():
        blocker()
        raise OSError("no licence")

    executor = build(1, initializer=initialize)
    futures = [executor.submit(int) for _ in range(3)]
    blocker.release()
    assert {type(future.exception()) for future in futures} == {BrokenThreadPool}
    with pytest.raises(BrokenThreadPool):
        executor.submit(int)
    assert "in initialize" in caplog.text and "OSError" in caplog.text


def test_shutdown_finishes_the_queue_and_ends_the_threads(build, blocker):
    executor = build(2)
    futures = blocker.occupy(executor, 2) + [executor.submit(blocker) for _ in range(5)]
    executor.shutdown(wait=False)
    with pytest.raises(RuntimeError, match="cannot schedule new futures after shutdown"):
        executor.submit(int)
    blocker.release()
    executor.shutdown()
    assert not any(future.result(0).is_alive() for future in futures)


def test_cancel_futures_spares_only_running_tasks(build, blocker):
    executor = build(1)
    futures = blocker.occupy(executor) + [executor.submit(int) for _ in range(3)]
    executor.shutdown(wait=False, cancel_futures=True)
    assert [future.cancelled() for future in futures] == [False, True, True, True]


def test_a_task_cannot_wait_for_its_own_pool(build):
    executor = build(1)
    assert isinstance(executor.submit(executor.shutdown).exception(), RuntimeError)


def test_a_dropped_pool_finishes_its_queue_and_ends_its_threads(executor_class, blocker):
    executor = executor_class(2)
    futures = blocker.occupy(executor, 2) + [executor.submit(blocker) for _ in range(5)]
    dropped = weakref.ref(executor)
    del executor
    assert dropped() is None
    blocker.release()
    threads = [future.result(PATIENCE) for future in futures]
    until(lambda: not any(thread.is_alive() for thread in threads))


@pytest.mark.parametrize("task", [lambda payload: payload, Payload.fail], ids=["returns", "fails"])
def test_a_finished_task_is_freed_without_the_collector(build, task):
    executor, payload = build(1), Payload()
    freed = weakref.ref(payload)
    gc.disable()
    try:
        executor.submit(task, payload).exception()
        del payload
        if not getattr(sys, "_is_gil_enabled", lambda: True)():
            executor.shutdown()  # without a GIL, a sleeping thread may put off its share of a free
        until(lambda: freed() is None)
    finally:
        gc.enable()
