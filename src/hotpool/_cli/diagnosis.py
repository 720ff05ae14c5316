"""The rules behind the state that `top` shows for a pool, such as too small or leaking."""

from collections import Counter
from collections.abc import Iterator
from enum import Enum
from typing import TypeAlias

from hotpool._cli.trend import Trend
from hotpool._cli.units import amount, duration


class State(Enum):
    """Worst first."""

    DOWN = "back end down"
    LEAKING = "leaking"
    SLOW = "back end slow"
    TOO_SMALL = "too small"
    PAUSED = "paused"
    FLAKY = "flaky"
    LONG_LOAN = "leak?"
    OK = "ok"
    UNUSED = "unused"

    @property
    def rank(self) -> int:
        return list(State).index(self)


Finding: TypeAlias = tuple[State, str]

_CHECKS = ("activate", "validate_on_create", "validate_on_borrow")
_OBJECT_STATES = ("idle", "active", "creating", "destroying")
_OVERDUE = 10  # times the p99 hold
_SLOWER = 4  # times the usual median; the window's own may read twice too high
_NOTICEABLE = 0.01  # seconds; shorter holds vary that much with load alone


def diagnose(trend: Trend) -> list[Finding]:
    """What is wrong and the evidence, worst first; or a healthy state with no evidence."""
    waits = [pool["stats"]["waiting"] for _, pool in trend.readings]
    failed = trend.increase("timeouts") + trend.increase("refusals")
    exhausted = trend.has_borrowers and (failed > 0 or 2 * sum(map(bool, waits)) >= len(waits))
    findings = [*_back_end(trend, exhausted), *_leaks(trend, exhausted)]
    if trend.pool["paused"]:
        findings.append((State.PAUSED, "borrowers are held back until resume()"))
    elif exhausted and all(state.rank > State.TOO_SMALL.rank for state, _ in findings):
        findings.append(_shortage(trend, max(waits), failed))
    used = trend.now["created"] or trend.now["creating"] or trend.now["idle"] or trend.loans
    healthy = State.OK if used else State.UNUSED
    return sorted(findings, key=lambda finding: finding[0].rank) or [(healthy, "")]


def _back_end(trend: Trend, exhausted: bool) -> Iterator[Finding]:
    now, error = trend.now, trend.pool["last_create_error"]
    failures, rejected = trend.increase("create_failures"), trend.destroyed_by(*_CHECKS)
    recent = f"in {duration(trend.seconds)}"
    # The error stays until a create succeeds, which a pool with enough objects may never try.
    if error and (failures or not now["idle"] + now["active"]):
        yield State.DOWN, f"create raised {error}"
    elif failures:
        yield State.FLAKY, f"{failures} creates failed {recent}, though the latest worked"
    elif rejected and trend.increase("created") and not trend.increase("borrowed"):
        yield State.DOWN, f"{rejected} objects failed activate or validate {recent}; none was lent"
    elif now["creating"] and trend.before["creating"] and not trend.increase("created"):
        usual = now["create_time"]["p99"]
        if trend.seconds > max(usual, 0.5):
            yield State.DOWN, f"create hangs: {now['creating']} under way, none ended {recent}"
    elif exhausted and now["creating"] > now["active"] and trend.increase("created"):
        took = duration(trend.percentile("create_time", 0.5))
        yield State.SLOW, f"borrowers wait for create, which takes {took}"


def _leaks(trend: Trend, exhausted: bool) -> Iterator[Finding]:
    usual = max(trend.now["hold_time"]["p99"], trend.percentile("hold_time", 0.99) or 0)
    limit = trend.config["leak_after"] or max(_OVERDUE * usual, 1 if exhausted else 10)
    overdue = [loan for loan in trend.loans if loan["unused_time"] > limit]
    if abandoned := trend.destroyed_by("abandoned"):
        yield State.LEAKING, f"{abandoned} loans were taken back as abandoned; the log says whose"
    if not overdue:
        return
    site, _ = Counter(loan["borrow_site"] for loan in overdue).most_common(1)[0]
    where = f"; look at {short_site(site)}" if site else "; track_borrows=True would show where"
    evidence = f"{len(overdue)} of {len(trend.loans)} loans out for over {duration(limit)}{where}"
    to_blame = exhausted and 2 * len(overdue) >= len(trend.loans)
    yield State.LEAKING if to_blame else State.LONG_LOAN, evidence


def _shortage(trend: Trend, max_waiting: int, failed: int) -> Finding:
    usual, recent = trend.now["hold_time"]["p50"], trend.percentile("hold_time", 0.5)
    if recent and recent > max(_SLOWER * usual, _NOTICEABLE):
        return State.SLOW, f"loans last {duration(recent)}, against {duration(usual)} as a rule"
    cap = trend.config["max_size"]
    size = max(sum(pool["stats"][state] for state in _OBJECT_STATES) for _, pool in trend.readings)
    # A pool that destroys may have been full between two readings.
    if trend.pool["keys"] is None and (cap is None or size + trend.increase("destroyed") < cap):
        return State.SLOW, "borrowers wait though there is room, so create or a hook is slow"
    limit = f"max_size={cap}"
    if keys := trend.pool["keys"]:
        per_key = trend.config["max_size_per_key"]
        if keys[0]["active"] == per_key or cap is None:
            limit = f"max_size_per_key={per_key} (key {keys[0]['key']})"
    flow = f"; {amount(trend.rate('returned'))} loans/s come back" if recent else ""
    return State.TOO_SMALL, f"{failed} gave up, up to {max_waiting} waiting at {limit}{flow}"


def short_site(site: str) -> str:
    """The file's folder and name are enough to find it."""
    return "/".join(site.split("/")[-2:])
