"""Draws one frame of `top`. Whatever a process sent is shown as Text, so it is never markup."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from hotpool._cli.diagnosis import diagnose, short_site
from hotpool._cli.findings import Finding, State
from hotpool._cli.polling import PollResult
from hotpool._cli.trend import GAVE_UP, Trend
from hotpool._cli.units import amount, counted, duration
from hotpool._observe.labels import printable

_BAR_WIDTH = 10
_COLUMN_GAP = 2
_MAX_NAME_WIDTH = 24
_MAX_LOANS = 5
_STYLES = {
    State.DOWN: "bold red",
    State.LEAKING: "bold red",
    State.OVERLOADED: "bold red",
    State.OK: "green",
    State.UNUSED: "dim",
}


@dataclass(frozen=True)
class _Row:
    trend: Trend
    findings: list[Finding]

    @property
    def state(self) -> State:
        return self.findings[0][0]


def _text(words: object, style: str = "") -> Text:
    return Text(printable(str(words)), style)


def _state(state: State) -> Text:
    return _text(state.value, _STYLES.get(state, "bold yellow"))


def _name(trend: Trend, width: int) -> Text:
    name = _text(trend.name, "bold")
    name.truncate(width, overflow="ellipsis")
    return name


def _red_unless_zero(value: float | None) -> Text:
    return _text(amount(value), "red" if value else "")


def _bar(trend: Trend) -> Text:
    active, idle = trend.now["active"], trend.now["idle"]
    size = max(trend.config["max_size"] or 0, active + idle, 1)
    lent, held = (-(-count * _BAR_WIDTH // size) for count in (active, active + idle))  # rounded up
    colour = "red" if trend.now["waiting"] else "cyan"
    return Text.assemble(
        ("█" * lent, colour), ("░" * (held - lent), "green"), ("·" * (_BAR_WIDTH - held), "dim")
    )


# The heading, the order of dropping on a narrow screen (the highest goes first), and the cell.
_COLUMNS: list[tuple[str, int, Callable[[Trend], object]]] = [
    ("USE", 4, _bar),
    ("LENT", 1, lambda t: f"{t.now['active']}/{t.config['max_size'] or '-'}"),
    ("IDLE", 8, lambda t: t.now["idle"]),
    ("WAIT", 2, lambda t: _text(t.now["waiting"], "red" if t.now["waiting"] else "")),
    ("LOAN/s", 6, lambda t: amount(t.rate("borrowed"))),
    ("WAIT50", 9, lambda t: duration(t.percentile("wait_time", 0.5))),
    ("WAIT99", 5, lambda t: duration(t.percentile("wait_time", 0.99))),
    ("LOST/s", 3, lambda t: _red_unless_zero(t.rate(*GAVE_UP))),
    ("T/O/s", 11, lambda t: _red_unless_zero(t.rate("timeouts", "refusals"))),
    ("CANCEL/s", 12, lambda t: _red_unless_zero(t.rate("cancelled"))),
    ("SHED/s", 13, lambda t: _red_unless_zero(t.rate("shed"))),
    ("HOLD50", 10, lambda t: duration(t.percentile("hold_time", 0.5))),
    ("NEW/s", 14, lambda t: amount(t.rate("created"))),
    ("FAIL/s", 7, lambda t: _red_unless_zero(t.rate("create_failures"))),
    ("LOST", 15, lambda t: sum(t.now[counter] for counter in GAVE_UP)),
]


def _table() -> Table:
    return Table(box=None, padding=(0, _COLUMN_GAP, 0, 0), pad_edge=False, header_style="reverse")


def _pools(rows: list[_Row], width: int) -> Table:
    columns = {
        "POOL": [_name(row.trend, min(_MAX_NAME_WIDTH, width // 5)) for row in rows],
        "PID": [_text(row.trend.pid) for row in rows],
        "STATE": [_state(row.state) for row in rows],
    }
    for heading, _, read in _COLUMNS:
        cells = (read(row.trend) for row in rows)
        columns[heading] = [cell if isinstance(cell, Text) else _text(cell) for cell in cells]
    needs = {
        heading: max(len(heading), *(cell.cell_len for cell in cells)) + _COLUMN_GAP
        for heading, cells in columns.items()
    }
    for heading, _, _ in sorted(_COLUMNS, key=lambda column: -column[1]):
        if sum(map(needs.__getitem__, columns)) - _COLUMN_GAP > width:
            del columns[heading]
    table = _table()
    for heading in columns:
        is_words = heading in ("POOL", "STATE", "USE")
        table.add_column(heading, justify="left" if is_words else "right", no_wrap=True)
    for line in zip(*columns.values(), strict=True):
        table.add_row(*line)
    return table


def _findings(rows: list[_Row]) -> list[Text]:
    """One line for all the workers whose pools of one name are in one state."""
    alike = defaultdict(list)
    for row in rows:
        for state, evidence in row.findings:
            if evidence:
                alike[state, row.trend.name].append((row.trend, evidence))
    lines = []
    for (state, _), found in sorted(alike.items(), key=lambda item: item[0][0].rank):
        trend, evidence = found[0]
        where = f" ({trend.pid}{f' and {len(found) - 1} more' if found[1:] else ''}) "
        lines.append(
            Text.assemble(
                _name(trend, _MAX_NAME_WIDTH * 3), where, _state(state), ": ", _text(evidence)
            )
        )
    return lines


def _budgets(trends: list[Trend]) -> list[Text]:
    """One line for each budget. A plain Budget is one process's, so each process has its own."""
    lines = {}
    for trend in trends:
        if (budget := trend.budget) is not None:
            is_own = budget["type"] == "Budget" or not budget["reachable"]
            title = f"{budget['type']} {budget['name']}{f' ({trend.pid})' if is_own else ''}"
            figures = f"{budget['used']} of {budget['limit']} used, {budget['waiting']} waiting"
            if not budget["reachable"]:
                figures = f"out of reach; on its fallback, {figures}"
            style = "red" if not budget["reachable"] else "yellow" if budget["waiting"] else ""
            lines[title, budget["limit"]] = _text(f"{title}: {figures}", style)
    return [lines[identity] for identity in sorted(lines)]


