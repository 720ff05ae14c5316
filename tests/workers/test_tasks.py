"""`spawn`, the statistics, and that no task is lost when something goes wrong."""

import json
import logging
import random
import sys
import threading
import time
from concurrent.futures import wait
from functools import partial

import pytest
from support import PATIENCE, rounds, together

from hotpool import pools
from hotpool._workers.group import WorkerThreads


@pytest.fixture
def no_more_threads(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    return partial(monkeypatch.setattr, "hotpool._workers.group.Worker.start", refuse)


@pytest.fixture
def rapid_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


def test_spawn_passes_every_argument(build):
    seen = {}
    with build() as workers:
        assert workers.spawn(seen.update, {"a": 1}, fn=2) is None
    assert seen == {"a": 1, "fn": 2}


def test_spawn_refuses_what_cannot_be_called(build):
    with pytest.raises(TypeError, match="needs a callable; got a NoneType"):
        build().spawn(None)


def test_a_spawned_async_function_is_a_logged_failure(build, caplog):
    async def never_runs():
        pass

    with build() as workers:
        workers.spawn(never_runs)
    assert (workers.stats().completed, workers.stats().failed) == (0, 1)
    assert "cannot be async" in caplog.text


def test_a_spawned_failure_is_logged_without_its_arguments(build, caplog):
    def log_in(password):
        raise SystemExit(3)

    with build(1, "io") as workers:
        workers.spawn(log_in, "hunter2")
        workers.spawn(partial(log_in, "hunter2"))
        workers.spawn(int)
    assert [record.name for record in caplog.records] == ["hotpool"] * 2
    assert caplog.text.count("SystemExit") == 2
    assert "'io': task" in caplog.text and "log_in failed" in caplog.text
    assert "hunter2" not in caplog.text
    assert (workers.stats().completed, workers.stats().threads.created) == (1, 1)


def test_a_faulty_log_filter_costs_no_worker(build, monkeypatch, capsys):
    monkeypatch.setattr(logging.getLogger("hotpool"), "filters", [lambda record: record.request_id])
    workers = build(1)
    workers.spawn(int, "not a number")
    assert workers.submit(abs, -1).result(PATIENCE) == 1
    assert "ValueError" in capsys.readouterr().err


def test_a_callback_that_exits_costs_no_worker(build, blocker, caplog):
    workers = build(1)
    [future] = blocker.occupy(workers)
    future.add_done_callback(sys.exit)
    blocker.release()
    assert workers.submit(threading.current_thread).result(PATIENCE) is future.result()
    assert "SystemExit" in caplog.text


def test_a_broken_pool_names_the_cause_and_reports_spawned_tasks(build, blocker, caplog):
    workers = build(1, initializer=lambda: (blocker(), 1 / 0))
    workers.submit(int).cancel()
    workers.spawn(print)
    future = workers.submit(int)
    blocker.release()
    assert isinstance(future.exception().__cause__, ZeroDivisionError)
    assert "task print failed" in caplog.text


def test_cancel_futures_tells_wait_and_drops_spawned_tasks(build, blocker):
    workers, ran = build(1), []
    blocker.occupy(workers)
    future = workers.submit(int)
    workers.spawn(ran.append, 1)
    workers.shutdown(wait=False, cancel_futures=True)
    assert wait([future], timeout=0).done == {future}
    blocker.release()
    workers.shutdown()
    assert ran == []


def test_stats_and_repr(build, blocker):
    workers = build(2, "io")
    wait([workers.submit(int, text) for text in ("1", "2", "x")])
    blocker.occupy(workers, 2)
    workers.spawn(int)
    stats = json.loads(json.dumps(workers.stats().as_dict()))
    assert stats.pop("threads")["active"] == 2
    assert (stats.pop("queue_time")["count"], stats.pop("run_time")["count"]) == (5, 3)
    assert stats == {
        "queued": 1,
        "waiting": 0,
        "completed": 2,
        "failed": 1,
        "cancelled": 0,
        "refused": 0,
    }
    assert repr(workers) == "<WorkerPool 'io': 2 busy, 0 idle, 1 queued, max_workers=2>"


def test_out_of_threads_a_task_waits_for_a_busy_one(build, blocker, no_more_threads):
    workers = build(4)
    blocker.occupy(workers)
    no_more_threads()
    future = workers.submit(abs, -1)
    blocker.release()
    assert future.result(PATIENCE) == 1


def test_with_no_thread_at_all_submit_raises_and_the_task_never_runs(
    build, no_more_threads, monkeypatch
):
    workers, ran = build(1, max_queued=0, timeout=0), []
    no_more_threads()
    with pytest.raises(RuntimeError, match="can't start new thread"):
        workers.submit(ran.append, "refused")
    monkeypatch.undo()
    workers.submit(ran.append, "accepted").result()
    assert ran == ["accepted"]


@pytest.mark.parametrize("busy", [False, True])
def test_closing_its_pool_of_threads_strands_no_task(build, blocker, busy):
    workers = build(2, "closed from outside")
    if busy:
        blocker.occupy(workers)
    (threads,) = (pool for pool in pools() if pool.name == "closed from outside")
    threads.close()
    future = workers.submit(abs, -1)
    blocker.release()
    if busy:
        assert future.result(PATIENCE) == 1
    else:
        assert "after shutdown" in str(future.exception(PATIENCE))
    with pytest.raises(RuntimeError, match="after shutdown"):
        workers.submit(int)


def test_a_task_that_arrives_as_the_only_thread_turns_idle_is_run(build, monkeypatch):
    sent, ran = threading.Event(), threading.Event()

    class LastMoment(WorkerThreads):
        def release(self, worker):
            if not sent.is_set():
                sent.set()
                workers.spawn(ran.set)  # the thread has seen an empty queue, but is still on loan
            super().release(worker)

    monkeypatch.setattr("hotpool._workers.group.WorkerThreads", LastMoment)
    workers = build(1)
    workers.spawn(int)
    assert ran.wait(PATIENCE)


@pytest.mark.usefixtures("rapid_switching")
def test_no_task_is_stranded_while_threads_come_and_go(build):
    workers = build(2, idle_timeout=0)

    def churn():
        for _ in rounds(seconds=0.5):
            workers.configure(max_workers=random.randint(1, 3))
            workers._group.pool.clear()

    def round_trips():
        for number in rounds(seconds=0.5):
            assert workers.submit(abs, -number).result(PATIENCE / 2) == number

    for outcome in together(churn, round_trips, round_trips):
        outcome.result()


@pytest.mark.usefixtures("rapid_switching")
def test_tasks_that_need_each_other_all_get_a_thread(build):
    workers, barrier = build(3), threading.Barrier(3)
    for _ in rounds(seconds=0.5):
        assert set(workers.map(barrier.wait, [PATIENCE] * 3)) == {0, 1, 2}


@pytest.mark.usefixtures("rapid_switching")
@pytest.mark.parametrize("max_queued", [None, 0])
def test_a_submit_that_races_shutdown_either_raises_or_runs(build, max_queued):
    def flood(workers, ran):
        for accepted in range(100):
            try:
                workers.spawn(ran.append, None)
            except RuntimeError:
                return accepted
        return 100

    def shut_down(workers, ran):
        workers.shutdown()
        return len(ran)

    for _ in rounds(seconds=0.5):
        shared = build(2, max_queued=max_queued), []
        *floods, finished = together(*(partial(job, *shared) for job in (flood, flood, shut_down)))
        assert finished.result() == sum(outcome.result() for outcome in floods)


def test_queue_time_and_run_time_are_each_tasks_own(build, blocker):
    workers = build(1)
    began = time.perf_counter()
    blocker.occupy(workers)
    workers.spawn(int)
    failing, cancelled = workers.submit(int, "x"), workers.submit(int)
    cancelled.cancel()
    time.sleep(0.02)
    during = workers.stats()
    blocker.release()
    workers.shutdown()
    elapsed = time.perf_counter() - began
    stats = workers.stats()
    assert isinstance(failing.exception(), ValueError)
    assert (during.queue_time.count, during.run_time.count) == (1, 0)
    assert (stats.queue_time.count, stats.run_time.count, stats.cancelled) == (3, 3, 1)
    assert 0.02 <= stats.run_time.max <= stats.run_time.total <= elapsed
    assert 0.04 <= stats.queue_time.total <= 3 * stats.queue_time.max <= 3 * elapsed
    assert stats.as_dict()["run_time"] == stats.run_time.as_dict()


def test_no_duration_is_lost_between_threads(build, rapid_switching):
    workers = build(4)
    for _ in range(5000):
        workers.spawn(int)
    workers.shutdown()
    stats = workers.stats()
    assert stats.completed == stats.queue_time.count == stats.run_time.count == 5000


def test_the_threads_run_times_make_one_histogram(build, blocker):
    workers = build(2)
    blocker.occupy(workers)
    for _ in range(9):
        workers.submit(int).result()
    time.sleep(0.05)
    blocker.release()
    workers.shutdown()
    ran = workers.stats().run_time
    assert (ran.count, ran.p99) == (10, pytest.approx(ran.max, rel=0.07))
    assert ran.p50 < 0.05 <= ran.max <= ran.total
