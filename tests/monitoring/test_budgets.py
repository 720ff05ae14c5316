"""A budget in `top` and in the metrics."""

import os

import pytest
from support import spawn, until

from hotpool import Budget, monitor
from hotpool._cli import main

from .tools import needs_fork, run


@pytest.fixture
def full(build):
    """Two pools of one name have used up a budget, and a third waits for it."""
    budget = Budget(10, name="memory")
    for _ in range(2):
        (pool := build(budget=budget, weight=4)).borrow()
    spawn(build(name="late", budget=budget, weight=4).borrow)
    until(lambda: budget.stats().waiting)
    return pool


def test_top_shows_the_budget_once_and_blames_it(directory, full, capsys, monkeypatch):
    pytest.importorskip("rich")
    monkeypatch.setenv("COLUMNS", "200")
    monitor.serve()
    assert main(["top", "--interval", "0.1"]) == 0
    screen = capsys.readouterr().out
    assert screen.count(f"Budget memory ({os.getpid()}): 8 of 10 used, 1 waiting") == 1
    assert "too small: up to 1 waiting at budget memory (8 of 10 used)" in screen
    assert "try max_size" not in screen


def test_prometheus_does_not_add_up_a_budget_over_its_pools(full):
    client = pytest.importorskip("prometheus_client")
    from hotpool import prometheus

    registry, labels = client.CollectorRegistry(), {"pool": "shop", "budget": "memory"}
    prometheus.instrument(registry)
    names = "limit", "used", "waiting", "unreachable"
    found = [registry.get_sample_value(f"hotpool_budget_{name}", labels) for name in names]
    assert found == [10, 8, 1, 0]


@needs_fork
@pytest.mark.once
def test_prometheus_does_not_add_up_a_budget_over_its_processes(tmp_path):
    pytest.importorskip("prometheus_client")
    script = f"""
        import multiprocessing, time
        import prometheus_client as client
        from prometheus_client.multiprocess import MultiProcessCollector
        import hotpool.budget, hotpool.prometheus

        budget = hotpool.budget.HostBudget("db", 10, {str(tmp_path)!r})
        pool = hotpool.Pool(object, name="shop", budget=budget)
        hotpool.prometheus.instrument()
        MultiProcessCollector(registry := client.CollectorRegistry())
        context = multiprocessing.get_context("fork")
        for _ in range(2):
            context.Process(target=lambda: (pool.borrow(), time.sleep(50)), daemon=True).start()
        read = lambda name, **labels: registry.get_sample_value(name, dict(labels, pool="shop"))
        while read("hotpool_objects", state="active") != 2:
            time.sleep(0.01)
        while not (limit := read("hotpool_budget_limit", budget="db")):  # gauges are set in turn
            time.sleep(0.01)
        print(limit)
    """
    assert run(script, PROMETHEUS_MULTIPROC_DIR=str(tmp_path)) == "10.0\n"


def test_opentelemetry(full):
    sdk = pytest.importorskip("opentelemetry.sdk.metrics")
    from opentelemetry.sdk.metrics.export import InMemoryMetricReader

    from hotpool import otel

    provider = sdk.MeterProvider([reader := InMemoryMetricReader()])
    otel.instrument(provider)
    try:
        metrics = reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    finally:
        otel.uninstrument(provider)
        provider.shutdown()
    found = {
        metric.name.removeprefix("hotpool.budget."): point.value
        for metric in metrics
        for point in metric.data.data_points
        if point.attributes == {"hotpool.pool.name": "shop", "hotpool.budget.name": "memory"}
    }
    assert found == {"limit": 10, "used": 8, "waiting": 1, "unreachable": 0}