def _oldest_loans(trends: list[Trend], most: int) -> Table:
    """One line for all the loans of a pool name that one line of code took."""
    alike = defaultdict(list)
    loans = [(loan, trend) for trend in trends for loan in trend.loans]
    for loan, trend in sorted(loans, key=lambda pair: -pair[0]["hold_time"]):
        alike[trend.name, loan["borrow_site"]].append((loan, trend))
    table = _table()
    table.add_column("OLDEST", justify="right", no_wrap=True)
    table.add_column("LOANS", justify="right", no_wrap=True)
    table.add_column("POOL", no_wrap=True)
    table.add_column("TAKEN AT", overflow="fold")
    for (_, site), found in list(alike.items())[:most]:
        loan, trend = found[0]
        where = _text(short_site(site)) if site else _text("needs track_borrows=True", "dim")
        key = "" if loan["key"] is None else f", key {loan['key']}"
        where.append_text(_text(f" (pid {trend.pid}{key})", "dim"))
        table.add_row(duration(loan["hold_time"]), str(len(found)), _name(trend, 12), where)
    return table


def draw(result: PollResult, trends: list[Trend], width: int, height: int | None) -> RenderableType:
    """With a `height`, the healthiest pools are left out, so that the findings stay in sight."""
    rows = [_Row(trend, diagnose(trend)) for trend in trends]
    rows.sort(key=lambda row: (row.state.rank, row.trend.name, row.trend.pid))
    notes = [_text(note, "yellow") for note in result.notes]
    if not rows:
        return Group(*notes)
    window = duration(max(trend.seconds for trend in trends) or None)
    pools = counted(len(rows), "pool")
    processes = counted(len(result.reports), "process", "processes")
    title = f"hotpool: {pools} in {processes}, last {window}"
    if height is not None:
        title += "; q quits"
    findings = _findings(rows) or [_text("Nothing looks wrong.", "green")]
    head = [_text(title, "dim")]
    for lines in (findings, _budgets(trends), notes):
        head += _truncate(lines, height)
    head.append(Text())
    loans = _oldest_loans(trends, _MAX_LOANS)
    tail: list[RenderableType] = [Text(), loans] if loans.row_count else []
    if height is not None:
        taken = sum(line.cell_len // width + 1 for line in head) + loans.row_count + 4
        max_rows = max(height - taken, 3)
        if len(rows) > max_rows:
            tail.insert(0, _text(f"and {len(rows) - max_rows} more; see --pool and --once", "dim"))
            rows = rows[:max_rows]
    return Group(*head, _pools(rows, width), *tail)


def _truncate(lines: list[Text], height: int | None) -> list[Text]:
    most = len(lines) if height is None else max(height // 5, 1)
    more = [_text(f"and {len(lines) - most} more", "dim")] if len(lines) > most else []
    return lines[:most] + more
