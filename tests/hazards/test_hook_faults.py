"""A fault in every hook call of every operation, in turn."""

import asyncio
import threading
from contextlib import suppress

import pytest
from support import HOOKS, Boom, Interrupt, kinds


def use(pool):
    with pool.lease():
        pass


def use_and_raise(pool):
    with suppress(KeyError), pool.lease():
        raise KeyError


def take_back(pool):
    pool.configure(abandon_after=1000)
    _held = pool.borrow()
    pool.advance(2000)
    pool.evict()


def expire(pool):
    pool.configure(max_lifetime=1000)
    pool.advance(2000)
    use(pool)


def shrink(pool):
    pool.configure(max_idle=0)
    pool.evict()


def create_in_background(pool):
    if not pool.is_async:
        pool.configure(create_in_background=True)
    use(pool)


def switch_key(pool):
    with pool.lease(key="another"):
        pass


# name: (idle objects at the start, what to do)
OPERATIONS = {
    "lease a new object": (0, use),
    "lease from a helper": (0, create_in_background),
    "lease an idle object": (2, use),
    "lease past expired objects": (2, expire),
    "lease under another key": (2, switch_key),
    "raise in the block": (1, use_and_raise),
    "bare pair": (1, lambda pool: pool.release(pool.borrow())),
    "invalidate": (1, lambda pool: pool.invalidate(pool.borrow())),
    "add": (0, lambda pool: pool.add(2)),
    "idle check": (2, lambda pool: pool.evict()),
    "evict": (2, shrink),
    "abandon": (1, take_back),
    "clear": (2, lambda pool: pool.clear()),
    "retire_all": (2, lambda pool: pool.retire_all()),
    "close": (2, lambda pool: pool.close()),
}


def run_with_fault(make, operation, nth, error, *, kind, **options):
    """Raise in the nth hook call. Returns None if there are fewer, else what came of it."""
    limit = {} if kind == "soft" else {"max_size": 2}
    checks = {"validate_on_create": True, "validate_on_return": True, "validate_while_idle": True}
    pool = make(eviction_interval=None, **checks, **limit, **options)
    idle, operate = OPERATIONS[operation]
    pool.add(idle)
    calls, counting = [], threading.Lock()  # `destroy` may run in the background, beside `create`

    def failing(hook):
        def count_and_fail(subject):
            with counting:
                calls.append((hook, getattr(subject, "number", None)))
                if len(calls) == nth:
                    raise error

        return count_and_fail

    for hook in ("create", *HOOKS):
        pool.factory.on(hook, failing(hook), times=None)
    raised = None
    try:
        operate(pool)
    except BaseException as caught:
        raised = caught
    assert pool.settle().active == 0
    pool.factory.heal()
    if len(calls) < nth:
        assert raised is None
        assert nth > 1, "the operation runs no hook"
        return None
    hook, number = calls[nth - 1]
    if hook != "create":
        afterwards = [name for name, later in calls[nth:] if later == number]
        assert afterwards == ([] if hook in ("destroy", "abandon") else ["destroy"]), calls
        assert number not in pool.factory.alive
    if pool.closed:
        assert pool.factory.alive == {}
    return hook, raised


def each_fault(make, operation, error, **options):
    nth = 1
    while outcome := run_with_fault(make, operation, nth, error, **options):
        yield outcome
        nth += 1


@pytest.mark.parametrize("operation", OPERATIONS)
def test_an_exception_reaches_the_caller_only_from_create(make, kind, operation):
    error = Boom()
    for hook, raised in each_fault(make, operation, error, kind=kind):
        assert raised is (error if hook == "create" else None), hook


@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_base_exception_in_a_sync_hook_propagates(make, kind, operation):
    error = Interrupt()
    for hook, raised in each_fault(make, operation, error, kind=kind, async_hooks=False):
        in_background = hook == "destroy" and operation == "lease past expired objects"
        assert raised is error or (in_background and raised is None), hook


@kinds("on_loop")
@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize("error_type", [Interrupt, asyncio.CancelledError])
def test_a_base_exception_in_an_async_hook_propagates(make, kind, operation, error_type):
    error = error_type()
    for hook, raised in each_fault(make, operation, error, kind=kind):
        if hook in ("destroy", "abandon"):  # these have a task of their own
            assert raised is None or isinstance(raised, error_type), hook
        else:
            assert raised is error, hook
