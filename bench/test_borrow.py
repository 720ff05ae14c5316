"""One borrower on a warm pool"""

import asyncio
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import pytest

from bench import peers
from bench.harness import Bench, Timed
from hotpool import AsyncPool, BlockingDeque, KeyedPool, Pool, SoftPool, get_include

PAIR = "pool.release(pool.borrow())"
LEASE = "with pool.lease(): pass"

HOOKS: dict[str, Any] = {"validate": lambda obj: True, "passivate": lambda obj: None}
AGEING: dict[str, Any] = {"max_lifetime": 3600.0, "max_uses": 10**9, "hard_idle_timeout": 3600.0}

# The path, its statement, its pool, and its target in SimpleQueue pairs.
PATHS: dict[str, tuple[str, str, Callable[[], object], float]] = {
    "pair": ("borrow + release", PAIR, lambda: Pool(object), 1.25),
    "lease": ("with lease()", LEASE, lambda: Pool(object), 3.5),
    "hooks": ("pair, validate and passivate", PAIR, lambda: Pool(object, **HOOKS), 4.5),
    "ageing": ("pair, ageing options", PAIR, lambda: Pool(object, **AGEING), 1.3),
    "keyed": ("keyed pair", "pool.release(pool.borrow('key'))", lambda: KeyedPool(list), 1.6),
    "soft": ("soft pair", PAIR, lambda: SoftPool(object), 1.25),
    "deque": ("deque append + pop", "pool.append(pool.pop())", lambda: BlockingDeque([0]), 1),
}
# The path, its statement, and its target in asyncio.LifoQueue pairs.
ASYNC_PATHS = {
    "pair": ("await borrow + release", "await pool.release(await pool.borrow())", 0.4),
    "lease": ("async with lease()", f"async {LEASE}", 0.55),
}


@pytest.mark.parametrize("name", PATHS)
def test_threaded(bench: Bench, name: str) -> None:
    path, statement, make, target = PATHS[name]
    subject = Timed(statement, pool=make())
    bench.compare(path, subject, peers.simple_queue().yardstick(), at_most=target)


def test_from_cython(bench: Bench, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    source = shutil.copy(Path(__file__).with_name("pairs.pyx"), tmp_path)
    build = [sys.executable, "-m", "Cython.Build.Cythonize", "--inplace", source]
    subprocess.run(build, env=os.environ | {"CPPFLAGS": f"-I{get_include()}"}, check=True)
    monkeypatch.syspath_prepend(tmp_path)
    timed = Timed("run(pool, 1000)", run=import_module("pairs").run_pairs, pool=Pool(object))
    queue = peers.simple_queue().yardstick()
    bench.compare("borrow + release from Cython", lambda: timed() / 1000, queue, at_most=0.45)


@pytest.mark.parametrize("name", ASYNC_PATHS)
def test_async(bench: Bench, runner: asyncio.Runner, name: str) -> None:
    path, statement, target = ASYNC_PATHS[name]
    subject = Timed(statement, runner=runner, pool=AsyncPool(object))
    bench.compare(path, subject, peers.asyncio_queue(runner), at_most=target)


@pytest.mark.parametrize("option", ["guard", "track_borrows"])
def test_safety_option(bench: Bench, option: str) -> None:
    options: dict[str, Any] = {option: True}
    subject = Timed(LEASE, pool=Pool(object, **options))
    no_gil = sysconfig.get_config_var("Py_GIL_DISABLED")
    target = 2 if option == "track_borrows" and no_gil else None
    off = {"off": Timed(LEASE, pool=Pool(object))}
    bench.compare(f"with lease(), {option}", subject, off, at_most=target)


def test_call_through_guard(bench: Bench) -> None:
    with Pool(peers.Connection, guard=True).lease() as proxy:
        direct = Timed("obj.close()", obj=peers.Connection())
        bench.compare("method call, guard", Timed("obj.close()", obj=proxy), {"off": direct})
