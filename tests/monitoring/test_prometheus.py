"""The collector, through a real scrape."""

import asyncio
import gc
import http.client
import math
import weakref
from contextlib import closing
from pathlib import Path

import pytest

from hotpool import AsyncPool, KeyedPool, Pool, PoolExhausted, SoftPool

from .tools import (
    HOSTILE,
    HOSTILE_AS_TEXT,
    blocked_submitter,
    cycle,
    needs_fork,
    raising,
    run,
    saturated_workers,
    time_out,
    with_lost_borrows,
)

client = pytest.importorskip("prometheus_client")

from prometheus_client.openmetrics import exposition, parser  # noqa: E402
from prometheus_client.parser import text_string_to_metric_families  # noqa: E402

from hotpool import prometheus  # noqa: E402


def samples(text, pool="shop", parse=text_string_to_metric_families):
    """One pool's samples, by the metric's short name and its other label values."""
    return {
        " ".join(
            [sample.name.removeprefix("hotpool_")]
            + [value for name, value in sorted(sample.labels.items()) if name != "pool"]
        ): sample.value
        for family in parse(text)
        for sample in family.samples
        if sample.labels.get("pool") == pool
    }


def scrape(registry, pool="shop"):
    return samples(client.generate_latest(registry).decode(), pool)


@pytest.fixture
def registry():
    registry = client.CollectorRegistry()
    prometheus.instrument(registry)
    return registry


def test_a_scrape_over_http_shows_a_pool_built_later(registry, build):
    pool = build(max_size=2, min_idle=0)
    cycle(pool, 3)
    pool.invalidate(pool.borrow())
    held = [pool.borrow(), pool.borrow()]
    time_out(pool)
    for _ in range(2):
        with pytest.raises(PoolExhausted):
            pool.borrow(timeout=0)
    server, _ = client.start_http_server(0, "127.0.0.1", registry)
    with server, closing(http.client.HTTPConnection("127.0.0.1", server.server_port)) as connection:
        connection.request("GET", "/metrics")
        found = samples(connection.getresponse().read().decode())
        server.shutdown()
    expected = {
        "objects active": len(held),
        "objects idle": 0,
        "max_size": 2,
        "paused": 0,
        "borrows_total": 6,
        "returns_total": pool.stats().returned,
        "creates_total": 3,
        "timeouts_total": 1,
        "refusals_total": 2,
        "destroys_total invalidated": 1,
        "wait_seconds_count": 7,
        "wait_seconds_sum": pool.stats().wait_time.total,
        "hold_seconds_sum": pool.stats().hold_time.total,
        "create_seconds_sum": pool.stats().create_time.total,
    }
    assert {name: found[name] for name in expected} == expected
    assert [name for name in found if "destroys" in name] == ["destroys_total invalidated"]


def test_buckets_are_the_pools_own_and_valid_openmetrics(registry, build):
    pool = build()
    for seconds in (0.002, 0.5, 0.5, 100):
        obj = pool.borrow()
        pool._advance_clock(seconds)
        pool.release(obj)
        text = exposition.generate_latest(registry).decode()
    found = samples(text, parse=parser.text_string_to_metric_families)
    buckets = {float(k.split()[1]): v for k, v in found.items() if "hold_seconds_bucket" in k}
    assert len(buckets) == 12
    assert buckets.items() <= dict(pool.stats().hold_time.buckets).items()
    assert list(buckets.values())[-2:] == [3, 4]


def test_other_kinds_of_pool(registry, build):
    soft = build(raising(OSError()), SoftPool, "soft")
    with pytest.raises(OSError):
        soft.borrow()
    found = scrape(registry, "soft")
    assert (found["max_size"], found["create_failures_total"]) == (math.inf, 1)

    async def main():
        async with AsyncPool(object, name="async") as pool, pool.lease():
            return await asyncio.to_thread(scrape, registry, "async")

    assert asyncio.run(main())["objects active"] == 1


def test_pools_of_one_name_add_up_and_counters_never_fall(registry, build):
    stays, closes, dropped = build(max_size=1), build(max_size=2), Pool(object, name="shop")
    cycle(stays, 1), cycle(closes, 10), cycle(dropped, 100)
    found = scrape(registry)
    assert (found["borrows_total"], found["max_size"]) == (111, 11)
    cycle(closes, 10)
    closes.close()
    gone = weakref.ref(dropped)
    del dropped
    gc.collect()
    assert gone() is None
    for _ in range(2):
        found = scrape(registry)
        assert (found["borrows_total"], found["hold_seconds_count"]) == (121, 121)
        assert found["max_size"] == 1
    stays.close()
    for _ in range(2):
        found = scrape(registry)
        assert (found["destroys_total closed"], "max_size" in found) == (3, False)


