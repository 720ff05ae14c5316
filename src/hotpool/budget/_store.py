"""What a budget keeps, and the interface to wherever it is kept.

A store enforces one rule: a take never brings the total above the limit. All else is policy.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple, Protocol

from hotpool._maintenance import clock

LINE_LENGTH = 16  # how many waiters the policy looks at
LINE_EXPIRY = 3.0  # a waiter that is silent for this long, being frozen, is passed over


class StoreUnavailable(Exception):
    """The store cannot be relied on just now. The text is free of secrets."""


class Row(NamedTuple):
    """What one pool says of itself. Amounts are weights, and times are by `clock.now`.

    The fields are part of the stored format.
    """

    pool: str  # a random id
    process: str  # where to send a wake-up
    limit: int  # as this pool was told it
    seen: float  # when the row was written
    held: int = 0
    unit: int = 1  # its heaviest object
    idle: int = 0
    idle_since: float = 0.0  # of its oldest idle object; `seen` if there is none
    patient: bool = False  # it has lately given up an object that it soon needed again
    turn_ends: float = 0.0  # until then, it may keep its last object while it is using it
    asked_at: float | None = None  # since when it has been trying to give something up
    leaving: int = 0  # given up, and being destroyed
    wants: int = 0  # for its next object, if it is in line
    key_held: int = 0  # by the key that is in line, which in a plain pool is everything
    since: float = 0.0  # when it joined the line
    waiting: int = 0  # borrowers

    @property
    def is_empty(self) -> bool:
        return not (self.held or self.wants or self.waiting)

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Row:
        """A later release may add fields without changing the version, so those are skipped."""
        return cls(**{name: fields[name] for name in cls._fields})

    def after_take(self, weight: int) -> Row:
        return self._replace(held=self.held + weight, wants=0, waiting=0)


class View(NamedTuple):
    """The state of a budget. A large one may leave out rows that the policy would not choose."""

    limit: float  # the lowest of any row, or infinite if there is none
    used: int
    waiting: int
    rows: list[Row]

    @classmethod
    def of(cls, rows: Iterable[Row]) -> View:
        rows = list(rows)
        limit = min((row.limit for row in rows), default=math.inf)
        return cls(limit, sum(row.held for row in rows), sum(row.waiting for row in rows), rows)

    def line(self, now: float) -> list[Row]:
        """The waiters. Whoever holds least is first, and then whoever came first."""
        waiters = [row for row in self.rows if row.wants and now - row.seen < LINE_EXPIRY]
        return sorted(waiters, key=lambda row: (row.held, row.since, row.pool))[:LINE_LENGTH]

    def admits(self, row: Row, weight: int, in_turn: bool) -> bool:
        fits = self.used + weight <= min(self.limit, row.limit)
        return fits and (in_turn or not self.line(clock.now()))


class Store(Protocol):
    """One process's access to a budget. One thread uses it, and a call may block briefly."""

    process: str
    renew_every: float  # how often rows must be written again; infinite if they last anyway

    def open(self, on_wake: Callable[[], None]) -> None:
        """Get ready, unless it is. `on_wake` is called, on any thread, for each wake-up."""

    def write(self, rows: Collection[Row]) -> View:
        """Replace these rows, removing the empty ones, and read the budget."""

    def take(self, row: Row, weight: int, in_turn: bool) -> bool:
        """Write the row with `weight` more held, if `View.admits` that, in one atomic step."""

    def wake(self, processes: Collection[str]) -> None:
        """Have other processes look at the budget. A wake-up may be lost."""

    def close(self) -> None:
        """Let go of threads and connections, until the next `open`."""

    def close_in_child(self) -> None:
        """In a forked child, let go of what the parent still uses."""

    def expire_soon(self) -> None:
        """The process is exiting, so its rows should not outlast their next write for long."""


class MemoryStore:
    """The store of one process."""

    process = ""
    renew_every = math.inf

    def __init__(self) -> None:
        self._rows: dict[str, Row] = {}

    def write(self, rows: Collection[Row]) -> View:
        for row in rows:
            self._rows[row.pool] = row
            if row.is_empty:
                del self._rows[row.pool]
        return View.of(self._rows.values())

    def take(self, row: Row, weight: int, in_turn: bool) -> bool:
        admitted = self.write([row]).admits(row, weight, in_turn)
        if admitted:
            self._rows[row.pool] = row.after_take(weight)
        return admitted

    def open(self, on_wake: Callable[[], None]) -> None: ...
    def wake(self, processes: Collection[str]) -> None: ...
    def close(self) -> None: ...
    def close_in_child(self) -> None: ...
    def expire_soon(self) -> None: ...
