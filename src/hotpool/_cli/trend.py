"""One pool of one process over the last few seconds. Lifetime figures would hide an incident."""

from collections import deque
from functools import cached_property

from hotpool._cli.polling import Json

WINDOW = 10.0
# The counters of borrows that got nothing.
GAVE_UP = ("timeouts", "refusals", "cancelled", "shed")


class Trend:
    def __init__(self, pid: int, readings: deque[tuple[float, Json]]) -> None:
        (began, first), (ended, self.pool) = readings[0], readings[-1]
        self.pid = pid
        self.name: str = self.pool["name"]
        self.config: Json = self.pool["config"]
        self.now: Json = self.pool["stats"]
        self.before: Json = first["stats"]
        self.seconds = ended - began
        self.readings = readings
        self.worker_stats: Json | None = self.pool["worker_stats"]
        self.budget: Json | None = self.pool["budget"]
        self.waiting: list[int] = [pool["stats"]["waiting"] for _, pool in readings]

    def increase(self, *counters: str) -> int:
        return sum(self.now[counter] - self.before[counter] for counter in counters)

    def rate(self, *counters: str) -> float | None:
        return self.increase(*counters) / self.seconds if self.seconds else None

    def destroyed_by(self, *reasons: str) -> int:
        now, before = self.now["destroyed_by"], self.before["destroyed_by"]
        return sum(now.get(reason, 0) - before.get(reason, 0) for reason in reasons)

    def total(self, timing: str) -> float:
        """The sum of the window's durations."""
        return float(self.now[timing]["total"] - self.before[timing]["total"])

    def percentile(self, timing: str, share: float) -> float | None:
        """Of the window's durations, if any: the top of a bucket, so up to twice too high."""
        now, before = self.now[timing], self.before[timing]
        count = now["count"] - before["count"]
        if not count:
            return None
        for (bound, below), (_, earlier) in zip(now["buckets"], before["buckets"], strict=True):
            if below - earlier >= share * count:
                return float(min(bound, now["max"]))
        return float(now["max"])

    @cached_property
    def loans(self) -> list[Json]:
        """Oldest first."""
        if self.worker_stats:  # a thread stays on loan for as long as there are tasks
            return []
        lent = [info for info in self.pool["objects"] if info["state"] == "lent"]
        return sorted(lent, key=lambda info: -info["hold_time"])


class History:
    def __init__(self) -> None:
        self._readings: dict[tuple[int, int, str], deque[tuple[float, Json]]] = {}

    def update(self, reports: list[Json]) -> list[Trend]:
        kept = {}
        for report in reports:
            for pool in report["pools"]:
                identity = (report["pid"], pool["id"], pool["name"])
                readings = kept[identity] = self._readings.get(identity, deque())
                if readings and pool["stats"]["borrowed"] < readings[-1][1]["stats"]["borrowed"]:
                    readings.clear()  # a new pool at the old one's address
                readings.append((report["clock"], pool))
                while len(readings) > 2 and report["clock"] - readings[1][0] >= WINDOW:
                    readings.popleft()
        self._readings = kept
        return [Trend(pid, readings) for (pid, _, _), readings in kept.items()]
