"""The soak's rounds: one long-lived pool, with everything going wrong at once."""

import asyncio
import inspect
import time
from collections import Counter
from contextlib import suppress
from random import Random

from support import KINDS, PATIENCE, Boom, spawn, until

from hazards.unruly import INTERRUPTIBLE, Unruly, is_quiet
from hotpool import BorrowCancelled, CancelToken, PoolExhausted, ValidationFailed

EXPECTED = (Boom, PoolExhausted, ValidationFailed, BorrowCancelled)
KEYS = [object() for _ in range(3)]  # mortal, so that their reference counts mean something
CHOICES = {
    "fair": [False, False, False, True],
    "lifo": [True, False],
    "max_idle": [None, None, None, 2],
    "max_uses": [None, None, 50],
    "max_lifetime": [None, 0.02],
    "idle_timeout": [600, 0.001],
    "eviction_interval": [30, 0.002],
    "eviction_batch": [None, 1],
    "validate_on_create": [False, True],
    "validate_on_return": [False, True],
    "validate_while_idle": [False, True],
    "create_grace": [0, 0, 0.002],
    "check_timeout": [None, None, 0.002],
    "track_borrows": [False] * 7 + [True],
}


class Chaos:
    def __init__(self, kind, seed):
        self.kind = kind
        self.is_keyed = "keyed" in kind
        self.random = Random(f"{kind} {seed}")
        self.factory = Unruly(self.random.random, is_async="async" in kind, stall=0.005)
        self.pool = KINDS[kind](self.factory, name=kind)
        self.tally = Counter()
        self.token = CancelToken()
        self.deadline = 0.0
        self._detached = 0
        self.factory.count_detached = lambda: self.pool.stats().detached - self._detached

    def begin(self, seconds):
        self.factory.rate = self.random.choice([0.0005, 0.002, 0.02])
        if self.kind != "soft":
            self.factory.limit = self.random.randint(2, 8)
        self.pool.configure(**self.some_options())
        self.deadline = time.monotonic() + seconds

    def going(self):
        return time.monotonic() < self.deadline and not self.factory.violations

    def some_options(self):
        choose = self.random.choice
        options = {name: choose(values) for name, values in CHOICES.items()}
        options["min_idle_per_key" if self.is_keyed else "min_idle"] = choose([0, 0, 1])
        if self.kind != "soft":
            options["max_size"] = self.random.randint(1, self.factory.limit)
            options["max_creating"] = choose([None, 1])
            options["max_waiters"] = choose([None, None, None, 2])
            options["target_wait"] = choose([None, None, None, 0.0005])
        if self.is_keyed:
            options["max_size_per_key"] = choose([1, 3, 8])
        if self.kind != "soft":
            has_two = min(options["max_size"], options.get("max_size_per_key", 8)) > 1
            options["reserved"] = choose([0, 0, int(has_two)])
        if not self.factory.is_async:
            options["create_in_background"] = choose([False, False, True])
        return options

    def some_key(self):
        if not self.is_keyed:
            return ()
        roll = self.random.random()
        return (KEYS[int(roll**8 * len(KEYS))] if roll > 0.005 else object(),)

    def some_wait(self):
        """Most wait for ever, so that a lost wake-up shows as a hang."""
        return self.random.choice(
            [{"timeout": None}] * 4
            + [{"timeout": None, "priority": 1}, {"timeout": None, "priority": -1}]
            + [{"timeout": 0}, {"timeout": 0.001}, {"timeout": None, "cancel": self.token}]
        )

    def disturb(self):
        """One call that an operator or a maintenance job might make. It may need awaiting."""
        pool = self.pool
        stats = pool.stats()
        self.factory.require(
            min(stats.idle, stats.active, stats.waiting, stats.creating, stats.destroying) >= 0
            and stats.idle + stats.active <= self.factory.limit,
            f"impossible statistics: {stats.idle} idle, {stats.active} active",
        )
        self.tally["disturbances"] += 1
        token, self.token = self.token, CancelToken()
        return self.random.choice(
            [
                lambda: pool.configure(**self.some_options()),
                lambda: pool.add(*self.some_key(), 2),
                lambda: pool.prepare(*self.some_key()),
                lambda: (pool.pause(), pool.resume()),
                token.cancel,
                pool.evict,
                pool.clear,
                pool.retire_all,
                pool.objects,
            ]
        )()

    def some_ending(self, item):
        """End a bare loan. The result may need awaiting."""
        pool = self.pool
        item.holder = None
        ends = [pool.release, pool.invalidate, pool.detach]
        return self.random.choice(ends + [getattr(pool, "release_nowait", pool.release)] * 3)(item)

    def calm_down(self):
        self.factory.rate = 0
        options = {name: values[0] for name, values in CHOICES.items()}
        options["min_idle_per_key" if self.is_keyed else "min_idle"] = 0
        if self.kind != "soft":
            options.update(max_size=self.factory.limit, reserved=0, target_wait=None)
        if self.is_keyed:
            options["max_size_per_key"] = self.factory.limit
        self.pool.configure(**options)

    def audit(self, call):
        """With the borrowers gone, every slot must work and every object be accounted for."""
        pool, factory = self.pool, self.factory
        assert not factory.violations, factory.violations[0]
        call(self.calm_down)
        self._await_quiet()
        key = self.some_key()
        for item in [call(pool.borrow, *key, PATIENCE) for _ in range(min(factory.limit, 8))]:
            call(pool.release, item)
        call(pool.retire_all)
        self._await_quiet()
        until(lambda: call(pool.clear) or (is_quiet(pool) and not pool.num_idle))
        assert not factory.violations, factory.violations[0]
        assert len(factory.alive) == factory.count_detached(), "an object was never destroyed"
        assert not any(item.ended for item in factory.alive), "a destroy was cut short"
        factory.alive.clear()
        self._detached = pool.stats().detached

    def _await_quiet(self):
        with suppress(AssertionError):
            return until(lambda: is_quiet(self.pool))
        raise AssertionError(f"a slot was lost: {self.pool.stats()}")


