"""Renders docs/benchmarks.md and its charts from saved results: python -m bench.page RESULT...

To add a section, write its text in page_template.txt and add its table to `tables` below.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from string import Template

import matplotlib.pyplot as plt
from tabulate import tabulate

from bench.loads import CAPACITY, PATIENCE, SIZE
from bench.rows import Row, show

HERE = Path(__file__).parent
DOCS = HERE.parent / "docs"
PACKAGES = ["hotpool", "Cython", "SQLAlchemy", "DBUtils", "pondpond", "psycopg-pool", "asyncpg"]
PACKAGES += ["generic-connection-pool", "asyncio-connection-pool"]


class Run:
    """One interpreter's saved results."""

    def __init__(self, path: Path) -> None:
        saved = json.loads(path.read_text(encoding="utf-8"))
        self.machine = saved["machine_info"]
        self.date = saved["datetime"][:10]
        self.name = f"CPython {self.machine['python_version']}{'' if self.machine['gil'] else 't'}"
        self.tests = {test["fullname"]: test["extra_info"] for test in saved["benchmarks"]}

    def rows(self, module: str, *paths: str) -> list[Row]:
        """The rows of bench/test_MODULE.py whose path starts with one of `paths`, or all."""
        return [
            Row(**row)
            for name, test in self.tests.items()
            if name.startswith(f"bench/test_{module}.py::")
            for row in test["rows"]
            if not paths or row["path"].startswith(paths)
        ]


def tables(runs: list[Run]) -> dict[str, str]:
    """The table for each $name of the template."""

    def own(module: str, *paths: str) -> str:
        return by_run(runs, ["What is measured"], lambda run: map(alone, run.rows(module, *paths)))

    def compared(module: str, *paths: str) -> str:
        headers = ["What is measured", "Compared with"]
        return by_run(runs, headers, lambda run: map(beside, run.rows(module, *paths)))

    return {
        "service": service(runs[0]),
        "first_run": runs[0].name,
        "peers": by_run(runs, ["Pool"], peers),
        "loans": own("borrow"),
        "slow_paths": compared("slow_paths", "cold", "refusal", "async with"),
        "waits": waits(runs),
        "tasks": compared("contention", "1,000 tasks on 8: loans"),
        "scaling": compared("contention", "with lease(), no GIL"),
        "overload": overload(runs[0]),
        "outage": outage(runs[0]),
        "overload_alone": compared("overload"),
        "databases": compared("databases"),
        "budgets": compared("budgets"),
        "django": compared("django"),
        "workers": compared("workers"),
        "growth": compared("growth", "pair", "keyed pair", "loan"),
        "footprint": own("footprint", "memory", "import hotpool"),
        "machines": by_run(runs, [""], machine),
    }


# The leading cells of a line of a table, and one interpreter's figure for that line.
Line = tuple[tuple[str, ...], str]


def by_run(runs: list[Run], headers: list[str], lines: Callable[[Run], Iterable[Line]]) -> str:
    """A table with a column for each interpreter."""
    figures: defaultdict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for run in runs:
        for labels, figure in lines(run):
            figures[labels][run.name] = figure
    return markdown([dict(zip(headers, key, strict=True)) | row for key, row in figures.items()])


def markdown(records: list[dict[str, str]]) -> str:
    if not records:
        sys.exit("A table has no rows: run all of `make bench`, on a free-threaded Python too.")
    return tabulate(records, "keys", "github", disable_numparse=True)


def alone(row: Row) -> Line:
    return (row.path,), show(row.measured, row.unit)


def beside(row: Row) -> Line:
    figures = f"{show(row.measured, row.unit)} ({show(row.yardstick, row.unit)})"
    # A test may give one path both a time and a count, and each needs its own line.
    path = row.path if row.unit in ("s", "/s", "") else f"{row.path} ({row.unit})"
    return (path, row.yardstick_name), figures


def pair_times(run: Run) -> dict[str, float]:
    """Each pool's time for a borrow and return, fastest first."""
    rows = run.rows("peers", "borrow + release")
    times = {"hotpool": rows[0].measured} | {row.yardstick_name: row.yardstick for row in rows}
    return dict(sorted(times.items(), key=lambda item: item[1]))


def peers(run: Run) -> list[Line]:
    lines: list[Line] = [((name,), show(time)) for name, time in pair_times(run).items()]
    for row in run.rows("peers", "async with"):
        lines.append((("hotpool (async with)",), show(row.measured)))
        lines.append(((f"{row.yardstick_name} (async with)",), show(row.yardstick)))
    return lines


