"""Forking while other threads are inside a pool. Needs a process of its own."""

import asyncio
import faulthandler
import gc
import os
import signal
import sys
import threading
import time
import traceback
import warnings

from support import PATIENCE, spawn

from hazards.tools import build, eventually
from hotpool import Factory


class Owned:
    """Like a socket, it must be used and freed only by the process that made it."""

    closed = False

    def __init__(self):
        self.pid = os.getpid()

    def touch(self):
        if self.pid != os.getpid():
            os.write(2, b"a child touched or freed its parent's object\n")
        return True

    def close(self):
        self.closed = self.touch()

    def __del__(self):
        if not self.closed:
            self.touch()


class OwnedFactory(Factory):
    def create(self, key=None):
        return Owned()

    activate = validate = passivate = staticmethod(Owned.touch)
    destroy = staticmethod(Owned.close)


def in_child(check, *args):
    """Fork, run the check in the child, and require that it passes."""
    from posix import waitpid

    warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
    pid = os.fork()
    if pid == 0:
        try:
            signal.alarm(int(PATIENCE))
            faulthandler.register(signal.SIGALRM, chain=True)
            check(*args)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    # Not `os.waitpid`: gevent's replacement can miss a child that ends at once, and hang.
    assert os.waitstatus_to_exitcode(waitpid(pid, 0)[1]) == 0


def switch_only_when_blocked():
    """A child of a fork in C hangs if another thread was asking for the GIL at that moment."""
    sys.setswitchinterval(PATIENCE)


async def settled(result):
    return await result if hasattr(result, "__await__") else result


async def check_fresh_start(pool, key, inherited):
    """The child's pool is empty, has all its slots, and is maintained."""
    stats = pool.stats()
    assert (stats.idle, stats.active, stats.waiting, stats.creating) == (0, 0, 0, 0)
    await settled(pool.release(inherited))
    own = [await settled(pool.borrow(*key, timeout=0)) for _ in range(3)]
    assert [obj.pid for obj in own] == [os.getpid()] * 3
    for obj in own:
        await settled(pool.release(obj))
    pool.configure(idle_timeout=0, eviction_interval=0.001)
    await eventually(lambda: time.sleep(0.0002) or pool.stats().destroyed == 3)
    assert await settled(pool.close()) is True
    gc.collect(0)


def storm(kind, count):
    """Returns how many children passed, and how many loans the parent made meanwhile."""
    sys.setswitchinterval(1e-4)
    pool, key = build(kind, OwnedFactory(), max_size=3, max_uses=20, eviction_interval=0.002)
    over = threading.Event()
    held = []

    def use():
        while not over.is_set():
            with pool.lease(*key) as obj:
                obj.touch()

    async def use_async():
        while not over.is_set():
            async with pool.lease(*key):
                await asyncio.sleep(0)

    async def load():
        held.append(await settled(pool.borrow(*key)))
        users = [use_async() if "async" in kind else asyncio.to_thread(use) for _ in range(3)]
        await asyncio.gather(*users)
        await settled(pool.release(held[0]))
        assert await settled(pool.close(PATIENCE))

    loaded = spawn(asyncio.run, load())
    try:
        for _ in range(count):
            before = pool.stats().borrowed
            while pool.stats().borrowed < before + 5 and not loaded.done():
                time.sleep(0.0002)
            in_child(lambda: asyncio.run(check_fresh_start(pool, key, held[0])))
    finally:
        over.set()
    loaded.result()
    stats = pool.stats()
    assert stats.created == stats.destroyed
    return {"forks": count, "loans in the parent": stats.borrowed}
