"""Keys: their own limits, the shared total, and their statistics."""

import gc
import weakref

import pytest
from support import Boom, kinds, spawn, until

from hotpool import PoolExhausted

pytestmark = kinds("with_keys")


def test_each_key_has_its_own_objects(pool):
    a, b, none = (pool.borrow(key=key) for key in (("a", 1), "b", None))
    pool.release(a, b, none)
    assert set(pool.keys()) == {("a", 1), "b", None}
    assert [pool.borrow(key=key) for key in (("a", 1.0), None, "b")] == [a, none, b]
    assert (a.key, pool.info(a).key, pool.config.max_size) == (("a", 1), ("a", 1), None)


def test_a_key_at_its_cap_disturbs_no_other(make):
    pool = make(max_size=3, max_size_per_key=1, show_keys=True)
    a = pool.borrow(key="a")
    pool.add(key="b")
    waiter = pool.waiter(key="a")
    pool.release(pool.borrow(0, key="b"), pool.borrow(0, key="c"))
    with pytest.raises(PoolExhausted, match=r"\(key 'a'\).*max_size_per_key=1"):
        pool.borrow(0, key="a")
    pool.release(a)
    assert (waiter.result(), pool.factory.destroyed) == (a, [])


def test_at_the_total_the_one_longest_idle_object_is_replaced(make):
    pool = make(max_size=3)
    a, b, c = (pool.borrow(key=key) for key in "abc")
    pool.release(b, a, c)
    pool.factory.take_calls()
    assert pool.borrow(0, key="d").key == "d"
    assert pool.factory.take_calls() == "destroy 2, create 4, activate 4, validate 4"
    assert (pool.stats().destroyed_by, sorted(pool.keys())) == ({"replaced": 1}, ["a", "c", "d"])


def test_add_replaces_nothing(make):
    pool = make(max_size=3, max_size_per_key=2)
    assert [pool.add(5, key=key) for key in "abc"] == [2, 1, 0]
    assert sorted(pool.keys()) == ["a", "b"]


@pytest.mark.parametrize("hook", ["create", "destroy"])
def test_a_replacement_that_goes_wrong_loses_no_slot(make, hook):
    pool = make(max_size=1)
    pool.add(key="a")
    pool.factory.fail(hook)
    borrower = spawn(pool.borrow, key="b")
    if hook == "create":
        assert type(borrower.exception()) is Boom
    else:
        pool.invalidate(borrower.result())
    assert pool.borrow(0, key="c").key == "c"


@pytest.mark.parametrize("ending", ["release", "invalidate", "detach"])
def test_capacity_moves_to_a_waiting_key(make, ending):
    pool = make(max_size=1)
    a = pool.borrow(key="a")
    waiter = pool.waiter(key="b")
    getattr(pool, ending)(a)
    assert waiter.result().key == "b"


def test_clearing_one_key_serves_another(make):
    pool = make(max_size=1)
    pool.add(key="a")
    gate = pool.factory.block("destroy")
    spawn(pool.clear, "a")
    gate.reached()
    waiter = pool.waiter(key="b")
    gate.open()
    assert waiter.result().key == "b"


def test_the_oldest_waiter_goes_first_whatever_its_key(make):
    pool = make(max_size=1, fair=True)
    obj = pool.borrow(key="a")
    for key, waiter in [(key, pool.waiter(key=key)) for key in "babca"]:
        pool.release(obj)
        obj = waiter.result()
        assert obj.key == key


def test_a_busy_key_cannot_starve_a_quiet_one(make):
    pool = make(max_size=1, hooks=("destroy", "abandon"))
    obj = pool.borrow(key="busy")
    quiet = spawn(lambda: pool.release(pool.borrow(key="quiet")))
    until(lambda: pool.num_waiting)
    while not quiet.done():
        pool.release(obj)
        obj = pool.borrow(key="busy")
    quiet.result()


def test_clear_takes_one_key_or_all(pool):
    for key in ("a", "b", None):
        pool.add(2, key=key)
    pool.clear(None)
    pool.clear("unknown")
    assert (sorted(pool.keys()), pool.num_idle) == (["a", "b"], 4)
    pool.clear()
    assert (pool.keys(), pool.num_idle) == ([], 0)


def test_only_a_prepared_key_is_kept_warm_until_it_is_cleared(make):
    pool = make(min_idle_per_key=2)
    pool.prepare("warm")
    pool.release(pool.borrow(key="cold"))
    pool.invalidate(pool.borrow(key="warm"))
    until(lambda: pool.stats("warm").idle == 2)
    pool.advance(601)
    pool.evict()
    assert (pool.keys(), pool.num_idle) == (["warm"], 2)
    pool.clear("warm")
    pool.evict()
    until(lambda: pool.keys() == [])


def test_max_idle_per_key_is_counted_by_key(make):
    pool = make(max_idle_per_key=1)
    pool.release(*[pool.borrow(key=key) for key in "aabbb"])
    assert [pool.stats(key).destroyed_by for key in "ab"] == [{"max_idle": 1}, {"max_idle": 2}]


def test_statistics_by_key_add_up_to_the_whole(pool):
    a, _a, b = (pool.borrow(key=key) for key in "aab")
    pool.release(a, b)
    readings = [pool.stats("a"), pool.stats("b"), pool.stats("unknown"), pool.stats()]
    assert [(s.idle, s.active, s.borrowed, s.hold_time.count) for s in readings] == [
        (1, 1, 2, 1),
        (1, 0, 1, 1),
        (0, 0, 0, 0),
        (2, 1, 3, 2),
    ]
    assert sorted(pool.keys()) == ["a", "b"]


class BadHash:
    def __hash__(self):
        raise Boom


class BadEquality:
    def __hash__(self):
        return hash("a")

    def __eq__(self, other):
        raise Boom


@pytest.mark.parametrize(
    ("maker", "error"), [(list, TypeError), (BadHash, Boom), (BadEquality, Boom)]
)
def test_a_bad_key_raises_and_loses_nothing(make, maker, error):
    pool = make(max_size=1)
    pool.add(key="a")
    before = pool.stats()
    for method in ("borrow", "add", "prepare", "clear", "stats"):
        with pytest.raises(error):
            pool.call(getattr(pool.raw, method), maker())
    assert pool.stats() == before
    pool.clear()
    assert pool.keys() == []


class Key:
    pass


def test_a_key_is_let_go_with_its_last_object_or_waiter(make):
    pool = make(create=lambda key: [], max_size=1)
    used, refused = Key(), Key()
    references = [weakref.ref(used), weakref.ref(refused)]
    obj = pool.borrow(key=used)
    with pytest.raises(PoolExhausted):
        pool.borrow(0.001, key=refused)
    pool.invalidate(obj)
    del used, refused

    def all_gone():
        gc.collect()
        return [reference() for reference in references] == [None, None]

    until(all_gone)


def test_a_time_out_is_not_blamed_on_another_keys_create(make):
    pool = make(max_size_per_key=1)
    _held = pool.borrow(key="good")
    pool.factory.fail("create")
    with pytest.raises(Boom):
        pool.borrow(key="bad")
    with pytest.raises(PoolExhausted) as refusal:
        pool.borrow(0, key="good")
    assert refusal.value.__cause__ is None
