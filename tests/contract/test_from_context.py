"""Objects that come from context managers."""

import asyncio
import contextvars
import os
import pickle
import subprocess
import sys
import time
from contextlib import asynccontextmanager, contextmanager, nullcontext
from functools import partial

import anyio
import pytest
from support import kinds, until

from hotpool import AsyncPool, Factory, Pool, PoolError, time_left

current = contextvars.ContextVar("current", default=None)


@contextmanager
def session(log, *key):
    token = current.set("session")
    log.append("entered")
    yield [*key]
    current.reset(token)  # fails in any other context
    log.append("left")


@asynccontextmanager
async def async_session(log, *key):
    async with anyio.create_task_group():  # fails to exit in any other task
        with session(log, *key) as obj:
            yield obj


def check_life(make, manager, **options):
    log = []
    pool = make(create=Factory.from_context(partial(manager, log)), **options)
    for _ in range(2):
        with pool.lease() as obj:
            assert obj == [*pool.key_args()]
    assert (log, current.get()) == (["entered"], None)
    pool.close()
    assert log == ["entered", "left"]


@pytest.mark.parametrize("in_background", [False, True])
def test_a_context_is_entered_to_create_and_left_to_destroy(make, in_background):
    check_life(make, session, create_in_background=in_background)


@kinds("on_loop")
@pytest.mark.parametrize("in_background", [False, True])
def test_an_async_context_is_left_by_the_task_that_entered_it(make, in_background):
    check_life(make, async_session, create_in_background=in_background)


def test_one_that_offers_both_ways_is_entered_in_the_pools_own(make):
    class Both(nullcontext):
        def __enter__(self):
            return ["sync"]

        async def __aenter__(self):
            return ["async"]

    pool = make(create=Factory.from_context(Both))
    with pool.lease() as obj:
        assert obj == ["async" if pool.is_async else "sync"]


def test_errors_of_entering_reach_the_borrower_and_those_of_leaving_the_log(make, caplog):
    failures = [EOFError]

    @contextmanager
    def flaky(*key):
        if failures:
            raise failures.pop()
        yield [time_left()]
        raise OSError

    @asynccontextmanager
    async def async_flaky(*key):
        with flaky() as obj:
            yield obj

    pool = make(
        create=Factory.from_context(
            lambda *key: async_flaky() if pool.is_async else flaky(),
        ),
        timeout=20,
    )
    with pytest.raises(EOFError):
        pool.borrow()
    obj = pool.borrow()
    assert 0 < obj[0] <= 20
    pool.invalidate(obj)
    until(lambda: "destroy raised OSError" in caplog.text)


def test_the_end_of_the_loop_leaves_a_context_only_after_its_borrower_has_finished():
    log = []
    pool = AsyncPool(Factory.from_context(partial(async_session, log)))

    async def borrower(began):
        async with pool.lease():
            began.set()
            try:
                await asyncio.Event().wait()
            finally:
                await asyncio.sleep(0.01)
                log.append("finished")

    async def main():
        task = asyncio.create_task(borrower(began := asyncio.Event()))
        await began.wait()
        await pool.add()
        return task

    started = time.monotonic()
    asyncio.run(main())
    assert log == ["entered", "entered", "finished", "left", "left"]
    assert time.monotonic() - started < 4  # it did not sit out the 5 s that hooks are allowed


def test_a_cancelled_create_cancels_the_entering():
    async def main():
        began, log = asyncio.Event(), []

        @asynccontextmanager
        async def slow():
            began.set()
            try:
                yield await asyncio.Event().wait()
            finally:
                log.append("cancelled")

        async with AsyncPool(Factory.from_context(slow)) as pool:
            adding = asyncio.create_task(pool.add())
            await began.wait()
            adding.cancel()
            await asyncio.wait([adding])
        return log, len(asyncio.all_tasks())

    assert asyncio.run(main()) == (["cancelled"], 1)


@kinds("async")
def test_an_object_whose_context_ended_by_itself_is_not_lent(make):
    ended = []

    @asynccontextmanager
    async def with_reader():
        try:
            async with asyncio.TaskGroup() as group:
                yield group
        finally:
            ended.append(True)

    async def crash():
        raise EOFError

    pool = make(create=Factory.from_context(with_reader))
    with pool.lease() as first:
        pool.call(lambda: [first.create_task(crash())])
    until(lambda: ended)
    with pool.lease() as second:
        assert second is not first


def test_a_context_that_repeats_an_object_is_left_at_once():
    log = []

    @contextmanager
    def shared():
        yield log
        log.append("left")

    with Pool(Factory.from_context(shared)) as pool, pool.lease():
        with pytest.raises(PoolError, match="each must give a new object"):
            pool.borrow()
        assert log == ["left"]


def test_a_pool_with_open_contexts_can_be_pickled():
    with Pool(Factory.from_context(partial(session, [])), min_idle=1) as pool:
        assert pickle.loads(pickle.dumps(pool)) is pool


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_never_leaves_its_parents_contexts():
    script = """if True:
        import contextlib, gc, os, hotpool

        @contextlib.contextmanager
        def resource(parent=os.getpid(), getpid=os.getpid, write=os.write):
            try:
                yield []
            finally:
                write(1, b"parent" if getpid() == parent else b"child")

        pool = hotpool.Pool(hotpool.Factory.from_context(resource))
        pool.add()
        if os.fork():
            os.wait()
        pool.close()
        del pool
        gc.collect()
    """
    assert subprocess.check_output([sys.executable, "-W", "ignore", "-c", script]) == b"parent"


@pytest.mark.parametrize("manager", [session, async_session])
def test_a_decorated_generator_is_refused_as_a_factory(make, manager):
    for factory in manager, partial(manager, []):
        with pytest.raises(TypeError, match=r"Factory\.from_context"):
            make(create=factory)
    with pytest.raises(TypeError, match=r"Factory\.from_context"):
        make(create=lambda *key: manager([])).borrow()


@pytest.mark.parametrize(
    ("bad", "cure"),
    [
        (session([]), "without calling it"),
        (session.__wrapped__, "decorate this generator"),
        (asyncio.sleep, "must be awaited first"),
        (None, "got a NoneType"),
    ],
)
def test_what_makes_no_context_manager_is_refused(bad, cure):
    with pytest.raises(TypeError, match=cure):
        Factory.from_context(bad)


def test_other_misuse_is_named():
    with pytest.raises(TypeError, match="it returned a list"):
        Pool(Factory.from_context(list)).borrow()
    with pytest.raises(TypeError, match="use AsyncPool"):
        Pool(Factory.from_context(partial(async_session, []))).borrow()
    with pytest.raises(TypeError, match="destroy cannot be given"):
        Pool(Factory.from_context(session), destroy=print)
