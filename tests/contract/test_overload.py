"""Who is served when there is too little to go round. Ages come from the controlled clock."""

import pytest
from support import Interrupt, kinds, until

from hotpool import BorrowCancelled, CancelToken, PoolExhausted, PoolOverloaded, PoolTimeout

pytestmark = kinds("capped")

P = 1000  # seconds that a caller waits before it gives up, so real time cannot matter


class Line:
    """A pool of one, which is lent, and named waiters."""

    def __init__(self, make, **options):
        self.pool = make(max_size=1, timeout=None, eviction_interval=None, **options)
        self.held = self.pool.borrow()
        self.waiters, self.tokens = {}, {}

    def arrive(self, *names, **options):
        for name in names:
            self.tokens[name] = CancelToken()
            self.waiters[name] = self.pool.waiter(cancel=self.tokens[name], **options)

    def give_up(self, name):
        self.tokens[name].cancel()
        assert type(self.waiters.pop(name).exception()) is BorrowCancelled

    def serve(self, count):
        served = []
        for _ in range(count):
            self.pool.release(self.held)
            [name] = until(lambda: [name for name, it in self.waiters.items() if it.done()])
            self.held = self.waiters.pop(name).result()
            served.append(name)
        return "".join(served)

    def overload(self):
        """Leaves `a` and `b` at 0.9 P, and `c` and `d` at 0.1 P."""
        self.arrive("x")
        self.pool.advance(0.1 * P)
        self.arrive(*"ab")
        self.pool.advance(0.8 * P)
        self.arrive(*"cd")
        self.pool.advance(0.1 * P)


def test_a_batch_in_which_nobody_gives_up_is_served_in_order(make):
    line = Line(make)
    line.overload()
    assert line.serve(5) == "xabcd"
    assert line.pool.stats().passed_over == 0


def test_once_the_first_waiter_gives_up_those_too_old_to_finish_are_passed_over(make):
    line = Line(make)
    line.overload()
    line.give_up("x")
    assert line.serve(4) == "cdba"
    stats = line.pool.stats()
    assert (stats.passed_over, stats.cancelled, stats.shed, stats.refusals) == (2, 1, 0, 0)


def test_a_waiter_further_back_that_gives_up_changes_nothing(make):
    line = Line(make)
    line.overload()
    line.give_up("a")
    assert line.serve(4) == "xbcd"


def test_fair_turns_it_off(make):
    line = Line(make, fair=True)
    line.overload()
    line.give_up("x")
    assert line.serve(4) == "abcd"


@pytest.mark.parametrize(("held_for", "order"), [(0.01 * P, "cdba"), (1.1 * P, "abcd")])
def test_a_loan_that_is_cancelled_after_a_longer_wait_is_a_sign_too(make, held_for, order):
    line = Line(make, keep_on=Interrupt)
    line.overload()
    assert line.serve(1) == "x"
    line.pool.advance(held_for)

    def cancelled():
        try:
            raise Interrupt
        except Interrupt:
            return line.pool.raw.release(line.held)

    with line.pool.factory.letting_go(line.held):
        line.pool.call(cancelled)
    [first] = until(lambda: [name for name, it in line.waiters.items() if it.done()])
    line.held = line.waiters.pop(first).result()
    assert first + line.serve(3) == order


def test_a_patient_waiter_is_not_starved_by_an_overload_that_goes_on(make):
    line = Line(make)
    line.overload()
    line.give_up("x")
    line.give_up("b")
    assert line.serve(2) == "cd"
    served = []
    while "a" not in served:
        line.arrive("x")
        line.pool.advance(0.9 * P)
        line.arrive("y")
        line.pool.advance(0.1 * P)
        line.give_up("x")
        served.append(line.serve(1))
    assert 1 < len(served) <= 20
    assert line.serve(1) == "y"


def test_arrival_order_comes_back_when_the_queue_has_emptied(make):
    line = Line(make)
    line.overload()
    line.give_up("x")
    assert line.serve(4) == "cdba"
    line.overload()
    assert line.serve(5) == "xabcd"


def test_a_higher_priority_goes_first_and_arrival_decides_within_one(make):
    line = Line(make)
    for name, priority in zip("abcdef", [0, -1, 2, 1, 2, 0], strict=True):
        line.arrive(name, priority=priority)
    assert line.serve(6) == "cedafb"


def test_a_priority_is_never_passed_over_shed_or_refused(make):
    line = Line(make, max_waiters=5)
    line.overload()
    with pytest.raises(PoolExhausted, match="max_waiters"):
        line.pool.borrow()
    line.give_up("x")
    line.arrive("e")
    line.arrive("p", priority=1)
    line.pool.advance(0.6 * P)
    line.pool.configure(target_wait=P / 100)
    line.pool.advance(P)
    for name in "abcde":
        assert type(line.waiters.pop(name).exception()) is PoolOverloaded
    assert line.serve(1) == "p"


@pytest.mark.parametrize("priority", [1.5, "high", True, None, 10**10])
def test_a_bad_priority_is_refused(pool, priority):
    with pytest.raises((TypeError, ValueError), match="priority must be"):
        pool.borrow(priority=priority)


def test_reserved_slots_are_only_for_a_priority(make):
    pool = make(max_size=3, reserved=1)
    pool.add(3)
    urgent = pool.borrow(0, priority=1)
    ordinary = pool.borrow_many(2, timeout=0)  # the urgent loan uses none of their share
    waiter = pool.waiter()
    pool.release(urgent)
    with pytest.raises(PoolExhausted, match="reserved=1"):
        pool.borrow(0)
    with pool.lease(0, priority=1):
        assert not waiter.done()
    pool.release(ordinary[0])
    waiter.result()
    pool.configure(reserved=0)


def test_reserved_must_leave_a_slot(make):
    with pytest.raises(ValueError, match="reserved must be less than max_size"):
        make(max_size=2, reserved=2)


def test_a_burst_that_drains_within_ten_targets_loses_nobody(make):
    line = Line(make, target_wait=P)
    line.arrive(*"abc")
    for name in "abc":
        line.pool.advance(3 * P)
        assert line.serve(1) == name


def test_a_standing_queue_sheds_those_older_than_the_target(make):
    line, events = Line(make, target_wait=P), []
    line.pool.add_listener(events.append)
    line.arrive("a")
    line.pool.advance(9.5 * P)
    line.arrive("b")
    line.pool.advance(0.6 * P)
    error = line.waiters.pop("a").exception()
    assert type(error) is PoolOverloaded and "target_wait" in str(error)
    assert line.serve(1) == "b"
    assert (line.pool.stats().shed, events[0].kind) == (1, "shed")


def test_a_cancelled_wait_is_counted_and_told(make):
    line, events = Line(make), []
    line.pool.add_listener(events.append)
    line.arrive("a")
    line.pool.advance(P)
    line.give_up("a")
    assert [(event.kind, round(event.duration / P)) for event in events] == [("cancel", 1)]


def test_the_message_names_the_limit_in_the_way(make):
    pool = make(max_size=2, max_creating=1, create_in_background=True)
    gate = pool.factory.block("create")
    with pytest.raises(PoolTimeout, match="waiting for create"):
        pool.borrow(0.01)
    with pytest.raises(PoolTimeout, match="in the way is max_creating=1"):
        pool.borrow(0.01)
    gate.open()
    _held = pool.borrow_many(2)
    with pytest.raises(PoolTimeout, match="in the way is max_size") as caught:
        pool.borrow(0.01)
    assert caught.value.args == (str(caught.value),)
