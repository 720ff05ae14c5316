"""A row of results: one measurement beside its yardstick, and how it is shown."""

from collections.abc import Iterable
from dataclasses import dataclass

from tabulate import tabulate


@dataclass(frozen=True)
class Row:
    path: str
    measured: float
    yardstick_name: str
    yardstick: float
    unit: str = "s"
    at_most: float | None = None
    at_least: float | None = None

    @property
    def verdict(self) -> tuple[str, str]:
        """The target for the ratio, and whether it holds."""
        if self.at_most is not None:
            target, met = f"<= {self.at_most:g}", self.measured <= self.at_most * self.yardstick
        elif self.at_least is not None:
            target, met = f">= {self.at_least:g}", self.measured >= self.at_least * self.yardstick
        else:
            return "", ""
        return target, "met" if met else "MISSED"

    def cells(self) -> list[str]:
        return [
            self.path,
            show(self.measured, self.unit),
            f"{self.yardstick_name}: {show(self.yardstick, self.unit)}",
            digits(self.measured / self.yardstick) if self.yardstick else "",
            *self.verdict,
        ]


def digits(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def show(value: float, unit: str = "s") -> str:
    scales = {
        "s": [(1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")],
        "/s": [(1e6, "M/s"), (1e3, "k/s"), (1, "/s")],
    }.get(unit, [(1, unit)])
    rounded = abs(float(f"{value:.3g}"))  # 999.9 ms reads as 1 s
    size, name = next((scale for scale in scales if rounded >= scale[0]), scales[-1])
    return f"{digits(value / size)} {name}".rstrip()


def table(rows: Iterable[Row]) -> str:
    """The rows with their targets, for the terminal."""
    headers = ["path", "measured", "yardstick", "ratio", "target", "result"]
    return tabulate([row.cells() for row in rows], headers, disable_numparse=True)
