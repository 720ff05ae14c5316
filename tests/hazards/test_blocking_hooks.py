"""An async pool with `create_in_background`, whose `create` and `destroy` are sync."""

import asyncio
import contextvars
import gc
import threading
from functools import partial

import pytest
from support import PATIENCE, Boom, until

from hotpool import AsyncKeyedPool, AsyncPool, PoolTimeout, time_left


class Blocking:
    def __init__(self):
        self.began, self.may_end = threading.Event(), threading.Event()
        self.destroyed = []

    def create(self, *key):
        self.began.set()
        assert self.may_end.wait(PATIENCE)
        return ["made"]

    async def destroy_async(self, obj):
        await asyncio.sleep(0)
        self.destroyed.append(obj)


async def eventually(condition):
    await asyncio.to_thread(until, condition)


@pytest.fixture
def hooks():
    hooks = Blocking()
    yield hooks
    hooks.may_end.set()


@pytest.fixture(params=["sync destroy", "async destroy"])
def pool(request, hooks):
    destroy = hooks.destroyed.append if request.param == "sync destroy" else hooks.destroy_async
    return AsyncPool(hooks.create, destroy=destroy, create_in_background=True)


@pytest.mark.parametrize(("cls", "key"), [(AsyncPool, ()), (AsyncKeyedPool, ("key",))])
@pytest.mark.parametrize("background", [False, True])
def test_where_the_hooks_run_and_what_they_see(cls, key, background):
    request, seen = contextvars.ContextVar("request"), []

    def note(*arguments):
        on_loop = threading.current_thread() is threading.main_thread()
        seen.append((on_loop, request.get(), arguments))
        return [time_left()]

    async def main():
        request.set("mine")
        pool = cls(note, destroy=note)
        pool.configure(create_in_background=background)
        await pool.invalidate(obj := await pool.borrow(*key, timeout=500))
        return obj

    obj = asyncio.run(main())
    assert 400 < obj[0] <= 500
    assert seen == [(not background, "mine", key), (not background, "mine", (obj,))]


def test_the_borrower_times_out_and_the_late_object_joins_the_pool(pool, hooks):
    async def main():
        with pytest.raises(PoolTimeout):
            await pool.borrow(timeout=0.01)
        hooks.may_end.set()
        await eventually(lambda: pool.num_idle == 1)

    asyncio.run(main())
    assert hooks.destroyed == [["made"]]


@pytest.mark.parametrize(("raised", "seen"), [(Boom, Boom), (StopIteration, RuntimeError)])
def test_an_error_reaches_the_borrower(raised, seen):
    def create():
        raise raised

    with pytest.raises(seen):
        asyncio.run(AsyncPool(create, create_in_background=True).borrow())


@pytest.mark.parametrize("already_made", [False, True])
def test_the_object_of_a_cancelled_add_is_destroyed(pool, hooks, already_made):
    async def main():
        task = asyncio.create_task(pool.add())
        await eventually(hooks.began.is_set)
        if already_made:
            hooks.may_end.set()
        task.cancel()
        await asyncio.wait([task])
        hooks.may_end.set()
        await eventually(lambda: hooks.destroyed)
        assert (pool.num_idle, pool.stats().creating) == (0, 0)

    asyncio.run(main())
    assert hooks.destroyed == [["made"]]


def test_the_end_of_a_loop_waits_to_destroy_what_is_being_made(pool, hooks):
    async def main():
        with pytest.raises(PoolTimeout):
            await pool.borrow(timeout=0.01)
        asyncio.get_running_loop().call_later(0.05, hooks.may_end.set)

    asyncio.run(main())
    assert hooks.destroyed == [["made"]]


def test_an_object_that_is_made_after_the_grace_is_destroyed(pool, hooks, monkeypatch):
    monkeypatch.setattr("hotpool._asyncio.tasks.EXIT_GRACE", 0.01)
    with pytest.raises(PoolTimeout):
        asyncio.run(pool.borrow(timeout=0.01))
    hooks.may_end.set()
    assert until(lambda: hooks.destroyed) == [["made"]]


@pytest.mark.parametrize("made_first", [False, True])
def test_so_is_that_of_a_loop_that_closed_without_cancelling(pool, hooks, made_first):
    loop = asyncio.new_event_loop()
    with pytest.raises(PoolTimeout):
        loop.run_until_complete(pool.borrow(timeout=0.01))
    if made_first:
        hooks.may_end.set()
        until(lambda: loop._ready)
    loop.close()
    hooks.may_end.set()
    assert until(lambda: hooks.destroyed) == [["made"]]
    asyncio.run(pool.close())
    assert hooks.destroyed == [["made"]]


@pytest.mark.parametrize("wrap", [partial, lambda function: lambda: function()])
def test_the_objects_of_an_async_create_are_destroyed_on_the_loop(wrap):
    threads = []

    async def create():
        return []

    async def main():
        pool = AsyncPool(
            wrap(create),
            destroy=lambda obj: threads.append(threading.current_thread()),
            create_in_background=True,
        )
        assert await pool.add() == 1

    asyncio.run(main())
    assert threads == [threading.main_thread()]


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_the_object_of_a_dropped_lease_is_destroyed_on_a_thread():
    threads = []

    async def main():
        pool = AsyncPool(
            list,
            destroy=lambda obj: threads.append(threading.current_thread().name),
            create_in_background=True,
        )
        await pool.lease().__aenter__()
        gc.collect()
        await pool.close()

    asyncio.run(main())
    assert threads == ["hotpool-hook"]
