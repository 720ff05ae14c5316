"""Which hooks run, in which order, and what a failure of each does."""

import gc
import weakref

import pytest
from support import KEY, Boom, Thing, kinds, until

from hotpool import Factory, ValidationFailed

EVERY_CHECK = {"validate_on_create": True, "validate_on_return": True, "validate_while_idle": True}


@pytest.mark.parametrize("async_hooks", [True, False])
def test_a_life_with_every_check(make, async_hooks):
    pool = make(async_hooks=async_hooks, **EVERY_CHECK)
    obj = pool.borrow()
    assert pool.factory.take_calls() == "create 1, validate 1, activate 1, validate 1"
    pool.release(obj)
    assert pool.factory.take_calls() == "validate 1, passivate 1"
    pool.evict()
    assert pool.factory.take_calls() == "activate 1, validate 1, passivate 1"
    assert pool.borrow() is obj
    assert pool.factory.take_calls() == "activate 1, validate 1"
    pool.invalidate(obj)
    assert pool.factory.take_calls() == "destroy 1"


def test_by_default_only_a_borrow_validates(pool):
    with pool.lease():
        assert pool.factory.take_calls() == "create 1, activate 1, validate 1"
    pool.evict()
    assert pool.factory.take_calls() == "passivate 1"


def test_the_borrow_check_can_be_turned_off(make):
    pool = make(validate_on_borrow=False)
    pool.release(pool.borrow())
    pool.borrow()
    assert pool.factory.take_calls() == "create 1, activate 1, passivate 1, activate 1"


@pytest.mark.parametrize(("check", "between"), [(False, ""), (True, "validate 1, ")])
def test_an_object_made_ahead_is_passivated(make, check, between):
    pool = make(validate_on_create=check)
    pool.add()
    assert pool.factory.take_calls() == f"create 1, {between}passivate 1"


def test_only_a_keyed_create_gets_an_argument(make):
    pool = make(create=lambda *args: [args])
    assert pool.borrow() == [(KEY,) if pool.is_keyed else ()]


def test_a_keyword_hook_overrides_the_factory(make):
    seen = []
    pool = make(activate=seen.append)
    assert seen == [pool.borrow()]
    assert pool.factory.take_calls() == "create 1, validate 1"


def test_a_factory_needs_only_create(make):
    class Bare(Factory):
        def create(self, *key):
            return Thing(1)

    pool = make(create=Bare())
    obj = pool.borrow()
    pool.release(obj)
    assert pool.borrow() is obj


@pytest.mark.parametrize(
    ("hook", "reason"), [("activate", "activate"), ("validate", "validate_on_borrow")]
)
def test_a_borrow_moves_on_from_an_idle_object_that_raises(pool, caplog, hook, reason):
    pool.add(2)
    error = Boom()
    pool.factory.fail(hook, error)
    assert pool.borrow().number == 1
    assert pool.settle().destroyed_by == {reason: 1}
    assert [record.name for record in caplog.records] == ["hotpool"]
    assert f"{hook} raised support.factory.Boom" in caplog.text


@pytest.mark.parametrize("verdict", [False, None, 0, ""])
def test_any_falsy_verdict_fails_an_object(pool, verdict):
    obj = pool.borrow()
    obj.valid = verdict
    pool.release(obj)
    assert pool.borrow().number == 2
    pool.settle()
    assert pool.factory.destroyed == [1]


@pytest.mark.parametrize(
    ("hook", "reason"), [("passivate", "passivate"), ("validate", "validate_on_return")]
)
def test_a_failure_on_return_destroys_without_raising_or_creating(make, caplog, hook, reason):
    pool = make(validate_on_return=True)
    obj = pool.borrow()
    pool.factory.fail(hook)
    pool.release(obj)
    stats = pool.stats()
    assert (stats.idle, stats.created, stats.destroyed_by) == (0, 1, {reason: 1})
    assert f"{hook} raised support.factory.Boom" in caplog.text


def test_a_failing_destroy_is_logged(pool, caplog):
    pool.factory.fail("destroy")
    pool.invalidate(pool.borrow())
    assert pool.stats().destroyed_by == {"invalidated": 1}
    assert "destroy raised support.factory.Boom" in caplog.text


