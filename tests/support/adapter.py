"""One blocking interface to every kind of pool."""

import asyncio
import inspect
import math
import threading

import pytest

from hotpool import AsyncKeyedPool, AsyncPool, KeyedPool, Pool, SoftPool
from support.factory import HOOKS, Recorder
from support.waiting import PATIENCE, Outcome, spawn, until

KINDS = {
    "plain": Pool,
    "keyed": KeyedPool,
    "soft": SoftPool,
    "async": AsyncPool,
    "async_keyed": AsyncKeyedPool,
}
KEY = "key"  # what a keyed pool is given when the test names no key

_GROUPS = {
    "capped": {"plain", "keyed", "async", "async_keyed"},
    "threaded": {"plain", "keyed", "soft"},
    "on_loop": {"async", "async_keyed"},
    "with_keys": {"keyed", "async_keyed"},
    "without_keys": {"plain", "soft", "async"},
}


def kinds(*names):
    """Run a test only on these kinds or groups of kinds."""
    chosen = set().union(*(_GROUPS.get(name, {name}) for name in names))
    return pytest.mark.parametrize("kind", sorted(chosen, key=list(KINDS).index))


class LoopThread:
    """An event loop on a thread of its own."""

    def __init__(self):
        started = threading.Event()

        async def serve():
            self.loop = asyncio.get_running_loop()
            self._stop = asyncio.Event()
            started.set()
            await self._stop.wait()

        self._finished = spawn(asyncio.run, serve())
        assert started.wait(PATIENCE)

    def call(self, function, *args, **kwargs):
        outcome = Outcome()

        async def run():
            try:
                result = function(*args, **kwargs)
                outcome.set_result(await result if inspect.isawaitable(result) else result)
            except BaseException as error:
                outcome.set_exception(error)

        asyncio.run_coroutine_threadsafe(run(), self.loop)
        return outcome.result(2 * PATIENCE)

    def stop(self):
        self.loop.call_soon_threadsafe(self._stop.set)
        self._finished.result()


