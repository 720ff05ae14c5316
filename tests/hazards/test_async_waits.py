"""A waiting borrow that is dropped, driven by hand, or followed by another."""

import asyncio
import contextvars
import gc
import threading
import weakref

import pytest
from support import run_python

from hotpool import AsyncKeyedPool, AsyncPool, PoolTimeout


async def start_waiting(pool, borrow, **options):
    task = asyncio.create_task(borrow, **options)
    await asyncio.sleep(0)
    assert pool.num_waiting == 1
    return task


def test_a_second_task_cannot_take_what_the_first_was_woken_for():
    async def main():
        async with AsyncPool(object, max_size=1) as pool:
            obj = await pool.borrow()
            borrow = pool.borrow()
            first = await start_waiting(pool, borrow)
            await pool.release(obj)
            with pytest.raises(RuntimeError, match="already been awaited"):
                await borrow
            assert await first is obj

    asyncio.run(main())


@pytest.mark.parametrize("granted", [False, True])
@pytest.mark.parametrize("closed", [False, True])
def test_a_borrow_that_is_dropped_in_its_wait_takes_nothing(granted, closed):
    async def main():
        async with AsyncPool(object, max_size=1, fair=True) as pool:
            obj = await pool.borrow()
            borrow = pool.borrow()
            borrow.send(None)
            assert pool.num_waiting == 1
            if granted:
                await pool.release(obj)
            if closed:
                borrow.close()
            else:
                del borrow
            if not granted:
                await pool.release(obj)
            assert (pool.num_waiting, pool.num_idle) == (0, 1)

    asyncio.run(main())


def test_a_borrow_left_waiting_at_exit_is_harmless():
    printed = run_python("""
        import asyncio
        from hotpool import AsyncPool

        async def main():
            pool = AsyncPool(object, max_size=1)
            lease = pool.lease()
            await lease.acquire()
            borrows = [pool.borrow() for _ in range(3)]
            for borrow in borrows:
                borrow.send(None)
            return lease, borrows, pool

        left = asyncio.new_event_loop().run_until_complete(main())
        print(left[2].num_waiting)
    """)
    assert printed.split() == ["3"]


def test_what_a_borrow_yields_takes_one_callback_for_each_wait():
    async def main():
        async with AsyncPool(object, max_size=1) as pool:
            await pool.borrow()
            borrow, calls, context = pool.borrow(), [], contextvars.Context()
            parker = borrow.send(None)
            parker.add_done_callback(calls.append, context=context)
            assert parker.cancel()
            with pytest.raises(RuntimeError, match="only the task that is borrowing"):
                parker.add_done_callback(calls.append, context=context)
            await asyncio.sleep(0)
            borrow.close()
            assert len(calls) == 1

    asyncio.run(main())


def test_stop_iteration_from_a_key_is_not_taken_for_an_object():
    class Key:
        def __hash__(self):
            raise StopIteration("not an object")

    async def main():
        async with AsyncKeyedPool(lambda key: object()) as pool:
            with pytest.raises(RuntimeError) as caught:
                await pool.borrow(Key())
            assert isinstance(caught.value.__cause__, StopIteration)

    asyncio.run(main())


@pytest.mark.filterwarnings("ignore:the .* signature of throw:DeprecationWarning")
@pytest.mark.parametrize("in_three_parts", [False, True])
def test_what_is_thrown_into_a_wait_comes_out_as_it_is(in_three_parts):
    async def main():
        async with AsyncPool(object, max_size=1) as pool, pool.lease():
            borrow, error = pool.borrow(), asyncio.CancelledError("why")
            borrow.send(None)
            with pytest.raises(asyncio.CancelledError) as caught:
                borrow.throw(*((type(error), error, None) if in_three_parts else (error,)))
            assert (caught.value, pool.num_waiting) == (error, 0)

    asyncio.run(main())


def test_a_borrow_whose_time_is_up_does_not_wait_for_the_loop():
    async def main():
        async with AsyncPool(object, max_size=1) as pool, pool.lease():
            with pytest.raises(PoolTimeout):
                pool.borrow(1e-9).send(None)

    asyncio.run(main())


def test_a_late_wake_for_one_wait_does_not_end_the_next():
    async def main():
        async with AsyncPool(object, max_size=1) as pool:
            obj = await pool.borrow()
            first = await start_waiting(pool, pool.borrow())
            parker = first._fut_waiter
            await pool.release(obj)
            await first
            second = await start_waiting(pool, pool.borrow())
            parker.wake_here()
            second._fut_waiter.wake_here()
            for _ in range(5):
                await asyncio.sleep(0)
            assert not second.done()
            await pool.release(obj)
            assert await second is obj

    asyncio.run(main())


def test_an_ended_wait_does_not_keep_its_tasks_context():
    class Secret:
        pass

    async def main():
        async with AsyncPool(object, max_size=1) as pool:
            obj, context, secret = await pool.borrow(), contextvars.Context(), Secret()
            context.run(contextvars.ContextVar("request").set, secret)
            waiter = await start_waiting(pool, pool.borrow(), context=context)
            await pool.release(obj)
            await waiter
            watched = weakref.ref(secret)
            del waiter, context, secret
            await asyncio.sleep(0)
            gc.collect()
            assert watched() is None

    asyncio.run(main())


def test_waits_go_on_after_the_loop_has_moved_to_another_thread():
    pool, loop, served = AsyncPool(object, max_size=1), asyncio.new_event_loop(), []
    loop.set_debug(True)  # so that it refuses a wake from the wrong thread
    waiting, held = threading.Event(), loop.run_until_complete(pool.borrow())

    async def wait_for(release):
        waiter = await start_waiting(pool, pool.borrow())
        release()
        served.append(await waiter)

    loop.run_until_complete(wait_for(lambda: pool.release_nowait(held)))
    thread = threading.Thread(target=loop.run_until_complete, args=(wait_for(waiting.set),))
    thread.start()
    waiting.wait()
    pool.release_nowait(held)
    thread.join()
    pool.release_nowait(held)
    loop.run_until_complete(pool.close())
    loop.close()
    assert served == [held, held]