@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize("error_type", [Boom, TimeoutError, StopAsyncIteration])
def test_what_create_raises_reaches_the_borrower_unchanged(make, error_type, background):
    error = error_type()

    def create(*key):
        raise error

    pool = make(create=create, create_in_background=background)
    with pytest.raises(error_type) as caught:
        pool.borrow()
    assert caught.value is error
    assert type(pool.last_create_error) is error_type
    assert pool.stats().create_failures == 1


class Particular(Exception):
    """Its `args` do not fit its constructor."""

    def __init__(self, host, reason):
        super().__init__(f"cannot reach {host}")
        self.reason = reason


@pytest.mark.parametrize(
    "wrap",
    [
        lambda inner: inner,
        lambda inner: OSError(2, "no such file", "name"),
        lambda inner: RuntimeError(inner),
        lambda inner: Particular("db", inner),
        lambda inner: ExceptionGroup("every address failed", [inner]),
    ],
)
def test_the_last_create_error_keeps_no_frames(make, wrap):
    locals_seen = []

    def create(*key):
        local = Thing(0)
        locals_seen.append(weakref.ref(local))
        try:
            raise Boom("refused")
        except Boom as inner:
            raise wrap(inner) from inner

    pool = make(create=create)
    with pytest.raises(Exception) as caught:
        pool.borrow()
    kept = pool.last_create_error
    assert (type(kept), str(kept)) == (caught.type, str(caught.value))
    del caught
    until(lambda: gc.collect() >= 0 and locals_seen[0]() is None)
    assert pool.last_create_error is kept


def test_the_last_create_error_keeps_no_frames_though_a_copy_would(make):
    class Copied(Exception):  # as every exception is, once Dask has been imported
        def __copy__(self):
            clone = Copied().with_traceback(self.__traceback__)
            clone.__context__ = self
            return clone

    def create(*key):
        raise Copied

    pool = make(create=create)
    with pytest.raises(Copied):
        pool.borrow()
    assert pool.last_create_error.__traceback__ is pool.last_create_error.__context__ is None


@kinds("threaded")
def test_stop_iteration_from_create_is_not_rewritten(make):
    pool = make(create=lambda *key: next(iter(())))
    for call in (pool.borrow, pool.add):
        with pytest.raises(StopIteration):
            call()


@pytest.mark.parametrize("attempts", [1, 2, 5])
@pytest.mark.parametrize("on_create", [False, True])
def test_new_objects_may_fail_only_so_often(make, attempts, on_create):
    pool = make(max_validate_attempts=attempts, validate_on_create=on_create)
    error = Boom()
    pool.factory.fail("validate", error, times=None)
    with pytest.raises(ValidationFailed, match=rf"{attempts} object.*in validate") as caught:
        pool.borrow()
    assert caught.value.__cause__ is error
    reason = "validate_on_create" if on_create else "validate_on_borrow"
    assert pool.settle().destroyed_by == {reason: attempts}


def test_validate_after_spares_a_recently_used_object(make):
    pool = make(validate_after=100)
    pool.release(pool.borrow())
    pool.factory.take_calls()
    pool.release(pool.borrow())
    assert pool.factory.take_calls() == "activate 1, passivate 1"
    pool.advance(101)
    pool.borrow()
    assert pool.factory.take_calls() == "activate 1, validate 1"


@kinds("threaded")
def test_a_threaded_pool_refuses_async_hooks(make):
    async def hook(*args):
        pass

    with pytest.raises(TypeError, match="destroy is async"):
        make(destroy=hook)
    with pytest.raises(TypeError, match=r"create hook .* returned a coroutine"):
        make(create=lambda *key: hook()).borrow()


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({"create": 3}, "factory must be a callable"),
        ({"create": Factory}, "must be an instance"),
        ({"create": Factory()}, "must define create"),
        ({"validate": True}, "validate must be a callable"),
        ({"name": 3}, "name must be a str"),
        ({"max_sise": 3}, "max_size"),
    ],
)
def test_bad_arguments_are_refused_at_once(make, arguments, text):
    with pytest.raises(TypeError, match=text):
        make(**arguments)
