"""Exit, fork, Ctrl-C and gevent, each in an interpreter of its own."""

import os
import signal

import pytest
from support import run_python

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def test_queued_work_finishes_at_exit_and_new_work_is_refused():
    output = run_python("""
        import atexit, threading, time
        from hotpool import WorkerPool

        def outlast_the_program():
            while "shut down" not in repr(kept):
                time.sleep(0.001)
            for workers in (kept, WorkerPool()):
                try:
                    workers.submit(int)
                except RuntimeError as error:
                    print(error)

        atexit.register(print, "atexit")
        warm = WorkerPool(min_idle=2)
        warm.prepare()
        kept = WorkerPool(1)
        kept.submit(outlast_the_program)
        kept.spawn(print, "queued")
    """)
    refusal = "cannot schedule new futures after interpreter shutdown"
    assert output.splitlines() == [refusal, refusal, "queued", "atexit"]


@needs_fork
def test_a_forked_child_has_its_own_threads_and_none_of_the_parents_tasks():
    output = run_python("""
        import os, sys, threading, warnings
        from hotpool import WorkerPool

        warnings.simplefilter("ignore", DeprecationWarning)
        workers, forked = WorkerPool(1, max_queued=1, timeout=0), threading.Event()
        workers.submit(forked.wait)
        workers.spawn(print, "parent's task", flush=True)
        if not (child := os.fork()):
            print(workers.submit(os.getpid).result() == os.getpid(), workers.stats().completed)
            workers.spawn(print, "child's task")
            sys.exit()
        print(os.waitpid(child, 0)[1])
        forked.set()
    """)
    assert output.splitlines() == ["True 1", "child's task", "0", "parent's task"]


@needs_fork
def test_a_task_may_start_a_forked_process():
    output = run_python("""
        import multiprocessing, warnings
        from hotpool import WorkerPool

        def in_child():
            workers.spawn(print, "child")

        def fork():
            process = multiprocessing.get_context("fork").Process(target=in_child)
            process.start()
            process.join()
            return process.exitcode

        warnings.simplefilter("ignore", DeprecationWarning)
        with WorkerPool(1) as workers:
            print(workers.submit(fork).result())
    """)
    assert output.splitlines() == ["child", "0"]


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs setitimer")
@pytest.mark.parametrize("max_queued", [None, 10_000])
def test_ctrl_c_in_a_submit_loses_no_worker(max_queued):
    output = run_python(f"""
        import random, signal, threading, time
        from hotpool import WorkerPool

        workers = WorkerPool(3, max_queued={max_queued}, min_idle=3, idle_timeout=None)
        workers.prepare()

        def interrupt(number, frame):
            raise KeyboardInterrupt

        signal.signal(signal.SIGALRM, interrupt)
        for _ in range(300):
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-6, 1e-4))
                while True:
                    workers.spawn(int)
                    time.sleep(0)
            except KeyboardInterrupt:
                pass
        barrier = threading.Barrier(3)
        print(sorted(workers.map(barrier.wait, [20] * 3)))
    """)
    assert output == "[0, 1, 2]\n"


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs setitimer")
def test_ctrl_c_while_a_thread_starts_leaves_none_stuck():
    output = run_python("""
        import random, signal, sys
        from hotpool import WorkerPool
        from support import rounds

        def interrupt(number, frame):
            if armed:  # a signal that went to another thread may be handled late
                raise KeyboardInterrupt

        signal.signal(signal.SIGALRM, interrupt)
        sys.unraisablehook = lambda report: None  # an interrupt in a finalizer
        for _ in rounds(2000):
            with WorkerPool(1, idle_timeout=None) as workers:
                try:
                    armed = True
                    signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-6, 2e-4))
                    workers.spawn(int)
                    armed = False
                except KeyboardInterrupt:
                    armed = False
                signal.setitimer(signal.ITIMER_REAL, 0)
                workers.submit(int).result()
        print("done")  # a stuck thread would keep the process from ending
    """)
    assert output == "done\n"


@pytest.mark.no_sanitizer
def test_gevent():
    pytest.importorskip("gevent")
    output = run_python("""
        from gevent import monkey
        monkey.patch_all()
        import threading
        from concurrent.futures import as_completed
        from hotpool import WorkerPool

        barrier = threading.Barrier(3)
        with WorkerPool(3, max_queued=0) as workers:
            futures = [workers.submit(barrier.wait, 20) for _ in range(6)]
            print(sorted(future.result() for future in as_completed(futures)))
    """)
    assert output == "[0, 0, 1, 1, 2, 2]\n"


@pytest.mark.no_sanitizer
def test_idle_workers_leave_gevents_hub_nothing_to_wait_for():
    pytest.importorskip("gevent")
    output = run_python("""
        from gevent import monkey
        monkey.patch_all()
        import gevent
        from hotpool import WorkerPool

        with WorkerPool(2, idle_timeout=None) as workers:
            workers.submit(int).result()
            print(gevent.wait(timeout=20))
    """)
    assert output == "True\n"


def test_a_worker_does_not_sleep_on_locks_that_are_patched_after_it_started():
    output = run_python("""
        import queue, threading
        from hotpool import WorkerPool

        real, used, done = threading.Lock, [], queue.SimpleQueue()
        with WorkerPool(1) as workers:
            worker = workers.submit(threading.get_ident).result()
            threading.Lock = lambda: used.append(threading.get_ident()) or real()
            for number in range(100):
                workers.spawn(done.put, number)
                done.get()
        print(worker in used)
    """)
    assert output == "False\n"