def service(run: Run) -> str:
    cases: dict[str, dict[str, str]] = {}
    for row in run.rows("service"):
        case = cases.setdefault(row.path, {"": row.path, "hotpool": show(row.measured)})
        case[row.yardstick_name] = show(row.yardstick)
    return markdown(list(cases.values()))


def waits(runs: list[Run]) -> str:
    def lines(run: Run) -> Iterable[Line]:
        tails = run.tests["bench/test_contention.py::test_32_threads_holding"]["tails"]
        for name, tail in tails.items():
            yield (name,), f"{show(tail['rate'], '/s')}, {show(tail['worst'])}"

    return by_run(runs, ["Pool"], lines)


def useful_rates(run: Run) -> dict[float, dict[str, float]]:
    """For each load, as a multiple of capacity, each pool's rate of requests done in time."""
    prefix = "bench/test_bad_days.py::test_overload"
    return {it["times"]: it["rates"] for name, it in run.tests.items() if name.startswith(prefix)}


def overload(run: Run) -> str:
    return markdown(
        [
            {"Offered": f"{times * CAPACITY:,.0f}"} | {name: f"{rates[name]:.0f}" for name in rates}
            for times, rates in useful_rates(run).items()
        ]
    )


def outage(run: Run) -> str:
    return markdown(
        [
            {
                "Pool": name,
                "Failed requests": str(result["failures"]),
                "Attempts to connect": str(result["connects"]),
                "Serving again after": f"{result['recovery'] * 1000:.0f} ms",
            }
            for name, result in run.tests["bench/test_bad_days.py::test_outage"]["outages"].items()
        ]
    )


def machine(run: Run) -> list[Line]:
    info, cpu = run.machine, run.machine["cpu"]
    facts = {
        "Date": run.date,
        "Processor": f"{cpu.get('brand_raw', info['machine'])}, {cpu['count']} cores",
        "Memory": f"{info['memory'] / 2**30:.0f} GiB",
        "System": f"{info['system']} {info['machine']}",
        "Python built with": info["python_compiler"],
    } | {name: info["packages"].get(name.lower(), "") for name in PACKAGES}
    return [((fact,), value) for fact, value in facts.items()]


def chart(runs: list[Run], path: Path) -> None:
    size = (8, 0.5 + 2.1 * len(runs))
    figure, panels = plt.subplots(
        len(runs), figsize=size, sharex=True, squeeze=False, layout="constrained"
    )
    for run, panel in zip(runs, panels.flat, strict=True):
        times = pair_times(run)
        names = list(reversed(times))
        bars = panel.barh(
            [f"{name} (no pool features)" if name == "SimpleQueue" else name for name in names],
            [1e-6 / times[name] for name in names],
            color=["#d9480f" if name == "hotpool" else "#adb5bd" for name in names],
        )
        panel.bar_label(bars, [show(times[name]) for name in names], padding=4)
        panel.set_title(run.name, loc="left", fontweight="bold")
        panel.spines[["top", "right"]].set_visible(False)
        panel.margins(x=0.12)
    panel.set_xlabel("million borrow and return pairs a second, one thread (longer is faster)")
    figure.savefig(path, metadata={"Date": None})


def overload_chart(run: Run, path: Path) -> None:
    rates = useful_rates(run)
    offered = [0, *(times * CAPACITY for times in rates)]
    figure, panel = plt.subplots(figsize=(8, 3.4), layout="constrained")
    panel.axhline(CAPACITY, color="#adb5bd", linestyle=":", label="capacity")
    colours = ["#d9480f", "#f59f00", "#495057", "#868e96", "#1971c2"]
    for name, colour, marker in zip(rates[2], colours, "os^vD", strict=True):
        useful = [0, *(at_load[name] for at_load in rates.values())]
        panel.plot(offered, useful, color=colour, marker=marker, markersize=5, label=name)
    title = f"PostgreSQL, {SIZE} connections, callers that give up after {PATIENCE:g} s"
    panel.set_title(title, loc="left", fontweight="bold")
    panel.set(xlabel="requests offered each second", ylabel="finished in time each second")
    panel.set_xlim(left=0)
    panel.legend(frameon=False, loc="center right")
    panel.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None})


def main(paths: list[str]) -> None:
    if not paths:
        sys.exit("There are no saved results: run `make bench` first.")
    runs = [Run(Path(path)) for path in paths]
    template = Template((HERE / "page_template.txt").read_text(encoding="utf-8"))
    (DOCS / "benchmarks.md").write_text(template.substitute(tables(runs)), encoding="utf-8")
    # Text stays text, and the same results give the same file.
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "hotpool", "font.size": 9})
    chart(runs, DOCS / "benchmarks.svg")
    overload_chart(runs[0], DOCS / "overload.svg")


if __name__ == "__main__":
    main(sys.argv[1:])
