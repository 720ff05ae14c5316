"""The instruments, through the real SDK's reader."""

import gc
import sqlite3
import weakref
from functools import partial

import pytest

from hotpool import Pool, SoftPool, WorkerPool, pools
from hotpool.dbapi import ConnectionPool

from .tools import (
    HOSTILE,
    HOSTILE_AS_TEXT,
    blocked_submitter,
    cycle,
    raising,
    run,
    saturated_workers,
    time_out,
    with_lost_borrows,
)

sdk = pytest.importorskip("opentelemetry.sdk.metrics")

from opentelemetry.sdk.metrics.export import InMemoryMetricReader  # noqa: E402

from hotpool import otel  # noqa: E402

DB = "db.client.connection"


@pytest.fixture
def reader():
    return InMemoryMetricReader()


@pytest.fixture
def provider(reader):
    provider = sdk.MeterProvider([reader])
    yield provider
    for prefix in (None, "gpu"):
        otel.uninstrument(provider, prefix=prefix)
    provider.shutdown()


def collect(reader, pool="shop", prefix="hotpool"):
    """One pool's values and histogram points, by the metric's short name and state."""
    data = reader.get_metrics_data()
    found = {}
    for metric in data.resource_metrics[0].scope_metrics[0].metrics if data else ():
        for point in metric.data.data_points:
            if point.attributes.get(f"{prefix}.pool.name") == pool:
                state = point.attributes.get(f"{prefix}.state", "")
                name = f"{metric.name.removeprefix(f'{prefix}.')} {state}".strip()
                found[name] = getattr(point, "value", point)
    return found


@pytest.mark.parametrize("built", ["before", "after"])
def test_every_conventional_metric(provider, reader, build, built):
    if built == "after":
        otel.instrument(provider)
    pool = build(max_size=2, max_idle=1)
    otel.instrument(provider)
    first, _ = pool.borrow(), pool.borrow()
    time_out(pool)
    pool._advance_clock(7)
    pool.release(first)
    found = collect(reader)
    wait, use, create = (found.pop(f"{name}_time") for name in ("wait", "use", "create"))
    assert found == {
        "count idle": 1,
        "count used": 1,
        "idle.max": 1,
        "idle.min": 0,
        "limit": 2,
        "pending_requests": 0,
        "timeouts": 1,
    }
    assert (wait.count, use.count, create.count) == (3, 1, 2)
    assert wait.max >= 0.002
    assert use.sum == pytest.approx(pool.stats().hold_time.total)
    assert use.explicit_bounds[0] == 0.0001


def test_pools_of_one_name_add_up_and_none_is_kept_alive(provider, reader, build):
    otel.instrument(provider)
    stays, dropped = build(max_size=1), Pool(object, name="shop", max_size=2)
    cycle(stays), cycle(dropped, 2)
    assert collect(reader)["limit"] == 3
    cycle(dropped)
    gone = weakref.ref(dropped)
    del dropped
    gc.collect()
    assert gone() is None
    found = collect(reader)
    assert (found["limit"], found["use_time"].count) == (1, 4)
    build(cls=SoftPool)
    assert "limit" not in collect(reader)


def test_each_prefix_takes_its_own_pools(provider, reader, build):
    otel.instrument(provider, include=lambda pool: pool.name == "shop")
    otel.instrument(provider, prefix="gpu", include=lambda pool: pool.name == HOSTILE)
    cycle(build()), cycle(build(name=HOSTILE), 2)
    assert collect(reader)["use_time"].count == 1
    assert collect(reader, HOSTILE_AS_TEXT, "gpu")["use_time"].count == 2
    assert collect(reader, HOSTILE_AS_TEXT) == collect(reader, "shop", "gpu") == {}


def test_uninstrument_and_back(provider, reader, build):
    pool = build()
    otel.instrument(provider)
    cycle(pool)
    otel.uninstrument(provider)
    cycle(pool), cycle(build(name="later"))
    assert "limit" not in collect(reader)
    assert collect(reader, "later") == {}
    otel.instrument(provider)
    cycle(pool)
    found = collect(reader)
    assert (found["limit"], found["use_time"].count) == (8, 2)


def test_a_return_never_enters_the_sdk(build):
    """A finalizer may return a loan while its thread holds one of the SDK's locks."""
    entered = []

    class Spy(sdk.ExemplarFilter):
        def should_sample(self, value, *rest):
            entered.append(value)
            return False

    provider = sdk.MeterProvider([InMemoryMetricReader()], exemplar_filter=Spy())
    otel.instrument(provider, include=lambda pool: pool.name == "shop")
    pool = build()
    obj = pool.borrow()
    entered.clear()
    pool.release(obj)
    assert entered == []
    pool.borrow()
    assert len(entered) == 2
    otel.uninstrument(provider)
    provider.shutdown()


