"""Offers a pool requests at random times, whether or not it keeps up, on threads or tasks."""

import asyncio
import gc
import random
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from time import perf_counter

SIZE = 4
HOLD = 0.02
PATIENCE = 25 * HOLD  # how long after its arrival a request is still of use
CAPACITY = SIZE / HOLD


@dataclass
class Request:
    """Its times are by `perf_counter`. Whoever serves it sets `served` as the loan begins."""

    arrived: float
    priority: int = 0
    served: float | None = None
    finished: float | None = None  # unless it failed

    def time_left(self) -> float:
        return max(self.arrived + PATIENCE - perf_counter(), 1e-6)


@dataclass
class Load:
    """`times` the capacity for so many seconds. With `urgent_every`, some have a priority."""

    times: float
    seconds: float
    urgent_every: int = 0
    requests: list[Request] = field(default_factory=list)

    def arrivals(self) -> Iterator[tuple[float, int]]:
        """The pause before each request, and its priority. They are the same in every run."""
        gc.collect()  # an earlier load's garbage must not be freed on this one's time
        gaps = random.Random(1)
        self.began = due = perf_counter()
        while (due := due + gaps.expovariate(self.times * CAPACITY)) < self.began + self.seconds:
            urgent = self.urgent_every and (len(self.requests) + 1) % self.urgent_every == 0
            yield max(due - perf_counter(), 0), int(urgent)

    def on_threads(self, serve: Callable[[Request], None]) -> "Load":
        def attempt(request: Request) -> None:
            with suppress(Exception):
                serve(request)
                request.finished = perf_counter()

        with ThreadPoolExecutor(max_workers=10_000) as threads:  # it starts only those it needs
            for pause, priority in self.arrivals():
                time.sleep(pause)
                self.requests.append(Request(perf_counter(), priority))
                threads.submit(attempt, self.requests[-1])
        return self

    async def on_tasks(self, serve: Callable[[Request], Awaitable[None]]) -> "Load":
        async def attempt(request: Request) -> None:
            with suppress(Exception):
                await serve(request)
                request.finished = perf_counter()

        async with asyncio.TaskGroup() as tasks:
            for pause, priority in self.arrivals():
                await asyncio.sleep(pause)
                self.requests.append(Request(perf_counter(), priority))
                tasks.create_task(attempt(self.requests[-1]))
        return self

    def useful_rate(self) -> float:
        """Requests a second that finished in time, once the queue had had time to build up.

        At first every pool does well, and so it does again after the arrivals have stopped.
        """
        start, end = self.began + 2 * PATIENCE, self.began + self.seconds
        useful = sum(
            start <= request.finished < min(end, request.arrived + PATIENCE)
            for request in self.requests
            if request.finished
        )
        return useful / (end - start)

    def waits(self, priority: int = 0) -> list[float]:
        """Of the requests that were served."""
        return [
            request.served - request.arrived
            for request in self.requests
            if request.served and request.priority == priority
        ]

    def failures(self) -> int:
        return sum(request.finished is None for request in self.requests)
