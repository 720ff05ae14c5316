"""The fixtures of the benchmarks, and the table that ends a run."""

import asyncio
import gc
import sys
from collections.abc import Iterator
from importlib.metadata import distributions
from typing import Any

import psutil
import pytest
from pytest_benchmark.fixture import BenchmarkFixture

from bench.harness import Bench
from bench.rows import Row, table

ROWS = pytest.StashKey[list[Row]]()


@pytest.fixture
def bench(benchmark: BenchmarkFixture, request: pytest.FixtureRequest) -> Iterator[Bench]:
    gc.collect()  # an earlier row's 100,000 objects must not be freed on this row's time
    bench = Bench(benchmark)
    yield bench
    request.config.stash.setdefault(ROWS, []).extend(Row(**row) for row in bench.saved["rows"])


@pytest.fixture(scope="module")
def one_core() -> Iterator[None]:
    """Which core the server wakes on can triple a round trip, so it shares the client's."""
    process = psutil.Process()
    if not hasattr(process, "cpu_affinity"):  # macOS
        yield
        return
    cores = process.cpu_affinity()
    process.cpu_affinity(cores[:1])
    yield
    process.cpu_affinity(cores)


@pytest.fixture
def runner() -> Iterator[asyncio.Runner]:
    with asyncio.Runner() as runner:
        yield runner


def pytest_benchmark_update_machine_info(machine_info: dict[str, Any]) -> None:
    del machine_info["node"]  # results get shared; the host's name should not
    machine_info["gil"] = getattr(sys, "_is_gil_enabled", lambda: True)()
    machine_info["memory"] = psutil.virtual_memory().total
    machine_info["packages"] = {found.name.lower(): found.version for found in distributions()}


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    if rows := terminalreporter.config.stash.get(ROWS, []):
        terminalreporter.write_line(f"\n{table(rows)}\n")