def test_an_include_that_raises_is_logged_and_the_pool_works(provider, build, caplog):
    otel.instrument(provider, include=raising(KeyError("oops")))
    cycle(build())
    assert "pool 'shop': the include of hotpool.otel raised KeyError" in caplog.text


def test_the_global_provider_may_be_set_afterwards():
    script = """
        import hotpool, hotpool.otel
        from opentelemetry import metrics
        from opentelemetry.sdk.metrics import MeterProvider, export

        hotpool.otel.instrument(prefix="db.client.connection")
        reader = export.InMemoryMetricReader()
        metrics.set_meter_provider(MeterProvider([reader]))
        pool = hotpool.Pool(object)
        pool.release(pool.borrow())
        for metric in reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics:
            print(metric.name, metric.unit)
    """
    assert {f"{DB}.count {{connection}}", f"{DB}.use_time s"} <= set(run(script).splitlines())


@pytest.mark.parametrize(
    ("name", "value"),
    [("meter_provider", "x"), ("prefix", "a b"), ("prefix", "a."), ("prefix", 1), ("include", [])],
)
def test_bad_arguments(name, value):
    with pytest.raises((TypeError, ValueError), match=f"{name} must be"):
        otel.instrument(**{name: value})


def test_an_engine_is_counted_once_after_dispose(provider, reader, tmp_path):
    sqlalchemy = pytest.importorskip("sqlalchemy")
    from hotpool.sqlalchemy import HotPool

    otel.instrument(provider)
    url = f"sqlite:///{tmp_path / 'shop.db'}"
    engine = sqlalchemy.create_engine(url, poolclass=HotPool, pool_logging_name="shop")
    engine.dispose()
    engine.connect().close()
    engine.pool.core.close()
    assert collect(reader, prefix=DB)["wait_time"].count == 1


def test_only_database_pools_are_named_as_connections(provider, reader, build, tmp_path):
    class Orders(ConnectionPool):
        pass

    otel.instrument(provider)
    connect = partial(sqlite3.connect, tmp_path / "shop.db", check_same_thread=False)
    cycle(build(connect, Orders, "orders")), cycle(build(name="buffers"))
    with WorkerPool(1, "threads") as workers:
        workers.submit(int).result()
        found = {
            (name, prefix)
            for name in ("orders", "buffers", "threads")
            for prefix in (DB, "hotpool")
            if collect(reader, name, prefix)
        }
    assert found == {("orders", DB), ("buffers", "hotpool"), ("threads", "hotpool")}


def test_unnamed_pools_share_their_series(provider, reader):
    otel.instrument(provider)
    for _ in range(100):
        with Pool(object) as pool, WorkerPool(1) as workers:
            cycle(pool)
            workers.submit(int).result()
    metrics = reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    [waits] = (metric.data.data_points for metric in metrics if metric.name == "hotpool.wait_time")
    assert len(waits) <= 42
    assert sum(point.count for point in waits) >= 200


def test_cancelled_and_shed_borrows(provider, reader):
    otel.instrument(provider)
    found, (stats,) = with_lost_borrows(
        lambda: (collect(reader), [pool.stats() for pool in pools() if pool.name == "shop"])
    )
    assert (found["cancellations"], found["shed"]) == (3, 2)
    assert found["wait_time"].count == stats.wait_time.count


def test_a_worker_pools_tasks_are_its_loans(provider, reader):
    otel.instrument(provider)
    with saturated_workers() as workers:
        found = collect(reader)
        expected = {"pending_requests": 4, "queued_tasks": 4, "refusals": 5, "cancellations": 1}
        assert {name: found[name] for name in expected} == expected
    found, stats = collect(reader), workers.stats()
    assert [found[f"{name}_time"].count for name in ("wait", "use", "create")] == [7, 7, 1]
    assert found["wait_time"].sum == pytest.approx(stats.queue_time.total)
    assert found["use_time"].sum == pytest.approx(stats.run_time.total)
    with blocked_submitter():
        found = collect(reader)
        otel.uninstrument(provider)
    assert (found["pending_requests"], found["waiting_submitters"]) == (3, 1)
    assert collect(reader)["use_time"].count == 7