def test_pools_that_come_and_go_between_scrapes_are_counted(registry, build):
    for total in (3, 6):
        with build() as pool:
            cycle(pool, 3)
        for _ in range(2):
            found = scrape(registry)
            assert found["borrows_total"] == total
            assert found["destroys_total closed"] == found["creates_total"] == total / 3


@pytest.mark.parametrize("in_a_cycle", [False, True])
def test_a_freed_pool_leaves_its_last_counts(registry, in_a_cycle):
    owner = []
    pool = Pool(owner.copy, name="shop")
    cycle(pool, 2)
    scrape(registry)
    cycle(pool, 3)
    if in_a_cycle:
        owner.append(pool)
    gone = weakref.ref(pool)
    del pool, owner
    gc.collect()
    assert (gone(), scrape(registry)["borrows_total"]) == (None, 5)


def test_an_async_pool_that_is_freed_after_its_loop_is_counted(registry):
    async def main(pool):
        await pool.release(await pool.borrow())

    asyncio.run(main(AsyncPool(object, name="shop")))
    gc.collect()
    assert scrape(registry)["borrows_total"] == 1


def test_a_closed_pool_is_counted_until_its_last_loan_ends(registry, build):
    pool = build()
    pool.add(3)
    loans = [pool.borrow(), pool.borrow()]
    pool.close()
    for destroyed in (1, 2):
        assert scrape(registry)["destroys_total closed"] == destroyed
        pool.release(loans.pop())
    del pool
    assert scrape(registry)["destroys_total closed"] == 3


def test_a_pool_may_close_in_the_middle_of_a_reading(registry, build):
    class Interrupted(Pool):
        def stats(self):
            other.close()  # as a finalizer might
            return super().stats()

    pool, other = build(cls=Interrupted), build()
    cycle(pool, 1), cycle(other, 10)
    assert scrape(registry)["borrows_total"] == 11


def test_a_pool_for_each_request_does_not_add_series_without_end(registry):
    def serve(names):
        for name in names:
            with Pool(object, name=name) as pool:
                cycle(pool)
        (family,) = (family for family in registry.collect() if family.name == "hotpool_borrows")
        return {sample.labels["pool"]: sample.value for sample in family.samples}

    gc.collect()  # the pools of earlier tests
    before = serve([])
    assert serve([None] * 5).keys() - before.keys() <= {"(short-lived)"}
    for batch in range(4):
        found = serve(f"job {batch} {number}" for number in range(150))
    assert sum(name.startswith("job") for name in found) == 200
    assert found["(short-lived)"] - before.get("(short-lived)", 0) == 5 + 4 * 50


def test_keys_appear_only_when_asked_for(registry, build):
    pool = build(lambda key: object(), KeyedPool)
    held = [pool.borrow(key) for key in [("east", "hunter2"), ("east", "other"), ()]]
    assert scrape(registry)["objects active"] == len(held)
    assert b"east" not in client.generate_latest(registry)
    prometheus.instrument(registry, key_label=lambda key: key[0])
    found = scrape(registry)
    assert found["key_objects east active"] == 2
    assert found["key_objects <key_label raised IndexError> active"] == 1
    assert b"hunter2" not in client.generate_latest(registry)


def test_hostile_names_and_keys_stay_text(registry, build):
    prometheus.instrument(registry, key_label=str)
    build(lambda key: object(), KeyedPool, HOSTILE).add(HOSTILE)
    assert scrape(registry, HOSTILE_AS_TEXT)[f"key_objects {HOSTILE_AS_TEXT} idle"] == 1


def test_samples_can_be_edited_like_a_list(registry, build):
    cycle(build(), 3)
    (family,) = (family for family in registry.collect() if family.name == "hotpool_borrows")
    before = list(family.samples)
    family.add_sample("hotpool_borrows_total", {"pool": "other"}, 7)
    assert family.samples[:-1] == before
    assert [sample.value for sample in family.samples][-2:] == [3, 7]


def test_cancelled_and_shed_borrows(registry):
    found = with_lost_borrows(lambda: scrape(registry))
    assert (found["cancellations_total"], found["shed_total"]) == (3, 2)
    assert "queued_tasks" not in found


SATURATED = {
    "waiting": 4,
    "queued_tasks": 4,
    "waiting_submitters": 0,
    "refusals_total": 5,
    "cancellations_total": 1,
    "task_failures_total": 1,
    "borrows_total": 3,
    "wait_seconds_count": 3,
    "hold_seconds_count": 2,
}


def test_a_worker_pools_tasks_are_its_loans(registry):
    with saturated_workers() as workers:
        assert scrape(registry).items() >= SATURATED.items()
    found, stats = scrape(registry), workers.stats()
    assert (found["returns_total"], found["refusals_total"]) == (7, 5)
    assert found["wait_seconds_sum"] == pytest.approx(stats.queue_time.total)
    assert found["hold_seconds_sum"] == pytest.approx(stats.run_time.total)
    with blocked_submitter():
        found = scrape(registry)
    assert (found["waiting"], found["queued_tasks"], found["waiting_submitters"]) == (3, 2, 1)


