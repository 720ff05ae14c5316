"""Cleaning up after one object keeps no other from a borrower."""

import asyncio
import threading

from support import PATIENCE, spawn, until

from hotpool import AsyncPool, Factory, Pool


def test_a_waiter_inside_a_slow_abandon_is_granted_nothing():
    entered, proceed = threading.Event(), threading.Event()

    class Slow(Factory):
        def create(self):
            return object()

        def abandon(self, obj):
            entered.set()
            proceed.wait(PATIENCE)

    with Pool(Slow(), max_size=2, abandon_after=1000, eviction_interval=None) as pool:
        _leaked, healthy = pool.borrow(), pool.borrow()
        pool._advance_clock(600)
        pool.touch(healthy)
        waiter = spawn(lambda: pool.borrow(None))
        until(lambda: pool.num_waiting)
        pool._advance_clock(600)  # only once, as a waiter that is awake could miss a second jump
        assert entered.wait(PATIENCE)
        pool.release(healthy)
        assert pool.num_idle == 1
        proceed.set()
        assert waiter.result() is healthy


def test_an_async_borrower_moves_on_while_a_dead_object_is_destroyed():
    async def main():
        proceed = asyncio.Event()
        pool = AsyncPool(list, validate=lambda obj: not obj, destroy=lambda obj: proceed.wait())
        await pool.add(2)
        async with pool.lease() as obj:
            obj.append("dead")
        async with pool.lease() as obj:
            assert (obj, pool.stats().destroying) == ([], 1)
        proceed.set()
        await pool.close(PATIENCE)

    asyncio.run(main())
