"""Prometheus scrapes"""

import statistics
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from prometheus_client import CollectorRegistry, generate_latest

from bench.harness import Bench, Measure
from bench.stalls import longest_gap
from hotpool import Pool, prometheus

MANY = 1000


@contextmanager
def scraped(count: int) -> Iterator[tuple[Pool[object], CollectorRegistry]]:
    """One of `count` pools in use, and a registry that has them all."""
    registry = CollectorRegistry()
    prometheus.instrument(registry)
    with ExitStack() as pools:
        for _ in range(count):
            pool = pools.enter_context(Pool(object))
            pool.release(pool.borrow())
        generate_latest(registry)  # the first has no earlier reading to subtract
        yield pool, registry


def per_pool(count: int) -> float:
    with scraped(count) as (_, registry):
        start = time.thread_time()  # or only the long scrape would pay for being preempted
        generate_latest(registry)
        return (time.thread_time() - start) / count


def test_scrape(bench: Bench) -> None:
    few: dict[str, Measure] = {"with 10": partial(per_pool, 10)}
    path = f"scrape of {MANY:,} pools, per pool"
    bench.compare(path, partial(per_pool, MANY), few, at_most=2, rounds=5)


def spin(seconds: float) -> None:
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(100))


def test_scrape_stall(bench: Bench) -> None:
    """What a scrape adds to the turns that any busy thread takes, at their usual length."""
    turn = sys.getswitchinterval()
    with scraped(MANY) as (pool, registry):
        jobs = partial(generate_latest, registry), partial(spin, 0.2)
        gaps = bench.rounds(*(partial(longest_gap, pool, job, turn) for job in jobs), rounds=9)
    # Medians: in its best round, a long step may simply fall between two switches.
    scraping, spinning = map(statistics.median, gaps)
    path = f"stall added by a scrape of {MANY:,} pools"
    bench.row(path, max(scraping - spinning, 0), "limit", 1e-3, at_most=1)


def test_longest_step(bench: Bench) -> None:
    def collect() -> None:
        for family in registry.collect():
            deque(family.samples, maxlen=0)

    with scraped(MANY) as (pool, registry):
        jobs = collect, partial(generate_latest, registry)
        own, whole = bench.best(*(partial(longest_gap, pool, job) for job in jobs), rounds=5)
    bench.row(f"stall, collecting {MANY:,} pools", own, "limit", 1e-3, at_most=1)
    bench.row("(the same, with the client joining its reply)", whole, "limit", 1e-3)