def test_a_worker_pool_in_multiprocess_mode(tmp_path):
    script = f"""{SERVICE}
        sys.path.insert(0, {str(Path(__file__).parents[1])!r})
        from monitoring.tools import eventually, saturated_workers
        registry = client.CollectorRegistry()
        MultiProcessCollector(registry)
        with saturated_workers():
            read = lambda name: registry.get_sample_value(f"hotpool_{{name}}", dict(pool="shop"))
            eventually(lambda: read("refusals_total") == 5 and read("queued_tasks") == 4)
            eventually(lambda: read("waiting") == 4 and read("waiting_submitters") == 0)
            show(registry)
    """
    found = samples(run(script, PROMETHEUS_MULTIPROC_DIR=str(tmp_path)).removesuffix("---"))
    assert found.items() >= SATURATED.items()


def test_uninstrument(registry, build):
    cycle(build())
    prometheus.uninstrument(registry)
    prometheus.uninstrument(registry)
    assert client.generate_latest(registry) == b""
    prometheus.instrument(registry)
    assert scrape(registry)["borrows_total"] == 1


def test_bad_arguments(registry):
    with pytest.raises(TypeError, match="registry must be a CollectorRegistry; got 9100"):
        prometheus.instrument(9100)
    with pytest.raises(TypeError, match="key_label must be"):
        prometheus.instrument(registry, key_label=True)


SERVICE = """
        import multiprocessing, os, sys, time
        import prometheus_client as client
        from prometheus_client.multiprocess import MultiProcessCollector
        import hotpool, hotpool.prometheus

        hotpool.prometheus.instrument()
        pool = hotpool.Pool(object, name="shop")
        def cycle(times):
            for _ in range(times):
                pool.release(pool.borrow())
        def show(registry):
            print(client.generate_latest(registry).decode(), end="---", flush=True)
"""


@needs_fork
def test_a_forked_child_counts_from_zero():
    script = f"""{SERVICE}
        cycle(5)
        client.generate_latest()
        if not os.fork():
            cycle(2)
            pool.close()
            show(client.REGISTRY)
            os._exit(0)
        os.wait()
    """
    assert samples(run(script).removesuffix("---"))["borrows_total"] == 2


@needs_fork
def test_multiprocess_mode_adds_up_the_workers(tmp_path):
    script = f"""{SERVICE}
        registry = client.CollectorRegistry()
        MultiProcessCollector(registry)
        cycle(100)
        unused = hotpool.Pool(object, name="shop", max_size=1000)
        hotpool.prometheus.instrument()  # again, which must count nothing twice
        context = multiprocessing.get_context("fork")
        leave = context.Event()

        def work():
            cycle(9)
            with hotpool.Pool(object, name="shop") as brief:
                brief.release(brief.borrow())
            with pool.lease():
                pool._advance_clock(100)
                leave.wait()

        workers = [context.Process(target=work) for _ in range(2)]
        for worker in workers:
            worker.start()
        read = lambda name, **labels: registry.get_sample_value(name, dict(labels, pool="shop"))
        while (read("hotpool_borrows_total"), read("hotpool_objects", state="active")) != (122, 2):
            time.sleep(0.01)
        show(registry)
        leave.set()
        for worker in workers:
            worker.join()
        pool.close()
        hotpool.prometheus.uninstrument()
        show(registry)
    """
    output = run(script, PROMETHEUS_MULTIPROC_DIR=str(tmp_path))
    during, after, _ = map(samples, output.split("---"))
    assert 0 < during["max_size"] <= 3 * 8  # without the unused pool's
    assert after["borrows_total"] == after["hold_seconds_count"] == 122
    assert after["hold_seconds_bucket 68.719476736"] == 120
    assert after["hold_seconds_sum"] >= 200
    assert after["objects active"] == after["objects idle"] == after["max_size"] == 0


@pytest.mark.parametrize("multiprocess", [False, True])
def test_unnamed_pools_that_outlive_a_reading_share_their_series(tmp_path, multiprocess):
    script = f"""{SERVICE}
        pools = [hotpool.Pool(object) for _ in range(100)]
        for each in pools:
            each.release(each.borrow())
        registry = client.REGISTRY
        if {multiprocess}:
            hotpool.prometheus.uninstrument()  # which publishes once more
            MultiProcessCollector(registry := client.CollectorRegistry())
        show(registry)
    """
    environment = {"PROMETHEUS_MULTIPROC_DIR": str(tmp_path)} if multiprocess else {}
    text = run(script, **environment).removesuffix("---")
    assert samples(text, "pool-20")["borrows_total"] == 1
    assert samples(text, "(unnamed)")["borrows_total"] == 80
    assert "pool-21" not in text