class ThreadChaos(Chaos):
    def run_round(self, seconds, alarm):
        self.begin(seconds)
        workers = [spawn(self.work) for _ in range(self.random.choice([1, 3, 6]))]
        while self.going():
            delay = self.random.random() * 0.001
            self.tally["interrupts"] += alarm.interrupt(lambda: self.lease(INTERRUPTIBLE), delay)
        for worker in workers:
            with suppress(TimeoutError):
                worker.exception()
            assert worker.done(), f"a borrower hangs: {self.pool}"
            worker.result()
        self.audit(lambda function, *args: function(*args))

    def work(self):
        while self.going():
            for _ in range(100):
                self.lease("a thread")
            with suppress(*EXPECTED):
                item = self.pool.borrow(*self.some_key(), **self.some_wait())
                self.factory.hold(item, "a thread")
                self.some_ending(item)
                self.disturb()

    def lease(self, holder):
        roll = self.random.random()
        key = self.some_key()
        try:
            with self.pool.lease(*key, **(self.some_wait() if roll < 0.1 else {})) as item:
                self.factory.hold(item, holder)
                if roll < 0.004:
                    time.sleep(0)
                if key and item.key is not key[0]:
                    self.factory.violations.append("an object was lent under another key")
                item.holder = None
                if roll < 0.001:
                    raise Boom
        except EXPECTED:
            pass


class TaskChaos(Chaos):
    def run_round(self, seconds, alarm):
        """Each round has a new loop, so the pool also has to start afresh each time."""
        asyncio.run(self._run_round(seconds))

    async def _run_round(self, seconds):
        self.begin(seconds)
        workers = [asyncio.create_task(self.work()) for _ in range(self.random.choice([2, 6, 20]))]
        while self.going():
            await asyncio.sleep(0)
            if self.random.random() < 0.1:
                self.tally["cancellations"] += self.random.choice(workers).cancel()
        _, hanging = await asyncio.wait(workers, timeout=PATIENCE)
        assert not hanging, f"a borrower hangs: {self.pool}"
        await asyncio.gather(*workers)
        loop = asyncio.get_running_loop()

        async def run(function, args):
            return await _finished(function(*args))

        def call(function, *args):
            return asyncio.run_coroutine_threadsafe(run(function, args), loop).result()

        await asyncio.to_thread(self.audit, call)

    async def work(self):
        task = asyncio.current_task()
        while self.going():
            try:
                with suppress(*EXPECTED):
                    for _ in range(100):
                        await self.lease()
                    item = await self.pool.borrow(*self.some_key(), **self.some_wait())
                    self.factory.hold(item, "a task")
                    await _finished(self.some_ending(item))
                    await _finished(self.disturb())
                self.factory.require(not task.cancelling(), "a cancellation was swallowed")
                await asyncio.sleep(0)
            except asyncio.CancelledError:
                while task.uncancel():
                    pass

    async def lease(self):
        roll = self.random.random()
        wait = self.some_wait() if roll < 0.1 else {}
        try:
            async with self.pool.lease(*self.some_key(), **wait) as item:
                self.factory.hold(item, "a task")
                try:
                    if roll < 0.02:
                        await asyncio.sleep(0)
                finally:
                    item.holder = None
                if roll < 0.001:
                    raise Boom
        except EXPECTED:
            pass


async def _finished(result):
    return await result if inspect.isawaitable(result) else result
