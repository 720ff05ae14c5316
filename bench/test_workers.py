"""WorkerPool"""

from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from time import perf_counter

from bench.harness import Bench, Measure
from hotpool import WorkerPool

TASKS = 50_000
TRIPS = 200
THREADS = 4
YARDSTICK = "ThreadPoolExecutor"


def nothing() -> None:
    pass


def burst(make: Callable[[int], Executor], method: str) -> Measure:
    """Seconds a task, from building the executor until the last task has run."""

    def measure() -> float:
        start = perf_counter()
        with make(THREADS) as executor:
            send = getattr(executor, method)
            for _ in range(TASKS):
                send(nothing)
        return (perf_counter() - start) / TASKS

    return measure


def test_burst(bench: Bench) -> None:
    submit, spawn, standard = bench.best(
        burst(WorkerPool, "submit"),
        burst(WorkerPool, "spawn"),
        burst(ThreadPoolExecutor, "submit"),
        rounds=7,
    )
    for method, seconds, target in (("submit", submit, 2), ("spawn", spawn, 5)):
        path = f"{method}, {TASKS:,} no-op tasks"
        bench.row(path, 1 / seconds, YARDSTICK, 1 / standard, "/s", at_least=target)


def round_trip(make: Callable[[int], Executor]) -> Measure:
    """A new executor each time: the core that its thread lands on can double the figure."""

    def measure() -> float:
        with make(THREADS) as executor:
            executor.submit(nothing).result()
            start = perf_counter()
            for _ in range(TRIPS):
                executor.submit(nothing).result()
            return (perf_counter() - start) / TRIPS

    return measure


def test_round_trip(bench: Bench) -> None:
    yardsticks = {YARDSTICK: round_trip(ThreadPoolExecutor)}
    bench.compare("submit + result", round_trip(WorkerPool), yardsticks, rounds=200)
