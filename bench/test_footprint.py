"""Memory and import"""

import os
import subprocess
import sys
from functools import partial

import pytest

from bench.harness import Bench

PER_OBJECT = """
import hotpool, tracemalloc
objects = [object() for _ in range(100_000)]
pool = hotpool.Pool(iter(objects).__next__, max_size=len(objects))
pool.release(pool.borrow())
tracemalloc.start()
added = pool.add(len(objects) - 1)
print(tracemalloc.get_traced_memory()[0] / added)
"""
PER_POOL = """
import hotpool, tracemalloc
hotpool.Pool(object)
tracemalloc.start()
pools = [hotpool.Pool(object) for _ in range(1000)]
print(tracemalloc.get_traced_memory()[0] / len(pools))
"""
# Resident size, since tracing ten million allocations would take too long.
GROWTH = """
import hotpool, psutil
pool, process = hotpool.Pool(object), psutil.Process()
def resident_after(loans):
    for _ in range(loans // 2):
        pool.release(pool.borrow())
        with pool.lease():
            pass
    return process.memory_info().rss
before = resident_after(1_000_000)
print(resident_after(10_000_000) - before)
"""
IMPORT_TIME = """
import time
start = time.perf_counter()
import {}
print(time.perf_counter() - start)
"""
EAGER_IMPORTS = """
import sys
before = set(sys.modules)
import hotpool
loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
allowed = sys.stdlib_module_names - {"asyncio"} | {"hotpool"}
print(sum(name not in allowed and "cython" not in name for name in loaded))
"""

# The path, its program, its limit and the unit.
LIMITS = {
    "memory_per_object": ("memory per pooled object", PER_OBJECT, 200, "B"),
    "memory_per_pool": ("memory per unused pool", PER_POOL, 5 * 1024, "B"),
    # Resident size moves by whole pages; a leak of one byte a loan would be 150 times this.
    "memory_growth": ("growth over 10 million loans", GROWTH, 65536, "B"),
    "eager_imports": ("import: asyncio or packages loaded", EAGER_IMPORTS, 0, "modules"),
}


def in_new_process(program: str) -> float:
    # An installed package has its bytecode cached; without it, import would time the compiler.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    return float(subprocess.check_output([sys.executable, "-c", program], env=env))


@pytest.mark.parametrize("name", LIMITS)
def test_limit(bench: Bench, name: str) -> None:
    path, program, limit, unit = LIMITS[name]
    (measured,) = bench.best(partial(in_new_process, program), rounds=1)
    bench.row(path, measured, "limit", limit, unit, at_most=1)


def test_import_time(bench: Bench) -> None:
    ours, logging = (partial(in_new_process, IMPORT_TIME.format(n)) for n in ("hotpool", "logging"))
    bench.compare("import hotpool", ours, {"import logging": logging}, at_most=3, rounds=15)
