"""Prometheus scrapes"""

import time
from contextlib import ExitStack
from functools import partial

from prometheus_client import CollectorRegistry, generate_latest

from bench.harness import Bench, Measure
from hotpool import Pool, prometheus

MANY = 1000


def per_pool(count: int) -> float:
    registry = CollectorRegistry()
    prometheus.instrument(registry)
    with ExitStack() as pools:
        for number in range(count):
            # Named, since unnamed pools share their series.
            pool = pools.enter_context(Pool(object, name=f"scraped {number}"))
            pool.release(pool.borrow())
        generate_latest(registry)  # the first has no earlier reading to subtract
        start = time.thread_time()  # or only the long scrape would pay for being preempted
        generate_latest(registry)
        return (time.thread_time() - start) / count


def test_scrape(bench: Bench) -> None:
    few: dict[str, Measure] = {"with 10": partial(per_pool, 10)}
    path = f"scrape of {MANY:,} pools, per pool"
    bench.compare(path, partial(per_pool, MANY), few, at_most=2, rounds=5)
