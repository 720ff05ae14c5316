"""Cancellations that coincide with a hand-over, a hanging hook or a failing one."""

import asyncio
from contextlib import suppress

import pytest
from support import PATIENCE, Boom, kinds

from hazards.tools import eventually, queued, quiet
from hotpool import BorrowCancelled, CancelToken, PoolTimeout

pytestmark = [kinds("on_loop"), pytest.mark.usefixtures("each_loop")]


@pytest.mark.parametrize("fair", [False, True])
@pytest.mark.parametrize("by_token", [False, True])
@pytest.mark.parametrize("order", [1, -1], ids=["release first", "cancel first"])
def test_the_next_waiter_gets_what_a_cancelled_one_was_given(make, order, by_token, fair):
    pool = make(max_size=1, fair=fair, hooks=())

    async def scenario():
        obj = await pool.raw.borrow(*pool.key_args())
        token = CancelToken()
        first, second = await queued(pool, cancel=token), await queued(pool)
        steps = [lambda: pool.release_nowait(obj), token.cancel if by_token else first.cancel]
        for step in steps[::order]:
            step()
        with pytest.raises(BorrowCancelled if by_token else asyncio.CancelledError):
            await first
        assert await second is obj
        await pool.raw.release(obj)

    pool.call(scenario)


def test_a_hung_validate_and_a_failing_destroy_do_not_hide_a_timeout(make, caplog):
    pool = make(max_size=1, timeout=0.2)
    pool.add()
    pool.factory.block("validate")
    destroy = pool.factory.block("destroy")
    pool.factory.fail("destroy")

    async def scenario():
        with pytest.raises(TimeoutError) as caught:
            async with asyncio.timeout(0.02), pool.raw.lease(*pool.key_args(), timeout=PATIENCE):
                pytest.fail("an unchecked object was lent")
        assert type(caught.value) is TimeoutError
        await eventually(lambda: pool.stats().destroying == 1)  # once the check's own time is up
        destroy.open()
        await quiet(pool)

    pool.call(scenario)
    assert pool.factory.destroyed == [1]
    assert [message.endswith("Boom") for message in caplog.messages] == [False, True]


@pytest.mark.parametrize("hook", ["create", "activate", "validate"])
def test_the_deadline_covers_a_hung_hook(make, hook):
    pool = make(max_size=1)
    pool.factory.block(hook)
    with pytest.raises(PoolTimeout):
        pool.borrow(0.02)
    assert (pool.num_active, pool.stats().timeouts) == (0, 1)


@pytest.mark.parametrize("hook", ["activate", "validate", "passivate"])
@pytest.mark.parametrize("instead", [None, Boom], ids=["ignores it", "raises another error"])
def test_a_hook_cannot_swallow_its_callers_cancellation(make, hook, instead):
    pool = make(max_size=1)

    async def swallow(obj):
        asyncio.get_running_loop().call_soon(asyncio.current_task().cancel)
        with suppress(asyncio.CancelledError):
            await asyncio.Future()
        if instead:
            raise instead

    async def scenario():
        with pytest.raises(asyncio.CancelledError):
            async with pool.raw.lease(*pool.key_args()):
                pass

    pool.factory.on(hook, swallow)
    pool.call(scenario)
    pool.settle()
    assert pool.factory.destroyed == [1]


@pytest.mark.parametrize("fails", [False, True])
def test_create_outlives_its_cancelled_borrower(make, fails, caplog):
    pool = make(max_size=1)
    gate = pool.factory.block("create")
    if fails:
        pool.factory.fail("create")

    async def scenario():
        task = asyncio.create_task(pool.raw.borrow(*pool.key_args()))
        await eventually(lambda: pool.factory.counts["create"])
        task.cancel()
        await asyncio.wait([task])
        assert (task.cancelled(), pool.stats().creating) == (True, 1)
        gate.open()
        await quiet(pool)

    pool.call(scenario)
    assert pool.factory.take_calls() == ("" if fails else "create 1, passivate 1")
    assert [message.endswith("Boom") for message in caplog.messages] == [True] * fails
