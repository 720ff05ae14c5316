"""Every operation of an async pool, cancelled at each turn of the loop that it lasts."""

import asyncio
import itertools
import logging
from contextlib import suppress

import pytest
from support import PATIENCE, kinds

from hazards.cancellations import cancel_anyio_scope, cancel_at_every_turn, cancel_once, storm
from hazards.tools import make_hooks_suspend, quiet, turns

pytestmark = [kinds("on_loop"), pytest.mark.usefixtures("each_loop")]


class Scene:
    """Each public method sets the pool up, and returns the work to be cancelled."""

    def __init__(self, pool):
        self._pool = pool.raw
        self._key = pool.key_args()
        self._other_key = pool.key_args("another")
        self._unfinished = make_hooks_suspend(pool)
        self._bystanders = []

    async def _use(self, key=None, hold=1):
        async with self._pool.lease(*(key or self._key)) as obj:
            assert obj not in [subject for _, subject in self._unfinished], "half prepared"
            await turns(hold)

    async def _fill(self):
        await self._pool.add(*self._key, 2)

    async def _occupy(self, end):
        """Lend every object, to be given back a few turns from now."""

        async def hold(obj):
            await turns(3)
            await end(obj)

        held = [await self._pool.borrow(*self._key) for _ in range(2)]
        self._bystanders += [asyncio.create_task(hold(obj)) for obj in held]

    def _queue_behind(self):
        async def follow():
            await turns(2)
            await self._use()

        self._bystanders += [asyncio.create_task(follow()) for _ in range(2)]

    async def lease_a_new_object(self):
        return self._use

    async def lease_an_idle_object(self):
        await self._fill()
        return self._use

    async def lease_past_retired_objects(self):
        await self._fill()
        self._pool.configure(max_lifetime=1000)
        self._pool._advance_clock(2000)
        return self._use

    async def lease_past_a_dead_object(self):
        async with self._pool.lease(*self._key) as obj:
            pass
        obj.valid = False
        return self._use

    async def lease_under_another_key(self):
        await self._fill()
        return lambda: self._use(self._other_key)

    async def wait_for_an_object(self):
        await self._occupy(self._pool.release)
        self._queue_behind()
        return self._use

    async def wait_for_a_slot(self):
        await self._occupy(self._pool.invalidate)
        self._queue_behind()
        return self._use

    async def raise_in_the_block(self):
        async def work():
            with suppress(KeyError):
                async with self._pool.lease(*self._key):
                    raise KeyError

        await self._fill()
        return work

    async def bare_pair(self):
        async def work():
            await self._pool.release(await self._pool.borrow(*self._key))

        return work

    async def invalidate(self):
        async def work():
            await self._pool.invalidate(await self._pool.borrow(*self._key))

        return work

    async def add(self):
        return self._fill

    async def clear(self):
        await self._fill()
        return self._pool.clear

    async def retire_all(self):
        await self._fill()
        return self._pool.retire_all

    async def evict(self):
        await self._fill()
        return self._pool.evict

    async def close(self):
        await self._fill()
        return self._pool.close

    async def close_and_wait_for_loans(self):
        await self._occupy(self._pool.release)
        return lambda: self._pool.close(None)

    async def _play(self, name, cancel, delay):
        cancelled = await cancel(await getattr(self, name)(), delay)
        await asyncio.wait_for(asyncio.gather(*self._bystanders), PATIENCE)
        await quiet(self._pool)
        sheltered = {"destroy"} if name == "add" else {"create", "destroy"}
        assert not sheltered & {hook for hook, _ in self._unfinished}, "a hook was cut short"
        assert not (self._pool.closed and self._pool.num_idle)
        return cancelled


@pytest.mark.parametrize("name", [name for name in vars(Scene) if not name.startswith("_")])
@pytest.mark.parametrize("cancel", [cancel_once, cancel_at_every_turn, cancel_anyio_scope])
def test_at_each_turn(make, name, cancel, caplog):
    def fresh_pool():
        checks = ("validate_on_create", "validate_on_return", "validate_while_idle")
        return make(max_size=2, timeout=None, **dict.fromkeys(checks, True))

    pool = fresh_pool()
    scene = Scene(pool)
    for delay in itertools.count():
        if not pool.call(scene._play, name, cancel, delay):
            break
        if pool.closed:
            scene = Scene(pool := fresh_pool())
        pool.clear()
        scene._unfinished.clear()
    assert delay > 2
    assert [message for message in caplog.messages if "name it in keep_on" not in message] == []


def test_at_random(kind, caplog):
    caplog.set_level(logging.ERROR, "hotpool")
    tally = storm(kind, 1000)
    assert tally["cancellations"] >= 1000
    assert tally["served"] > 0
    assert caplog.messages == []
