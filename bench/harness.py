"""Times statements in interleaved rounds, and records the comparisons as rows."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import cached_property
from textwrap import indent
from time import perf_counter
from typing import Any, TypeVar

from pytest_benchmark.fixture import BenchmarkFixture

from bench.rows import Row

T = TypeVar("T")
Measure = Callable[[], float]

ROUNDS = 25
ROUND_SECONDS = 0.01

# The names are arguments, so the statement reads them as fast locals.
TEMPLATE = """
{kind} run(_loops, {names}):
    _start = _clock()
    for _ in range(_loops):
{body}
    return _clock() - _start
"""


class Timed:
    """A statement, written out `unroll` times in a loop. A call gives the seconds for one.

    With a `runner` the statement may await, and runs on that runner's event loop.
    """

    def __init__(
        self,
        statement: str,
        *,
        runner: asyncio.Runner | None = None,
        unroll: int = 20,
        **names: Any,
    ) -> None:
        scope: dict[str, Any] = {"_clock": perf_counter}
        body = indent(f"{statement}\n" * unroll, " " * 8)
        kind = "async def" if runner else "def"
        exec(TEMPLATE.format(kind=kind, names=", ".join(names), body=body), scope)
        self._run, self._values = scope["run"], tuple(names.values())
        self._runner = runner
        self.unroll = unroll

    def run(self, loops: int) -> float:
        result = self._run(loops, *self._values)
        return self._runner.run(result) if self._runner else result

    @cached_property
    def _loops(self) -> int:
        self.run(1)  # the first use creates objects and starts maintenance
        loops = 1
        while self.run(loops) < ROUND_SECONDS:
            loops *= 2
        return loops

    def __call__(self) -> float:
        return self.run(self._loops) / (self._loops * self.unroll)


class Bench:
    """One test's measurements. pytest-benchmark drives the rounds and saves the rows."""

    def __init__(self, benchmark: BenchmarkFixture) -> None:
        self._benchmark = benchmark
        self.saved = benchmark.extra_info
        self.saved.update(rows=[])

    def rounds(self, *sides: Callable[[], T], rounds: int = ROUNDS) -> list[list[T]]:
        """Each side's results, taken in turn so that noise hits all alike. Once per test."""
        results: list[list[T]] = [[] for _ in sides]

        def one_round() -> None:
            for side, taken in zip(sides, results, strict=True):
                taken.append(side())

        self._benchmark.pedantic(one_round, rounds=rounds)
        return results

    def best(self, *sides: Measure, rounds: int = ROUNDS) -> list[float]:
        return [min(taken) for taken in self.rounds(*sides, rounds=rounds)]

    def row(self, *fields: Any, **named: Any) -> None:
        """Record a `Row` with these fields."""
        self.saved["rows"].append(asdict(Row(*fields, **named)))

    def compare(
        self,
        path: str,
        subject: Measure,
        yardsticks: Mapping[str, Measure],
        *,
        at_most: float | None = None,
        rounds: int = ROUNDS,
    ) -> None:
        """Record the subject's best time beside each yardstick's."""
        measured, *others = self.best(subject, *yardsticks.values(), rounds=rounds)
        for name, other in zip(yardsticks, others, strict=True):
            self.row(path, measured, name, other, at_most=at_most)
