"""Objects come back from `__del__`, which the collector may run at any allocation."""

import asyncio
import gc
import time

from support import HOOKS, PATIENCE, Recorder, kinds, spawn, until

from hazards.tools import build, isolated, quiet
from hazards.unruly import is_quiet
from hotpool import Pool

LOANS = 60


class Wrapper:
    """Only the cycle collector can free it."""

    def __init__(self, release, obj):
        self.release = release
        self.obj = obj
        self.cycle = self

    def __del__(self):
        self.release(self.obj)


def return_through_the_collector(kind):
    recorder = Recorder()
    recorder.limit = 2 if kind != "soft" else recorder.limit
    for hook in ("create", *HOOKS):
        recorder.on(hook, lambda _: gc.collect(), times=None)
    factory = recorder.factory(is_async="async" in kind)
    pool, key = build(kind, factory, max_uses=3, timeout=None, validate_on_return=True)
    give_back = getattr(pool, "release_nowait", pool.release)

    def release(obj):
        with recorder.letting_go(obj):
            give_back(obj)

    def borrower():
        for _ in range(LOANS):
            Wrapper(release, recorder.hold(pool.borrow(*key)))

    async def async_borrower():
        for _ in range(LOANS):
            Wrapper(release, recorder.hold(await pool.borrow(*key)))

    async def on_loop():
        await asyncio.gather(*(async_borrower() for _ in range(3)))
        await quiet(pool)

    def collector():  # otherwise all could wait, with nobody left to allocate
        while pool.stats().returned < 3 * LOANS:
            gc.collect()
            time.sleep(0.001)

    gc.freeze()  # which makes a collection quick
    gc.set_threshold(1)
    borrowers = [lambda: asyncio.run(on_loop())] if "async" in kind else [borrower] * 3
    for outcome in [spawn(job) for job in (collector, *borrowers)]:
        outcome.result(2 * PATIENCE)  # without a GIL, each collection must stop every thread
    until(lambda: is_quiet(pool))
    return pool.stats().returned, recorder.violations


def test_releases_from_finalizers_never_hang(kind):
    assert isolated(return_through_the_collector, kind) == [3 * LOANS, []]


@kinds("capped")
def test_a_finalizer_inside_a_hook_wakes_a_waiter(make):
    pool = make(max_size=2)
    first, second = pool.borrow_many(2)
    waiter = pool.waiter(PATIENCE)
    release = pool.release_nowait if pool.is_async else pool.raw.release
    pool.factory.held.remove(first.number)
    garbage = [Wrapper(release, first)]
    pool.factory.on("passivate", lambda _: (garbage.clear(), gc.collect()))
    other_waiter = pool.waiter(PATIENCE)
    pool.release(second)
    assert {waiter.result(), other_waiter.result()} == {first, second}
    pool.release(first, second)


@kinds("capped")
def test_a_lease_collected_on_another_thread_wakes_a_waiter(make, caplog):
    pool = make(max_size=1)
    leases = [pool.lease()]
    dropped = leases[0].acquire()
    waiter = pool.waiter(PATIENCE)
    pool.factory.drop(dropped)
    leases.clear()
    pool.call(gc.collect)
    assert waiter.result().number == 2
    assert (pool.stats().detached, pool.factory.destroyed) == (1, [])
    assert "lease dropped" in caplog.text
    pool.release(waiter.result())


def test_a_lease_ended_during_a_collection_does_not_spoil_the_next():
    pool = Pool(object, max_size=2)
    leases = []

    class Garbage:
        def __del__(self):
            self.lease.release()
            self.lease = None
            leases.append(pool.lease())
            leases[0].acquire()

    garbage = Garbage()
    garbage.cycle, garbage.lease = garbage, pool.lease()
    garbage.lease.acquire()
    del garbage
    gc.collect()
    assert (pool.num_active, pool.stats().detached) == (1, 0)
    leases.clear()
    assert (pool.num_active, pool.stats().destroyed_by) == (0, {"dropped": 1})
