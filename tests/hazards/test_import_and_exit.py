"""What importing costs a process, and how one ends with a pool still open."""

import sysconfig
import time

import pytest
from support import KINDS, run_python


def test_threaded_use_loads_neither_asyncio_nor_any_other_package():
    source = """
        import sys
        before = set(sys.modules)
        import hotpool, threading
        assert threading.active_count() == 1
        with hotpool.Pool(object) as pool, pool.lease():
            pool.stats()
        loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
        foreign = loaded - (sys.stdlib_module_names - {"asyncio"})
        print(*sorted(name for name in foreign if not name.startswith(("_", "cython"))))
    """
    assert run_python(source) == "hotpool\n"


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs a 't' build")
def test_the_gil_stays_off(monkeypatch):
    monkeypatch.delenv("PYTHON_GIL", raising=False)
    source = """
        import sys, hotpool
        hotpool.AsyncPool(object)
        with hotpool.SoftPool(object) as pool, pool.lease():
            pool.evict()
        print(sys._is_gil_enabled())
    """
    assert run_python(source) == "False\n"


THREADED_SCRIPT = """
    pool.add(*key, 2)
    loan, lease = pool.borrow(*key), pool.lease(*key)
    lease.acquire()
    pool.add(*key)
    if pool.config.max_size:
        other = pool.borrow(*key)
        threading.Thread(target=pool.borrow, args=(*key, None), daemon=True).start()
        while not pool.num_waiting:
            time.sleep(0.001)
"""
ASYNC_SCRIPT = """
    async def main():
        lease = pool.lease(*key)
        return await pool.borrow(*key), lease, await lease.acquire()
    loans = asyncio.run(main())
"""


def test_a_script_ends_with_a_pool_open_and_loans_out(kind):
    set_up = f"""
    import asyncio, threading, time, hotpool
    key = {("key",) if "keyed" in kind else ()}
    limit = { ({} if kind == "soft" else {"max_size": 3}) }
    pool = hotpool.{KINDS[kind].__name__}(lambda *key: object(), destroy=print, **limit)
    """
    script = ASYNC_SCRIPT if "async" in kind else THREADED_SCRIPT
    (last_line_at,) = run_python(f"{set_up}{script}    print(time.time())").splitlines()
    assert time.time() - float(last_line_at) < 4  # less than any grace or interval of the pool's


def test_a_hung_maintenance_hook_does_not_hold_up_the_exit():
    source = """
        import threading, hotpool
        hanging = threading.Event()
        pool = hotpool.Pool(
            object,
            validate=lambda obj: hanging.set() or threading.Event().wait(),
            validate_while_idle=True,
            eviction_interval=0.001,
        )
        pool.add()
        print(hanging.wait(20))
    """
    assert run_python(source) == "True\n"


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs a 't' build")
@pytest.mark.parametrize("attempt", range(10))
def test_daemon_threads_that_contend_for_the_lock_do_not_hold_up_the_exit(attempt):
    source = """
        import sys, threading, types, hotpool
        pool = hotpool.KeyedPool(lambda key: [key])
        for key in range(20_000):
            pool.add(key)

        class Late:
            def __del__(self, pool=pool, write=sys.stdout.write):
                write(f"{pool.num_waiting}")

        sys.modules["app"] = types.ModuleType("app")
        sys.modules["app"].late = Late()
        started = threading.Barrier(5)

        def repeat(call):
            started.wait()
            while True:
                call()

        for call in [pool.keys] + [lambda pool=pool: pool.num_idle] * 3:
            threading.Thread(target=repeat, args=(call,), daemon=True).start()
        started.wait()
        pool.keys()
    """
    assert run_python(source) == "0"


def test_an_atexit_handler_may_use_and_close_a_pool():
    source = """
        import atexit, hotpool
        pool = hotpool.Pool(lambda: ["object"], destroy=print)

        @atexit.register
        def last_job():
            with pool.lease():
                pass
            print(pool.close())
    """
    assert run_python(source) == "['object']\nTrue\n"
