"""Maintenance threads follow the hooks that hang, and nothing else."""

import threading

import pytest
from support import PATIENCE, run_python, until

from hotpool import Pool
from hotpool._maintenance import threads


def test_a_healthy_pool_waits_for_few_stalls_behind_a_hundred_hung_ones(monkeypatch):
    scheduler, batches = threads.ThreadScheduler(), []
    look_again = scheduler._look_again
    scheduler._look_again = lambda workers: (batches.append(workers), look_again(workers))
    monkeypatch.setattr(threads, "_current", scheduler)
    up, hung = threading.Event(), []

    def create():
        if pools_are_full:
            hung.append(None)
            up.wait(PATIENCE)
        return []

    pools = [*(Pool(create, min_idle=1) for _ in range(100)), Pool(list, min_idle=1)]
    pools_are_full = False
    for pool in pools:
        pool.prepare()
    pools_are_full = True
    held = threading.Event()
    scheduler.post(lambda: held.wait(PATIENCE))  # so that all the jobs are queued together
    try:
        for pool in pools:
            pool.clear()
        held.set()
        until(lambda: pools[-1].num_idle == 1 and len(hung) == 100)
        assert len(list(filter(None, batches))) <= 12
    finally:
        up.set()
        for pool in pools:
            pool.close()
    until(lambda: scheduler._workers == 0)


@pytest.mark.parametrize("pool", ["SoftPool(object)", "Pool(object, eviction_interval=0.05)"])
def test_a_busy_main_thread_adds_no_threads(pool):
    printed = run_python(f"""
        import threading, time
        from hotpool import Pool, SoftPool

        pools = [{pool} for _ in range(1000)]
        for pool in pools:
            pool.add()
        most, end = 0, time.monotonic() + 1
        while time.monotonic() < end:
            most = max(most, threading.active_count())
        print(most)
    """)
    assert int(printed) <= 6  # three, and room for a worker that the system held back


@pytest.mark.parametrize(
    "freezer", ["freezegun.freeze_time('2040-01-01')", "time_machine.travel(2e9, tick=False)"]
)
@pytest.mark.parametrize("import_first", [False, True])
@pytest.mark.parametrize("cls", ["Pool", "SoftPool", "AsyncPool"])
def test_a_pool_first_used_under_a_frozen_clock_still_evicts(freezer, import_first, cls):
    library = freezer.partition(".")[0]
    pytest.importorskip(library)
    printed = run_python(f"""
        import asyncio, inspect, {library}
        if {import_first}:
            import hotpool

        async def main():
            with {freezer}:
                import hotpool
                pool = hotpool.{cls}(object, idle_timeout=10, eviction_interval=0.02)
                if inspect.isawaitable(added := pool.add()):
                    await added
                await asyncio.to_thread(int)  # the loop takes a turn, and sets its timers
            pool._advance_clock(11)
            async with asyncio.timeout({PATIENCE}):
                while pool.num_idle:
                    await asyncio.sleep(0.001)
            print(pool.stats().destroyed)

        asyncio.run(main())
    """)
    assert printed == "1\n"
