"""SoftPool's refill, and its share of the readings, on a machine whose memory the test sets."""

import pytest
from support import PATIENCE, kinds, until

from hotpool import SoftPool
from hotpool._maintenance import jobs, memory, pressure

pytestmark = kinds("soft")


class Machine:
    """It has 100 bytes, and each object takes 10."""

    def __init__(self):
        self.others = 0
        self.objects = []
        self.readings = 0
        self.sheddings = []  # those under way

    def resident_bytes(self):
        self.readings += 1
        return self.used()

    def used(self):
        return self.others + 10 * len(self.objects)

    def create(self):
        self.objects.append(obj := object())
        return obj

    def wait_for_readings(self, count=20):
        until(lambda: not self.sheddings)  # or one would count what others free as its own
        goal = self.readings + count
        until(lambda: self.readings >= goal)


@pytest.fixture
def machine(monkeypatch):
    machine, relieve = Machine(), pressure.Pressure.relieve

    async def noted_relieve(*args):
        machine.sheddings.append(None)
        try:
            await relieve(*args)
        finally:
            machine.sheddings.pop()

    monkeypatch.setattr(pressure.Pressure, "relieve", noted_relieve)
    monkeypatch.setattr(memory, "resident_bytes", machine.resident_bytes)
    monkeypatch.setattr(memory, "free_share", lambda: 1 - machine.used() / 100)
    monkeypatch.setattr(pressure, "_READING_INTERVAL", 0.002)
    monkeypatch.setattr(pressure, "_watch", pressure._Watch())
    return machine


@pytest.fixture
def no_resumed_rounds(monkeypatch):
    """A round that the system holds up would pass for a hung one, and a second would join it."""
    monkeypatch.setattr(jobs, "_STALL", PATIENCE)


@pytest.fixture(params=[{"memory_limit": 75}, {"min_free_memory": 0.25}], ids="".join)
def full(make, machine, request):
    def full(**options):
        options.update(request.param, create=machine.create, destroy=machine.objects.remove)
        pool = make(min_idle=3, **options)
        pool.prepare()
        return pool

    return full


@pytest.mark.parametrize(("others", "left"), [(90, 0), (50, 2)], ids=["short", "nearly short"])
@pytest.mark.parametrize("interval", [30, None])
@pytest.mark.usefixtures("no_resumed_rounds")
def test_the_refill_waits_until_what_was_shed_would_fit(machine, full, others, left, interval):
    pool = full(eviction_interval=interval)
    machine.others = others
    if interval is None:
        pool.evict()
    until(lambda: pool.num_idle == left)
    machine.wait_for_readings()
    assert (pool.num_idle, pool.stats().created) == (left, 3)
    machine.others = 40
    until(lambda: pool.num_idle == 3)
    assert pool.stats().destroyed == 3 - left


def test_nothing_is_rebuilt_in_the_middle_of_a_shedding(machine, full, monkeypatch):
    def look(event):
        if event.kind == "destroy":
            pressure._watch.read()  # as the shared reading may do at any moment
            had_room.append(pool._may_refill())

    monkeypatch.setattr(pressure, "_LONGEST_MEASURING", PATIENCE)
    pool, had_room = full(eviction_interval=None), []
    pool.add_listener(look)
    machine.others = 50
    pool.evict()
    assert (had_room, pool.num_idle, pool.stats().created) == ([False], 2, 3)


def test_a_refill_that_is_under_way_stops(machine, make):
    pool = make(memory_limit=75)
    pool.add()
    gate = pool.factory.block("create")
    pool.configure(min_idle=2)
    gate.reached()
    machine.others = 90
    until(lambda: pool.stats().destroyed == 1)
    gate.opened.set()
    until(lambda: pool.stats().destroyed >= 2)
    machine.wait_for_readings()
    assert (pool.stats().created, pool.stats().create_failures) == (2, 0)
    machine.others = 0
    until(lambda: pool.num_idle == 2)


def test_a_borrower_is_served_while_memory_is_short(machine, full):
    pool = full()
    machine.others = 90
    until(lambda: pool.stats().destroyed == 3)
    obj = pool.borrow()
    machine.wait_for_readings()
    assert machine.objects == [obj]


@pytest.mark.usefixtures("no_resumed_rounds")
def test_memory_that_others_freed_meanwhile_does_not_hold_the_refill_for_ever(
    machine, make, monkeypatch
):
    monkeypatch.setattr(pressure, "_COST_LIFETIME", 0.01)

    def destroy(obj):
        machine.objects.remove(obj)
        machine.others = 0

    pool = make(create=machine.create, destroy=destroy, min_idle=3, memory_limit=75)
    pool.prepare()
    machine.others = 90
    until(lambda: (pool.num_idle, pool.stats().created) == (3, 4))


def test_a_refill_that_runs_out_of_memory_keeps_what_it_has(machine, make):
    def create():
        if len(machine.objects) == 2:
            raise MemoryError
        return machine.create()

    pool = make(create=create, destroy=machine.objects.remove)
    pool.add(2)
    pool.configure(min_idle=3)
    until(lambda: pool.stats().create_failures >= 2)
    assert (pool.num_idle, pool.stats().destroyed) == (2, 0)


@pytest.mark.usefixtures("no_resumed_rounds")
def test_idle_pools_share_a_reading_and_are_left_alone_until_it_is_short(machine, kind):
    visits = []

    class Counted(SoftPool):
        def _respond_to_memory(self, reading):
            visits.append(None)
            super()._respond_to_memory(reading)

    pools = [Counted(object, memory_limit=60 + number % 20) for number in range(200)]
    for pool in pools:
        pool.add()
    machine.wait_for_readings(3)
    visits.clear()
    machine.wait_for_readings()
    assert visits == []
    machine.others = 61
    until(lambda: sum(pool.num_idle for pool in pools) == 190)
    for pool in pools:
        pool.close()
    assert pressure._watch.pools == {}


def test_a_hung_destroy_does_not_stop_the_shedding(machine, make):
    pool = make(memory_limit=75)
    pool.add(3)
    pool.factory.block("destroy")
    machine.others = 90
    until(lambda: pool.stats().destroyed == 2)
