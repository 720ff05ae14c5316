"""A forked child starts empty, and leaves its parent's objects alone."""

import asyncio
import gc
import os
import signal
import sys
import sysconfig
import threading
import warnings

import pytest
from support import HOOKS, PATIENCE, kinds, run_python, spawn

from hazards.forks import Owned, OwnedFactory, check_fresh_start, in_child, settled, storm
from hazards.tools import build, isolated
from hotpool import AsyncPool, Pool, PoolError

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.no_sanitizer,  # a child can inherit the lock of ASan's allocator held
]


def test_under_load(kind):
    assert isolated(storm, kind, 10)["loans in the parent"] >= 50


def fork_during_each_hook(kind):
    return [fork_during(kind, hook) for hook in ("create", *HOOKS[:-1])]


def fork_during(kind, hook):
    factory = OwnedFactory()
    ordinary = getattr(factory, hook)
    armed, inside, forked = threading.Event(), threading.Event(), threading.Event()
    held = []

    def stall(*args):
        if armed.is_set() and os.getpid() == held[0].pid:
            inside.set()
            forked.wait(PATIENCE)
        return ordinary(*args)

    async def use():
        held.append(await settled(pool.borrow(*key)))
        armed.set()
        await settled(pool.release(await settled(pool.borrow(*key))))
        await settled(pool.clear())
        await settled(pool.release(held[0]))
        return await settled(pool.close(PATIENCE))

    setattr(factory, hook, stall)
    pool, key = build(kind, factory, max_size=3)
    user = spawn(asyncio.run, use())
    assert inside.wait(PATIENCE)
    in_child(lambda: asyncio.run(check_fresh_start(pool, key, held[0])))
    forked.set()
    return user.result()


def test_with_another_thread_inside_each_hook(kind):
    assert isolated(fork_during_each_hook, kind) == [True] * 5


def fork_and_exit_normally(kind):
    """Each child leaves a `with` block, and then runs the interpreter's whole shutdown."""
    warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
    pool, key = build(kind, OwnedFactory())

    async def fork_on_loop():
        await pool.add(*key, 2)
        lease = pool.lease(*key)
        await lease.acquire()
        return lease

    if "async" in kind:
        loop = asyncio.new_event_loop()
        lease = loop.run_until_complete(fork_on_loop())
        pid = os.fork()
        lease.release_nowait()
    else:
        pool.add(*key, 2)
        with pool.lease(*key):
            pid = os.fork()
    if pid == 0:
        signal.alarm(int(PATIENCE))
        del pool
        gc.collect()
        sys.exit(7)
    if "async" in kind:
        loop.run_until_complete(pool.close(PATIENCE))
        loop.close()
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def test_the_childs_exit_frees_nothing_of_its_parents(kind):
    assert isolated(fork_and_exit_normally, kind) == 7


def fork_from_the_loop(kind):
    """As multiprocessing does when it is called from a coroutine."""
    pool, key = build(kind, OwnedFactory(), max_size=3)

    async def main():
        await pool.add(*key, 2)
        held = await pool.borrow(*key)
        in_child(lambda: asyncio.run(check_fresh_start(pool, key, held)))
        await pool.release(held)
        return pool.num_idle

    return asyncio.run(main())


@kinds("on_loop")
def test_from_inside_the_running_loop(kind):
    assert isolated(fork_from_the_loop, kind) == 2


def fork_fixed_sets():
    async def borrow(pool):
        return await settled(pool.borrow(0))

    def check(pool):
        with pytest.raises(PoolError, match="stay with the process that built it"):
            asyncio.run(borrow(pool))

    device = Owned()
    pools = [Pool.of([device]), AsyncPool.of([device])]
    for pool in pools:
        in_child(check, pool)
    return [asyncio.run(borrow(pool)) is device for pool in pools]


