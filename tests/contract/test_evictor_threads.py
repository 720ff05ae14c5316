"""The threads behind maintenance."""

import gc
import weakref

import pytest
from support import Recorder, kinds, run_python, until

from hotpool import KeyedPool, Pool, SoftPool
from hotpool._maintenance.threads import ThreadScheduler


@pytest.mark.parametrize("cls", [Pool, KeyedPool, SoftPool])
@pytest.mark.parametrize("in_a_cycle", [False, True])
def test_a_dropped_pool_is_collected_and_destroys_its_objects(cls, in_a_cycle):
    recorder = Recorder()
    options = {"min_free_memory": None} if cls is SoftPool else {}
    pool = cls(recorder.factory(), eviction_interval=0.002, validate_while_idle=True, **options)
    pool.add(*["key"] * (cls is KeyedPool), 2)
    if in_a_cycle:
        pool.add_listener(lambda event, pool=pool: None)
    until(lambda: recorder.counts["validate"])
    reference, pool = weakref.ref(pool), None

    def collected():
        gc.collect()
        return reference() is None

    until(collected)
    until(lambda: sorted(recorder.destroyed) == [1, 2])
    assert recorder.violations == []


def test_a_thousand_quiet_pools_share_two_threads_that_end_with_them():
    printed = run_python("""
        import threading
        from hotpool import Pool
        from support.waiting import until

        pools = [Pool(object) for _ in range(1000)]
        print(threading.active_count())
        for pool in pools:
            pool.add()
        del pool
        until(lambda: 1 < threading.active_count() <= 3)
        for pool in pools:
            pool.configure(idle_timeout=0.001, eviction_interval=0.2)
        del pool
        until(lambda: not any(pool.num_idle for pool in pools))
        until(lambda: 1 < threading.active_count() <= 3)
        pools.clear()
        until(lambda: threading.active_count() == 1)
    """)
    assert printed == "1\n"


def test_a_cancelled_timer_does_not_keep_the_evictor():
    evictor, fired = ThreadScheduler(), []
    distant = evictor.call_later(3600, lambda: fired.append("distant"))
    for _ in range(2):
        evictor.call_later(0, lambda: fired.append("due"))
    distant.cancel()
    assert [evictor._step() for _ in range(3)] == [True, True, False]
    assert fired == ["due", "due"]


@kinds("threaded")
def test_hung_hooks_delay_no_other_pools_maintenance(make):
    for _ in range(2):
        stuck = make(validate_while_idle=True, eviction_interval=0.002)
        gate = stuck.factory.block("validate")
        stuck.add()
        gate.reached()
    pool = make(eviction_interval=0.002)
    pool.add()
    pool.advance(601)
    until(lambda: pool.factory.destroyed == [1])


def test_a_hung_idle_check_does_not_stop_the_refill(make):
    pool = make(validate_while_idle=True, eviction_interval=0.002, min_idle=2)
    gate = pool.factory.block("validate")
    pool.prepare()
    gate.reached()
    pool.borrow()
    until(lambda: pool.stats().created == 3)
