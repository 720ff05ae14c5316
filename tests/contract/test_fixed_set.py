"""Pool.of: no member of the set is ever lost."""

import pickle

import pytest
from support import KINDS, Boom, Thing, kinds

from hotpool import PoolError, PoolExhausted, ValidationFailed

pytestmark = kinds("plain", "async")


@pytest.fixture
def members():
    return [Thing(number) for number in (1, 2, 3)]


def assert_whole(pool, members):
    assert set(pool.borrow_many(3, timeout=0)) == set(members)
    with pytest.raises(PoolExhausted):
        pool.borrow(0)
    assert pool.stats().destroyed == 0


def test_the_set_is_the_pool(make, members):
    pool = make(of=iter(members))
    assert (pool.num_idle, pool.config.max_size, pool.add()) == (3, 3, 0)
    assert_whole(pool, members)


def test_nothing_destroys_a_member(make, members):
    pool = make(of=members)
    pool.invalidate(pool.borrow())
    with pytest.raises(Boom), pool.lease():
        raise Boom
    lent = pool.borrow()
    pool.clear()
    pool.retire_all()
    pool.release(lent)
    pool.advance(10_000)
    pool.evict()
    assert_whole(pool, members)


def test_a_member_that_fails_is_skipped_and_kept(make, members):
    pool = make(of=members, validate=lambda obj: obj.valid)
    members[1].valid = members[2].valid = False
    assert pool.borrow() is members[0]
    waiter = pool.waiter()  # for the sound one, which is due back
    pool.release(members[0])
    assert waiter.result() is members[0]
    members[0].valid = False
    pool.release(members[0])
    with pytest.raises(ValidationFailed):
        pool.borrow()
    for member in members:
        member.valid = True
    pool.advance(1)
    assert_whole(pool, members)


def test_a_member_that_recovers_reaches_a_waiter_without_further_traffic(make, members):
    pool = make(of=members[:2], validate=lambda obj: obj.valid)
    members[1].valid = False
    assert pool.borrow() is members[0]
    waiter = pool.waiter()
    members[1].valid = True
    assert waiter.result() is members[1]


@pytest.mark.parametrize("lifo", [True, False])
def test_a_member_that_is_invalidated_goes_last_in_line(make, members, lifo):
    pool = make(of=members, lifo=lifo)
    broken = pool.borrow()
    pool.invalidate(broken)
    assert pool.borrow_many(3)[-1] is broken


def test_a_member_that_fails_on_return_is_kept(make, members):
    pool = make(of=members, passivate=lambda obj: 1 / 0)
    pool.release(pool.borrow())
    assert_whole(pool, members)


def test_an_abandoned_member_goes_back(make, members):
    pool = make(of=members, abandon_after=100)
    obj = pool.borrow()
    pool.advance(101)
    pool.evict()
    pool.release(obj)
    assert_whole(pool, members)


@pytest.mark.parametrize("hooks", [{}, {"passivate": lambda member: None}], ids=["bare", "hook"])
def test_the_waiter_that_takes_a_member_back_keeps_its_turn(make, hooks):
    pool = make(of=[object()], abandon_after=100, fair=True, eviction_interval=None, **hooks)
    member = pool.borrow()
    first, second = pool.waiter(None), pool.waiter(None)
    pool.advance(101)
    assert first.result() is member
    assert not second.done()
    pool.release(member)
    assert second.result() is member


def test_the_set_cannot_shrink_grow_or_be_shared(make, members):
    pool = make(of=members)
    with pool.lease() as obj, pytest.raises(PoolError, match="cannot be detached"):
        pool.raw.detach(obj)
    with pytest.raises(ValueError, match="max_size of a fixed set"):
        pool.configure(max_size=4)
    with pytest.raises(ValueError, match="max_uses=1 does not apply"):
        pool.configure(max_uses=1)
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(pool.raw)
    assert_whole(pool, members)


@pytest.mark.parametrize(("objects", "text"), [([], "at least one"), ([len, len], "twice")])
def test_bad_sets(kind, objects, text):
    with pytest.raises(ValueError, match=text):
        KINDS[kind].of(objects)
