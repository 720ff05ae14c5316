"""A signal handler raises at random moments in a `with pool.lease()` loop."""

import logging
import signal

import pytest
from support import until

from hazards.alarm import Alarm
from hazards.interrupts import STORMS, storm
from hazards.tools import isolated
from hotpool import CancelToken, Pool

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX signals")


@pytest.mark.parametrize(("kind", "style"), STORMS)
def test_no_slot_is_lost(kind, style):
    count = 10_000 if (kind, style) == ("plain", "bare") else 1000
    assert isolated(storm, kind, style, count)["interrupts"] == count


@pytest.mark.parametrize("leased", [False, True])
def test_an_interrupt_in_deferred_work_after_the_hand_out_ends_the_loan(leased):
    interrupts = []

    class Interrupted(Pool):
        def _request_refill(self):
            if interrupts:
                raise interrupts.pop()

    def leave_deferred_work(event):
        pool.remove_listener(leave_deferred_work)
        interrupts.extend([KeyboardInterrupt(), KeyboardInterrupt()])
        with pytest.raises(KeyboardInterrupt):
            pool.resume()  # asks for a refill

    with Interrupted(object, min_idle=1) as pool:
        pool.add_listener(leave_deferred_work)
        lease = pool.lease(cancel=CancelToken())  # a token rules out the short path
        with pytest.raises(KeyboardInterrupt):
            lease.acquire() if leased else pool.borrow(cancel=CancelToken())
        assert (pool.num_active, pool.num_idle, pool.stats().borrowed) == (0, 1, 1)
        with lease:
            assert pool.num_active == 1


def interrupt_first_uses(count):
    logging.getLogger("hotpool").disabled = True
    alarm = Alarm()
    with Pool(object, min_idle=1):  # loads every module, since an import must not be interrupted
        pass

    def use():
        with pool.lease():
            pass

    caught = 0
    for step in range(count):
        pool = Pool(object, min_idle=2)
        caught += alarm.interrupt(use, step % 100 * 1e-6)
        with pool.lease():
            until(lambda pool=pool: pool.num_idle >= 2)
        pool.close()
    return caught + alarm.unraisable


def test_an_interrupted_first_use_still_starts_maintenance():
    assert isolated(interrupt_first_uses, 300) == 300


def interrupt_bare_pairs(count):
    logging.getLogger("hotpool").disabled = True
    alarm = Alarm()
    pool = Pool(object, max_size=1)
    pool.add()
    for step in range(count):
        alarm.interrupt(lambda: pool.release(pool.borrow(0)), step % 40 * 1e-6)
        pool.evict()
    return pool.num_active, pool.stats().destroyed_by["abandoned"]


def test_maintenance_recovers_an_interrupted_bare_loan():
    active, recovered = isolated(interrupt_bare_pairs, 500)
    assert active == 0
    assert recovered > 0
