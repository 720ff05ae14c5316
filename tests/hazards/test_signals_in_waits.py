"""A harmless signal neither ends nor lengthens a wait, and Ctrl-C ends it."""

import _thread
import asyncio
import os
import signal
import sysconfig
import time

import pytest
from support import Thing, kinds, spawn, until

from hazards.tools import build, eventually, isolated
from hotpool import PoolTimeout

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX signals")


def full_pool(kind):
    """A pool whose only object is lent, that object, and a blocking way to call the pool."""
    pool, key = build(kind, lambda *key: Thing(1), max_size=1)
    runner = asyncio.Runner()

    def call(method, *args):
        if "async" not in kind:
            return method(*args)

        async def run():
            return await method(*args)

        return runner.run(run())

    return pool, key, call(pool.borrow, *key), call


def wait_among_signals(kind):
    pool, key, _held, call = full_pool(kind)
    signals = []
    signal.signal(signal.SIGALRM, lambda *_: signals.append(pool.num_waiting))
    signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
    began = time.monotonic()
    with pytest.raises(PoolTimeout):
        call(pool.borrow, *key, 0.3)
    signal.setitimer(signal.ITIMER_REAL, 0)
    return time.monotonic() - began, sum(signals)


@kinds("capped")
def test_a_harmless_signal_leaves_the_deadline_alone(kind):
    waited, signals_while_queued = isolated(wait_among_signals, kind)
    assert signals_while_queued > 0
    assert 0.3 <= waited < 10


def press_ctrl_c_in_each_wait(kind):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    pool, key, held, call = full_pool(kind)

    def interrupt(is_waiting, *wait):
        spawn(lambda: until(is_waiting) and (time.sleep(0.05), os.kill(os.getpid(), signal.SIGINT)))
        with pytest.raises(KeyboardInterrupt):
            call(*wait)

    interrupt(lambda: pool.num_waiting, pool.borrow, *key, None)
    assert pool.num_waiting == 0
    call(pool.release, held)
    assert call(pool.borrow, *key, 0) is held
    interrupt(lambda: pool.closed, pool.close, None)
    call(pool.release, held)
    return pool.stats().destroyed


@kinds("capped")
def test_ctrl_c_ends_an_endless_wait(kind):
    assert isolated(press_ctrl_c_in_each_wait, kind) == 1


def press_ctrl_c_unseen_by_the_lock():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    pool, _, _held, _ = full_pool("plain")
    # This only sets Python's flag, as does a signal that comes before the lock has begun to sleep.
    spawn(lambda: until(lambda: pool.num_waiting) and (time.sleep(0.05), _thread.interrupt_main()))
    with pytest.raises(KeyboardInterrupt):
        pool.borrow(None)
    return pool.num_waiting


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs no GIL")
def test_a_wait_notices_a_ctrl_c_that_did_not_wake_it():
    assert isolated(press_ctrl_c_unseen_by_the_lock) == 0


def test_a_waiting_task_does_not_poll_for_signals():
    class Loop(asyncio.SelectorEventLoop):
        def call_later(self, delay, *args, **kwargs):
            delays.append(delay)
            return super().call_later(delay, *args, **kwargs)

    async def main():
        pool, _ = build("async", object, max_size=1, timeout=600, eviction_interval=None)
        async with pool:
            held = await pool.borrow()
            waiter = asyncio.create_task(pool.borrow())
            await eventually(lambda: pool.num_waiting)
            assert min(delays) > 60
            await pool.release(held)
            await pool.release(await waiter)

    delays = []
    with asyncio.Runner(loop_factory=Loop) as runner:
        runner.run(main())


def release_in_a_handler(kind):
    pool, key, held, call = full_pool(kind)
    release = getattr(pool, "release_nowait", pool.release)
    signal.signal(signal.SIGALRM, lambda *_: pool.num_waiting and release(unreturned.pop()))
    unreturned = [held]
    spawn(lambda: until(lambda: pool.num_waiting) and signal.setitimer(signal.ITIMER_REAL, 0.05))
    return call(pool.borrow, *key, None) is held


@kinds("capped")
def test_a_handler_may_serve_the_wait_that_it_broke_into(kind):
    assert isolated(release_in_a_handler, kind) is True
