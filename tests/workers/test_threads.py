"""Retiring, warming and resizing threads, and the checks of the options."""

import contextvars
import math
import pickle
import threading

import pytest
from support import PATIENCE, until

from hotpool import WorkerPool, time_left
from hotpool._workers.group import WorkerGroup


def named(prefix):
    return [thread for thread in threading.enumerate() if thread.name.startswith(f"{prefix}_")]


def test_building_starts_no_thread(build):
    build(thread_name_prefix="unused", min_idle=2)
    assert named("unused") == []


def test_an_idle_thread_is_reused(build, monkeypatch):
    # A thread that has just turned idle looks at the queue once more, and may start another.
    run_backlog, looked = WorkerGroup._run_backlog, threading.Semaphore(0)
    monkeypatch.setattr(
        WorkerGroup, "_run_backlog", lambda *args: (run_backlog(*args), looked.release())
    )
    workers = build(8)
    for _ in range(20):
        workers.submit(int).result()
        assert looked.acquire(timeout=PATIENCE)
    assert workers.stats().threads.created == 1


@pytest.mark.parametrize("min_idle", [0, 2])
def test_idle_threads_retire_down_to_min_idle(build, blocker, min_idle):
    workers = build(4, "retiring", min_idle=min_idle, idle_timeout=0.01)
    blocker.occupy(workers, 4)
    blocker.release()
    until(lambda: len(named("retiring")) == workers.stats().threads.idle == min_idle)
    assert workers.submit(abs, -1).result() == 1
    assert workers.stats().completed == 5


def test_warm_threads_are_initialized_ahead_of_work(build, blocker):
    with build(4, "warm", blocker, min_idle=3):
        assert len(named("warm")) == 3
        blocker.await_starts(3)
        blocker.release()
    assert named("warm") == []


def test_threads_are_kept_warm_from_first_use(build, blocker):
    workers = build(4, min_idle=2)
    blocker.occupy(workers)
    until(lambda: workers.stats().threads.idle == 2)


def test_growing_starts_queued_tasks(build, blocker):
    workers = build(1)
    for _ in range(5):
        workers.submit(blocker)
    workers.configure(max_workers=4)
    blocker.await_starts(4)
    assert (workers.max_workers, workers.stats().queued) == (4, 1)


def test_shrinking_takes_effect_while_there_is_a_backlog(build, blocker):
    workers = build(4, "shrinking")
    blocker.occupy(workers, 4)
    hold = threading.Event()
    futures = [workers.submit(hold.wait, PATIENCE) for _ in range(8)]
    workers.configure(max_workers=1)
    blocker.release()
    until(lambda: len(named("shrinking")) == 1 and workers.stats().queued == 7)
    hold.set()
    assert all(future.result() for future in futures)


def test_idle_timeout_can_be_changed(build):
    workers = build(idle_timeout=None)
    thread = workers.submit(threading.current_thread).result()
    workers.configure(idle_timeout=0)
    until(lambda: not thread.is_alive())


def test_no_limit(build, blocker):
    workers = build(math.inf)
    blocker.occupy(workers, 40)
    assert workers.stats().threads.active == 40


def test_a_thread_does_not_keep_its_first_submitters_context(build):
    request = contextvars.ContextVar("request", default=None)
    request.set("first")
    assert build().submit(lambda: (request.get(), time_left())).result() == (None, None)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"max_workers": 0}, ValueError, "max_workers must be greater than 0"),
        ({"max_workers": math.nan}, ValueError, "max_workers must be greater than 0"),
        ({"max_workers": "4"}, TypeError, "max_workers must be .*'4'"),
        ({"max_workers": 2, "min_idle": 3}, ValueError, r"min_idle .* max_workers \(2\)"),
        ({"min_idle": -1}, ValueError, "min_idle must be"),
        ({"idle_timeout": -1}, ValueError, "idle_timeout must be"),
        ({"max_queued": -1}, ValueError, "max_queued must be"),
        ({"max_queued": 1.5}, TypeError, "max_queued must be"),
        ({"max_queued": 1, "timeout": -1}, ValueError, "timeout must be"),
        ({"timeout": 5}, ValueError, "needs max_queued"),
        ({"initializer": 5}, TypeError, "initializer must be a callable"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        WorkerPool(**options)


def test_min_idle_may_pass_the_default_size_of_a_plain_pool(build):
    with build(12, min_idle=10) as workers:
        assert workers.stats().threads.idle == 10


def test_a_bad_change_changes_nothing(build):
    workers = build(4, min_idle=3)
    with pytest.raises(ValueError, match=r"max_workers \(2\)"):
        workers.configure(max_workers=2)
    assert workers.max_workers == 4


def test_it_does_not_pickle(build):
    with pytest.raises(TypeError, match="build one in each process"):
        pickle.dumps(build())