class Driver:
    """A pool (`raw`) and its Recorder (`factory`), driven by blocking calls from any thread.

    On a keyed pool `key=` defaults to KEY, `min_idle` and `max_idle` stand for their per-key
    forms, and `max_size` also sets `max_size_per_key` unless that is given. With `create`, the
    pool has that factory and nothing is recorded; likewise with `of`, a fixed set. Whatever is
    not defined here is the pool's own.
    """

    def __init__(self, kind, *, hooks=HOOKS, create=None, of=None, async_hooks=True, **options):
        self.kind = kind
        self.is_keyed = kind in _GROUPS["with_keys"]
        self.is_async = kind in _GROUPS["on_loop"]
        self.factory = Recorder()
        self._recorded = create is None and of is None
        self._sees_every_end = self._recorded and {"destroy", "abandon"} <= set(hooks)
        if kind == "soft":
            options.setdefault("min_free_memory", None)  # the machine's state must not matter
        if self._recorded:
            create = self.factory.factory(hooks, is_async=self.is_async and async_hooks)
        build, source = (KINDS[kind], create) if of is None else (KINDS[kind].of, of)
        self.raw = build(source, **self._translate(options))
        self.thread = LoopThread() if self.is_async else None
        if self._sees_every_end:
            self.factory.limit, self.factory.limit_per_key = self._limits()

    def __getattr__(self, name):
        return getattr(self.raw, name)

    def call(self, function, *args, **kwargs):
        """Call a function where the pool lives, and await its result if need be."""
        if self.thread is None:
            return function(*args, **kwargs)
        return self.thread.call(function, *args, **kwargs)

    def key_args(self, key=KEY):
        return (key,) if self.is_keyed else ()

    def borrow(self, *args, key=KEY, **kwargs):
        return self.hold(self.call(self.raw.borrow, *self.key_args(key), *args, **kwargs))

    def hold(self, obj):
        return self.factory.hold(obj) if self._recorded else obj

    def borrow_many(self, count, **kwargs):
        return [self.borrow(**kwargs) for _ in range(count)]

    def waiter(self, *args, **kwargs):
        """Start a borrow on another thread, and return its future once it is in the queue."""
        waiting = self.num_waiting
        outcome = spawn(self.borrow, *args, **kwargs)
        until(lambda: self.num_waiting > waiting or outcome.done())
        assert not outcome.done(), f"it did not wait: {outcome.exception() or outcome.result()!r}"
        return outcome

    def lease(self, *args, key=KEY, **kwargs):
        return BlockingLease(self, self.raw.lease(*self.key_args(key), *args, **kwargs))

    def release(self, *objects):
        for obj in objects:
            with self.factory.letting_go(obj):
                self.call(self.raw.release, obj)

    def invalidate(self, obj):
        with self.factory.letting_go(obj):
            self.call(self.raw.invalidate, obj)

    def detach(self, obj):
        self.factory.forget(obj)
        self.call(self.raw.detach, obj)

    def add(self, *args, key=KEY):
        return self.call(self.raw.add, *self.key_args(key), *args)

    def add_in_order(self, count):
        """`add` makes three or more side by side, and so in any order, if the first was slow."""
        for _ in range(count):
            assert self.add() == 1

    def prepare(self, key=KEY):
        return self.call(self.raw.prepare, *self.key_args(key))

    def clear(self, *key):
        return self.call(self.raw.clear, *key)

    def retire_all(self):
        return self.call(self.raw.retire_all)

    def evict(self):
        return self.call(self.raw.evict)

    def close(self, *args, **kwargs):
        return self.call(self.raw.close, *args, **kwargs)

    def configure(self, **options):
        """The Recorder's limits only ever grow, since shrinking takes effect gradually."""
        factory = self.factory
        before = factory.limit, factory.limit_per_key
        factory.limit = factory.limit_per_key = math.inf
        try:
            self.call(self.raw.configure, **self._translate(options))
        finally:
            factory.limit, factory.limit_per_key = map(max, before, self._limits())

    def advance(self, seconds):
        self.raw._advance_clock(seconds)

    def settle(self):
        """Wait until nothing is being made, prepared or destroyed, and return the statistics."""

        def settled():
            s = self.stats()
            balanced = s.created - s.destroyed - s.detached == s.idle + s.active
            return balanced and not s.creating and not s.destroying and s

        return until(settled)

    def finish(self):
        """Check what must hold after every test, and close the pool."""
        try:
            self.factory.heal()
            until(lambda: self.num_waiting == 0)
            stats = self.settle()
            assert stats.active == stats.borrowed - stats.returned
            assert stats.destroyed == sum(stats.destroyed_by.values())
            if self._recorded and not self.closed:
                self._borrow_all_that_is_left()
            self.close()
            until(lambda: self.num_idle == 0)
            self.settle()
            if self._sees_every_end:
                until(lambda: len(self.factory.alive) == self.num_active)
            assert self.factory.violations == []
        finally:
            try:
                self.close()
            finally:
                if self.thread is not None:
                    self.thread.stop()

    def _borrow_all_that_is_left(self):
        self.call(self.raw.resume)
        self.configure(abandon_after=None, leak_after=None, max_validate_attempts=100)
        total, per_key = self._limits()
        key = object()  # a key of its own, to which all idle capacity must be able to move
        free = min(total - self.num_active, per_key)
        free = 8 if free == math.inf else min(free, 64)  # with no limit, no slot can be missing
        self.release(*self.borrow_many(max(free, 0), timeout=PATIENCE, key=key))

    def _limits(self):
        config = self.raw.config
        per_key = config.max_size_per_key if self.is_keyed else None
        return [math.inf if limit is None else limit for limit in (config.max_size, per_key)]

    def _translate(self, options):
        if not self.is_keyed:
            return options
        renamed = {"min_idle": "min_idle_per_key", "max_idle": "max_idle_per_key"}
        options = {renamed.get(name, name): value for name, value in options.items()}
        if "max_size" in options:
            options.setdefault("max_size_per_key", options["max_size"])
        return options


class BlockingLease:
    """A Lease or an AsyncLease (`raw`), for `with`, `acquire` and `release`."""

    def __init__(self, driver, raw):
        self.raw = raw
        self._driver = driver
        self._obj = None

    def __enter__(self):
        return self._begin(self.raw.__aenter__ if self._driver.is_async else self.raw.__enter__)

    def __exit__(self, *error):
        leave = self.raw.__aexit__ if self._driver.is_async else self.raw.__exit__
        return self._end(leave, *error)

    def acquire(self):
        return self._begin(self.raw.acquire)

    def release(self):
        self._end(self.raw.release)

    def _begin(self, method):
        self._obj = self._driver.hold(self._driver.call(method))
        return self._obj

    def _end(self, method, *args):
        obj, self._obj = self._obj, None
        with self._driver.factory.letting_go(obj):
            return self._driver.call(method, *args)
