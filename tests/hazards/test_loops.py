"""An async pool belongs to one loop at a time, and outlives it."""

import asyncio
import contextvars
import threading
import time

import pytest
from support import HOOKS, kinds

from hazards.tools import eventually, make_hooks_suspend, queued, quiet
from hotpool import WrongLoop
from hotpool._asyncio.loop_owner import LoopOwner

pytestmark = [kinds("on_loop"), pytest.mark.usefixtures("each_loop")]


async def use(pool):
    async with pool.raw.lease(*pool.key_args()) as obj:
        return obj.number


@pytest.mark.parametrize("async_hooks", [True, False])
def test_each_run_gets_fresh_objects_and_destroys_them_on_its_own_loop(make, async_hooks, caplog):
    pool = make(async_hooks=async_hooks)
    loops = []
    for hook in ("create", "destroy"):
        pool.factory.on(hook, lambda _: loops.append(asyncio.get_running_loop()), times=None)
    for number in (1, 2, 3):
        assert asyncio.run(use(pool)) == number
        made_on, destroyed_on = loops[-2:]
        assert (made_on is destroyed_on, pool.factory.alive) == (True, {})
    assert caplog.messages == []


def test_maintenance_starts_again_on_the_next_loop(make):
    pool = make(idle_timeout=0, eviction_interval=0.001)

    async def main():
        number = await use(pool)
        await eventually(lambda: number in pool.factory.destroyed)

    asyncio.run(main())
    asyncio.run(main())
    assert pool.stats().destroyed_by["idle_timeout"] == 2


@pytest.mark.parametrize("delay", range(24))
def test_a_loop_may_end_at_any_turn(make, delay, caplog):
    pool = make(max_size=2, max_uses=2)
    unfinished = make_hooks_suspend(pool)
    tasks = []

    async def main():
        tasks.extend(asyncio.create_task(use(pool)) for _ in range(5))
        for _ in range(delay):
            await asyncio.sleep(0)

    asyncio.run(main())
    assert (pool.factory.alive, pool.num_waiting, pool.stats().creating) == ({}, 0, 0)
    assert "destroy" not in [hook for hook, _ in unfinished]
    assert caplog.messages == []


def test_a_hung_destroy_holds_up_the_end_of_a_loop_only_for_its_grace(make, monkeypatch):
    async def once_destroy_hangs(owner, loop, wind_down=LoopOwner.wind_down):
        await eventually(lambda: pool.factory.counts["destroy"])  # or the grace may pass first
        await wind_down(owner, loop)

    monkeypatch.setattr(LoopOwner, "wind_down", once_destroy_hangs)
    monkeypatch.setattr("hotpool._asyncio.tasks.EXIT_GRACE", 0.05)
    pool = make(max_size=1)
    pool.factory.block("destroy")
    began = time.monotonic()
    asyncio.run(use(pool))
    assert time.monotonic() - began >= 0.045
    assert (pool.stats().destroyed, pool.stats().destroying) == (1, 0)


def test_a_loop_that_was_closed_without_cancelling_its_tasks(make):
    pool = make(max_size=1)
    loop = asyncio.events.new_event_loop()
    assert loop.run_until_complete(use(pool)) == 1
    assert loop.run_until_complete(use(pool)) == 1
    loop.close()
    assert asyncio.run(use(pool)) == 2
    assert pool.factory.destroyed == [1, 2]


def test_a_loan_from_an_ended_loop_is_not_lent_again(make):
    pool = make(max_size=1)
    old = asyncio.run(pool.raw.borrow(*pool.key_args()))

    async def main():
        waiter = await queued(pool)
        await pool.raw.release(old)
        new = await waiter
        await pool.raw.release(new)
        return new.number

    assert asyncio.run(main()) == 2
    assert pool.factory.destroyed == [1, 2]


@pytest.mark.parametrize(
    "method", ["borrow", "add", "prepare", "release", "invalidate", "clear", "evict", "close"]
)
def test_a_second_live_loop_is_refused(make, method):
    pool = make()
    pool.add(2)
    obj = pool.borrow(0)  # one that may wait makes a spare if its check seems slow
    args = {"release": [obj], "invalidate": [obj], "evict": [], "close": []}

    async def intrude():
        await getattr(pool.raw, method)(*args.get(method, pool.key_args()))

    with pytest.raises(WrongLoop, match="second running loop; give each loop its own pool"):
        asyncio.run(intrude())
    assert (pool.num_active, pool.num_idle, pool.closed) == (1, 1, False)
    pool.release(obj)


def test_maintenance_runs_on_the_loop_in_an_empty_context(make):
    request = contextvars.ContextVar("request", default=None)
    pool = make(min_idle=2, validate_while_idle=True, eviction_interval=0.001)
    seen = []

    def note(_):
        seen.append((threading.get_ident(), request.get()))

    async def main():
        request.set("the first borrower's")
        await pool.raw.prepare(*pool.key_args())
        for hook in ("create", *HOOKS):
            pool.factory.on(hook, note, times=None)
        pool.factory.fail("validate")
        await eventually(lambda: pool.stats().created == 3)
        await quiet(pool)
        return threading.get_ident()

    thread = pool.call(main)
    assert set(seen) == {(thread, None)}


def test_create_sees_its_borrowers_context(make):
    request = contextvars.ContextVar("request")
    pool = make()
    seen = []
    pool.factory.on("create", lambda _: seen.append(request.get()))

    async def main():
        request.set("mine")
        await use(pool)

    pool.call(main)
    assert seen == ["mine"]


def test_a_loop_that_stopped_in_the_middle_of_a_create_keeps_no_slot(make):
    pool = make(max_size=1)
    gate = pool.factory.block("create")
    loop = asyncio.events.new_event_loop()

    async def give_up():
        with pytest.raises(TimeoutError):
            await pool.raw.borrow(*pool.key_args(), timeout=0.01)

    loop.run_until_complete(give_up())
    assert asyncio.run(use(pool)) == 1
    gate.open()
    loop.run_until_complete(asyncio.sleep(0.01))
    loop.close()
    assert pool.stats().created == 1
