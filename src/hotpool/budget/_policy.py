"""Who gets room and who gives it up, as a function of a store's rows.

Every process works out the same plan from the same rows, does its own part, and wakes the others
that have one. No process is in charge, so none can hold the rest up by stopping.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from hotpool.budget._store import Row, View

SHORTEST_IDLE = 0.01  # anything less is only the gap between two loans
PATIENT_IDLE = 2.0  # the same, in a pool that has found that it needs its objects again
ANSWER_TIME = 0.1  # a pool that takes longer to answer or to deliver is not counted on
BRIEF_WAIT = 0.05  # no reason to take a busy object from another, unless the waiter has none


class Plan:
    """`grants` are the pools that may take what they want, and `gives` is what others owe."""

    def __init__(self, view: View, now: float) -> None:
        self.grants: list[Row] = []
        self.gives: Counter[Row] = Counter()
        self.to_refresh: set[Row] = set()  # they may have become idle since they last wrote
        self.line = [row for row in view.line(now) if row.key_held + row.wants <= view.limit]
        self._now = now
        self._holders = [row for row in view.rows if row.held]
        # What is leaving, or is planned to, will be room for the waiters in their order.
        self._coming = sum(row.leaving for row in view.rows)
        free = view.limit - view.used
        if free < 0:
            self._find_room(None, int(-free))
            free = 0
        for waiter in self.line:
            if waiter.wants <= free:
                self.grants.append(waiter)
            else:
                self._find_room(waiter, int(waiter.wants - free))
            # Room is kept for a waiter that does not fit yet, or light ones would always take it.
            free = max(free - waiter.wants, 0)

    def _find_room(self, waiter: Row | None, need: int) -> None:
        """Without a waiter, the need is the amount by which the budget is overdrawn."""
        for offers in (self._idle_offers, self._busy_offers):
            for row, most in offers(waiter) if self._coming < need else ():
                objects = -((self._coming - need) // row.unit)
                amount = min(objects * row.unit, most)
                if amount > 0:
                    self.gives[row] += amount
                    self._coming += amount if self._is_reliable(row, waiter) else 0
                if self._coming >= need:
                    break
        self._coming = max(self._coming - need, 0)

    def _is_reliable(self, row: Row, waiter: Row | None) -> bool:
        """One that is slow to answer or to deliver still owes, but another is asked as well."""
        asked_at = row.asked_at or max(row.seen, waiter.since if waiter else 0)
        return self._now - asked_at < ANSWER_TIME

    def _idle_offers(self, waiter: Row | None) -> Iterator[tuple[Row, int]]:
        """Pools with idle objects, longest idle first, and how much each has."""
        for row in sorted(self._holders, key=lambda row: (row.idle_since, row.pool)):
            has_none = waiter is None or not waiter.key_held
            least = PATIENT_IDLE if row.patient and not has_none else SHORTEST_IDLE
            if self._now - row.idle_since < least or (row.wants and row.held == row.key_held):
                continue
            self.to_refresh.add(row)
            if row.seen - row.idle_since >= least:
                yield row, row.idle - self.gives[row]
            elif waiter is not None and self._is_yet_to_answer(row, waiter):
                yield row, row.held - self.gives[row]

    def _is_yet_to_answer(self, row: Row, waiter: Row) -> bool:
        return row.seen < waiter.since and self._now - waiter.since < ANSWER_TIME

    def _busy_offers(self, waiter: Row | None) -> Iterator[tuple[Row, int]]:
        """Pools that hold more than their share, largest first, and how much each can spare."""
        largest = sorted(self._holders, key=lambda row: (-row.held, row.turn_ends, row.pool))
        if waiter is None:
            yield from ((row, self._left(row)) for row in largest)
            return
        if waiter.key_held and self._now - waiter.since < BRIEF_WAIT:
            return
        # The giver must be left with no less than the waiter, or it would only ask for it back.
        for row in largest:
            yield row, (self._left(row) - waiter.held - waiter.wants) // row.unit * row.unit
        # When there is too little for everyone to have one, they take turns.
        for row in largest if not waiter.key_held else ():
            if row.held >= waiter.held and self._now >= row.turn_ends:
                yield row, self._left(row)

    def _left(self, row: Row) -> int:
        return row.held - row.leaving - self.gives[row]