@pytest.mark.parametrize("eviction_interval", [30, None])
@pytest.mark.parametrize("forking_hook", ["validate", "destroy"])
def test_a_call_that_goes_on_in_the_child_is_told_that_it_has_no_loop(
    forking_hook, eviction_interval
):
    printed = run_python(f"""
        import asyncio, os
        from hotpool import AsyncPool

        def fork(obj):
            children.append(os.fork())
            return True

        async def main():
            pool = AsyncPool(object, {forking_hook}=fork, eviction_interval={eviction_interval})
            await pool.add()
            try:
                await (pool.borrow() if "{forking_hook}" == "validate" else pool.close(None))
            except Exception as error:
                print(type(error).__name__, flush=True)
            if children == [0]:
                os._exit(0)
            print(os.waitpid(children[0], 0)[1], flush=True)
            os._exit(0)

        children = []
        asyncio.run(main())
    """)
    assert printed.split() == ["WrongLoop", "0"]


def test_a_fixed_set_stays_with_the_parent():
    assert isolated(fork_fixed_sets) == [True, True]


def test_a_greenlet_that_waits_across_a_fork_gets_the_childs_own_object():
    pytest.importorskip("gevent")
    source = """
        from gevent import monkey; monkey.patch_all()
        import gevent, os
        from hazards.forks import OwnedFactory, in_child
        from hotpool import Pool
        from support import until

        def check():
            assert waiter.get().pid == os.getpid()

        pool = Pool(OwnedFactory(), max_size=1)
        held = pool.borrow()
        waiter = gevent.spawn(pool.borrow)
        until(lambda: pool.num_waiting)
        in_child(check)
        pool.release(held)
        print(waiter.get() is held)
    """
    assert run_python(source) == "True\n"


def test_what_other_threads_held_is_dropped_without_touching_the_parents_objects():
    printed = run_python("""
        import os, threading, warnings
        from hotpool import Pool

        warnings.simplefilter("ignore", DeprecationWarning)
        parent, local, ready = os.getpid(), threading.local(), threading.Event()

        def touch(obj, getpid=os.getpid, write=os.write, parent=parent):
            if getpid() != parent:
                write(1, b"touched in the child")

        shared = Pool(type("Connection", (), {"__del__": touch}))

        def hold():
            local.pool = Pool(object, destroy=touch)
            local.pool.add()
            local.lease = shared.lease()
            local.lease.acquire()
            ready.set()
            threading.Event().wait()

        threading.Thread(target=hold, daemon=True).start()
        ready.wait()
        if os.fork() == 0:
            os._exit(0)
        print(os.wait()[1], flush=True)
        os._exit(0)
    """)
    assert printed == "0\n"


def test_a_finalizer_or_an_earlier_fork_hook_in_the_child_leaves_the_parents_objects_alone():
    source = """
        import os, threading, warnings
        warnings.simplefilter("ignore")
        os.register_at_fork(after_in_child=lambda: seen.append(pool.borrow() == [os.getpid()]))
        from hotpool import Pool

        seen, local, held, done = [], threading.local(), threading.Event(), threading.Event()
        pool = Pool(lambda: [os.getpid()], passivate=lambda obj: seen.append("passivate"))

        class Holder:
            def __del__(self):
                pool.release(self.obj)

        def hold():
            local.holder = Holder()
            local.holder.obj = pool.borrow()
            held.set()
            done.wait()

        pool.add(2)
        threading.Thread(target=hold).start()
        held.wait()
        seen.clear()
        if not os.fork():
            print(seen, flush=True)
            os._exit(0)
        os.wait()
        done.set()
    """
    assert run_python(source) == "[True]\n"


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="objects have no lock")
def test_a_child_can_inherit_the_locks_of_shared_dictionaries_held():
    printed = run_python("""
        import ctypes, gc, os, signal, weakref
        from hotpool import Pool

        pool = Pool(list, eviction_interval=None)
        near = gc.get_referrers(weakref.ref(pool)) + gc.get_referents(pool)
        mutexes = [ctypes.c_void_p(id(it) + 10) for it in near if type(it) is dict]  # ob_mutex
        assert len(mutexes) == 2
        gc.disable()
        for mutex in mutexes:
            ctypes.pythonapi.PyMutex_Lock(mutex)
        if child := os.fork():
            for mutex in mutexes:
                ctypes.pythonapi.PyMutex_Unlock(mutex)
            signal.signal(signal.SIGALRM, lambda *_: os.kill(child, signal.SIGKILL))
            signal.alarm(20)
            print(os.waitpid(child, 0)[1])
        else:
            os._exit(len(pool.borrow() + Pool(list).borrow()))
    """)
    assert printed == "0\n"
