"""The maintenance pass over idle objects."""

import pytest
from support import Boom, kinds, spawn, until


def test_idle_timeout_counts_from_the_last_return(make):
    pool = make(idle_timeout=100)
    early, late, _lent = pool.borrow_many(3)
    pool.release(early)
    pool.advance(60)
    pool.release(late)
    pool.evict()
    assert pool.factory.destroyed == []
    pool.advance(60)
    pool.evict()
    assert (pool.factory.destroyed, pool.stats().destroyed_by) == ([1], {"idle_timeout": 1})


def test_a_quiet_pool_settles_at_min_idle_without_churn(make):
    pool = make()
    pool.add_in_order(8)
    pool.configure(min_idle=3)
    pool.prepare()
    for _ in range(3):
        pool.advance(601)
        pool.evict()
    stats = pool.settle()
    assert (stats.idle, stats.created, pool.factory.destroyed) == (3, 8, [1, 2, 3, 4, 5])


def test_hard_idle_timeout_overrides_min_idle(make):
    pool = make(min_idle=2, hard_idle_timeout=100)
    pool.prepare()
    pool.advance(101)
    pool.evict()
    until(lambda: pool.num_idle == 2)
    assert pool.stats().destroyed_by == {"hard_idle_timeout": 2}


def test_max_idle_destroys_on_return(make):
    pool = make(max_idle=2)
    pool.release(*pool.borrow_many(5))
    assert (pool.num_idle, pool.stats().destroyed_by) == (2, {"max_idle": 3})


def test_min_idle_time_puts_that_off(make):
    pool = make(max_idle=2, min_idle_time=100)
    pool.release(*pool.borrow_many(5))
    pool.evict()
    assert pool.num_idle == 5
    pool.advance(101)
    pool.evict()
    assert (pool.factory.destroyed, pool.stats().destroyed_by) == ([1, 2, 3], {"max_idle": 3})


def test_an_idle_check_keeps_the_order_and_the_idle_time(make):
    pool = make(validate_while_idle=True)
    objects = pool.borrow_many(3)
    objects[1].valid = False
    pool.release(*objects)
    pool.advance(100)
    pool.evict()
    assert pool.stats().destroyed_by == {"validate_while_idle": 1}
    assert pool.info(objects[0]).idle_time >= 100
    assert [obj.number for obj in pool.borrow_many(2)] == [3, 1]


def test_an_object_under_test_is_not_lent(make):
    pool = make(validate_while_idle=True)
    pool.add()
    gate = pool.factory.block("validate")
    evicting = spawn(pool.evict)
    gate.reached()
    assert [info.state for info in pool.objects()] == ["testing"]
    assert pool.borrow(0).number == 2
    gate.open()
    evicting.result()


@kinds("capped")
@pytest.mark.parametrize(("passes", "number"), [(True, 1), (False, 2)])
def test_an_idle_check_does_not_get_an_impatient_borrower_refused(make, passes, number):
    pool = make(max_size=1, validate_while_idle=True)
    pool.add()
    gate = pool.factory.block("validate")
    pool.factory.on("validate", lambda obj: setattr(obj, "valid", passes))
    spawn(pool.evict)
    gate.reached()
    waiter = pool.waiter(0)
    gate.open()
    assert waiter.result().number == number


@pytest.mark.parametrize("batch", [2, 0.4])
def test_batches_resume_where_the_last_stopped(make, batch):
    pool, seen = make(validate_while_idle=True, eviction_batch=batch), []
    pool.add_in_order(5)
    pool.factory.on("validate", lambda obj: seen[-1].append(obj.number), times=None)
    for _ in range(4):
        seen.append([])
        pool.evict()
    assert seen == [[1, 2], [3, 4], [5, 1], [2, 3]]


def test_a_policy_replaces_the_idle_rules(make):
    seen = []

    def policy(info, idle_count, config):
        seen.append((info.id, info.idle_time >= 1000, idle_count, config))
        return len(seen) == 2

    pool = make(eviction_policy=policy)
    objects = pool.borrow_many(3)
    pool.release(*objects)
    pool.advance(1000)
    pool.evict()
    counts = zip(objects, (3, 3, 2), strict=True)
    assert seen == [(id(obj), True, idle, pool.config) for obj, idle in counts]
    assert (pool.factory.destroyed, pool.stats().destroyed_by) == ([2], {"eviction_policy": 1})


def test_background_passes_survive_a_policy_that_raises(make, caplog):
    errors = [Boom(), Boom()]

    def policy(*arguments):
        if errors:
            raise errors.pop()
        return True

    pool = make(eviction_policy=policy, eviction_interval=0.005)
    pool.add()
    until(lambda: pool.factory.destroyed == [1])
    assert caplog.text.count("eviction_policy raised support.factory.Boom") == 2


@pytest.mark.parametrize("hook", ["activate", "validate", "passivate"])
def test_background_passes_survive_an_idle_check_that_raises(make, caplog, hook):
    def fail_the_first(obj):  # by number, since a stalled pass is overtaken by another
        if obj.number == 1:
            raise Boom

    pool = make(validate_while_idle=True)
    pool.add(2)
    pool.factory.on(hook, fail_the_first, times=None)
    pool.configure(eviction_interval=0.005)
    until(lambda: pool.factory.destroyed)
    checks = pool.factory.counts["validate"]
    until(lambda: pool.factory.counts["validate"] >= checks + 3)
    assert pool.factory.destroyed == [1]
    assert f"{hook} raised support.factory.Boom" in caplog.text


def test_busy_objects_do_not_keep_a_batch_from_the_old_ones(make):
    pool = make(eviction_batch=2, idle_timeout=60, eviction_interval=None)
    pool.add_in_order(8)
    for turn in range(20):
        if turn == 5:
            pool.advance(61)
        for obj in pool.borrow_many(2):
            pool.release(obj)
        pool.evict()
    assert pool.stats().idle == 2


def test_objects_that_are_born_too_old_end_a_fill(make):
    pool = make(max_lifetime=1e-9)
    assert pool.add(5) == 0
    assert pool.stats().destroyed_by == {"max_lifetime": 2}
